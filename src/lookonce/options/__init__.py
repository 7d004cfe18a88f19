"""The typed options of each mode, under the peer's names."""
