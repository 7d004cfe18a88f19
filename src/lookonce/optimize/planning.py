"""What a search tries next, given what it has tried.

It climbs down a ladder, on which each rung is a faster network. Small networks train fastest, so early on it cuts again
even if the latest rung is a little over budget. Later it trains the fastest rung that can still be brought within it.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from lookonce.optimize.trials import Precision, Trial

_BOLD_CUT, _CUT = 0.45, 0.25  # shares of the network's time
_BOLD_STAGES = 5  # that must be left for a bold cut
_DEBT_A_STAGE = 0.75  # the points by which a rung may be over budget and still be cut, for each stage to spare
_FIRST_GAIN = 2.0  # the points that a newly cut network is expected to win back in one more stage
_FADING = 0.6  # each stage gains this share of what the one before it gained
_LEAST_CUT = 0.1
_WORTH_A_RISK = 1.2  # the least gain in speed for which a rung that is further over budget is trained
WORTHWHILE = 1.04  # the least gain in speed that is told from noise


class Step(NamedTuple):
    parent: Trial
    cut: float  # 0 to train further
    slack: float  # the points that the parent has to spare


def next_step(trials: Sequence[Trial], max_drop: float, stages: int) -> Step | None:
    """Plan the next trial, with time for `stages` more. Returns None if the search has come to its end."""
    precision = steering_precision(trials[0], max_drop)

    def slack(trial: Trial) -> float:
        verdict = trial.candidates[precision].verdict
        return verdict.slack if verdict.sacrificed is None else min(verdict.slack, -0.5)

    def milliseconds(rung: Sequence[Trial]) -> float:
        return min(trial.candidates[precision].milliseconds for trial in rung)

    def can_pass(rung: Sequence[Trial]) -> bool:
        latest = slack(rung[-1])
        # One stage's gain is mostly noise, so it counts only half against what was expected of it.
        gain = _FIRST_GAIN
        for earlier, later in pairwise(rung):
            gain = _FADING * max((gain + slack(later) - slack(earlier)) / 2, 0)
        return latest >= 0 or latest + gain * (1 - _FADING**stages) / (1 - _FADING) >= 0

    rungs = _rungs(trials)
    if _has_stalled([milliseconds(rung) for rung in rungs if slack(rung[-1]) >= 0]):
        return None
    hopeful = rungs[0]
    for rung in sorted(filter(can_pass, rungs), key=milliseconds, reverse=True):
        is_riskier = slack(rung[-1]) < min(slack(hopeful[-1]), 0)
        if milliseconds(rung) * (_WORTH_A_RISK if is_riskier else 1) < milliseconds(hopeful):
            hopeful = rung
    parent = hopeful[-1]
    failed_cuts = [rung[0].cut for rung in rungs if rung[0].parent in [trial.number for trial in hopeful]]
    debt = 0 if failed_cuts else _DEBT_A_STAGE * max(stages - 3, 0)
    if slack(parent) < -debt and parent.number:
        return Step(parent, 0.0, slack(parent))
    cut = min([_BOLD_CUT if stages >= _BOLD_STAGES else _CUT, *(cut / 2 for cut in failed_cuts)])
    return Step(parent, cut, slack(parent)) if cut >= _LEAST_CUT else None


def _rungs(trials: Sequence[Trial]) -> list[list[Trial]]:
    """Group the trials by their network. In each group, a trial is the one before it, trained further."""
    rungs: list[list[Trial]] = []
    for trial in trials:
        if trial.cut or trial.parent is None:
            rungs.append([trial])
        else:
            next(rung for rung in rungs if rung[-1].number == trial.parent).append(trial)
    return rungs


def steering_precision(original: Trial, max_drop: float) -> Precision:
    """Steer by INT8, unless on this machine it is no faster than float, or loses the whole budget by itself."""
    plain, quantised = original.candidates["float"], original.candidates["INT8"]
    is_faster = WORTHWHILE * quantised.milliseconds < plain.milliseconds
    return "INT8" if is_faster and quantised.verdict.drop <= max_drop else "float"


def _has_stalled(milliseconds: Sequence[float]) -> bool:
    """Say whether the last two cuts saved no time, since what is left of it is not the network's."""
    return len(milliseconds) > 2 and WORTHWHILE * min(milliseconds[-2:]) > min(milliseconds[:-2])
