"""What each kind of model trains on, and for how long."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from driftfed._support.arrays import Floats
from driftfed.federation import Cells, Federation, Job
from driftfed.federation.assignment import Key
from driftfed.strategies.auto.concepts import Concepts
from driftfed.strategies.auto.stacking import FADED, LATEST, OWN, RECENT, SHARED
from driftfed.strategies.parts.personal import own_keys

SHARED_KEY, FADED_KEY = "shared", "faded"
RESTING = 1 / 5  # the share of the rounds that a role gets while it is not needed
AUDITION = 6  # the first steps, in which the faded model never rests: a model that lags cannot show its worth
HEAD_START = (4, 2)  # how many times the usual local work a concept gets in its first steps
HASTE = 2  # and how many times its recent model gets while the stream is moving
_AVERAGED = 0.25  # the share of the latest weights that enters a concept's mean
_PULL = 0.1  # the share of the way to its concept's mean that a client's own model goes at each step
_HALF_LIFE = 10  # steps, of a cell's weight for a client's own model
_FADED_STEPS = 7  # in each of which a cell's weight for the faded model halves


def jobs_by_role(
    pool: dict[Key, Floats], concepts: Concepts, federation: Federation, head_start: tuple[int, ...], haste: int
) -> Iterator[tuple[int, Job]]:
    """Each job of this step, with its role. A concept that has just opened trains only its one model."""
    cells, keys = federation.cells, own_keys(federation)
    owned = cells.grouped(concepts.owners)
    for slot in concepts.in_use:
        latest, recent, age = concepts.key(slot, LATEST), concepts.key(slot, RECENT), concepts.age[slot]
        times = head_start[age] if age < len(head_start) else 1
        yield LATEST, Job(latest, pool[latest], owned[slot], settings=_longer(times, federation))
        if age:
            fresh = owned[slot][owned[slot].step == federation.step]
            yield RECENT, Job(recent, pool[recent], fresh, settings=_longer(haste, federation))
    if len(owned) > 1:
        yield SHARED, Job(SHARED_KEY, pool[SHARED_KEY], cells)
    if _has_begun(concepts):
        newest = federation.recent(_FADED_STEPS)
        yield FADED, Job(FADED_KEY, pool[FADED_KEY], newest, _faded(newest, federation.step, 1))
    slots = concepts.slot[cells.client]
    mine = cells[
        (concepts.owners == slots) & (concepts.age[slots] > 0) & np.isin(cells.client, federation.new_cells.client)
    ]
    for client, own in mine.grouped(mine.client).items():
        mean = pool[concepts.key(concepts.slot[client])]
        start = pool.get(keys[client], mean)
        yield OWN, Job(keys[client], start + _PULL * (mean - start), own, _faded(own, federation.step, _HALF_LIFE))


def _longer(times: int, federation: Federation) -> dict[str, int]:
    """The settings for so many times the usual local work."""
    training = federation.training
    if times == 1:
        return {}
    return {"epochs": times * training.epochs} if training.epochs else {"local_steps": times * training.local_steps}


def _has_begun(concepts: Concepts) -> bool:
    """The faded model starts from the first concept's, once that has had its head start."""
    return bool(concepts.opened > 1 or concepts.age[0] >= len(HEAD_START))


def _faded(cells: Cells, step: int, half_life: int) -> Floats:
    return 0.5 ** ((step - cells.step) / half_life)


def train_for(jobs: list[tuple[int, Job]], rounds: list[int], federation: Federation) -> dict[Key, Floats]:
    """Give each job its role's number of rounds. They run side by side, so a step takes no more than the longest."""
    trained: dict[Key, Floats] = {}
    done = 0
    for stop in sorted({rounds[role] for role, _ in jobs} - {0}):
        going = [replace(job, weights=trained[job.key]) if done else job for role, job in jobs if rounds[role] >= stop]
        trained, done = trained | federation.train(going, stop - done), stop
    return trained


def close_step(pool: dict[Key, Floats], concepts: Concepts, step: int) -> None:
    """Bring the means up to date. While one concept owns every cell, its mean is the shared model."""
    if not _has_begun(concepts):
        pool[FADED_KEY] = pool[concepts.key(0, LATEST)]
    for slot in concepts.in_use:
        latest, mean = pool[concepts.key(slot, LATEST)], pool[concepts.key(slot)]
        pool[concepts.key(slot)] = mean + max(_AVERAGED, 2 / (2 + int(concepts.age[slot]))) * (latest - mean)
        if not concepts.age[slot]:
            pool[concepts.key(slot, RECENT)] = latest
        concepts.age[slot], concepts.last_used[slot] = concepts.age[slot] + 1, step
    if not np.ptp(concepts.owners):
        pool[SHARED_KEY] = pool[concepts.key(concepts.owners[0])]
