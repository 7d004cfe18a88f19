"""The torch-free description of a network, from which both its forms are built."""
