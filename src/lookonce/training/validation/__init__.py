"""Watching how a run does: validation, the choice of the best weights, early stopping and divergence."""
