"""The table that `val` prints when it compares two models."""

from lookonce.evaluation.analysis.figures import Comparison
from lookonce.evaluation.bootstrap import FEWEST_IMAGES
from lookonce.support.console import format_table


def comparison_table(name: str, other: Comparison, labelled_images: int) -> str:
    """Give each score of the model `name` beside the other's. One is better only if the interval excludes 0."""
    rows = []
    for score_name, gain in other.gain.items():
        if gain.low > 0:
            better = name
        elif gain.high < 0:
            better = other.model
        else:
            better = "cannot be told"
        span = f"{gain.low:+.3f} to {gain.high:+.3f}" if labelled_images >= FEWEST_IMAGES else "too few images"
        theirs = other.scores[score_name].value
        rows.append((score_name, f"{theirs + gain.value:.3f}", f"{theirs:.3f}", f"{gain.value:+.3f}", span, better))
    return format_table(("", name, other.model, "difference", "95% interval", "better"), rows)
