"""The clustered strategies store their state under the keys of format 1, and refuse a state that lacks one."""

import copy
from dataclasses import dataclass

import numpy as np
import pytest
from support import QUICK, flip, states

from driftfed import InputError
from driftfed.strategies import CFL, IFCA, Auto, FedDrift, Strategy

STREAM = flip(2, steps=5, samples=60)
OWNERSHIP = ["cells", "owners"]
AUTO_SECTIONS = {
    "concepts": [
        *("number", "opened", "age", "last_used", "trial", "failed", "commonest", "steps", "slot", "duels", "bouts"),
        *OWNERSHIP,
    ],
    "alarms": ["own", "pooled", "sums", "starts", "joint", "joint_starts", "spread"],
    "stacking": ["barred", "own", "moved", "means", "counts"],
}
NOTES = {
    Auto: [*AUTO_SECTIONS, "credit"],
    FedDrift: ["best", "last_used", "created", *OWNERSHIP],
    CFL: ["largest", *OWNERSHIP],
    IFCA: OWNERSHIP,
}
PATHS = [(kind, None, key) for kind, keys in NOTES.items() for key in keys]
PATHS += [(Auto, section, key) for section, keys in AUTO_SECTIONS.items() for key in keys]


def run_with_damage(strategy, damage):
    """Run the strategy, and let ``damage`` change the state that its last step is given."""

    @dataclass(frozen=True)
    class Damaged(Strategy):
        def init(self, federation):
            return strategy.init(federation)

        def step(self, state, federation):
            if federation.step == 4:
                state = copy.deepcopy(state)
                damage(state)
            return strategy.step(state, federation)

    states(STREAM, Damaged(), **QUICK)


@pytest.mark.parametrize("kind", NOTES)
def test_the_notes_have_the_keys_of_format_1(kind):
    notes = states(STREAM, kind(), **QUICK)[-1].notes
    assert [key for key in notes if key != "revision"] == NOTES[kind]  # A state may lack this later key of auto's.
    if kind is Auto:
        assert {section: list(notes[section]) for section in AUTO_SECTIONS} == AUTO_SECTIONS


@pytest.mark.parametrize("is_renamed", [False, True], ids=["deleted", "renamed"])
@pytest.mark.parametrize(("kind", "section", "key"), PATHS)
def test_a_missing_key_is_named(kind, section, key, is_renamed):
    def damage(state):
        notes = state.notes[section] if section else state.notes
        value = notes.pop(key)
        if is_renamed:
            notes[f"new {key}"] = value

    place = f"notes under '{section}'" if section else "notes"
    with pytest.raises(InputError, match=rf"'{key}' is missing from its {place}\."):
        run_with_damage(kind(), damage)


@pytest.mark.parametrize("kind", NOTES)
def test_a_state_that_has_lost_all_its_notes_does_not_start_afresh(kind):
    with pytest.raises(InputError, match="is missing from its notes"):
        run_with_damage(kind(), lambda state: state.notes.clear())


@pytest.mark.parametrize("key", ["shared", "faded", "1 latest", "1 recent", 1])
def test_a_model_that_is_missing_from_autos_pool_is_named(key):
    with pytest.raises(InputError, match=f"{key!r} is missing from its pool"):
        run_with_damage(Auto(), lambda state: state.pool.pop(key))


@pytest.mark.parametrize("kind", [FedDrift, CFL, IFCA])
def test_a_model_that_owns_cells_and_is_missing_from_the_pool_is_named(kind):
    with pytest.raises(InputError, match="0 is missing from its pool"):
        run_with_damage(kind(), lambda state: state.pool.pop(0))


@pytest.mark.parametrize(("key", "shape"), [("age", (9,)), ("slot", (7,)), ("duels", (6, 10))])
def test_an_array_of_a_shape_that_no_newcomer_explains_is_refused(key, shape):
    with pytest.raises(InputError, match=f"'{key}' in its notes under 'concepts' is shaped"):
        run_with_damage(Auto(), lambda state: state.notes["concepts"].update({key: np.zeros(shape)}))
