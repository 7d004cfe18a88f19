"""The heads: how each is built, how its outputs are laid out, and how they are decoded."""
