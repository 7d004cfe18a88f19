import math

import pytest
import torch

from lookonce.training.solver.ema import EMA


@pytest.mark.parametrize("updates", [100, 1000])
def test_it_spans_the_same_share_of_a_run_of_any_length(updates):
    live = torch.zeros(())
    ema = EMA({"value": live}, share=0.25)
    for update in range(1, updates + 1):
        live.fill_(update / updates)
        ema.update(update)
    # With weights of t³ over t from 0 to 1, the mean of t is 4/5.
    assert ema.tensors["value"].item() == pytest.approx(0.8, abs=0.005)


def test_the_classic_decay_ramps_up():
    ema = EMA({}, share=None)
    assert ema.decay(2000) == pytest.approx(0.9999 * (1 - 1 / math.e))
    assert ema.decay(10**6) == pytest.approx(0.9999)
