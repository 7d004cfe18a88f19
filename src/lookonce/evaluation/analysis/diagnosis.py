"""Why each wrong prediction is wrong, after TIDE (Bolya and others, 2020); which classes are confused; and which
labels are in doubt. All of it goes by the boxes, at an overlap of one half."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from lookonce.evaluation.matching import THRESHOLDS, ImageMatches
from lookonce.evaluation.scorer import Matching, curve
from lookonce.geometry.instances import Instances
from lookonce.geometry.types import Array

KINDS = ("wrong class", "poor box", "both", "duplicate", "background", "missed")
_SAME, _NEAR = THRESHOLDS[0], 0.1


class Case(NamedTuple):
    """Places in a `Matching`, either of which may be -1."""

    prediction: int
    label: int
    weight: float = 0.0


class Diagnosis:
    def __init__(
        self, matching: Matching, matches: Sequence[ImageMatches], overlaps: Callable[[Instances, Instances], Array]
    ) -> None:
        self.matching, self._judged, self._overlaps = matching, matches, overlaps
        self._starts, self._true_starts = (
            np.searchsorted(images, np.arange(len(matches) + 1)) for images in (matching.images, matching.true_images)
        )
        self._found, self._true, self._overlap = self._near_pairs()
        self._alike = matching.classes[self._found] == matching.true_classes[self._true]
        self._order = np.argsort(-matching.scores, kind="stable")
        self._hit, self._miss = matching.hit[:, 0], matching.miss[:, 0]
        self._hit_score = np.full(len(matching.true_classes), -1.0)  # of each label: that of the prediction on it
        self._hit_score[matching.partners[self._hit]] = matching.scores[self._hit]

        (own, own_overlap), (other, other_overlap) = self._closest(self._alike), self._closest(~self._alike)
        tests = {
            "": self._hit,
            "poor box": (own >= 0) & (own_overlap <= _SAME),
            "wrong class": other_overlap >= _SAME,
            "duplicate": own >= 0,
            "both": other >= 0,
        }
        numbers = [KINDS.index(kind) if kind else -1 for kind in tests]
        self._kinds = np.select(list(tests.values()), numbers, KINDS.index("background"))
        self._labels = np.select(list(tests.values()), [matching.partners, own, other, own, other], -1)
        # Of the predictions that could be mended into a hit on one free label, the best is.
        mendable = np.isin(self._kinds, [KINDS.index("wrong class"), KINDS.index("poor box")])
        self._mends = self._best_for_each_label(mendable, self._labels, self._hit_score < 0)
        self._missed = matching.counted & (self._hit_score < 0)
        self._missed[self._labels[self._mends]] = False

    def _near_pairs(self) -> tuple[Array, Array, Array]:
        """Predictions, labels and their overlaps, the closest last."""
        parts = []
        for image, start, end, true_start in zip(
            self._judged, self._starts, self._starts[1:], self._true_starts, strict=False
        ):
            overlaps = self._overlaps(image.found, image.truth)[self.matching.rows[start:end]]
            rows, columns = np.nonzero(overlaps >= _NEAR)
            parts.append((rows + start, columns + true_start, overlaps[rows, columns]))
        found, true, overlap = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(overlap, kind="stable")
        order = order[self.matching.counted[true[order]]]
        return found[order], true[order], overlap[order]

    def _closest(self, pairs: Array) -> tuple[Array, Array]:
        """For each prediction, among these pairs: its label or -1, and their overlap."""
        best = np.full(len(self._hit), -1)
        np.maximum.at(best, self._found[pairs], np.flatnonzero(pairs))
        return np.append(self._true, -1)[best], np.append(self._overlap, 0)[best]

    def _best_for_each_label(self, predictions: Array, labels: Array, free: Array) -> Array:
        rows = self._order[predictions[self._order]]
        rows = rows[free[labels[rows]]]
        return rows[np.unique(labels[rows], return_index=True)[1]]

    def objects_of(self, case: Case) -> tuple[int, Instances, Instances]:
        """The image's place, the prediction and the label, each of one row or none."""
        matching, (prediction, label, _) = self.matching, case
        image = int(matching.images[prediction] if prediction >= 0 else matching.true_images[label])
        rows = [matching.rows[prediction]] if prediction >= 0 else [], [label - self._true_starts[image]] * (label >= 0)
        return (
            image,
            self._judged[image].found[np.array(rows[0], int)],
            self._judged[image].truth[np.array(rows[1], int)],
        )

    def cases(self, kind: str) -> tuple[Array, Array]:
        """The predictions, best first, and their labels."""
        if kind == "missed":
            labels = np.flatnonzero(self._missed)
            return np.full(len(labels), -1), labels
        rows = self._order[((self._kinds == KINDS.index(kind)) & self._miss)[self._order]]
        return rows, self._labels[rows]

    def curves(self, class_count: int, mended: str | None = None) -> Array:
        """Classes × `RECALLS`: precision, with the errors of one kind put right. NaN for a class without objects."""
        matching, number = self.matching, KINDS.index(mended) if mended else -2
        classes, hit, counted = matching.classes.copy(), self._hit.copy(), matching.counted
        mends = self._mends[self._kinds[self._mends] == number]
        classes[mends], hit[mends] = matching.true_classes[self._labels[mends]], True
        rows = self._order[(hit | (self._miss & (self._kinds != number)))[self._order]]
        rows = rows[np.argsort(classes[rows], kind="stable")]
        objects = np.bincount(
            matching.true_classes[counted & ~(self._missed & (mended == "missed"))], minlength=class_count
        )
        runs = np.split(hit[rows], np.searchsorted(classes[rows], np.arange(1, class_count)))
        return np.array(
            [
                curve(run.cumsum() / np.arange(1, len(run) + 1), run.cumsum() / max(count, 1))
                * (1 if count else np.nan)
                for run, count in zip(runs, objects, strict=True)
            ]
        )

    def confusions(self, confidence: float) -> Array:
        """N × 3: a label's class, the class found there, and how often. -1 is nothing."""
        matching, sure = self.matching, self.matching.scores > confidence
        free = matching.counted & (self._hit_score <= confidence)
        other = self._closest(~self._alike & (self._overlap >= _SAME) & free[self._true])[0]
        mistaken = self._best_for_each_label(sure & self._miss & (other >= 0), other, free)
        labels = matching.partners.copy()
        labels[mistaken], free[other[mistaken]] = other[mistaken], False
        rows = sure & (self._hit | self._miss)
        found = np.column_stack([np.append(matching.true_classes, -1)[labels[rows]], matching.classes[rows]])
        unfound = np.column_stack([matching.true_classes[free], np.full(free.sum(), -1)])
        return np.column_stack(np.unique(np.vstack([found, unfound]), axis=0, return_counts=True))

    def suspects(self, least: float) -> list[Case]:
        """The likeliest first. The model's score, less its score for the label's class, must be above `least`."""
        matching, on_label = self.matching, self._overlap >= _SAME
        own = np.array([image.true_probability for image in self._judged])[matching.true_images]
        np.maximum.at(own, self._true[on_label & self._alike], matching.scores[self._found[on_label & self._alike]])
        sure, other = self._miss & (matching.scores > least), self._closest(~self._alike & on_label)[0]
        on_own = self._closest(self._alike & on_label)[0] >= 0  # then it speaks of that label
        rows = self._best_for_each_label(sure & (other >= 0) & ~on_own, other, matching.counted)
        margins = zip(rows.tolist(), (matching.scores[rows] - own[other[rows]]).tolist(), strict=True)
        # A score is unsure both of the object and of its class. Under a label, only the class is in question.
        cases = [Case(row, int(other[row]), 1 - (1 - margin) ** 2) for row, margin in margins if margin > least]

        # A box beside a label that nothing else finds is a poor box. One on a better prediction is its echo.
        explained = self._closest(on_label | (self._alike & (own[self._true] < least / 2)))[0] >= 0
        for row in np.flatnonzero(sure & ~explained).tolist():
            found, place = self._judged[matching.images[row]].found, matching.rows[row]
            if not (self._overlaps(found[place : place + 1], found[:place]) >= _SAME).any():
                cases.append(Case(row, -1, float(matching.scores[row])))
        return sorted(cases, key=lambda case: -case.weight)
