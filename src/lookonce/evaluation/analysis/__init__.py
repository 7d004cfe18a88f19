"""The figures of a report: kinds of error, suspect labels, thresholds, and the comparison of two models."""
