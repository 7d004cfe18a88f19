"""Utilities for files, documents, downloads, the terminal and threads."""
