"""The optimize mode: searches for the fastest form of a model that stays within a budget of accuracy."""
