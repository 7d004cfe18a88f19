"""The prediction path, from an image to its objects, which every mode shares."""
