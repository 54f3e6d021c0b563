"""One model, and a choice of how much old samples weigh against fresh ones."""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import numpy as np

from driftfed._support.arrays import Flags, Floats, Ints
from driftfed._support.validated import Count, Positive, Share
from driftfed.federation import Cells, Federation, Job
from driftfed.strategies.base import ONLY_SUMS, State, Strategy
from driftfed.strategies.parts import bound
from driftfed.strategies.parts.stored_fields import StoredAs, read_notes, to_notes

_HISTORICAL_SHARES = {"historical": 1.0, "fresh": 0.0}  # The other weightings fix no share.


@dataclass(frozen=True)
class _Weighting:
    """What carries over to the next step, followed by four figures that describe the last step's weights."""

    received: Annotated[
        Ints, StoredAs("received")
    ]  # two rows: how many cells each client has had so far, and how many samples
    constants: Annotated[bound.BoundConstants | None, StoredAs("constants")]
    ratio: Annotated[float | None, StoredAs("ratio")]
    historical_share: Annotated[float, StoredAs("historical_share")]
    effective_samples: Annotated[float, StoredAs("effective_samples")]
    noise: Annotated[float, StoredAs("noise")]  # of the gradients


class _SampleGroups(NamedTuple):
    """Each client's historical samples as one group, and its fresh ones as another."""

    of_cell: Ints  # the group of each cell
    fresh: Flags
    held: Floats  # the samples in memory
    sizes: Floats  # the samples that the group stands for


@dataclass(frozen=True)
class StreamWeights(Strategy):
    """Fresh samples are many but each is seen briefly, so they add to the data and to the gradients' noise.

    A client's newest cell is fresh, and whatever else it holds is historical. So is the one cell of a client that
    has had no other. The fresh cell stands for all of the client's samples that are not held as historical.

    Parameters
    ----------
    weighting
        ``"uniform"`` gives every sample the same weight over the whole run, and ``"historical"`` and ``"fresh"``
        use only those. ``"optimised"`` minimises the paper's bound, which assumes that there is no drift.
    historical_share
        The weight of all historical samples together, in place of a weighting.
    horizon
        For how many steps fresh samples come. By default, only those that have come are counted.
    ratio
        The one constant of the bound. By default it is estimated on the first step's samples.
    probe_steps
        The SGD steps that the estimate takes, at the training rate and on batches of at least 32. The higher the
        rate, the lower the estimate and the more the historical samples weigh.

    Examples
    --------
    >>> from driftfed import compare
    >>> results = compare("sine-2", [StreamWeights("fresh"), StreamWeights("uniform")], seeds=1, rounds=5)
    >>> results.summary()["strategy"][0]
    'stream-weights:weighting=fresh'

    References
    ----------
    Marfoq, Neglia, Kameni and Vidal, "Federated Learning for Data Streams", AISTATS 2023.
    """

    weighting: Literal["optimised", "uniform", "historical", "fresh"] = "optimised"
    historical_share: Share | None = None
    horizon: Count | None = None
    ratio: Positive | None = None
    probe_steps: Count = 10

    @property
    def needs_by_client(self) -> frozenset[str]:
        return frozenset({"evaluations", "weights"}) if self._needs_probe else ONLY_SUMS

    @property
    def _needs_probe(self) -> bool:
        return self.weighting == "optimised" and self.ratio is None and self.historical_share is None

    def step(self, state: State, federation: Federation) -> State:
        previous = read_notes(_Weighting, state)
        constants = previous.constants if previous else None
        if constants is None:
            constants = self._probe(state.pool[0], federation)
        received = _count_received(previous, federation)
        groups = self._groups(received, federation)

        ratio = self.ratio
        if ratio is None and constants is not None:
            ratio = bound.ratio_of(constants, federation.trainable.sum(), groups.sizes.sum(), groups.fresh.sum())
        group_weights = self._group_weights(groups.sizes, groups.fresh, ratio)
        cell_weights = (group_weights / groups.held)[groups.of_cell]
        pool = federation.train([_weighted_job(state.pool[0], cell_weights, federation)])

        weighting = _Weighting(
            received=received,
            constants=constants,
            ratio=ratio,
            historical_share=group_weights[~groups.fresh].sum(),
            effective_samples=1 / np.sum(group_weights**2 / groups.sizes),
            noise=np.sum((group_weights**2 / groups.held)[groups.fresh]),
        )
        return State(pool, notes=to_notes(weighting))

    def _probe(self, weights: Floats, federation: Federation) -> bound.BoundConstants | None:
        """Estimate the bound's constants. Return None if the settings need none, or if no client answers."""
        if not self._needs_probe:
            return None
        constants = bound.probe(weights, self.probe_steps, federation)
        if constants is not None:
            federation.record("probe", (), **constants)
        return constants

    def _groups(self, received: Ints, federation: Federation) -> _SampleGroups:
        """Sort the cells into groups, and work out how many samples each group stands for."""
        cells = federation.cells
        cells_received, samples_received = received
        is_fresh = _is_fresh(cells, cells_received, federation.step)
        group_ids, group_of_cell = np.unique(2 * cells.client + is_fresh, return_inverse=True)
        clients = group_ids // 2
        fresh = group_ids % 2 == 1
        held = np.bincount(group_of_cell, cells.samples).astype(np.float64)
        if self.horizon is None:
            held_as_historical = np.bincount(clients, held * ~fresh)
            fresh_sizes = samples_received[clients] - held_as_historical[clients]
        else:
            fresh_sizes = samples_received[clients] / cells_received[clients] * self.horizon
        return _SampleGroups(group_of_cell, fresh, held, sizes=np.where(fresh, fresh_sizes, held))

    def _group_weights(self, sizes: Floats, fresh: Flags, ratio: float | None) -> Floats:
        """Return the weight of each group. They add up to 1."""
        share = self.historical_share
        if share is None:
            share = _HISTORICAL_SHARES.get(self.weighting)
        if share is None and self.weighting == "optimised" and ratio:
            return bound.best_weights(sizes, fresh, ratio)
        if share is None or fresh.all() or not fresh.any():
            return sizes / sizes.sum()
        return sizes * np.where(fresh, (1 - share) / sizes[fresh].sum(), share / sizes[~fresh].sum())


def _weighted_job(weights: Floats, cell_weights: Floats, federation: Federation) -> Job:
    """Return a job in which each cell's samples have these weights.

    Weights on cells make a client draw a whole batch with replacement, which adds noise if it holds no more than a
    batch. Where each client has one cell, weights on the clients do the same work without that.
    """
    cells = federation.cells
    has_one_cell_each = len(np.unique(cells.client)) == len(cells)
    if not has_one_cell_each or cells.samples.min() > federation.training.batch:
        return Job(0, weights, cells, cell_weights=cell_weights)
    client_weights = np.zeros(len(federation.clients))
    client_weights[cells.client] = cell_weights * cells.samples
    return Job(0, weights, cells[cell_weights > 0], client_weights=client_weights)


def _is_fresh(cells: Cells, cells_received: Ints, step: int) -> Flags:
    """Flag each client's newest cell, unless it is from an earlier step and the only one that the client has had."""
    newest_step = np.zeros(len(cells_received), np.int64)
    np.maximum.at(newest_step, cells.client, cells.step)
    is_newest = cells.step == newest_step[cells.client]
    is_streaming = (cells.step == step) | (cells_received[cells.client] > 1)
    return is_newest & is_streaming


def _count_received(previous: _Weighting | None, federation: Federation) -> Ints:
    """Add this step's cells and samples to each client's counts, whether or not the client is reachable."""
    clients = len(federation.clients)
    held = federation.held_cells
    received = _cells_and_samples(held[held.step == federation.step], clients)
    if previous is not None:
        known_clients = previous.received.shape[1]
        received[:, :known_clients] += previous.received.astype(np.int64)  # Format 1 stores them as floats.
    # No strategy runs at a step whose new cells are all out of reach, so those are counted from memory.
    return np.maximum(received, _cells_and_samples(held, clients))


def _cells_and_samples(cells: Cells, clients: int) -> Ints:
    """Return two rows: how many of these cells each client has, and how many samples are in them."""
    cell_counts = np.bincount(cells.client, minlength=clients)
    sample_counts = np.bincount(cells.client, cells.samples, minlength=clients)
    return np.array([cell_counts, sample_counts], np.int64)
