"""Scoring a model on a labelled split.

`preparation` picks the images, and `validator` predicts on them. `matching` pairs predictions with labels, `scorer`
computes COCO's AP from the pairs, and `metrics` holds the result. `bootstrap` gives intervals, and `analysis` the rest
of a report's figures.
"""
