"""What a search tries next, given what it has tried.

It climbs down a ladder, on which each rung is a faster network. Small networks train fastest, so early on it cuts again
even if the latest rung is a little over budget. Later it trains the fastest rung that can still be brought within it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from lookonce.optimize.trials import Precision, Trial

BOLD_CUT, _CUT, _LEAST_CUT = 0.45, 0.25, 0.1  # shares of the network's time
_BOLD_STAGES = 5  # that must be left for a bold cut
_DEBT_A_STAGE = 0.75  # the points by which a rung may be over budget and still be cut, for each stage to spare
_FIRST_GAIN = 2.0  # the points that a newly cut network is expected to win back in one more stage
_FADING = 0.6  # each stage gains this share of what the one before it gained
_LAST_HOPE = 3.0  # points over budget
_WORTH_A_RISK = 1.2  # the least gain in speed for which a rung that is further over budget is trained
WORTHWHILE = 1.04  # the least gain in speed that is told from noise


class Step(NamedTuple):
    parent: Trial
    cut: float  # 0 to train further
    slack: float  # the points that the parent has to spare
    stages: int = 1  # of the time that is left


@dataclass(frozen=True)
class _Rung:
    """The trials of one network, each being the one before it trained further."""

    trials: list[Trial]
    precision: Precision

    @property
    def slacks(self) -> list[float]:
        verdicts = (trial.candidates[self.precision].verdict for trial in self.trials)
        return [verdict.slack if verdict.sacrificed is None else min(verdict.slack, -0.5) for verdict in verdicts]

    @property
    def slack(self) -> float:
        return self.slacks[-1]

    @property
    def milliseconds(self) -> float:
        return min(trial.candidates[self.precision].milliseconds for trial in self.trials)

    def can_pass(self, stages: int) -> bool:
        """Guess whether so many more stages of training bring it within the budget."""
        gain = _FIRST_GAIN
        for earlier, later in pairwise(self.slacks):  # one gain is mostly noise, so it counts only half
            gain = _FADING * max((gain + later - earlier) / 2, 0)
        return self.slack + gain * (1 - _FADING**stages) / (1 - _FADING) >= 0

    def trained_further(self, stages: int) -> Step:
        """Spend half of the stages at once, since one long schedule gains more than several short ones."""
        return Step(self.trials[-1], 0.0, self.slack, math.ceil(stages / 2))


def next_step(trials: Sequence[Trial], max_drop: float, stages: int) -> Step | None:
    """Plan the next trial, with time for `stages` more. Returns None if the search has come to its end."""
    original, *others = rungs = _rungs(trials, steering_precision(trials[0], max_drop))
    if _has_stalled([rung.milliseconds for rung in rungs if rung.slack >= 0]):
        return None
    hopeful = [rung for rung in others if rung.can_pass(stages)]
    best = original
    for rung in sorted(hopeful, key=lambda rung: -rung.milliseconds):
        is_riskier = rung.slack < min(best.slack, 0)
        if rung.milliseconds * (_WORTH_A_RISK if is_riskier else 1) < best.milliseconds:
            best = rung

    own_trials = [trial.number for trial in best.trials]
    failed_cuts = [rung.trials[0].cut for rung in others if rung.trials[0].parent in own_trials]
    goes_well = len(hopeful) == len(others) and not failed_cuts
    # With more than one rung over budget, the time could run out before any of them is within it.
    may_borrow = goes_well and sum(rung.slack < 0 for rung in others) <= 1
    debt = _DEBT_A_STAGE * max(stages - 3, 0) if may_borrow else 0
    if best.slack < -debt and best is not original:
        return best.trained_further(stages)
    usual_cut = BOLD_CUT if stages >= _BOLD_STAGES and goes_well else _CUT
    if (cut := min([usual_cut, *(failed / 2 for failed in failed_cuts)])) >= _LEAST_CUT:
        return Step(best.trials[-1], cut, best.slack)
    near_misses = [rung for rung in others if -_LAST_HOPE < rung.slack < 0 and rung.milliseconds < best.milliseconds]
    return max(near_misses, key=lambda rung: rung.slack).trained_further(stages) if near_misses else None


def _rungs(trials: Sequence[Trial], precision: Precision) -> list[_Rung]:
    rungs: list[_Rung] = []
    for trial in trials:
        if trial.cut or trial.parent is None:
            rungs.append(_Rung([trial], precision))
        else:
            next(rung for rung in rungs if rung.trials[-1].number == trial.parent).trials.append(trial)
    return rungs


def steering_precision(original: Trial, max_drop: float) -> Precision:
    """Steer by INT8, unless on this machine it is no faster than float, or loses the whole budget by itself."""
    plain, quantised = original.candidates["float"], original.candidates["INT8"]
    is_faster = WORTHWHILE * quantised.milliseconds < plain.milliseconds
    return "INT8" if is_faster and quantised.verdict.drop <= max_drop else "float"


def _has_stalled(milliseconds: Sequence[float]) -> bool:
    """Say whether the last two cuts saved no time, since what is left of it is not the network's."""
    return len(milliseconds) > 2 and WORTHWHILE * min(milliseconds[-2:]) > min(milliseconds[:-2])
