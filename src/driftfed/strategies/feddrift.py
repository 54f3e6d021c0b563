"""FedDrift: isolate the clients that drift, and merge the models that turn out alike."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from driftfed._support.arrays import Flags, Ints, bounds_of
from driftfed._support.validated import Count, Share
from driftfed.federation import Cells, Federation
from driftfed.strategies.base import State, Strategy
from driftfed.strategies.parts.clusters import NOBODY, Clusters


@dataclass(frozen=True)
class FedDrift(Strategy):
    """A growing pool of models: a client that drifts gets a new one, and models that are alike are merged.

    At each step a client joins the model that is most accurate on its new cell. If even that one is more than
    ``delta`` below the client's previous best, the client gets a copy of its own. From the next step on, the
    copy can be joined by others, or merged with models that lose at most ``delta`` on each other's cells.

    Parameters
    ----------
    delta
        The fall in accuracy that counts as drift. It ignores the size of cells, so small ones split on noise.
    spawn
        Which of the clients that drift in a step get a new model: ``"each"`` its own, just ``"one"`` drawn
        at random (FedDrift-C), or all a ``"shared"`` one (FedDrift-Eager, with ``merge=False``).
    merge
        Whether models are merged.
    merge_delta
        The distance up to which they are, if it is not ``delta``.
    merge_samples
        How many of each model's samples measure the distances.
    linkage
        How the distance between two groups of models is found: ``"complete"`` or ``"average"``.
    start_apart
        Give each client of the first step its own model.
    max_models
        A cap on the pool, or None. When it is full, the model that has been unused the longest makes way. If all
        are in use, a client that drifts stays with its best. The paper caps it at 8 or 12 on real data, where
        small cells would otherwise open hundreds of models; its own scenarios run without a cap.
    window
        How many of the newest steps it trains on. By default, all that the clients remember.

    Examples
    --------
    >>> from driftfed import compare
    >>> summary = compare("sine-2", [FedDrift(delta=0.2)], seeds=1, rounds=10).summary()
    >>> summary["models"][0], summary["accuracy_stable"][0] > 0.95
    (2.0, True)

    References
    ----------
    Jothimurugesan, Hsieh, Wang, Joshi and Gibbons, "Federated Learning under Distributed Concept Drift",
    AISTATS 2023.
    """

    delta: Share = 0.1
    spawn: Literal["each", "one", "shared"] = "each"
    merge: bool = True
    merge_delta: Share | None = None
    merge_samples: Count = 1050
    linkage: Literal["complete", "average"] = "complete"
    start_apart: bool = False
    max_models: Count | None = 12
    window: Count | None = None

    def init(self, federation: Federation) -> State:
        return State({0: federation.initial_weights()}, notes={"best": {}, "last_used": {}, "created": 1})

    def step(self, state: State, federation: Federation) -> State:
        clusters = Clusters(state, federation, self.window)
        clients, candidates = clusters.new.client.tolist(), list(clusters.pool)
        accuracy = federation.evaluate(clusters.pool, clusters.new).accuracy
        models, best = np.array(candidates)[accuracy.argmax(axis=0)], accuracy.max(axis=0)
        fall = np.array([state.notes["best"].get(client, 0.0) for client in clients]) - best
        drifted = fall > self.delta + 1e-12
        if self.start_apart and not state.notes["best"]:
            drifted[1:] = True

        created, last_used = state.notes["created"], state.notes["last_used"]
        for group in self._groups(drifted, federation):
            if self._make_room(clusters, np.delete(models, group), int(models[group[0]]), last_used):
                clusters.pool[created] = state.pool[int(models[group[0]])]
                federation.record("split", clusters.new.client[group], model=created, fall=fall[group].mean())
                models[group], created = created, created + 1
        clusters.assign(models)
        if self.merge:
            self._merge(clusters, [model for model in candidates if model in clusters.pool], federation)
        clusters.discard(clusters.idle())
        clusters.train()

        last_used = last_used | dict.fromkeys(clusters.serving(clusters.new.client).tolist(), federation.step)
        return clusters.state(
            best=state.notes["best"] | dict(zip(clients, best.tolist(), strict=True)),
            last_used={model: last_used.get(model, NOBODY) for model in clusters.pool},
            created=created,
        )

    def _groups(self, drifted: Flags, federation: Federation) -> list[Ints]:
        """The new cells that are to get a new model, grouped by that model."""
        cells = np.flatnonzero(drifted)
        if not len(cells) or self.spawn == "each":
            return list(cells[:, None])
        return [cells if self.spawn == "shared" else federation.rng("spawn").choice(cells, 1)]

    def _make_room(self, clusters: Clusters, in_use: Ints, parent: int, last_used: dict[int, int]) -> bool:
        if self.max_models is None or len(clusters.pool) < self.max_models:
            return True
        unused = set(clusters.pool) - set(in_use.tolist())
        if unused:
            clusters.discard([min(unused, key=lambda model: (model == parent, last_used.get(model, NOBODY), model))])
        return bool(unused)

    def _merge(self, clusters: Clusters, candidates: list[int], federation: Federation) -> None:
        owned = clusters.cells()
        models = [model for model in candidates if model in owned]
        if len(models) < 2:
            return
        rng = federation.rng("merge")
        samples = [owned[model].limited(self.merge_samples, rng) for model in models]
        scores = federation.evaluate({model: clusters.pool[model] for model in models}, Cells.joined(samples))
        starts = bounds_of(np.array([len(cells) for cells in samples]))[:-1]
        accuracy = np.add.reduceat(scores.correct, starts, axis=1) / np.add.reduceat(scores.samples, starts)
        loss = np.diag(accuracy)[:, None] - accuracy  # of model i, on the cells of model j against its own
        distance = np.maximum(np.maximum(loss, loss.T), 0)
        tree = hierarchy.linkage(squareform(distance), self.linkage)
        groups = hierarchy.fcluster(tree, self.delta if self.merge_delta is None else self.merge_delta, "distance")
        for group in np.flatnonzero(np.bincount(groups) > 1):
            members = np.flatnonzero(groups == group)
            merged = [models[member] for member in members]
            kept = clusters.merge({model: len(owned[model]) for model in merged})
            federation.record("merge", model=kept, merged=merged, distance=distance[np.ix_(members, members)].max())
