"""Which clients have sent nothing, and whether that is unusual for them."""

from typing import NamedTuple

import numpy as np
import polars as pl

from driftfed._support.arrays import Ints
from driftfed.store.manifest import LastUpdate

_RECENT_STEPS = 28  # before a client fell silent, by which its habit is judged
_REGULAR_SHARE = 0.85  # of the steps. One that closes at weekends has less.
_REGULAR_UPDATES = 3
_GIVEN_UP = 14  # steps of silence, after which a client is only listed


class AbsentClient(NamedTuple):
    """A client that has sent nothing."""

    client: str
    last_step: int | None  # at which it had rows
    is_unusual: bool
    reason: str | None = None  # why a site was left out, as a clause


def absences(cells: pl.DataFrame, first_step: int, update: LastUpdate | None) -> list[AbsentClient]:
    """Return the clients that have no rows from ``first_step`` on, or had none in the update.

    Only the steps at which some client has rows count, so a day on which all are closed is no gap.
    """
    steps = np.unique(cells["step"].to_numpy())
    by_client = cells.group_by("client", maintain_order=True).agg(pl.col("step").unique().sort())
    left_out = update.left_out if update else {}
    found = {}
    for client, own_steps in by_client.iter_rows():
        last_step = own_steps[-1]
        places = np.searchsorted(steps, own_steps)
        silence = len(steps) - 1 - places[-1]
        # The last step may have only just begun, so a client that has sent the one before it is not late yet.
        if silence and (last_step < first_step or silence > 1):
            found[client] = AbsentClient(client, last_step, _is_unusual(places, silence, first_step <= last_step))
        elif update and update.streaks and client not in update.streaks:
            found[client] = AbsentClient(client, last_step, update.missed.get(client, 0) >= _REGULAR_UPDATES)
    last_steps = dict(by_client.select("client", pl.col("step").list.last()).iter_rows())
    for site, reason in left_out.items():
        found[site] = AbsentClient(site, last_steps.get(site), True, reason)
    return list(found.values())


def _is_unusual(places: Ints, silence: int, is_new: bool) -> bool:
    """Return whether a client is silent for longer than is its habit, given the steps at which it had rows."""
    if silence > _GIVEN_UP and not is_new:
        return False
    recent = places[places > places[-1] - _RECENT_STEPS]
    span = min(_RECENT_STEPS, places[-1] - places[0] + 1)
    longest_gap = np.diff(recent, prepend=places[-1] - span).max() - 1
    is_regular = len(recent) >= _REGULAR_SHARE * span and len(recent) > 1
    return bool(is_regular or (len(recent) > 1 and silence > 2 * longest_gap))
