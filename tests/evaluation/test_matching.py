import numpy as np
import pytest
from made_datasets import add, dota, read, voc

from lookonce.evaluation.matching import pair_up
from lookonce.evaluation.scorer import score
from lookonce.geometry.instances import Instances
from lookonce.tasks.detect import box_iou


def matching(truth, boxes, classes):
    """For each prediction at IoU 0.5, best first: "hit", "miss" or "ignored". Then the counted labels per class."""
    found = Instances(np.array(boxes, float), np.array(classes), np.linspace(0.9, 0.5, len(boxes)))
    scores = score([pair_up(found, truth, box_iou(found, truth), 100)], 2)
    outcomes = np.select(
        [scores.matching.true_positive[:, 0], scores.matching.false_positive[:, 0]], ["hit", "miss"], "ignored"
    )
    return outcomes.tolist(), scores.objects.tolist()


@pytest.mark.parametrize(
    ("label", "content"),
    [
        ("a.xml", voc().replace("<name>dog", "<difficult>1</difficult><name>dog")),
        ("a.txt", dota().replace("g 0", "g 1")),
    ],
    ids=["VOC", "DOTA"],
)
def test_difficult_objects_are_neither_missed_nor_false_positives(label, content):
    add("set/a.png", f"set/{label}", content)
    truth = read().splits["all"][0].objects
    cat, dog, inside_dog = [30, 10, 50, 30], [60, 0, 80, 20], [62, 2, 68, 8]
    assert matching(truth, [cat, dog, dog, inside_dog], [0, 1, 1, 1]) == (["hit", "ignored", "ignored", "miss"], [1, 0])
    assert len(truth.for_training(())) == 2


def test_the_nearest_label_decides_whether_a_prediction_is_on_a_difficult_object():
    ordinary, difficult = [0, 0, 20, 20], [4, 0, 24, 20]
    truth = Instances(np.array([ordinary, difficult], float), np.zeros(2, int), difficult=np.array([False, True]))
    assert matching(truth, [difficult, ordinary, ordinary], [0, 0, 0]) == (["ignored", "hit", "miss"], [1, 0])
