"""Pure functions on boxes and images, and the one type that holds objects."""
