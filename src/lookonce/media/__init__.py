"""Finding, decoding and writing images and videos, and reading live sources."""
