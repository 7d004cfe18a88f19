"""Putting the figures into sentences: the findings that matter most, each with what to try."""

from collections.abc import Iterator
from statistics import mean
from typing import NamedTuple

from lookonce.evaluation.analysis.figures import NEGLIGIBLE, Advice, Figures
from lookonce.evaluation.bootstrap import FEWEST_IMAGES, Interval
from lookonce.support.console import plural


class Explanation(NamedTuple):
    """What a kind of error is, and what to try against it."""

    meaning: str
    remedy: str


# None of these says to train longer: only the training curves can show that.
_EXPLANATIONS = {
    "wrong class": Explanation(
        "The object is found, but given another class",
        "Check that these classes are labelled by one rule, add examples of both, or merge them.",
    ),
    "poor box": Explanation(
        "The class is right, but the box's IoU with the label is under 0.5",
        "Check that the labels are tight and consistent, then raise imgsz.",
    ),
    "both": Explanation(
        "A box of another class lies partly on an object",
        "Add crowded scenes, or take a larger model.",
    ),
    "duplicate": Explanation("One object is found twice", "Try a lower iou in predict and val."),
    "background": Explanation(
        "Something is found where no label is",
        "Look at the crops: label those that are real objects, and add images of the others as backgrounds.",
    ),
    "missed": Explanation(
        "An object has no prediction on it",
        "Add training images like the crops. If those are small, raise imgsz.",
    ),
    "poor mask": Explanation(
        "The box is right, but the mask's IoU with the label is under 0.5",
        "Check the polygons, then raise imgsz: a mask has a quarter of the input's resolution.",
    ),
    "poor keypoints": Explanation(
        "The box is right, but the keypoints are not",
        "Check the keypoints' order and flip_idx. Keypoints are also slower to train than boxes.",
    ),
}
_DUPLICATES_WITHOUT_NMS = "Leave out nms=False, so that NMS can remove the second box."
_MAP50_WEIGHT = 0.7  # a gain in mAP50 is worth less in mAP50-95
_MOST_FINDINGS = 3
_DEFAULT_CONF = 0.25  # of predict


def explanations(figures: Figures) -> dict[str, Explanation]:
    """Explain each kind of error, for the way in which this report's predictions were made."""
    if figures.nms:
        return _EXPLANATIONS
    return _EXPLANATIONS | {"duplicate": _EXPLANATIONS["duplicate"]._replace(remedy=_DUPLICATES_WITHOUT_NMS)}


def advise(figures: Figures) -> list[Advice]:
    """List the findings that stand for most of the score.

    A reason to distrust the scores comes first, and no finding is then drawn from them.
    """
    caveats = list(_caveats(figures))
    findings = []
    if figures.tiny_objects:
        findings.append(Advice(*figures.tiny_objects, "sizes", figures.tiny_share))  # little else can make up for it
    if not caveats:
        for source in (_on_errors, _on_boxes, _on_classes, _on_suspects, _on_interval, _on_training):
            findings += source(figures)
    findings.sort(key=lambda advice: -advice.weight)
    return (caveats + findings)[:_MOST_FINDINGS]


def _caveats(figures: Figures) -> Iterator[Advice]:
    if not figures.classes:
        yield Advice("These images have no labelled object to score.", "Choose other classes or data.", "classes", 1.0)
    elif not figures.has_enough_images:
        yield Advice(
            f"With {plural(figures.labelled_images, 'labelled image')}, the scores say little about other images.",
            f"Validate on more. An interval or a comparison needs at least {FEWEST_IMAGES}.",
            "classes",
            1.0,
        )
    if figures.is_cut_off:
        finding = f"Only predictions above conf={figures.least_conf:g} were scored, which can lower mAP and add misses."
        yield Advice(finding, "Leave out conf, and read that threshold off the slider.", "thresholds", 1.0)
    elif figures.finds_almost_nothing and figures.classes:
        finding = f"The model finds almost nothing here: mAP50 is {100 * figures.metrics['metrics/mAP50(B)']:.1f}."
        remedy = "Check the classes and labels with lookonce check. Train longer, and from trained weights."
        yield Advice(finding, remedy, "errors", 1.0)


def _on_errors(figures: Figures) -> Iterator[Advice]:
    for entry in figures.errors:
        if entry.gain < NEGLIGIBLE:
            continue
        meaning, remedy = explanations(figures)[entry.kind]
        if figures.has_boxes:
            score_name, weight = "mAP50", entry.gain * _MAP50_WEIGHT
        else:
            meaning, score_name, weight = "An image is given the wrong class", "top-1", entry.gain
        how_often = plural(entry.count, "time") if entry.count else "at low scores"
        if entry.count > 1 and len(figures.classes) > 1:
            how_often += f"; most often {entry.mostly}"
        finding = f"{meaning}, {how_often}. That costs {_points(entry.gain)} of {score_name}."
        yield Advice(finding, remedy, "errors", weight)


def _on_boxes(figures: Figures) -> Iterator[Advice]:
    """Advise on how exact the boxes are, and on the threshold."""
    if not figures.has_boxes:
        return
    map50 = figures.metrics["metrics/mAP50(B)"]
    if (drop := map50 - figures.metrics["metrics/mAP50-95(B)"]) > 0.02:
        yield Advice(
            f"The boxes are not exact: mAP is {100 * map50:.1f} at IoU 0.5, and {_points(drop)} less over the IoU "
            "thresholds up to 0.95.",
            "If you only count or locate objects, go by mAP50. Otherwise raise imgsz, and draw the labels by one rule.",
            "classes",
            drop / 6,  # most of it is noise in the labels
        )
    distance = abs(figures.conf - _DEFAULT_CONF)
    if figures.recommends_conf and distance > 0.05:
        yield Advice(
            f"Here precision and recall balance best at conf={figures.conf:.3f}; predict's default is {_DEFAULT_CONF}.",
            "Choose the threshold with the slider, by what a miss and a false positive cost you.",
            "thresholds",
            distance / 20,
        )


def _on_classes(figures: Figures) -> Iterator[Advice]:
    name, overall = _headline(figures)
    below = [entry for entry in figures.classes if not entry.is_rare and entry.scores[name].high < overall.value]
    if weakest := min(below, key=lambda entry: entry.scores[name].value, default=None):
        score = weakest.scores[name].value
        yield Advice(
            f"{weakest.name} is below the average, with a {name} of {100 * score:.1f} against "
            f"{100 * overall.value:.1f} for all, over {weakest.objects:,} examples.",
            f"Label more, and more varied, examples of {weakest.name} first.",
            "classes",
            (overall.value - score) / len(figures.classes),
        )


def _on_suspects(figures: Figures) -> Iterator[Advice]:
    if not (count := len(figures.suspects)):
        return
    finding = f"The model firmly disagrees with the labels in {plural(count, 'place')}"
    unlabelled = sum(not suspect.label for suspect in figures.suspects)
    if unlabelled > 1:
        finding += ", all of them unlabelled" if unlabelled == count else f", {unlabelled:,} of them unlabelled"
    objects = sum(entry.objects for entry in figures.classes)
    remedy = "Look through them. Where the model is right, correct the label, and check the training labels too."
    yield Advice(f"{finding}.", remedy, "labels", min(count / max(objects, 1), 1) / 3)


def _on_interval(figures: Figures) -> Iterator[Advice]:
    name, overall = _headline(figures)
    finding = (
        f"The {name} could lie anywhere from {100 * overall.low:.1f} to {100 * overall.high:.1f}, with "
        f"{plural(figures.images, 'image')} to score."
    )
    if rare := sum(entry.is_rare for entry in figures.classes):
        finding += f" Too rare to judge: {rare} of {plural(len(figures.classes), 'class')}."
    remedy = "Four times the images would about halve that range."
    if not figures.rival:
        remedy += " To tell two models apart, run val with model=a,b."
    yield Advice(finding, remedy, "classes", (overall.high - overall.low) / 4)


def _on_training(figures: Figures) -> Iterator[Advice]:
    fitness = _fitness_by_epoch(figures.history)
    scores = list(fitness.values())
    if scores and figures.best_epoch == 0:
        remedy = "The weights may know this data already, or it is too little. Add images on which they fail."
        yield Advice("Training brought no clear gain, so the starting weights are kept.", remedy, "training", 0.4)
    elif len(scores) >= 3:
        noise = max(score.high - score.low for score in figures.scores.values()) / 2
        fall = max(scores) - scores[-1]
        rise = scores[-1] - max(scores[: 3 * len(scores) // 4])
        if fall > max(noise, 0.02):
            peak_epoch = max(fitness, key=lambda epoch: fitness[epoch])
            finding = f"The score fell by {_points(fall)} after epoch {peak_epoch:.0f}."
            yield Advice(finding, "Add images or augmentation before you add epochs.", "training", fall)
        elif rise > max(noise, 0.01):
            finding = f"The score was still rising at the end: by {_points(rise)} in the last quarter of the run."
            yield Advice(finding, f"Train longer, as with epochs={2 * len(figures.history)}.", "training", 2 * rise)


def _fitness_by_epoch(history: list[dict[str, float]]) -> dict[float, float]:
    """Return the fitness of each epoch that was validated."""
    fitness = {}
    for row in history:
        scores = [row[column] for column in row if column.startswith(("metrics/mAP50-95", "metrics/accuracy_top1"))]
        if scores:
            fitness[row["epoch"]] = mean(scores)
    return fitness


def _headline(figures: Figures) -> tuple[str, Interval]:
    """Return the task's own score and its name: that of masks or keypoints, where it has them."""
    return list(figures.scores.items())[-1]


def _points(share: float) -> str:
    return f"{100 * share:.1f} points"
