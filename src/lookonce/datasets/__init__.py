"""Every dataset format is a reader into one in-memory dataset."""
