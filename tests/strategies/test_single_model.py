import numpy as np
import pytest
from support import QUICK, flip, random_steps, states, unscaled

from driftfed.strategies import FedAvg, Local, Window


def test_a_window_equals_fedavg_with_a_memory_of_that_length():
    windowed, forgetful = states(flip(), Window(3), **QUICK), states(flip(), FedAvg(), memory=3, **QUICK)
    assert np.array_equal(windowed[-1].pool[0], forgetful[-1].pool[0])
    assert not np.array_equal(windowed[-1].pool[0], states(flip(), FedAvg(), **QUICK)[-1].pool[0])


@pytest.mark.parametrize(("strategy", "key", "shares"), [(Local(), "own c0", False), (FedAvg(), 0, True)])
def test_only_sharing_lets_one_client_affect_another(strategy, key, shares):
    ours, theirs = random_steps([[20, 20]] * 3), random_steps([[20, 20]] * 3, seed=1)
    altered = [step | {"c1": other["c1"]} for step, other in zip(ours, theirs, strict=True)]
    first, second = (states(unscaled(steps), strategy)[-1].pool[key] for steps in (ours, altered))
    assert np.array_equal(first, second) != shares
