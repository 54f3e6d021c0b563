"""What strategies keep between steps: its stored keys, the loss of one, and a change in the number of features."""

from dataclasses import replace

import numpy as np
import pytest
from support import probe, random_steps, states, unscaled

from driftfed import InputError
from driftfed._support.codec import decode, encode
from driftfed.strategies import (
    AUE,
    FLHC,
    GMCFL,
    KUE,
    AdaptiveFedAvg,
    DriftSurf,
    FedAdam,
    Flash,
    LGFedAvg,
    State,
    StreamWeights,
)

STREAM = unscaled(random_steps([[12] * 4] * 2, features=5))
SETTINGS = {"model": "mlp:4", "rounds": 2, "local_steps": 2}
STORED_KEYS = {
    AdaptiveFedAvg(): ["updates", "mean", "variance", "ratio", "lr"],
    AUE(): ["births"],
    DriftSurf(): ["since", "best", "laps"],
    FedAdam(): ["first", "second", "disparity"],
    Flash(): ["first", "second", "disparity"],
    FLHC(): ["rounds"],
    KUE(): ["masks", "restart"],
    LGFedAvg(): ["rounds"],
    StreamWeights(): ["received", "constants", "ratio", "historical_share", "effective_samples", "noise"],
}


def name_of(value):
    return value if isinstance(value, str) else type(value).__name__


def first_state(strategy):
    """Return the state after the first step, as it comes back from a run folder."""
    return decode(encode(states(STREAM, strategy, **SETTINGS)[0]))


def second_state(strategy, state):
    """Return what the second step makes of this state."""
    return probe(STREAM, lambda federation: federation.step and strategy.step(state, federation), **SETTINGS)[1]


@pytest.mark.parametrize("strategy", STORED_KEYS, ids=name_of)
def test_the_stored_keys_are_the_released_ones(strategy):
    assert list(first_state(strategy).notes) == STORED_KEYS[strategy]


@pytest.mark.parametrize(
    ("strategy", "key"), [(strategy, key) for strategy, keys in STORED_KEYS.items() for key in keys], ids=name_of
)
def test_a_missing_key_is_an_error_that_names_it(strategy, key):
    state = first_state(strategy)
    del state.notes[key]
    with pytest.raises(InputError, match=f"notes lack '{key}', so"):
        second_state(strategy, state)


@pytest.mark.parametrize("strategy", STORED_KEYS, ids=name_of)
def test_empty_notes_before_the_first_step_are_a_fresh_start(strategy):
    def first_step(federation):
        return federation.step or strategy.step(State(strategy.init(federation).pool), federation)

    assert encode(probe(STREAM, first_step, **SETTINGS)[0]) == encode(first_state(strategy))


@pytest.mark.parametrize("strategy", [GMCFL(2), FLHC(warm_rounds=1, clusters=2)], ids=name_of)
def test_gmcfl_and_a_clustered_fl_hc_need_no_notes(strategy):
    state = replace(first_state(strategy), notes={})
    assert encode(second_state(strategy, state)) == encode(states(STREAM, strategy, **SETTINGS)[1])


def test_kue_shows_its_members_the_features_that_came_after_their_masks():
    state = first_state(KUE())
    old_masks = {member: mask[:3] for member, mask in state.notes["masks"].items()}
    after = second_state(KUE(), replace(state, notes={"masks": old_masks, "restart": []}))
    assert not all(mask.all() for mask in old_masks.values())
    for member, mask in after.notes["masks"].items():
        assert mask.tolist() == [*old_masks[member], True, True]
        new_weights = after.pool[member][:20].reshape(4, 5)[:, 3:]
        assert new_weights.any(axis=0).all()


def test_stream_weights_counts_in_whole_numbers_so_that_they_cannot_be_taken_for_weights():
    received = first_state(StreamWeights()).notes["received"]
    assert np.issubdtype(received.dtype, np.integer)
    assert received.tolist() == [[1] * 4, [12] * 4]
