"""FL+HC: FedAvg, then one hierarchical clustering of the clients, then FedAvg in each cluster."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.cluster import hierarchy

from driftfed._support.arrays import Floats
from driftfed._support.validated import Amount, Count
from driftfed.errors import InputError
from driftfed.federation import Assignment, Federation, Job
from driftfed.strategies.base import State, Strategy


@dataclass(frozen=True)
class FLHC(Strategy):
    """Clusters the clients once, by their updates. A client that comes later joins the most accurate cluster.

    Parameters
    ----------
    warm_rounds
        The rounds of FedAvg that come first, counted over all steps.
    clusters, threshold
        Cut the tree into so many clusters or, if it is given, at this distance.
    distance, linkage
        How far apart two updates are, and two groups of them, by SciPy's names.
    window
        How many of the newest steps it trains on. By default, all that the clients remember.

    Examples
    --------
    >>> from driftfed import compare
    >>> compare("sine-2", [FLHC(clusters=2, window=1)], seeds=1, rounds=3).events["clients"].to_list()[-1]
    ['1', '7']

    References
    ----------
    Briggs, Fan and Andras, "Federated Learning with Hierarchical Clustering of Local Updates to Improve Training
    on Non-IID Data", IJCNN 2020.
    """

    warm_rounds: Count = 10
    clusters: Count = 4
    threshold: Amount | None = None
    distance: Literal["cityblock", "euclidean", "cosine"] = "cityblock"
    linkage: Literal["single", "complete", "average", "ward"] = "complete"
    window: Count | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.linkage == "ward" and self.distance != "euclidean":
            raise InputError("Ward's linkage needs distance=euclidean.")

    def step(self, state: State, federation: Federation) -> State:
        pool: dict[Any, Floats] = dict(state.pool)
        cells, rounds, done = federation.recent(self.window), federation.training.rounds, state.notes.get("rounds", 0)
        members: dict[int, Any] = dict(state.assignment.clients)
        if not members:
            warm = min(self.warm_rounds - done, rounds)
            pool = federation.train([Job(0, pool[0], cells)], warm)
            if warm == rounds:
                return State(pool, notes={"rounds": done + warm})
            members, rounds = self._clustered(Job(0, pool[0], cells, everyone=True), federation), rounds - warm - 1
            pool = dict.fromkeys(sorted(set(members.values())), pool[0])
        if len(late := cells[~np.isin(cells.client, list(members))]):
            best = federation.evaluate(pool, late).correct.argmax(axis=0)
            members.update(zip(late.client.tolist(), best.tolist(), strict=True))
        owned = cells.grouped(np.array([members[client] for client in cells.client.tolist()]))
        pool |= federation.train([Job(cluster, pool[cluster], own) for cluster, own in owned.items()], rounds)
        return State(pool, Assignment(members, int(np.bincount(list(members.values())).argmax())))

    def _clustered(self, job: Job, federation: Federation) -> dict[int, Any]:
        local = federation.train_locally([job])[0]
        labels = np.zeros(1, np.int64)
        if len(local.clients) > 1:
            tree = hierarchy.linkage(
                (local.weights - job.weights)[:, federation.trainable], self.linkage, self.distance
            )
            cut = (self.clusters, "maxclust") if self.threshold is None else (self.threshold, "distance")
            labels = hierarchy.fcluster(tree, *cut) - 1
        for cluster in np.argsort(-np.bincount(labels), kind="stable").tolist():
            federation.record("cluster", local.clients[labels == cluster], model=cluster)
        return dict(zip(local.clients.tolist(), labels.tolist(), strict=True))
