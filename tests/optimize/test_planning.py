from lookonce.optimize.budget import Verdict
from lookonce.optimize.planning import next_step
from lookonce.optimize.trials import Candidate, Trial, faster_alternatives, fastest_passing


def trial(number, parent, cut, milliseconds, drop, int8_loss=0.0):
    """INT8 takes half the time."""
    kinds = {"float": (2 * milliseconds, drop), "INT8": (milliseconds, drop + int8_loss)}
    candidates = {
        precision: Candidate(number, precision, "", time, {}, Verdict(lost, 0.0, 1 - lost, None))
        for precision, (time, lost) in kinds.items()
    }
    return Trial(number, parent, cut, "", 320, 1.0, candidates)


def simulate(drop_at, int8_loss=0.0, stages=8):
    """`drop_at` gives the points that a network of some milliseconds loses once it has fully recovered."""
    trials, unrecovered = [trial(0, None, 0.0, 10.0, 0.0, int8_loss)], [0.0]
    while stages and (step := next_step(trials, 1.0, stages)):
        stages -= step.stages
        milliseconds = step.parent.candidates["INT8"].milliseconds * (1 - step.cut)
        unrecovered.append(0.4**step.stages * unrecovered[step.parent.number] + 4 * step.cut)
        drop = drop_at(milliseconds) + unrecovered[-1]
        trials.append(trial(len(trials), step.parent.number, step.cut, milliseconds, drop, int8_loss))
    return trials


def test_easy_data_is_cut_deep_and_hard_data_less():
    easy = fastest_passing(simulate(lambda milliseconds: 0.0))
    hard = fastest_passing(simulate(lambda milliseconds: max(7 - milliseconds, 0) * 4))
    assert easy.milliseconds < 2.5
    assert 6.5 < hard.milliseconds < 8.5


def test_a_search_gives_up_where_every_cut_is_ruinous():
    trials = simulate(lambda milliseconds: 30.0)
    assert len(trials) <= 5
    assert fastest_passing(trials).trial == 0


def test_float_steers_where_int8_alone_breaks_the_budget():
    chosen = fastest_passing(simulate(lambda milliseconds: 0.0, int8_loss=5.0))
    assert chosen.precision == "float"
    assert chosen.milliseconds < 5


def test_a_search_ends_when_cuts_no_longer_save_time():
    trials = [trial(0, None, 0, 10, 0), *(trial(n, n - 1, 0.45, time, 0) for n, time in enumerate([3, 3, 2.95], 1))]
    assert next_step(trials[:-1], 1.0, 5)
    assert next_step(trials, 1.0, 4) is None


def test_a_rung_that_is_hardly_faster_and_further_over_budget_is_passed_over():
    trials = [trial(0, None, 0, 10, 0), trial(1, 0, 0.45, 1.7, 2), trial(2, 1, 0.45, 1.5, 4)]
    assert next_step(trials, 1.0, 3)[:2] == (trials[1], 0)


def test_after_a_ruinous_cut_a_rung_that_is_over_budget_gets_a_long_training_and_no_cut():
    trials = [trial(0, None, 0, 10, 0), trial(1, 0, 0.45, 5, 9), trial(2, 0, 0.225, 7, 2.5)]
    step = next_step(trials, 1.0, 6)
    assert (step.parent, step.cut, step.stages) == (trials[2], 0, 3)


def test_only_one_rung_at_a_time_is_cut_while_over_budget():
    trials = [trial(0, None, 0, 10, 0), trial(1, 0, 0.45, 6, 1.5), trial(2, 1, 0.45, 3, 2.5)]
    assert next_step(trials[:2], 1.0, 7).cut
    assert next_step(trials, 1.0, 6)[:2] == (trials[2], 0)


def test_the_alternatives_are_those_that_nothing_beats_in_both_ways():
    trials = [trial(0, None, 0, 10, 0), trial(1, 0, 0.45, 6, 3), trial(2, 1, 0.45, 4, 2), trial(3, 2, 0.45, 3, 5)]
    alternatives = faster_alternatives(trials, fastest_passing(trials))
    assert [(each.trial, each.precision) for each in alternatives] == [(2, "INT8"), (3, "INT8")]
