"""Checking that the classes that are scored are also trained."""

from collections.abc import Sequence

from lookonce.datasets.dataset import Sample
from lookonce.datasets.findings import Findings


def report_untrained_classes(
    names: Sequence[str], train: list[Sample], scored: list[Sample], findings: Findings
) -> None:
    """Report the classes that count in `scored` but have no object in `train`: as an error if that is all of them."""
    trained = {number for sample in train for number in sample.objects.classes[~sample.objects.is_crowd].tolist()}
    counted = {number for sample in scored for number in sample.objects.classes[~sample.objects.is_ignored].tolist()}
    untrained = ", ".join(names[number] for number in sorted(counted - trained))
    if not untrained:
        return
    remedy = "Add training images of them, or correct the class ids."
    if counted & trained:
        findings.add("warning", f"no training image has {untrained}, so the model cannot learn them", remedy=remedy)
    else:
        remedy += " split=train scores the training images instead."
        findings.add("error", f"no training image has any class that is scored: {untrained}", remedy=remedy)
