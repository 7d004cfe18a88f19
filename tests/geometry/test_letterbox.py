import numpy as np

from lookonce.geometry.letterbox import Letterbox


def test_letterbox_rounds_each_axis_and_undoes_it():
    letterbox = Letterbox.fit((1081, 1920), (640, 640), 32)
    assert (letterbox.resized, letterbox.padded, letterbox.offset) == ((360, 640), (384, 640), (12, 0))
    np.testing.assert_allclose(letterbox.undo(np.array([[0.0, 12, 640, 372]])), [[0, 0, 1920, 1081]])
    assert Letterbox.fit((1, 5000), (640, 640), 32).apply(np.zeros((1, 5000, 3), np.uint8)).shape == (32, 640, 3)
