"""Reading datasets of any format into one in-memory form, checking them, and holding out a validation split."""
