"""What validation keeps of one image."""

from dataclasses import dataclass

from lookonce.evaluation.scorer import Comparison
from lookonce.geometry.instances import Instances


@dataclass(frozen=True)
class Judged:
    truth: Instances
    found: Instances  # with the data's class numbers
    comparisons: tuple[Comparison, ...]  # by the task's measures
    rank: int  # where the image has probabilities: how many classes the model holds likelier than the true one
    speed: dict[str, float]
    # The best prediction whose box fits a label while its mask or keypoints do not, and that label.
    misshapen: tuple[Instances, Instances] | None = None
    true_probability: float = 0.0  # where the image has probabilities
