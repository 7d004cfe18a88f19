"""How often the report's 95% intervals hold the true value, for a simulated detector and for real ones."""

from functools import cache

import numpy as np
from common import SHARED

from lookonce import YOLO
from lookonce.datasets.reading import read_dataset
from lookonce.evaluation.bootstrap import average_precisions, difference, draw_images, interval
from lookonce.evaluation.matching import pair_up
from lookonce.evaluation.scorer import score
from lookonce.geometry.instances import Instances
from lookonce.tasks.detect import box_iou

SHARES = (0.6, 0.3, 0.1)  # of the classes


def simulated_images(random, count, blurs=(0.08,), crowds=False):
    """Simulate a detector's `ImagePairs`, or a list of them for each of several `blurs`, the noise of its boxes.

    Some images are harder than others, so their objects fail together.
    """
    models = [[] for _ in blurs]
    for _ in range(count):
        objects, hardness = random.poisson(6), random.uniform(0.5, 1.5)
        corners = random.uniform(0, 600, (objects + 4, 2))
        boxes, classes = np.hstack([corners, corners + 60]), random.choice(len(SHARES), objects + 4, p=SHARES)
        truth = Instances(boxes[:objects], classes[:objects], crowd=random.random(objects) < 0.15 * crowds)
        is_real, noise = np.arange(objects + 4) < objects, random.normal(0, 60 * hardness, boxes.shape)
        scores = 1 / (1 + np.exp(-random.normal(2 * is_real - hardness, 1)))
        order = np.argsort(-scores)[random.random(objects + 4) > 0.1 * hardness]
        for images, blur in zip(models, blurs, strict=True):
            found = Instances(boxes + blur * (0.8 * noise + random.normal(0, 30, boxes.shape)), classes, scores)[order]
            images.append(pair_up(found, truth, box_iou(found, truth), 100))
    return models if len(blurs) > 1 else models[0]


@cache
def true_scores(blurs, population):
    models = simulated_images(np.random.default_rng(1), population, blurs)
    return [score(images, len(SHARES)).twelve_numbers()[0] for images in models]


def coverage(images, trials, population=10_000, blurs=(0.08, 0.085)):
    """Measure how often the interval holds one model's true score, and how often the true difference of two."""
    first, second = true_scores(blurs, population)
    random, held = np.random.default_rng(2), []
    for _ in range(trials):
        matchings = (score(part, len(SHARES)).matching for part in simulated_images(random, images, blurs))
        one, other = (average_precisions(matching, len(SHARES), draw_images(images)) for matching in matchings)
        alone = interval(one.scores, one.images, one.examples)
        paired = difference(one.scores, other.scores, one.images, one.examples)
        held.append((alone.low <= first <= alone.high, paired.low <= first - second <= paired.high))
    return np.mean(held, axis=0)


def real_coverage(weights, data, images, trials):
    """Measure the coverage for a real model. A dataset's images are the population that splits are drawn from."""
    model = YOLO(SHARED / f"weights/{weights}.pt")
    random, population = np.random.default_rng(2), []
    for split in read_dataset(SHARED / data).splits.values():
        for sample in split:
            rows = model(sample.path, conf=0.001, verbose=False)[0].boxes.data
            found = Instances(rows[:, :4], rows[:, 5].astype(int), rows[:, 4])
            population.append(pair_up(found, sample.objects, box_iou(found, sample.objects), 100))
    classes, held = len(model.names), []
    truth = score(population, classes).twelve_numbers()[0]
    for chosen in random.integers(len(population), size=(trials, images)):
        matching = score([population[index] for index in chosen], classes).matching
        resampled = average_precisions(matching, classes, draw_images(images))
        _, low, high = interval(resampled.scores, resampled.images, resampled.examples)
        held.append(low <= truth <= high)
    return np.mean(held)


if __name__ == "__main__":
    for count in (12, 20, 50, 200):
        alone, paired = coverage(count, 1000, 100_000)
        print(f"{count:4} images: the score is covered in {alone:.1%} of trials, and a difference in {paired:.1%}")
    for weights, data in (("bccd-n", "bccd"), ("yolov8n", "coco256")):
        print(f"  50 images of {data}: the score is covered in {real_coverage(weights, data, 50, 1000):.1%} of trials")
