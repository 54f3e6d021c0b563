"""CDA-FedAvg: clients watch the model's confidence, and rehearse all their concepts when it falls."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.special import betaln

from driftfed._support.arrays import Floats, Ints
from driftfed._support.validated import Count, Positive
from driftfed.errors import InputError
from driftfed.federation import Cells, Federation, Job
from driftfed.strategies.base import State, Strategy
from driftfed.strategies.parts.stored_fields import StoredAs, read_notes, to_notes

_EDGE = 1e-4  # A beta distribution has no density at 0 and 1.


@dataclass
class _Watch:
    """What the clients remember. The dicts are by client."""

    confidences: Annotated[dict[int, Floats], StoredAs("confidences")]
    concept_starts: Annotated[dict[int, int], StoredAs("concept starts")]  # the step at which its last one began
    watched: Annotated[dict[int, int], StoredAs("watched")]  # the last step whose confidences it has had
    stored: Annotated[Ints, StoredAs("stored")]  # the ids of the cells in the long-term stores


@dataclass(frozen=True)
class CDAFedAvg(Strategy):
    """A client trains only after it joins or detects drift, on a store that has some samples of each of its concepts.

    It detects drift with no labels, by a fall in the top probability. So it cannot see a swap of labels.

    The paper's text was not at hand. In our reading a concept's samples are the client's next few cells, for as long as
    its memory keeps them. Classes are balanced by sampling, and an idle client counts with the shared weights.

    Parameters
    ----------
    sensitivity
        The least fall of the mean confidence, as a share of it.
    threshold
        The log likelihood ratio from which a fall is drift. The default is ``-log(0.05)``.
    margin, history
        The fewest confidences on each side of a cut, and the most that a client keeps.
    steps
        For how many steps a client collects a concept's cells, and trains.

    Examples
    --------
    >>> from driftfed import compare
    >>> compare("sine-2", [CDAFedAvg()], seeds=1, rounds=10).events.is_empty()
    True

    References
    ----------
    Casado et al., "Concept Drift Detection and Adaptation for Federated and Continual Learning", Multimedia Tools and
    Applications, 2022.
    """

    needs_classes = True
    needs_by_client = frozenset({"evaluations", "weights"})

    sensitivity: Annotated[float, Field(gt=0, lt=1)] = 0.05
    threshold: Positive = 3.0
    margin: Count = 100
    history: Count = 1000
    steps: Count = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.history < 2 * self.margin:
            raise InputError(
                f"CDA-FedAvg could never detect drift with history={self.history}. A cut needs {self.margin} "
                f"confidences on each side, so history must be at least {2 * self.margin}. Raise it, or lower margin."
            )

    def step(self, state: State, federation: Federation) -> State:
        watch = read_notes(_Watch, state) or _Watch({}, {}, {}, np.zeros(0, np.int64))
        watch = _Watch(dict(watch.confidences), dict(watch.concept_starts), dict(watch.watched), watch.stored)
        self._detect(watch, state, federation)
        new = federation.new_cells
        starts = np.array([watch.concept_starts.setdefault(client, federation.step) for client in new.client.tolist()])
        collected = new[(starts <= new.step) & (new.step < starts + self.steps)]
        watch.stored = np.union1d(watch.stored, collected.id)

        cells = federation.long_cells[np.isin(federation.long_cells.id, watch.stored)]
        active = cells[np.isin(cells.client, collected.client)]
        weights = state.pool[0]
        for _ in range(federation.training.rounds if len(active) else 0):
            trained = federation.train([Job(0, weights, active, balanced=True)], rounds=1)[0]
            weights = weights + np.float32(active.samples.sum() / cells.samples.sum()) * (trained - weights)
        return State({0: weights}, notes=to_notes(watch))

    def _detect(self, watch: _Watch, state: State, federation: Federation) -> None:
        """Add the confidences of the cells that follow a client's last concept's, also of those with no labels yet."""
        cells = Cells.joined([federation.new_cells, federation.pending_cells])
        for client, own in cells.grouped(cells.client).items():
            start = watch.concept_starts.get(client, federation.step)
            if federation.step >= start + self.steps:  # Until then its model is still learning.
                watch.watched.setdefault(client, -1)
            else:
                watch.watched[client] = int(own.step.max())
        cells = cells[cells.step > [watch.watched[client] for client in cells.client.tolist()]]
        if not len(cells):
            return
        found = federation.predict(state.pool, cells, confidences=True)
        assert found.confidences is not None
        parts = np.split(found.confidences[0].astype(np.float64), found.samples.cumsum()[:-1])
        for client, step, part in zip(cells.client.tolist(), cells.step.tolist(), parts, strict=True):
            watch.watched[client] = step
            if step < watch.concept_starts[client] + self.steps:
                continue
            window = np.concatenate([watch.confidences.get(client, part[:0]), part])[-self.history :]
            watch.confidences[client] = window
            if (score := change_score(window, self.margin, self.sensitivity)) > self.threshold:
                federation.record("drift", [client], score=score)
                watch.concept_starts[client] = step
                del watch.confidences[client]


def change_score(confidences: Floats, margin: int, sensitivity: float) -> float:
    """Return the best log likelihood ratio of the later side of a cut, with a beta distribution for each side."""
    values = confidences.clip(_EDGE, 1 - _EDGE)
    cuts = np.arange(margin, len(values) - margin + 1)
    sums = np.cumsum([np.ones_like(values), values, values**2, np.log(values), np.log1p(-values)], axis=1)
    earlier = sums[:, cuts - 1]
    later = sums[:, -1:] - earlier

    def log_likelihood(fitted: Floats) -> Floats:
        mean = fitted[1] / fitted[0]
        concentration = np.maximum(mean * (1 - mean) / np.maximum(fitted[2] / fitted[0] - mean**2, 1e-9) - 1, _EDGE)
        a = mean * concentration
        b = (1 - mean) * concentration
        return (a - 1) * later[3] + (b - 1) * later[4] - later[0] * betaln(a, b)

    has_fallen = later[1] / later[0] <= (1 - sensitivity) * earlier[1] / earlier[0]
    return float((log_likelihood(later) - log_likelihood(earlier))[has_fallen].max(initial=0))
