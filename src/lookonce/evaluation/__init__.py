"""Scoring a model on a labelled split."""
