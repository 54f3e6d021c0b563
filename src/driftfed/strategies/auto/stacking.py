"""How much each client trusts each kind of model."""

from typing import Any

import numpy as np
from scipy.optimize import nnls

from driftfed._support.arrays import Flags, Floats, Ints
from driftfed.strategies.auto.books import grown

ROLES = ("latest", "mean", "recent", "shared", "own", "faded")
LATEST, MEAN, RECENT, SHARED, OWN, FADED = range(len(ROLES))

_OWN_FADING, _FLEET_FADING = 0.9, 0.95  # per step
_BORROWED = 1000  # the fleet's experience counts as so many of a client's own samples
_RIDGE = 1e-3  # shares the weight out among models that are alike
_NEEDED, _MOVING = 0.004, 0.02  # rises in the Brier score that make a role, or the two newest, worth full training
_AMPLE = 1000  # samples a step. With fewer, chance explains more, so those rises must be larger in proportion.


def best_mixtures(products: Floats, barred: Flags) -> Floats:
    """For each matrix of products of residuals, the weights on the simplex with the least Brier score.

    >>> best_mixtures(np.array([np.diag([1.0, 3.0, 0.5])]), np.array([False, False, True])).round(2)
    array([[0.75, 0.25, 0.  ]])
    """
    eye = np.eye(products.shape[-1])
    scaled = products / np.maximum(np.diagonal(products, axis1=1, axis2=2).min(axis=1), 1e-9)[:, None, None]
    # With R'R the products, non-negative least squares of [R; 1] against [0; 1] is the solution but for its scale.
    factors = np.linalg.cholesky(scaled + (_RIDGE + 1e-6 * scaled + 1e9 * barred[..., None]) * eye + 1)
    targets = np.linalg.solve(factors, np.ones((*products.shape[:2], 1)))[..., 0]
    weights = np.array([nnls(factor.T, target)[0] for factor, target in zip(factors, targets, strict=True)])
    return weights / weights.sum(axis=1, keepdims=True)


class Stacking:
    """Fading sums of the products of the roles' residuals: at each client, over the fleet, and just after a move.

    ``samples`` is the size of the present step.
    """

    def __init__(self, notes: dict[str, Any], clients: int, barred: Flags, samples: int) -> None:
        self.barred, self._caution = barred, max(_AMPLE / samples, 1)
        self.own = grown(notes, "own", (clients, len(ROLES), len(ROLES)))
        self.moved = grown(notes, "moved", (clients,), 1)
        # Until more is known the roles are alike, but a model of all concepts is no use to a client that has moved.
        start = 0.2 + 0.02 * np.array([np.eye(len(ROLES)), np.diag([1, 1, 4, 400, 4, 400])])
        self.means, self.counts = notes.get("means", start).copy(), notes.get("counts", np.array([1.0, 100.0])).copy()

    def notes(self) -> dict[str, Any]:
        return {"barred": self.barred, "own": self.own, "moved": self.moved, "means": self.means, "counts": self.counts}

    def add(self, clients: Ints, products: Floats, samples: Ints) -> None:
        """Take in these clients' new cells."""
        for kind in (0, 1):
            if (chosen := self.moved[clients] == kind).any():
                before = self.counts[kind] * _FLEET_FADING
                self.counts[kind] = before + samples[chosen].sum()
                self.means[kind] = (before * self.means[kind] + products[chosen].sum(axis=0)) / self.counts[kind]
        self.own[clients], self.moved[clients] = _OWN_FADING * self.own[clients] + products, 0

    def restart(self, clients: Ints) -> None:
        self.own[clients], self.moved[clients] = 0, 1

    def mixtures(self) -> Floats:
        """Each client's weight for each role."""
        return best_mixtures(self.own + _BORROWED * self.means[self.moved], self.barred)

    def is_moving(self) -> bool:
        """Whether the fleet's mixture is much worse with neither of the models that favour the newest cells."""
        both = np.isin(np.arange(len(ROLES)), [RECENT, FADED])
        return bool(self._losses(self.means[0], both[None])[0] > _MOVING * self._caution)

    def needed(self, clients: Ints | None = None) -> Flags:
        """For each role, whether the best mixture for these clients, or the fleet, is worse without it."""
        products = self.means[0] if clients is None else self.own[clients].sum(axis=0)
        return self._losses(products, np.eye(len(ROLES), dtype=np.bool_)) > _NEEDED * self._caution

    def _losses(self, products: Floats, without: Flags) -> Floats:
        """For each set of roles, the share by which the least Brier score rises without them."""
        barred = np.vstack([without | self.barred, self.barred])
        weights = best_mixtures(np.tile(products, (len(barred), 1, 1)), barred)
        scores = np.einsum("ri,ij,rj->r", weights, products, weights)
        return scores[:-1] / max(scores[-1], 1e-12) - 1
