"""Training: the only part that needs torch."""
