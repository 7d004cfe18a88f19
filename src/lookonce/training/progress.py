"""How far a run has come."""

from dataclasses import dataclass, field


@dataclass
class Progress:
    """The training progress. It is saved in a checkpoint under these names, and a resumed run goes on from it."""

    epoch: int = 0  # epochs finished
    step: int = 0  # steps finished in the next one
    seconds: float = 0.0
    mixing: bool = True  # whether the epoch under way has mosaic and mixup
    loss_sums: list[float] = field(default_factory=list)  # of the epoch under way
    history: list[dict[str, float]] = field(default_factory=list)  # the rows of results.csv
    finished: bool = False
