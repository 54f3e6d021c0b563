"""FEROMA: each client goes on from the models of the clients whose data has looked like its own."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from driftfed._support.arrays import Floats
from driftfed._support.randomness import generator
from driftfed._support.validated import Count
from driftfed.federation import Cells, Federation, Job
from driftfed.strategies.base import State, Strategy
from driftfed.strategies.parts.personal import joined, mean_of, own_assignment, own_keys
from driftfed.strategies.parts.stored_fields import StoredAs, read_notes, to_notes

_EXTRACTOR = "extractor"  # This is the key of the model whose hidden features describe the data.


@dataclass(frozen=True)
class _Profiles:
    """The descriptor and the samples behind each client's own model, and how far the warm-up has come."""

    descriptors: Annotated[dict[int, Floats], StoredAs("descriptors")]
    samples: Annotated[dict[int, float], StoredAs("samples")]
    rounds: Annotated[int, StoredAs("rounds")]


@dataclass(frozen=True)
class FEROMA(Strategy):
    """After a warm-up of FedAvg, each client describes its data by the hidden features of the warm-up's model.

    A descriptor has their mean and standard deviation, overall and by class, projected to as many dimensions as there
    are classes. In each round a client trains from the mean of all clients' last models, each weighted by its samples
    over the distance between the descriptors. A known client that has no model of its own yet goes by the overall
    part alone, and takes the nearest model. A client that the run has not met gets the mean of all models.

    In our reading the projection is random, a class counts only if both clients have it, and no model is nearer than
    the second nearest. The paper's noise for privacy is left out.

    Parameters
    ----------
    warm_rounds
        The rounds of FedAvg that come first, counted over all steps.
    window
        How many of the newest steps it describes and trains on.

    Examples
    --------
    >>> from driftfed import compare
    >>> compare("sea-2", [FEROMA(warm_rounds=1)], seeds=1, rounds=2).summary()["models"][0]
    12.0

    References
    ----------
    Li, Fenoglio, Gjoreski and Langheinrich, "Federated Learning with Profile Mapping under Distribution Shifts and
    Drifts", ICLR 2026.
    """

    needs_classes = True

    warm_rounds: Count = 10
    window: Count | None = 1

    def step(self, state: State, federation: Federation) -> State:
        profiles = read_notes(_Profiles, state) or _Profiles({}, {}, 0)
        descriptors = dict(profiles.descriptors)
        samples = dict(profiles.samples)
        rounds = federation.training.rounds
        warm_rounds = min(max(self.warm_rounds - profiles.rounds, 0), rounds)
        cells = federation.recent(self.window)
        pool = state.pool | federation.train([Job(0, state.pool[0], cells)], warm_rounds)
        keys = own_keys(federation)
        if rounds > warm_rounds:
            extractor = pool.setdefault(_EXTRACTOR, pool[0])
            cells_of = cells.grouped(cells.client)
            current = _descriptors(extractor, cells, federation)
            # A descriptor from before a class arrived cannot be compared.
            shape = next(iter(current.values())).shape
            descriptors = {client: each for client, each in descriptors.items() if each.shape == shape}
            for _ in range(rounds - warm_rounds):
                starts = np.tile(pool[0], (len(current), 1))
                if descriptors:
                    weights = _closeness(current, descriptors) * [samples[client] for client in descriptors]
                    starts = mean_of(np.array([pool[keys[client]] for client in descriptors]), weights)
                jobs = [
                    Job(keys[client], start, cells_of[client]) for client, start in zip(current, starts, strict=True)
                ]
                if local := joined(federation.train_locally(jobs).values()):
                    pool[0] = local.average
                    for client, own, share in zip(local.clients.tolist(), local.weights, local.shares, strict=True):
                        pool[keys[client]] = own
                        descriptors[client] = current[client]
                        samples[client] = float(share)

        assignment = own_assignment(pool, federation, default=0)
        unlabelled = federation.pending_cells
        unlabelled = unlabelled[~np.isin(unlabelled.client, list(assignment.clients))]
        if descriptors and len(unlabelled):
            overall = _descriptors(pool[_EXTRACTOR], unlabelled, federation, by_class=False)
            nearest = _distances(overall, {client: each[:1] for client, each in descriptors.items()}).argmin(axis=1)
            assignment.clients.update(
                (client, keys[list(descriptors)[i]]) for client, i in zip(overall, nearest, strict=True)
            )
        return State(pool, assignment, to_notes(_Profiles(descriptors, samples, profiles.rounds + rounds)))


def _descriptors(extractor: Floats, cells: Cells, federation: Federation, by_class: bool = True) -> dict[int, Floats]:
    """Return each client's descriptor. It has a row for all samples and one for each class. A lacking one is NaN."""
    found = federation.predict({0: extractor}, cells, hidden=True)
    assert found.hidden_sums is not None
    assert found.hidden_squares is not None
    counts = found.samples[:, None]
    moments = np.array([found.hidden_sums[0], found.hidden_squares[0]])[:, :, None]
    if by_class:
        of_classes = federation.evaluate({0: extractor}, cells, hidden=True)
        counts = np.hstack([counts, np.asarray(of_classes.hidden_counts)])
        moments = np.concatenate([moments, np.array([of_classes.hidden_sums, of_classes.hidden_squares])[:, 0]], axis=2)
    projection = generator("feroma").normal(size=(moments.shape[-1], federation.classes))
    descriptors = {}
    for client in np.unique(cells.client).tolist():
        is_own = cells.client == client
        rows = counts[is_own].sum(axis=0)[:, None]
        means, squares = moments[:, is_own].sum(axis=1) / np.where(rows > 0, rows, np.nan)
        descriptors[client] = np.hstack([means @ projection, np.sqrt((squares - means**2).clip(0)) @ projection])
    return descriptors


def _distances(current: dict[int, Floats], earlier: dict[int, Floats]) -> Floats:
    """Return the root mean square difference between each current descriptor and each earlier one."""
    others = np.array(list(earlier.values()))
    return np.sqrt([np.nanmean(np.square(others - own), axis=(1, 2)) for own in current.values()])


def _closeness(current: dict[int, Floats], earlier: dict[int, Floats]) -> Floats:
    """Return one over each distance. A client's own descriptor may be the very same, and so counts as the next one."""
    distances = _distances(current, earlier)
    second_nearest = np.sort(distances, axis=1)[:, [min(1, len(earlier) - 1)]]
    return 1 / np.maximum(distances, second_nearest + 1e-9)
