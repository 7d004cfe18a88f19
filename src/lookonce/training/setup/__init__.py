"""What is settled before the first step of a new run: its weights, sizes and recipe."""
