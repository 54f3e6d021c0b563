"""The bound of Marfoq et al. (AISTATS 2023) on the error of a weighting, its constants and its minimiser."""

import numpy as np

from driftfed._support.arrays import Flags, Floats
from driftfed.federation import Federation, Job
from driftfed.strategies.parts.personal import joined, own_keys


def best_weights(sizes: Floats, fresh: Flags, ratio: float) -> Floats:
    """The p on the simplex with the least ``|p[fresh]| + ratio * sqrt(sum(p**2 / n))``, n being the sizes' shares.

    At the minimum a fresh client's weight is ``n / (1 + k n)`` and a historical one's ``n``, which leaves one
    equation in k.

    >>> best_weights(np.array([1, 2, 1, 6]), np.array([False, False, True, True]), 1).round(5)
    array([0.16644, 0.33288, 0.12982, 0.37087])
    """
    from scipy.optimize import brentq

    n = sizes / sizes.sum()

    def weights(log_k: float) -> Floats:
        own = n / (1 + np.exp(log_k) * n * fresh)
        return own / own.sum()

    def slope(log_k: float) -> float:
        p = weights(log_k)
        return float(ratio * np.exp(log_k) * np.linalg.norm(p[fresh]) - np.sqrt(np.sum(p**2 / n)))

    if not fresh.any():
        return n
    if ratio**2 * fresh.sum() <= n[~fresh].sum():
        return n * ~fresh / n[~fresh].sum()
    return weights(40 if slope(40) <= 0 else -40 if slope(-40) >= 0 else brentq(slope, -40, 40))


def probe(weights: Floats, steps: int, federation: Federation) -> dict[str, float]:
    """The bound's constants, from a few SGD steps at each client: the largest loss, gradient and distance."""
    cells, keys, lr = federation.cells, own_keys(federation), federation.training.lr
    scores, owned = federation.evaluate({0: weights}, cells), cells.grouped(cells.client)
    loss = np.bincount(cells.client, scores.log_loss[0]) / np.maximum(np.bincount(cells.client, scores.samples), 1)
    settings = {"optimizer": "sgd", "momentum": 0.0, "weight_decay": 0.0, "local_steps": 1}
    local, gradient = np.tile(weights, (len(owned), 1)), 0.0
    for _ in range(steps):
        jobs = [
            Job(keys[client], start, own, settings=settings, everyone=True)
            for start, (client, own) in zip(local, owned.items(), strict=True)
        ]
        moved = joined(list(federation.train_locally(jobs).values()))
        assert moved is not None
        gradient = max(gradient, np.linalg.norm((moved.weights - local)[:, federation.trainable], axis=1).max() / lr)
        local = moved.weights
    distance = np.linalg.norm((local - weights)[:, federation.trainable], axis=1).max()
    return {"loss": float(loss.max()), "gradient": float(gradient), "distance": float(distance)}


def ratio_of(constants: dict[str, float], parameters: int, samples: float, fresh_clients: int) -> float:
    """How much the bound's term for generalisation outweighs that for the gradients' noise."""
    noise = constants["gradient"] * constants["distance"] * np.sqrt(max(fresh_clients, 1))
    return float((constants["loss"] + np.sqrt(parameters / samples)) / max(noise, 1e-12))
