"""What is wrong with a model, and what to do next: report.html, and its figures as JSON and CSV."""
