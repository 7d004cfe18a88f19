"""A model leaving for other runtimes."""
