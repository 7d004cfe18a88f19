"""One photo, followed through the network by the code that predicts and trains."""
