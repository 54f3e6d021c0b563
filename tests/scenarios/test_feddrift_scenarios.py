"""The paper's scenarios against the formulas that define them."""

import numpy as np
import pytest
from support import samples_of

from driftfed.scenarios import Scenario


def sea(*thresholds):
    return lambda x, concept: x[:, 0] + x[:, 1] <= np.array(thresholds)[concept]


def circle(x, concept):
    return np.hypot(x[:, 0] - np.where(concept, 0.6, 0.2), x[:, 1] - 0.5) > np.where(concept, 0.25, 0.15)


@pytest.mark.parametrize(
    ("name", "rule", "noise"),
    [
        ("sine-2", lambda x, concept: (x[:, 1] <= np.sin(x[:, 0])) ^ (concept == 1), 0),
        ("circle-2", circle, 0),
        ("sea-2", sea(9, 8), 0.1),
        ("sea-4", sea(9, 8, 7, 9.5), 0.1),
    ],
)
def test_labels_follow_the_true_concept_of_each_cell(name, rule, noise):
    steps = list(Scenario.named(name).iter_steps(0))
    wrong = np.concatenate([rule(s.x, np.repeat(s.concepts, s.sizes)) != s.y for s in steps])
    assert len(wrong) == 11 * 10 * 500
    assert wrong.mean() == pytest.approx(noise, abs=0.005 if noise else 1e-4)
    assert [(s.scored.all(), s.trained.all()) for s in steps] == [(0, 1)] + [(1, 1)] * 9 + [(1, 0)]


def test_a_seed_redraws_the_samples_and_a_later_start_does_not():
    scenario = Scenario.named("sea-2")
    assert samples_of(scenario, 1) != samples_of(scenario, 0)
    assert next(scenario.iter_steps(0, start=7)).x.tolist() == samples_of(scenario, 0)[7][3]
