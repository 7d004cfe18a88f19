"""The tracker's CPU time for a frame, with 100 and with 1,000 objects. It may grow 15 times at most."""

import sys
import time

import numpy as np

from lookonce import Tracker

FRAMES, REPEATS, MOST_GROWTH = 100, 7, 15
SCENES = {"scattered": 0.1, "crowded": 0.6}  # the boxes' area, as a share of the picture's


def detections(objects, cover):
    """Boxes that walk about one picture, and are smaller the more they are. Some are missed, weak or false."""
    random, picture = np.random.default_rng(0), np.array([3840, 2160])
    side = np.sqrt(cover * picture.prod() / objects)
    places, speeds = random.uniform(0, picture, (objects, 2)), random.normal(0, 0.04 * side, (objects, 2))
    sizes, classes = side * random.uniform(0.7, 1.3, (objects, 2)), random.integers(3, size=objects)
    for frame in range(FRAMES):
        corners = places + frame * speeds + random.normal(0, 0.02 * side, (objects, 2))
        is_false = random.random(objects) < 0.02
        corners[is_false] = random.uniform(0, picture, (is_false.sum(), 2))
        rows = np.column_stack([corners, corners + sizes, random.uniform(0.3, 0.95, objects), classes])
        yield random.permutation(rows[random.random(objects) > 0.05])


def milliseconds_per_frame(frames):
    tracker, started = Tracker(), time.process_time()
    for rows in frames:
        tracker.update(rows)
    return 1000 * (time.process_time() - started) / len(frames)


if __name__ == "__main__":
    growths = []
    for scene, cover in SCENES.items():
        videos = [list(detections(objects, cover)) for objects in (100, 1000)]
        few, many = np.median([[milliseconds_per_frame(video) for video in videos] for _ in range(REPEATS)], axis=0)
        growths.append(many / few)
        print(f"{scene:10} 100 objects {few:.2f} ms, 1,000 objects {many:.2f} ms, {many / few:.1f} times as long")
    sys.exit(int(max(growths) > MOST_GROWTH))
