"""What a prediction returns, and how it is drawn and saved."""
