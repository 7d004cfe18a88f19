"""Weights and what they say of themselves: our format, the peer's, and finding them."""
