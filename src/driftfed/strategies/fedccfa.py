"""FedCCFA: a shared body, and for each class a row of the head that is shared among the clients that agree on it."""

from collections import Counter
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from driftfed._support.arrays import Floats, Ints
from driftfed._support.validated import Count, Positive
from driftfed.federation import Assignment, Cells, Federation, Job
from driftfed.federation.assignment import Key
from driftfed.strategies.base import State, Strategy
from driftfed.strategies.parts.heads import head_places
from driftfed.strategies.parts.personal import own_assignment, own_keys
from driftfed.strategies.parts.stored_fields import StoredAs, restore, to_notes

# A probe makes five updates, as in the paper. At a low rate its rows follow the classes' mean features.
_PROBE = {
    "optimizer": "sgd",
    "lr": 0.01,
    "momentum": 0.0,
    "amsgrad": False,
    "batch": 128,
    "local_steps": 5,
    "epochs": None,
}
_LEAST_SAMPLES = 5  # of a class, for a client's row to start a group


@dataclass(frozen=True)
class _ClassGroups:
    """The number of each client's group for each class."""

    groups: Annotated[Ints, StoredAs("groups", grows=True)]  # shaped (clients, classes)


@dataclass(frozen=True)
class FedCCFA(Strategy):
    """Clients share a network's body, and each has its own head, whose rows it shares class by class.

    In each round a client trains a probe, which is a head on balanced samples. It then trains its own head, and then
    the body. For each class, two clients are as far apart as their probes' rows differ in their cosines with the other
    clients'. Those that are linked by short distances average that row of their own heads.

    In our reading the probe starts from 0, has a learning rate of 0.01 and draws from all of a client's samples. The
    head and the body train with the run's optimiser, and for equally many updates. A client with under five samples of
    a class joins the group of the nearest row, or with none the largest, so clients with tiny cells never separate.
    The paper's term that pulls hidden features toward their class's mean is left out.

    Parameters
    ----------
    threshold
        The distance up to which two clients are linked.
    head_rate
        The head's learning rate as a multiple of the body's, which is the run's. The default is the paper's.
    window
        How many of the newest steps it trains on.

    Examples
    --------
    >>> from driftfed import compare
    >>> compare("sine-2", [FedCCFA()], seeds=1, rounds=5).summary()["cluster_match"][0] > 0.8
    True

    References
    ----------
    Chen, Xue, Wang, Liu and Huang, "Classifier Clustering and Feature Alignment for Federated Learning under
    Distributed Concept Drift", NeurIPS 2024.
    """

    needs_classes = True
    needs_by_client = frozenset({"summaries", "weights", "models"})

    threshold: Positive = 0.1
    head_rate: Positive = 10.0
    window: Count | None = 1

    def step(self, state: State, federation: Federation) -> State:
        found = _ClassGroups(np.zeros((len(federation.clients), federation.classes), np.int64))
        if state.notes:
            found = restore(found, state.notes)
        before = found.groups.copy()
        cells = federation.recent(self.window)
        counts = np.zeros_like(found.groups)
        np.add.at(counts, cells.client, federation.summarise(cells).class_counts)
        places = head_places(federation)
        keys = own_keys(federation)
        shared = state.pool[0]
        heads = np.array([state.pool.get(key, shared)[places] for key in keys])
        for _ in range(federation.training.rounds):
            shared = self._round(shared, heads, found.groups, cells, counts, federation)

        for label in np.flatnonzero((found.groups != before).any(axis=0)).tolist():
            largest = np.bincount(found.groups[:, label]).argmax()
            apart = np.flatnonzero(found.groups[:, label] != largest)
            federation.record("cluster", apart, label=label, groups=found.groups[:, label].tolist())
        pool = {0: shared} | {key: _with_head(shared, places, head) for key, head in zip(keys, heads, strict=True)}
        names: dict[int, Key] = {client: " ".join(map(str, row)) for client, row in enumerate(found.groups.tolist())}
        return State(pool, Assignment(own_assignment(pool, federation, 0).clients, 0, groups=names), to_notes(found))

    def _round(
        self, shared: Floats, heads: Floats, groups: Ints, cells: Cells, counts: Ints, federation: Federation
    ) -> Floats:
        """Return the next shared weights, and update the heads and the groups in place."""
        places = head_places(federation)
        cells_of = cells.grouped(cells.client)
        names = federation.clients
        blank = _with_head(shared, places, np.zeros(places.shape))
        probe = Job("probe", blank, cells, settings=_PROBE, frozen=federation.body, balanced=True)
        probes = federation.train_locally([probe])["probe"]
        clients = probes.clients.tolist()
        if not clients:
            return shared

        def trained(part: str, starts: Floats, frozen: tuple[str, ...], rate: float) -> Floats:
            settings = {"lr": rate * federation.training.lr}
            jobs = [
                Job(f"{part} {names[client]}", start, cells_of[client], settings=settings, everyone=True, frozen=frozen)
                for client, start in zip(clients, starts, strict=True)
            ]
            return np.array(list(federation.train(jobs, rounds=1).values()))

        own = trained(
            "head",
            np.array([_with_head(shared, places, heads[client]) for client in clients]),
            federation.body,
            self.head_rate,
        )
        if federation.body:
            own = trained("body", own, federation.head, 1)
        heads[clients] = own[:, places]
        for label in range(federation.classes):
            members = _linked(probes.weights[:, places[label]], counts[clients, label], self.threshold)
            for group in np.unique(members).tolist():
                together = probes.clients[members == group]
                heads[together, label] = heads[together, label].mean(axis=0)
            groups[clients, label] = _renamed(members, groups[clients, label])
        return np.average(own, axis=0, weights=probes.shares).astype(np.float32)


def _with_head(weights: Floats, places: Ints, head: Floats) -> Floats:
    weights = weights.copy()
    weights[places] = head
    return weights


def _linked(rows: Floats, counts: Ints, threshold: float) -> Ints:
    """Return each client's group, given its probe's row for one class and its samples of that class."""
    from scipy.sparse.csgraph import connected_components

    is_sure = counts >= _LEAST_SAMPLES
    if is_sure.sum() < 2:
        return np.zeros(len(rows), np.int64)
    sure = rows[is_sure]
    _, found = connected_components(class_distances(sure) <= threshold, directed=False)
    nearest = (rows @ sure.T / np.maximum(np.linalg.norm(sure, axis=1), 1e-12)).argmax(axis=1)
    return np.where(counts > 0, found[nearest], np.bincount(found).argmax())


def _renamed(members: Ints, before: Ints) -> Ints:
    """Give each group, from the largest, the number that most of its clients had. If that is taken, a free one.

    >>> _renamed(np.array([0, 1, 1, 1]), before=np.array([3, 3, 3, 0])).tolist()
    [0, 3, 3, 3]
    """
    numbers: dict[int, int] = {}
    for group, _ in Counter(members.tolist()).most_common():
        wanted = [np.bincount(before[members == group]).argmax(), *range(len(members))]
        numbers[group] = next(int(number) for number in wanted if number not in numbers.values())
    return np.array([numbers[group] for group in members.tolist()])


def class_distances(rows: Floats) -> Floats:
    """Return the mean, over all third clients, of how two clients' cosines with it differ. Two have no third."""
    from scipy.spatial.distance import cdist

    units = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
    cosines = (units @ units.T).astype(np.float64)
    if len(rows) < 3:
        return 1 - cosines
    return (cdist(cosines, cosines, "cityblock") - 2 * (1 - cosines)) / (len(rows) - 2)
