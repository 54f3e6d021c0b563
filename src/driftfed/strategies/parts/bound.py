"""The error bound of Marfoq et al. ("Federated Learning for Data Streams", AISTATS 2023), and its minimiser.

For weights p on groups of samples, of which each is fresh or historical, the bound is proportional to

    |p[fresh]| + ratio * sqrt(sum(p**2 / n))

where n is each group's share of all samples. The first term is the gradients' noise, and the second is the
generalisation error.
"""

from typing import TypedDict

import numpy as np

from driftfed._support.arrays import Flags, Floats
from driftfed.federation import Federation, Job
from driftfed.strategies.parts.personal import joined, own_keys

_LOG_K_LIMIT = 40  # The root is sought between exp(-40) and exp(40).
_LEAST_NOISE = 1e-12
_LEAST_PROBE_BATCH = 32  # The noise of a smaller batch would inflate both the gradient and the distance.
_ONE_SGD_UPDATE = {"optimizer": "sgd", "momentum": 0.0, "weight_decay": 0.0, "local_steps": 1}


class BoundConstants(TypedDict):
    """The constants of the bound, each the largest over the clients. Run folders store these keys."""

    loss: float  # the mean loss
    gradient: float  # the root mean square of the gradients' norms
    distance: float  # how far the weights moved


def best_weights(sizes: Floats, fresh: Flags, ratio: float) -> Floats:
    """Return the weights p that sum to 1 and minimise the bound, for groups of these sizes.

    At the minimum a fresh group's weight is proportional to ``n / (1 + k n)`` and a historical one's to ``n``,
    which leaves one equation in k.

    >>> best_weights(np.array([1, 2, 1, 6]), np.array([False, False, True, True]), 1).round(5)
    array([0.16644, 0.33288, 0.12982, 0.37087])
    """
    from scipy.optimize import brentq

    shares = sizes / sizes.sum()
    if not fresh.any():
        return shares
    historical_share = shares[~fresh].sum()
    if ratio**2 * fresh.sum() <= historical_share:  # No fresh sample is worth its noise.
        return shares * ~fresh / historical_share

    def weights_at(log_k: float) -> Floats:
        unnormalised = shares / (1 + np.exp(log_k) * shares * fresh)
        return unnormalised / unnormalised.sum()

    def slope(log_k: float) -> float:
        """Return a number that is 0 at the minimum, negative for a smaller k and positive for a larger one."""
        weights = weights_at(log_k)
        return float(ratio * np.exp(log_k) * np.linalg.norm(weights[fresh]) - np.sqrt(np.sum(weights**2 / shares)))

    if slope(_LOG_K_LIMIT) <= 0:
        return weights_at(_LOG_K_LIMIT)
    if slope(-_LOG_K_LIMIT) >= 0:
        return weights_at(-_LOG_K_LIMIT)
    return weights_at(brentq(slope, -_LOG_K_LIMIT, _LOG_K_LIMIT))


def probe(weights: Floats, steps: int, federation: Federation) -> BoundConstants | None:
    """Estimate the constants by so many SGD updates at each client. Return None if no client makes any.

    The gradient stands in the bound for its noise, which is a second moment, so a client's squared norms are averaged.
    Their maximum would measure the one update that overshoots most, and would grow with the number of updates.
    """
    loss = _largest_loss(weights, federation)
    keys = own_keys(federation)
    cells_of = federation.cells.grouped(federation.cells.client)
    clients = list(cells_of)
    models = np.tile(weights, (len(clients), 1))
    settings = _ONE_SGD_UPDATE | {"batch": max(federation.training.batch, _LEAST_PROBE_BATCH)}
    squared_norms = np.zeros(len(clients))
    updates = np.zeros(len(clients), np.int64)
    for _ in range(steps):
        jobs = [
            Job(keys[client], model, cells_of[client], settings=settings, everyone=True)
            for client, model in zip(clients, models, strict=True)
        ]
        trained = joined(federation.train_locally(jobs).values())
        if trained is None:
            break
        answered = np.isin(clients, trained.clients)
        gradient_norms = _norms(trained.weights - models[answered], federation) / federation.training.lr
        squared_norms[answered] += gradient_norms**2
        updates[answered] += 1
        models[answered] = trained.weights
    if not updates.any():
        return None
    gradient = np.sqrt(squared_norms / np.maximum(updates, 1)).max()
    distance = _norms(models - weights, federation).max()
    return BoundConstants(loss=loss, gradient=float(gradient), distance=float(distance))


def _largest_loss(weights: Floats, federation: Federation) -> float:
    """Return the highest mean loss of any client."""
    cells = federation.cells
    scores = federation.evaluate({0: weights}, cells)
    losses = np.bincount(cells.client, scores.loss[0])
    samples = np.bincount(cells.client, scores.samples)
    return float((losses / np.maximum(samples, 1)).max())


def _norms(changes: Floats, federation: Federation) -> Floats:
    """Return the norm of each row, over the weights that gradients move."""
    return np.linalg.norm(changes[:, federation.trainable], axis=1)


def ratio_of(constants: BoundConstants, parameters: int, samples: float, fresh_clients: int) -> float:
    """Return how much the bound's term for generalisation outweighs that for the gradients' noise."""
    generalisation = constants["loss"] + np.sqrt(parameters / samples)
    noise = constants["gradient"] * constants["distance"] * np.sqrt(max(fresh_clients, 1))
    return float(generalisation / max(noise, _LEAST_NOISE))
