"""The findings that matter most, in sentences. Each is weighed by about how much of the score it stands for."""

from collections.abc import Iterator

from lookonce.evaluation.analysis.figures import NEGLIGIBLE, Advice, Figures
from lookonce.evaluation.bootstrap import FEWEST_IMAGES
from lookonce.support.console import plural

# For each kind of error: what it is, and what to try. Only the curves can say whether to train longer.
ERRORS = {
    "wrong class": (
        "The object is found, but given another class",
        "Check that these classes are labelled by one rule, add examples of both, or merge them.",
    ),
    "poor box": (
        "The class is right, but the box overlaps the label by less than half",
        "Check that the labels are tight and consistent, then raise imgsz.",
    ),
    "both": (
        "A box of another class lies partly on an object",
        "Add crowded scenes, or take a larger model.",
    ),
    "duplicate": ("One object is found twice", "Try a lower iou in predict and val."),
    "background": (
        "Something is found where no label is",
        "Look at the crops: label those that are real objects, and add images of the others as backgrounds.",
    ),
    "missed": (
        "An object has no prediction on it",
        "Add training images like the crops. If those are small, raise imgsz.",
    ),
    "poor mask": (
        "The box is right, but the mask overlaps the label by less than half",
        "Check the polygons, then raise imgsz: a mask has a quarter of the input's resolution.",
    ),
    "poor keypoints": (
        "The box is right, but the keypoints are not",
        "Check the keypoints' order and flip_idx. Keypoints are also learnt later than boxes.",
    ),
}
_OF_HEADLINE = 0.7  # a gain in mAP50 is worth less in mAP50-95


def advise(figures: Figures) -> list[Advice]:
    """Up to three findings. One that puts the scores in doubt comes first, and none is then drawn from them."""
    doubts, found = list(_doubts(figures)), []
    if figures.tiny_objects:
        found.append(Advice(*figures.tiny_objects, "sizes", figures.tiny_share))  # little else can make up for it
    if not doubts:
        found += [*_of_errors(figures), *_of_classes(figures), *_of_data(figures), *_of_training(figures)]
    return [*doubts, *sorted(found, key=lambda advice: -advice.weight)][:3]


def _doubts(figures: Figures) -> Iterator[Advice]:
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


def _points(share: float) -> str:
    return f"{100 * share:.1f} points"


def _of_errors(figures: Figures) -> Iterator[Advice]:
    rough = figures.metrics.get("metrics/mAP50(B)")
    for entry in (entry for entry in figures.errors if entry.gain >= NEGLIGIBLE):
        (meaning, remedy), measure = ERRORS[entry.kind], "mAP50"
        if rough is None:
            meaning, measure = "An image is given the wrong class", "top-1"
        times = f", {plural(entry.count, 'time')}" if entry.count else ", at low scores"
        times += f"; most often {entry.mostly}" * (entry.count > 1 and len(figures.classes) > 1)
        finding = f"{meaning}{times}. That costs {_points(entry.gain)} of {measure}."
        yield Advice(finding, remedy, "errors", entry.gain * (1 if rough is None else _OF_HEADLINE))
    if rough is None:
        return
    if (loss := rough - figures.metrics["metrics/mAP50-95(B)"]) > 0.02:
        yield Advice(
            f"The boxes are not exact: mAP is {100 * rough:.1f} if half an overlap will do, and {_points(loss)} less "
            "over stricter overlaps.",
            "If you only count or locate objects, go by mAP50. Otherwise raise imgsz, and draw the labels by one rule.",
            "classes",
            loss / 6,  # most of it is the labels' own play
        )
    if figures.recommends_conf and abs(figures.conf - 0.25) > 0.05:
        yield Advice(
            f"Here precision and recall balance best at conf={figures.conf:.3f}; predict's default is 0.25.",
            "Choose the threshold with the slider, by what a miss and a false alarm cost you.",
            "thresholds",
            abs(figures.conf - 0.25) / 20,
        )


def _of_classes(figures: Figures) -> Iterator[Advice]:
    name, whole = list(figures.scores.items())[-1]
    common = [entry for entry in figures.classes if not entry.is_rare and entry.scores[name].high < whole.value]
    if weakest := min(common, key=lambda entry: entry.scores[name].value, default=None):
        score = weakest.scores[name].value
        yield Advice(
            f"{weakest.name} is below the average, with a {name} of {100 * score:.1f} against {100 * whole.value:.1f} "
            f"for all, over {weakest.objects:,} examples.",
            f"Label more, and more varied, examples of {weakest.name} first.",
            "classes",
            (whole.value - score) / len(figures.classes),
        )


def _of_data(figures: Figures) -> Iterator[Advice]:
    if count := len(figures.suspects):
        missing, objects = sum(not entry.label for entry in figures.suspects), sum(c.objects for c in figures.classes)
        unlabelled = f", {'all' if missing == count else f'{missing:,}'} of them unlabelled" * (missing > 1)
        yield Advice(
            f"The model firmly disagrees with the labels in {plural(count, 'place')}{unlabelled}.",
            "Look through them. Where the model is right, correct the label, and check the training labels too.",
            "labels",
            min(count / max(objects, 1), 1) / 3,
        )
    name, whole = list(figures.scores.items())[-1]
    rare = sum(entry.is_rare for entry in figures.classes)
    few = f" Too rare to judge: {rare} of {plural(len(figures.classes), 'class')}." * bool(rare)
    yield Advice(
        f"The {name} could lie anywhere from {100 * whole.low:.1f} to {100 * whole.high:.1f}, with "
        f"{plural(figures.images, 'image')} to score.{few}",
        "Four times the images would about halve that range."
        + " To tell two models apart, run val with model=a,b." * (not figures.rival),
        "classes",
        (whole.high - whole.low) / 4,
    )


def _of_training(figures: Figures) -> Iterator[Advice]:
    columns = ("metrics/mAP50-95", "metrics/accuracy_top1")
    rows = {row["epoch"]: [value for name, value in row.items() if name.startswith(columns)] for row in figures.history}
    epochs = [epoch for epoch, row in rows.items() if row]
    scores = [sum(rows[epoch]) / len(rows[epoch]) for epoch in epochs]
    noise = max(score.high - score.low for score in figures.scores.values()) / 2
    if scores and figures.best_epoch == 0:
        remedy = "The weights may know this data already, or it is too little. Add images on which they fail."
        yield Advice("Training brought no clear gain, so the starting weights are kept.", remedy, "training", 0.4)
    elif len(scores) >= 3 and (fall := max(scores) - scores[-1]) > max(noise, 0.02):
        finding = f"The score fell by {_points(fall)} after epoch {epochs[scores.index(max(scores))]:.0f}."
        yield Advice(finding, "Add images or augmentation before you add epochs.", "training", fall)
    elif len(scores) >= 3 and (rise := scores[-1] - max(scores[: 3 * len(scores) // 4])) > max(noise, 0.01):
        finding = f"The score was still rising at the end: by {_points(rise)} in the last quarter of the run."
        yield Advice(finding, f"Train longer, as with epochs={2 * len(figures.history)}.", "training", 2 * rise)
