"""The lookonce command."""
