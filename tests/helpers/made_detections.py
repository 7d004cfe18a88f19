"""Detections for the tracker's tests."""


def box(x, y=0, score=0.9, number=0, side=40):
    return [x, y, x + side, y + side, score, number]
