"""What a prediction returns, and its pictures and files."""
