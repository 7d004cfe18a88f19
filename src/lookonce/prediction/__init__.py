"""The one path from an image to its objects."""
