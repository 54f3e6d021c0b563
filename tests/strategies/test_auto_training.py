import numpy as np
import pytest
from support import states, unscaled

from driftfed import compare
from driftfed.scenarios import Change, Hyperplane, Scenario, Schedule

HIDDEN = 8


def swapped_classes(features, steps=9, swap_step=4):
    """Return a stream of three classes, two of which swap their labels at half of the clients."""
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(3, features)) * 3 / features**0.5

    def cell(is_swapped):
        y = rng.integers(3, size=100)
        return centres[y] + 0.3 * rng.normal(size=(100, features)), np.array([1, 0, 2])[y] if is_swapped else y

    return unscaled([{str(n): cell(n < 3 and step >= swap_step) for n in range(6)} for step in range(steps)])


def bodies_and_heads(features):
    state = list(states(swapped_classes(features), "auto", model=f"mlp:{HIDDEN}"))[-1]
    concepts = sorted(set(state.assignment.groups.values()))
    assert len(concepts) == 2
    return np.split(np.array([state.pool[f"{number} latest"] for number in concepts]), [HIDDEN * (features + 1)], 1)


def test_on_wide_inputs_the_concepts_share_a_body_and_keep_their_own_heads():
    bodies, heads = bodies_and_heads(features=600)
    assert np.array_equal(bodies[0], bodies[1])
    assert np.abs(heads[0] - heads[1]).max() > 0.1


def test_on_narrow_inputs_each_concept_has_a_whole_network():
    bodies, _ = bodies_and_heads(features=20)
    assert np.abs(bodies[0] - bodies[1]).max() > 0.01


def test_a_new_head_serves_its_clients_from_the_step_after_the_swap():
    scores = compare(swapped_classes(600), "auto", model=f"mlp:{HIDDEN}", seeds=1).scores.filter(step=5)
    assert scores["correct"].sum() / scores["samples"].sum() > 0.97


@pytest.mark.parametrize(("samples", "is_held"), [(4, True), (40, False)])
def test_only_cells_smaller_than_a_batch_get_a_proximal_term(monkeypatch, samples, is_held):
    def last_weights():
        return list(states(Scenario([Hyperplane()], Schedule(4, 3), samples=samples), "auto"))[-1].pool["0 latest"]

    with_term = last_weights()
    monkeypatch.setattr("driftfed.strategies.auto.training.SMALL_CELL_PROXIMAL", 0.0)
    assert np.array_equal(with_term, last_weights()) != is_held


def test_on_small_steps_the_decayed_model_trains_in_full_while_it_leads(monkeypatch):
    turning = [Hyperplane(6 * step) for step in range(40)]
    stream = Scenario(turning, Schedule(3, 40, [Change(step, step) for step in range(1, 40)]), samples=10)

    def updates():
        return compare(stream, "auto", seeds=3).summary()["updates"][0]

    with_rule = updates()
    monkeypatch.setattr("driftfed.strategies.auto.stacking.CLEAR_LEAD", 1)
    assert with_rule > 1.05 * updates()
