import numpy as np
import pytest
from reports import bccd_part, figures_of

from lookonce import YOLO, LookonceError


def test_the_best_threshold_is_not_below_the_one_that_was_scored(shared, capsys):
    figures = figures_of(YOLO(shared / "weights/bccd-n.pt").val(data=bccd_part(shared, 2), conf=0.7))
    assert figures["conf"] >= 0.7 and f"conf={figures['conf']:.3f}" in capsys.readouterr().out


def test_a_threshold_for_each_class(tiny, shapes):
    photo = shapes.parent / "images/val/000.jpg"
    everything = tiny(photo, conf=0.1, max_det=9999)[0].boxes.data.numpy()
    middle = float(np.median(everything[:, 4]))
    for given, limits in [
        ({"Circle": middle, 3: 1, "default": 0.1}, [middle, 0.1, 0.1, 1]),
        ("{star: 1}", [0.25] * 3 + [1]),
    ]:
        expected = everything[everything[:, 4] > np.array(limits)[everything[:, 5].astype(int)]]
        np.testing.assert_allclose(tiny(photo, conf=given, max_det=9999)[0].boxes.data, expected, atol=1e-3)
    for wrong, words in [
        ({"circel": 0.5}, "Did you mean 'circle'"),
        ({"star": 2}, "out of range"),
        ("{star", "not valid"),
    ]:
        with pytest.raises(LookonceError, match=words):
            tiny(photo, conf=wrong)
