"""Functions from a graph to another graph, or to a plan for running it."""
