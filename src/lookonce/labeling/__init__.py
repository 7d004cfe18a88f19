"""`label`, which picks images and labels them with a model, and `convert`, which writes a dataset anew."""
