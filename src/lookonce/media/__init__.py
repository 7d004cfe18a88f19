"""Images: finding and decoding them."""
