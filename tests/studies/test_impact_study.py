"""The reading of DDM that the impact study adopts."""

import numpy as np
import pytest
from river.drift.binary import DDM
from support import flip

from driftfed import InputError
from driftfed.detectors import Monitor, find_detector, server_order
from driftfed.engine.monitoring import SERVER, Monitors
from driftfed.studies.impact.real import DETECTOR


def test_the_studys_detector_is_rivers_on_the_right_answers():
    wrong = np.random.default_rng(0).random(3000) < np.repeat([0.5, 0.2, 0.5], 1000)
    detector = find_detector(DETECTOR)
    rivers = DDM(**detector.settings)
    expected = []
    for position, is_wrong in enumerate(wrong.tolist()):
        rivers.update(not is_wrong)
        if rivers.drift_detected:
            expected.append(position)
    assert any(1000 <= position < 2000 for position in expected)
    assert Monitor(detector).feed(wrong) == expected


def test_by_client_the_server_gets_a_shuffled_share_of_each_cell_in_turn():
    order = server_order(np.array([100, 100, 3]), 0.1, np.random.default_rng(0), by_client=True)
    assert (order // 100).tolist() == [0] * 10 + [1] * 10 + [2]
    assert len(set(order.tolist())) == 21
    assert order.tolist() != sorted(order.tolist())
    with pytest.raises(InputError, match="true or false"):
        find_detector("ddm:server_by_client=2")


@pytest.mark.parametrize(("setting", "interleaved"), [(",server_by_client=true", False), ("", True)])
def test_a_runs_server_keeps_the_order_that_was_asked_for(setting, interleaved):
    step = next(flip().iter_steps(0))
    wrong = np.arange(len(step.y)) < step.sizes[0]  # Only the first client errs.
    monitors = Monitors(find_detector(f"ddm:warm_start=100000{setting}"), seed=0)
    monitors.feed(step, wrong)
    packed, count = monitors.state_dict()[SERVER]
    assert (np.unpackbits(packed, count=count) != wrong).any() == interleaved
