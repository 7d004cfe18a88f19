from lookonce import YOLO
from lookonce.optimize.shortcuts import take_shortcuts


def test_the_input_shrinks_while_that_is_cheap_and_an_unused_level_goes():
    def drop_of(weights):
        return max(512 - weights.image_size, 0) / 20 + 10 * (32 not in weights.graph.head.strides)

    changed = take_shortcuts(YOLO("yolov8n.yaml").weights, drop_of, drop=0, tolerance=1.5, share=0.1)
    assert (changed.image_size, changed.graph.head.strides) == (512, [16, 32])


def test_nothing_changes_where_everything_is_needed():
    weights = YOLO("yolov8n.yaml").weights
    assert take_shortcuts(weights, lambda changed: 5, drop=0, tolerance=1.5, share=0.1) is weights


def test_shrinking_ends_at_the_share_of_pixels_that_was_asked_for():
    changed = take_shortcuts(YOLO("yolov8n-cls.yaml").weights, lambda changed: 0, drop=0, tolerance=1, share=0.6)
    assert changed.image_size == 160
