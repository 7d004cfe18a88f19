"""Engines take pixels and a score threshold, and return candidates."""
