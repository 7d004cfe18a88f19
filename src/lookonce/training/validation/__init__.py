"""Validating during training, and choosing the best weights."""
