"""The training data: reading the splits, caching images, augmenting them and making batches."""
