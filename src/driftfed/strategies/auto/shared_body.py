"""One body for all concepts, with a head for each, for wide inputs such as images.

Collins, Hassani, Mokhtari and Shakkottai, "Exploiting Shared Representations for Personalized Federated Learning",
ICML 2021. Training a new head before the body follows Chen et al., FedCCFA, NeurIPS 2024.
"""

from dataclasses import replace

import numpy as np

from driftfed._support.arrays import Floats
from driftfed.federation import Federation, Job
from driftfed.federation.assignment import Key
from driftfed.models.model import flags_of
from driftfed.strategies.auto.concepts import ConceptPool
from driftfed.strategies.auto.experts import Expert

_WIDE_INPUT = 500  # features. This limit is our choice, and wide tables of names or text pass it too.
_HEAD_RATE = 10  # times the usual learning rate, while a head trains alone


def shares_body(concepts: ConceptPool, federation: Federation) -> bool:
    """Return whether there are several concepts, and their networks have a body that is worth sharing."""
    has_both_parts = bool(federation.head and federation.body)
    return has_both_parts and federation.features >= _WIDE_INPUT and len(concepts.filled_slots()) > 1


class SharedBody:
    """The body that the concepts' latest models share during one step's training.

    A concept that is new or has been idle *joins*: it takes the body of the concept that trained last.
    """

    def __init__(self, concepts: ConceptPool, federation: Federation) -> None:
        self._federation = federation
        self._is_body = flags_of(federation.layers, federation.body)
        state = concepts.state
        active = concepts.active_slots()
        self._keys = {concepts.key(slot, Expert.LATEST) for slot in active}
        self._joining: set[Key] = set()
        trained = [slot for slot in concepts.filled_slots().tolist() if state.age[slot]]
        if trained:
            newest = max(trained, key=lambda slot: state.last_used[slot])
            self._newest_weights = concepts.weights(newest, Expert.LATEST)
            has_body = (state.age > 0) & (state.last_used == state.last_used[newest])
            self._joining = {concepts.key(slot, Expert.LATEST) for slot in active if not has_body[slot]}

    def first_round(self, job: Job) -> Job:
        """Return a job as it is in the first round. A joining concept trains only its head, to spare the body."""
        if job.key not in self._joining:
            return job
        return replace(
            job,
            weights=np.where(self._is_body, self._newest_weights, job.weights),
            frozen=self._federation.body,
            settings=job.settings | {"lr": _HEAD_RATE * self._federation.training.lr},
        )

    def averaged(self, jobs: list[Job], trained: dict[Key, Floats]) -> dict[Key, Floats]:
        """Return the concepts' weights after a round, with the mean of their bodies, weighted by their samples."""
        sharing = [job for job in jobs if job.key in self._keys]
        samples = [job.cells.samples.sum() for job in sharing]
        mean = np.average([trained[job.key] for job in sharing], axis=0, weights=samples).astype(np.float32)
        return {job.key: np.where(self._is_body, mean, trained[job.key]) for job in sharing}
