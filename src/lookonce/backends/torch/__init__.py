"""The graph as a torch module."""
