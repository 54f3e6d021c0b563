"""The second half of a step: what each expert trains on, and for how long."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from driftfed._support.arrays import Floats, Ints
from driftfed.federation import Cells, Federation, Job
from driftfed.federation.assignment import Key
from driftfed.strategies.auto.concepts import ConceptPool
from driftfed.strategies.auto.experts import DECAYED_KEY, SHARED_KEY, Expert
from driftfed.strategies.auto.learner import Learner
from driftfed.strategies.auto.shared_body import SharedBody, shares_body

# Extra local steps, as multiples of the usual number.
NEW_CONCEPT_FACTORS = (4, 2)  # for a concept's latest model, at each of its first steps
DRIFTING_FACTOR = 2  # for its recent model, while the stream is drifting

SMALL_CELL_PROXIMAL = 0.05

_UNNEEDED_SHARE = 1 / 5  # of the rounds, for an expert that the mixtures do not need
_WARM_UP_STEPS = 6  # in which the decayed model trains in full, since one that lags cannot show its worth
_AVERAGING_RATE = 0.25  # the least share of the latest weights that enters their moving average
_PERSONAL_PULL = 0.1  # the share of the way to its concept's averaged model that a personal one goes at each step
PERSONAL_HALF_LIFE = 10  # in steps, of a cell's sampling weight
DECAYED_HALF_LIFE = 1
_DECAYED_WINDOW = 7  # the steps whose cells the decayed model trains on


class _ExpertJob(NamedTuple):
    """A job, and the expert whose rounds it gets."""

    expert: Expert
    job: Job


def train(learner: Learner, most_rounds: int) -> None:
    """Train the experts for at most so many rounds, and then update those that are derived from others."""
    is_drifting = learner.stacking.is_drifting()
    rounds = learner.budget.spend(_shares_of_rounds(learner, is_drifting) * most_rounds)
    concepts = learner.concepts
    federation = learner.federation
    federated = [*_concept_jobs(learner, is_drifting), *_global_jobs(learner)]
    if learner.revision > 1:
        federated = _with_proximal_term(federated, federation)
    jobs = [*federated, *_personal_jobs(learner)]
    if learner.revision > 1 and shares_body(concepts, federation):
        learner.pool.update(_run_with_body(jobs, rounds, federation, SharedBody(concepts, federation)))
    else:
        learner.pool.update(_run(jobs, rounds, federation))

    if not _has_decayed_started(concepts):
        learner.pool[DECAYED_KEY] = concepts.weights(0, Expert.LATEST)
    for slot in concepts.active_slots():
        _finish_concept(learner, slot)
    if _has_one_owner(concepts):
        learner.pool[SHARED_KEY] = concepts.weights(concepts.ownership.owners[0])


def _shares_of_rounds(learner: Learner, is_drifting: bool) -> Floats:
    """Return the share of a step's rounds that each expert is granted."""
    is_needed = learner.stacking.needed()
    if is_drifting:
        is_needed[[Expert.RECENT, Expert.DECAYED]] = True
    is_warming_up = learner.concepts.state.earlier_steps < _WARM_UP_STEPS
    is_leading = learner.revision > 1 and learner.stacking.leads(Expert.DECAYED, Expert.AVERAGED)
    if is_warming_up or is_leading:
        is_needed[Expert.DECAYED] = True
    shares = np.where(is_needed, 1, _UNNEEDED_SHARE)
    shares[learner.stacking.state.excluded] = 0
    shares[Expert.LATEST] = 1  # the averaged model, by which concepts are tested, depends on it
    return shares


def _concept_jobs(learner: Learner, is_drifting: bool) -> Iterator[_ExpertJob]:
    """Yield the jobs of each concept that has a new cell. In its first step, it trains only its latest model."""
    concepts = learner.concepts
    federation = learner.federation
    active = concepts.active_slots()
    cells_by_slot = concepts.ownership.reachable_by_owner(np.isin(concepts.ownership.owners, active))

    def job(slot: int, expert: Expert, cells: Cells, factor: int) -> _ExpertJob:
        key = concepts.key(slot, expert)
        return _ExpertJob(expert, Job(key, learner.pool[key], cells, settings=_extra_local_steps(factor, federation)))

    for slot in active:
        cells = cells_by_slot[slot]
        age = concepts.state.age[slot]
        yield job(slot, Expert.LATEST, cells, NEW_CONCEPT_FACTORS[age] if age < len(NEW_CONCEPT_FACTORS) else 1)
        if age:
            yield job(slot, Expert.RECENT, cells[cells.step == federation.step], DRIFTING_FACTOR if is_drifting else 1)


def _global_jobs(learner: Learner) -> Iterator[_ExpertJob]:
    """Yield the jobs of the two models that all clients share, unless they are still copies of a concept's."""
    federation = learner.federation
    if not _has_one_owner(learner.concepts):
        yield _ExpertJob(Expert.SHARED, Job(SHARED_KEY, learner.pool[SHARED_KEY], federation.cells))
    if _has_decayed_started(learner.concepts):
        yield _ExpertJob(Expert.DECAYED, decayed_job(learner.pool[DECAYED_KEY], federation))


def _with_proximal_term(jobs: list[_ExpertJob], federation: Federation) -> list[_ExpertJob]:
    """Add FedProx's term if the mean cell is smaller than a batch, since local updates would overfit such cells."""
    if federation.new_cells.samples.mean() >= federation.training.batch or federation.training.proximal:
        return jobs
    proximal = {"proximal": SMALL_CELL_PROXIMAL}
    return [_ExpertJob(expert, replace(job, settings=job.settings | proximal)) for expert, job in jobs]


def decayed_job(weights: Floats, federation: Federation) -> Job:
    """Return the job of the model that all clients train under exponential forgetting."""
    cells = federation.recent(_DECAYED_WINDOW)
    return Job(DECAYED_KEY, weights, cells, forgetting_weights(cells, federation.step, DECAYED_HALF_LIFE))


def pulled(personal: Floats, shared: Floats) -> Floats:
    """Return a personal model's weights, moved a part of the way to a shared one's."""
    return personal + _PERSONAL_PULL * (shared - personal)


def moving_average(averaged: Floats, latest: Floats, age: int) -> Floats:
    """Return the exponential moving average of a model that has trained for so many steps before this one.

    The rate starts at 1 and falls as 2 / (2 + age), so that the average soon forgets the untrained weights.
    """
    return averaged + max(_AVERAGING_RATE, 2 / (2 + age)) * (latest - averaged)


def _personal_jobs(learner: Learner) -> Iterator[_ExpertJob]:
    """Yield a job for each client that has a new cell, once its concept has trained for a step.

    A personal model is pulled towards its concept's averaged one, and then trains on the client's cells of it.
    """
    concepts = learner.concepts
    ownership = concepts.ownership
    federation = learner.federation
    followed = concepts.state.client_slot[ownership.held.client]
    cells = ownership.reachable_cells(
        (ownership.owners == followed)
        & (concepts.state.age[followed] > 0)
        & ownership.of_clients(federation.new_cells.client)
    )
    for client, client_cells in cells.grouped(cells.client).items():
        key = learner.personal_keys[client]
        averaged = concepts.weights(concepts.state.client_slot[client])
        start = pulled(learner.pool.get(key, averaged), averaged)
        cell_weights = forgetting_weights(client_cells, federation.step, PERSONAL_HALF_LIFE)
        yield _ExpertJob(Expert.PERSONAL, Job(key, start, client_cells, cell_weights))


def _run(jobs: list[_ExpertJob], rounds: Ints, federation: Federation) -> dict[Key, Floats]:
    """Give each job its expert's rounds. They run side by side, so a step takes no more than the longest."""
    trained: dict[Key, Floats] = {}
    done = 0
    for stop in sorted({int(rounds[expert]) for expert, _ in jobs} - {0}):
        running = [job for expert, job in jobs if rounds[expert] >= stop]
        if done:
            running = [replace(job, weights=trained[job.key]) for job in running]
        trained |= federation.train(running, stop - done)
        done = stop
    return trained


def _run_with_body(jobs: list[_ExpertJob], rounds: Ints, federation: Federation, body: SharedBody) -> dict[Key, Floats]:
    """Do as `_run` does, and average the concepts' bodies after every round."""
    trained: dict[Key, Floats] = {}
    for done in range(rounds[Expert.LATEST]):  # No expert has more rounds.
        running = [job for expert, job in jobs if rounds[expert] > done]
        running = [replace(job, weights=trained[job.key]) if done else body.first_round(job) for job in running]
        trained |= federation.train(running, 1)
        trained |= body.averaged(running, trained)
    return trained


def _finish_concept(learner: Learner, slot: int) -> None:
    """Update the exponential moving average of a concept's weights, and count the step."""
    concepts = learner.concepts
    age = int(concepts.state.age[slot])
    latest = concepts.weights(slot, Expert.LATEST)
    averaged = concepts.weights(slot, Expert.AVERAGED)
    learner.pool[concepts.key(slot, Expert.AVERAGED)] = moving_average(averaged, latest, age)
    if age == 0:
        learner.pool[concepts.key(slot, Expert.RECENT)] = latest
    concepts.state.age[slot] += 1
    concepts.state.last_used[slot] = learner.federation.step


def _extra_local_steps(factor: int, federation: Federation) -> dict[str, int]:
    """Return a job's settings for so many times the usual local work."""
    training = federation.training
    if factor == 1:
        return {}
    return {"epochs": factor * training.epochs} if training.epochs else {"local_steps": factor * training.local_steps}


def forgetting_weights(cells: Cells, step: int, half_life: int) -> Floats:
    """Return each cell's sampling weight under exponential forgetting."""
    return 0.5 ** ((step - cells.step) / half_life)


def _has_decayed_started(concepts: ConceptPool) -> bool:
    """Return whether the decayed model trains. It copies the first concept's while that has extra local steps."""
    return bool(concepts.state.opened > 1 or concepts.state.age[0] >= len(NEW_CONCEPT_FACTORS))


def _has_one_owner(concepts: ConceptPool) -> bool:
    """Return whether one concept owns every held cell. Its averaged model then serves as the shared one."""
    return not np.ptp(concepts.ownership.owners)
