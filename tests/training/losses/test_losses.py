import json
import math

import cv2
import numpy as np
import pytest
import torch
from support import python
from torch.nn import functional

from lookonce import YOLO
from lookonce.backends.torch.module import Network
from lookonce.geometry.anchors import anchor_points
from lookonce.geometry.instances import Instances, object_column
from lookonce.geometry.masks import OutlineMask, Window
from lookonce.geometry.rotated import upright_boxes
from lookonce.network.heads.head import HeadOutputs
from lookonce.options.train import TrainOptions
from lookonce.training.losses import loss_for
from lookonce.training.losses import targets as targets_module
from lookonce.training.losses.assignment import Assignment, assign, best_per_object
from lookonce.training.losses.detection import DetectionLoss, class_loss, distribution_loss
from lookonce.training.losses.iou import complete_iou, probable_iou
from lookonce.training.losses.targets import make_targets, weights_by_rarity

STRIDES, SHAPE = (8, 16, 32), (64, 96)
WEIGHTS = YOLO("yolov8n.yaml").weights


def test_losses_are_the_references(shared):
    weights = YOLO(shared / "weights/yolov8n.pt").weights
    network = Network(weights.graph, weights.tensors).eval()
    for name, expected in json.loads((shared.parent / "reference/loss-yolov8n.json").read_text()).items():
        pixels = cv2.resize(cv2.imread(str(shared / name)), (320, 320))[None, ..., ::-1].copy()
        rows = np.loadtxt(shared / name.replace("images", "labels").replace(".jpg", ".txt"), ndmin=2)
        boxes = np.hstack([rows[:, 1:3] - rows[:, 3:] / 2, rows[:, 1:3] + rows[:, 3:] / 2]) * 320
        targets = make_targets([Instances(boxes, rows[:, 0].astype(int))], (320, 320), weights.graph.head)
        terms = DetectionLoss(weights, TrainOptions())(network(torch.from_numpy(pixels)), targets)
        np.testing.assert_allclose(terms.detach(), [expected[term] for term in ("box", "cls", "dfl")], rtol=1e-3)


def assigned_by_the_book(boxes, logits, objects):
    """For one image, each positive point's object and weight, with dense tables and loops."""
    points = torch.tensor(anchor_points(SHAPE, STRIDES))[:, :2]
    truth = torch.tensor(objects.boxes, dtype=torch.float32)
    overlap, alignment = torch.zeros((2, len(objects), len(points)))
    for number, box in enumerate(truth):
        near_centre = (points - (box[:2] + box[2:]) / 2).abs() < 8
        inside = (near_centre | ((box[:2] < points) & (points < box[2:]))).all(dim=1)
        overlap[number] = complete_iou(boxes, box.expand_as(boxes)).clamp(min=0) * inside
        alignment[number] = logits[:, objects.classes[number]].sigmoid().sqrt() * overlap[number] ** 6
    picks = [
        (number, int(point)) for number, row in enumerate(alignment) for point in row.topk(10).indices if row[point] > 0
    ]
    owners = {}
    for number, point in picks:
        owners[point] = int(overlap[:, point].argmax()) if point in owners else number
    found = {}
    for point, number in owners.items():
        own = [other for other in owners if owners[other] == number]
        found[point] = (
            number,
            float(alignment[number, point] * overlap[number, own].max() / (alignment[number, own].max() + 1e-9)),
        )
    return found


@pytest.mark.parametrize("chunk", [50, 1 << 20])
@pytest.mark.parametrize("seed", range(4))
def test_sparse_assignment_equals_the_dense_one(seed, chunk, monkeypatch):
    monkeypatch.setattr(targets_module, "PAIRS_PER_CHUNK", chunk)
    random, grid = np.random.default_rng(seed), anchor_points(SHAPE, STRIDES)
    images = []
    for count in (9, 0, 25):
        corners = random.integers(0, 14, (count, 2)) * 4.0  # so that some edges lie exactly on points
        images.append(
            Instances(np.hstack([corners, corners + random.uniform(2, 50, (count, 2))]), random.integers(3, size=count))
        )
    reach = random.uniform(0.5, 3, (3, len(grid), 4)) * grid[:, 2:] * (-1, -1, 1, 1)
    boxes, logits = (
        torch.tensor(np.tile(grid[:, :2], 2) + reach).float(),
        torch.tensor(random.normal(size=(3, len(grid), 3))).float(),
    )

    result = assign(
        boxes.flatten(0, 1), logits.flatten(0, 1), make_targets(images, SHAPE, WEIGHTS.graph.head), torch.tensor(grid)
    )
    slots = zip(result.points.tolist(), result.objects.tolist(), result.weights.tolist(), strict=True)
    expected = [
        (image * len(grid) + point, first + number, weight)
        for image, first in ((0, 0), (2, 9))
        for point, (number, weight) in assigned_by_the_book(boxes[image], logits[image], images[image]).items()
    ]
    np.testing.assert_allclose(sorted(slot for slot in slots if slot[2] > 0), sorted(expected), rtol=1e-4)


def test_formulas():
    logit, p, q = torch.tensor([0.4]), 1 / (1 + math.exp(-0.4)), 0.7
    entropy, negative = -q * math.log(p) - (1 - q) * math.log(1 - p), -math.log(1 - p)
    expected = {
        "bce": (entropy, negative),
        "varifocal": (entropy * q, negative * 0.75 * p**2),
        "focal": (
            entropy * (1 - q * p - (1 - q) * (1 - p)) ** 1.5 * (0.25 * q + 0.75 * (1 - q)),
            negative * p**1.5 * 0.75,
        ),
    }
    for kind, values in expected.items():
        assert [float(class_loss(kind, logit, target)) for target in (torch.tensor([q]), None)] == pytest.approx(
            values, rel=1e-5
        )
    bins = torch.linspace(-1, 2, 16).log_softmax(0)
    assert float(distribution_loss(bins, torch.tensor(3.2))) == pytest.approx(float(-0.8 * bins[3] - 0.2 * bins[4]))


@pytest.mark.parametrize("kind", ["bce", "varifocal", "focal"])
@pytest.mark.parametrize("count", [0, 2])
def test_gradients_are_finite_with_extreme_logits_and_with_no_objects(kind, count):
    boxes = torch.zeros((1, 64, 126), requires_grad=True)
    classes = torch.linspace(-200, 200, 252).reshape(1, 2, 126).requires_grad_()
    objects = Instances(np.array([[0.0, 0, 96, 64], [95.5, 63.5, 96, 64]]), np.array([0, 1]))[:count]
    terms = DetectionLoss(WEIGHTS, TrainOptions(cls_loss=kind))(
        [HeadOutputs(classes, boxes)], make_targets([objects], SHAPE, WEIGHTS.graph.head)
    )
    terms.sum().backward()
    assert bool(terms[0] > 0) == (count > 0)
    assert boxes.grad.isfinite().all()
    assert classes.grad.isfinite().all()


@pytest.mark.linux
def test_memory_is_bounded_with_a_thousand_large_objects_in_each_image():
    code = """
import resource, numpy, torch
from lookonce import YOLO
from lookonce.geometry.instances import Instances
from lookonce.training.losses.assignment import Assignment, assign, best_per_object
from lookonce.training.losses.targets import make_targets, weights_by_rarity
corners = numpy.random.default_rng(0).uniform(0, 200, (1000, 2))
objects = Instances(numpy.hstack([corners, corners + 400]), numpy.zeros(1000, int))
targets = make_targets([objects] * 4, (640, 640), YOLO("yolov8n.yaml").weights.graph.head)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
assign(torch.rand(4 * 8400, 4) * 99 + torch.tensor([0, 0, 400, 400]), torch.zeros(4 * 8400, 80), targets, None)
print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) // 1024)
"""
    assert int(python(code).stdout) < 500  # megabytes; one float for each object, point and class would take 10,000


def terms_and_positives(config, objects):
    """The loss on random logits, and each positive's point, object and weight as that loss assigned them."""
    weights, random = YOLO(config).weights, torch.Generator().manual_seed(0)
    loss, seen = loss_for(weights, TrainOptions()), []
    shapes = [(1, 126, node.channels) for node in weights.graph.head.levels[0].outputs] + [(1, 16, 24, 32)]
    boxes, classes, extras, prototypes = (torch.randn(shape, generator=random) for shape in shapes)
    more_terms = loss._more_terms
    loss._more_terms = lambda *arguments: seen.append(arguments[2]) or more_terms(*arguments)
    boxes = boxes - torch.arange(16).repeat(4) / 2
    logits = [HeadOutputs(classes.mT, boxes.mT, extras.mT / 2, prototypes.permute(0, 3, 1, 2))]
    terms = dict(
        zip(loss.names, loss(logits, make_targets([objects], SHAPE, weights.graph.head)).tolist(), strict=True)
    )
    positives = [slot for slot in zip(*seen[0][:5], strict=True) if slot[1] > 0]
    assert len(positives) > 5
    return terms, positives, prototypes[0]


def test_mask_loss_gives_overlapping_objects_each_their_whole_mask():
    boxes = np.array([[8.0, 8, 64, 48], [32, 16, 88, 64]])
    masks = object_column([OutlineMask([box[[0, 1, 2, 1, 0, 3]].reshape(3, 2)], SHAPE) for box in boxes])
    terms, positives, prototypes = terms_and_positives("yolov8n-seg.yaml", Instances(boxes, np.arange(2), masks=masks))
    expected = []
    for number, _, _, _, coefficients in positives:
        x1, y1, x2, y2 = (boxes[number] / 4).astype(int)
        truth = torch.tensor(masks[number].over(Window(0, 0, 96, 64)).reshape(16, 4, 24, 4).mean(axis=(1, 3)))
        entropy = functional.binary_cross_entropy_with_logits(prototypes @ coefficients, truth, reduction="none")
        expected.append(entropy[y1:y2, x1:x2].mean())
    assert terms["seg_loss"] == pytest.approx(7.5 * np.mean(expected), rel=1e-4)


def test_the_mask_loss_of_fp16_outputs_without_objects_is_zero_and_not_nan():
    weights = YOLO("yolov8n-seg.yaml").weights
    boxes, classes, extras = (torch.zeros(1, node.channels, 126) for node in weights.graph.head.levels[0].outputs)
    outputs = HeadOutputs(classes.half(), boxes.half(), extras.half(), torch.full((1, 32, 16, 24), 100).half())
    nothing = Instances(np.zeros((0, 4)), np.zeros(0, int), masks=object_column([]))
    loss = loss_for(weights, TrainOptions())
    assert loss([outputs], make_targets([nothing], SHAPE, weights.graph.head))[loss.names.index("seg_loss")] == 0


def test_pose_loss_counts_only_labelled_points():
    random = np.random.default_rng(0)
    keypoints = np.dstack([random.uniform(20, 50, (1, 17, 2)), random.integers(3, size=(1, 17))])
    sigmas = random.uniform(0.05, 0.3, (1, 17))
    objects = Instances(np.array([[8.0, 8, 64, 48]]), np.zeros(1, int), keypoints=keypoints, sigmas=sigmas)
    terms, positives, _ = terms_and_positives("yolov8n-pose.yaml", objects)
    labelled, locations, presences = keypoints[0, :, 2] > 0, [], []
    for _, _, cell, _, raw in positives:
        raw, cell = raw.numpy().reshape(17, 3), cell.numpy()
        squared = np.square((2 * raw[:, :2] + cell[:2] / cell[2] - 0.5) * cell[2] - keypoints[0, :, :2]).sum(axis=1)
        locations.append((1 - np.exp(-squared / (2 * 56 * 40 * (2 * sigmas[0]) ** 2)))[labelled].mean())
        presences.append(np.log1p(np.exp(np.where(labelled, -raw[:, 2], raw[:, 2]))).mean())
    assert (terms["pose_loss"], terms["kobj_loss"]) == pytest.approx(
        (12 * np.mean(locations), np.mean(presences)), 1e-4
    )


def test_rotated_positives_lie_inside_the_rotated_box():
    box = np.array([[48, 32, 70, 18, 0.6]])
    terms, positives, _ = terms_and_positives(
        "yolov8n-obb.yaml", Instances(upright_boxes(box), np.zeros(1, int), rotated=box)
    )
    for _, _, (x, y, _), _, _ in positives:
        assert abs((y - 32) * math.cos(0.6) - (x - 48) * math.sin(0.6)) < 9
    assert min(terms.values()) > 0


def test_probable_iou_is_the_formula():
    boxes = np.array([[3, 4, 10, 4, 0.3], [5, 3, 7, 6, 1.9]])
    turns = [np.array([[math.cos(a), -math.sin(a)], [math.sin(a), math.cos(a)]]) for a in boxes[:, 4]]
    first, second = (turn @ np.diag(box[2:4] ** 2 / 12) @ turn.T for turn, box in zip(turns, boxes, strict=True))
    mean, offset, det = (first + second) / 2, boxes[0, :2] - boxes[1, :2], np.linalg.det
    distance = offset @ np.linalg.inv(mean) @ offset / 8 + math.log(det(mean) / math.sqrt(det(first) * det(second))) / 2
    assert float(probable_iou(*torch.tensor(boxes)[:, None])) == pytest.approx(1 - math.sqrt(1 - math.exp(-distance)))


@pytest.mark.parametrize("family", ["yolov8n", "yolo26n"])
@pytest.mark.parametrize("suffix", ["seg", "pose", "obb"])
def test_a_batch_without_objects_gives_every_parameter_a_gradient(family, suffix):
    weights = YOLO(f"{family}-{suffix}.yaml").weights
    network = Network(weights.graph, weights.tensors)
    targets = make_targets([Instances(np.zeros((0, 4)), np.zeros(0, int))] * 2, SHAPE, weights.graph.head)
    loss_for(weights, TrainOptions())(network(torch.ones((2, *SHAPE, 3), dtype=torch.uint8)), targets).sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


def test_one_to_one_branches_keep_one_point_an_object():
    objects, weights = torch.tensor([0, 0, 2, 1, 1, 2, 3]), torch.tensor([0.2, 0.5, 0.3, 0.4, 0.4, 0.1, 0])
    kept = best_per_object(Assignment(torch.arange(7), objects, weights), 4)
    assert kept.weights.tolist() == pytest.approx([0, 0.5, 0.3, 0, 0.4, 0, 0])


def test_the_loss_moves_to_the_one_to_one_branches_which_do_not_train_the_features():
    weights = YOLO("yolo26n.yaml").weights
    network, loss = Network(weights.graph, weights.tensors), loss_for(weights, TrainOptions())
    targets = make_targets([Instances(np.array([[8.0, 8, 64, 48]]), np.zeros(1, int))] * 2, SHAPE, weights.graph.head)
    outputs = network(torch.randint(256, (2, *SHAPE, 3), generator=torch.Generator().manual_seed(0)))
    gradients = [
        torch.autograd.grad(terms.sum(), network.model[0].conv.weight, retain_graph=True)[0]
        for terms in (loss(outputs[:1], targets), loss(outputs, targets, 0), loss(outputs, targets, 1))
    ]
    assert [float(gradient.norm() / gradients[0].norm()) for gradient in gradients[1:]] == pytest.approx(
        [0.8, 0.1], 1e-3
    )


def test_without_bins_the_third_term_is_the_distance_as_a_share_of_the_input():
    weights = YOLO("yolo26n.yaml").weights
    targets = make_targets([Instances(np.array([[8.0, 8, 64, 48]]), np.zeros(1, int))], SHAPE, weights.graph.head)
    x, y, strides = torch.tensor(anchor_points(SHAPE, STRIDES)).T
    # Every point predicts the object, with its left side 6 pixels off, and its top 2.
    distances = torch.stack([x - 2, y - 6, 64 - x, 48 - y]) / strides
    terms = loss_for(weights, TrainOptions())([HeadOutputs(torch.zeros(1, 80, 126), distances[None])], targets)
    assert float(terms[2]) == pytest.approx(1.5 * (6 / 96 + 2 / 64) / 4, rel=1e-4)


def test_a_synthetic_negative_counts_four_times_in_the_class_loss():
    outputs = [HeadOutputs(torch.zeros(3, 2, 126), torch.zeros(3, 64, 126))]
    empty = Instances(np.zeros((0, 4)), np.zeros(0, int))
    loss = DetectionLoss(WEIGHTS, TrainOptions())
    plain = loss(outputs, make_targets([empty] * 3, SHAPE, WEIGHTS.graph.head))
    with_negative = loss(outputs, make_targets([empty] * 2, SHAPE, WEIGHTS.graph.head, negatives=1))
    assert float(with_negative[1] / plain[1]) == pytest.approx((2 + 4) / 3)


def test_rare_classes_weigh_more_and_the_mean_object_weighs_one():
    classes = np.array([0] * 81 + [1] + [3] * 50)
    objects = Instances(np.zeros((len(classes), 4)), classes, crowd=classes == 3)
    weights = weights_by_rarity([objects], 4, 0.25)
    assert (weights[1] / weights[0], weights[classes[:82]].mean()) == pytest.approx((3, 1))
    assert weights[2:].tolist() == [1, 1]


def test_a_class_weight_scales_all_of_that_classs_gradient():
    head, generator = WEIGHTS.graph.head, torch.Generator().manual_seed(0)
    points = len(anchor_points(SHAPE, STRIDES))
    logits, boxes = (torch.randn((1, channels, points), generator=generator) for channels in (80, 64))
    objects = [Instances(np.array([[2.0, 2, 60, 60], [40, 4, 94, 62]]), np.array([0, 1]))]
    gradients = []
    for class_weights in (None, np.r_[3, np.ones(79)]):
        outputs = HeadOutputs(logits.clone().requires_grad_(), boxes)
        loss_for(WEIGHTS, TrainOptions())([outputs], make_targets(objects, SHAPE, head, 0, class_weights))[1].backward()
        gradients.append(outputs.classes.grad[0])
    ratios = gradients[1] / gradients[0]
    np.testing.assert_allclose(ratios[0], 3 * ratios[1], rtol=1e-3)
    np.testing.assert_allclose(ratios[1], ratios[2], rtol=1e-3)
