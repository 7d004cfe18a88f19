"""`motion=True`: runs the network only around what has changed since the last frame."""
