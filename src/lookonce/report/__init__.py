"""Presenting what `evaluation` computed: report.html with its advice, and the same figures as JSON and CSV."""
