from types import SimpleNamespace

import numpy as np
import pytest

from lookonce import YOLO, LookonceError
from lookonce.options.train import TrainOptions
from lookonce.training.setup.starting_weights import starting_weights, trained_donor


def test_known_classes_keep_their_outputs(tiny):
    def start(names, **options):
        data = SimpleNamespace(names=names, keypoints=None)
        return starting_weights(tiny.weights.graph, tiny.weights, data, TrainOptions(**options))

    weights, known = start(["hexagon", "Star"])
    assert (known.tolist(), weights.names) == ([False, True], ("hexagon", "Star"))
    output = "model.6.cv3.0.2.weight"
    np.testing.assert_array_equal(weights.tensors[output][1], tiny.weights.tensors[output][3])
    assert not start(["star"], cls_remap=False)[1].any()
    np.testing.assert_equal(start(["0", "1", "2", "3"])[0].tensors, tiny.weights.tensors)
    assert trained_donor(tiny.weights, TrainOptions(pretrained=False)) is None


def test_weights_of_another_scale_are_refused(tiny_weights):
    with pytest.raises(LookonceError, match="same scale"):
        YOLO("yolov8n.yaml").load(tiny_weights)
