"""How often the report's 95% intervals hold the true value, for a simulated detector whose true mAP is known."""

from functools import cache

import numpy as np

from lookonce.evaluation.bootstrap import average_precisions, difference, draw_images, interval
from lookonce.evaluation.scorer import compare, score
from lookonce.geometry.instances import Instances
from lookonce.tasks.detect import overlaps

SHARES = (0.6, 0.3, 0.1)  # of the classes


def simulated_images(random, count, blurs=(0.08,), crowds=False):
    """Some images are harder than others, so their objects fail together. With several blurs, a list for each."""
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
            images.append(compare(found, truth, overlaps(found, truth), 100))
    return models if len(blurs) > 1 else models[0]


@cache
def true_scores(blurs, population):
    models = simulated_images(np.random.default_rng(1), population, blurs)
    return [score(images, len(SHARES)).twelve_numbers()[0] for images in models]


def coverage(images, trials, population=10_000, blurs=(0.08, 0.085)):
    """Of one model's score, and of the difference of two."""
    (first, second), random, held = true_scores(blurs, population), np.random.default_rng(2), []
    for _ in range(trials):
        matchings = (score(part, len(SHARES)).matching for part in simulated_images(random, images, blurs))
        one, other = (average_precisions(matching, len(SHARES), draw_images(images)).scores for matching in matchings)
        alone, paired = interval(one, images), difference(one, other)
        held.append((alone.low <= first <= alone.high, paired.low <= first - second <= paired.high))
    return np.mean(held, axis=0)


if __name__ == "__main__":
    for count in (20, 50, 200):
        alone, paired = coverage(count, 1000, 100_000)
        print(f"{count:4} images: the score is covered in {alone:.1%} of trials, and a difference in {paired:.1%}")
