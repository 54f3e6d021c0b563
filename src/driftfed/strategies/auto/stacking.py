"""Stacking: the weights with which each client mixes its experts.

A mixture with the weights w has the Brier score w' G w, where G is the Gram matrix of the experts' residuals. Each
cell adds to G before any expert has trained on it, so the weights are fitted on held-out predictions.

For numbers, the squared error takes the place of the Brier score.

Breiman, "Stacked Regressions", Machine Learning 1996.
Brier, "Verification of Forecasts Expressed in Terms of Probability", Monthly Weather Review 1950.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.optimize import nnls

from driftfed._support.arrays import Flags, Floats, Ints
from driftfed.strategies.auto.experts import Expert
from driftfed.strategies.parts.stored_fields import StoredAs

LEAST_WEIGHT = 0.02  # an expert with less is not sent to the client
CLIENT_FORGETTING = 0.9  # the factor by which a client's Gram matrix shrinks at each of its cells
_POOLED_FORGETTING = 0.95  # and that for the matrices over all clients
_PRIOR_SAMPLES = 1000  # the mean over all clients counts as so many of a client's own samples
_RIDGE = 1e-3  # shares the weight out among experts that are alike
_JITTER = 1e-6  # keeps the matrix positive definite, whatever its scale
_EXCLUDING_PENALTY = 1e9
_NEEDED_RISE = 0.004  # an expert is needed if the Brier score rises by this share without it
_DRIFTING_RISE = 0.02  # the stream is drifting if it rises by this share without the recent and decayed experts
_AMPLE_SAMPLES = 1000  # in a step with fewer, chance explains more, so those rises must be larger in proportion
# One expert leads another if its own Brier score is lower by this share. That grows with the root of the proportion.
CLEAR_LEAD = 0.01
# Forecasts' errors move together over clients and over the steps of a horizon, so it takes longer to judge an expert.
_PATIENCE_FOR_LAG = 4
# So it does if a step has fewer samples than this.
_FEW_SAMPLES = 200
_MOST_PATIENCE = 4

# A client's situation: it has been scored under its concept, or has only just come to it.
_SETTLED, _JUST_MOVED = range(2)

# Before any evidence, the experts have one error in common, and each a small one of its own. Just after a move, that
# is larger for the experts that know only few cells, and far larger for those that mix all concepts.
_COMMON_ERROR = 0.2
_OWN_ERROR = 0.02
_OWN_ERROR_AFTER_MOVE = {Expert.RECENT: 4, Expert.PERSONAL: 4, Expert.SHARED: 400, Expert.DECAYED: 400}
_INITIAL_SAMPLES = (1.0, 100.0)  # how many samples that belief counts as, in each situation


def best_mixtures(grams: Floats, excluded: Flags) -> Floats:
    """Return, for each Gram matrix, the weights on the simplex with the least Brier score.

    >>> best_mixtures(np.array([np.diag([1.0, 3.0, 0.5])]), np.array([False, False, True])).round(2)
    array([[0.75, 0.25, 0.  ]])
    """
    best_single_score = np.diagonal(grams, axis1=1, axis2=2).min(axis=1)
    scaled = grams / np.maximum(best_single_score, 1e-9)[:, None, None]
    penalties = (_RIDGE + _JITTER * scaled + _EXCLUDING_PENALTY * excluded[..., None]) * np.eye(grams.shape[-1])
    # With G = R'R, non-negative least squares of [R; 1] against [0; 1] gives the solution but for its scale.
    factors = np.linalg.cholesky(scaled + penalties + 1)
    targets = np.linalg.solve(factors, np.ones((*grams.shape[:2], 1)))[..., 0]
    weights = np.array([nnls(factor.T, target)[0] for factor, target in zip(factors, targets, strict=True)])
    return weights / weights.sum(axis=1, keepdims=True)


def mixtures_with_prior(client_grams: Floats, mean_gram: Floats) -> Floats:
    """Return each client's weights, given its own Gram matrix and the mean one over all clients' samples."""
    return best_mixtures(client_grams + _PRIOR_SAMPLES * mean_gram, np.zeros(len(mean_gram), np.bool_))


def patience_of(new_samples: int, forecast_lag: int) -> float:
    """Return how many times as slowly as usual the scores over all clients are to be forgotten."""
    return max(1 + _PATIENCE_FOR_LAG * forecast_lag, min(_FEW_SAMPLES / new_samples, _MOST_PATIENCE))


@dataclass
class StackingState:
    """The Gram matrices of the experts' residuals, with exponential forgetting."""

    excluded: Annotated[Flags, StoredAs("barred")]  # the experts that get no weight
    client_grams: Annotated[Floats, StoredAs("own", grows=True)]  # sums since each client last moved
    situation: Annotated[Ints, StoredAs("moved", grows=True)]  # of each client
    pooled_grams: Annotated[Floats, StoredAs("means")]  # for each situation, the mean over all clients' samples
    pooled_samples: Annotated[Floats, StoredAs("counts")]  # how many samples each of those means rests on

    @classmethod
    def initial(cls, clients: int) -> "StackingState":
        """Return the state before any expert has been scored."""
        after_move = np.diag([_OWN_ERROR_AFTER_MOVE.get(expert, 1) for expert in Expert])
        return cls(
            excluded=np.zeros(len(Expert), np.bool_),
            client_grams=np.zeros((clients, len(Expert), len(Expert))),
            situation=np.full(clients, _JUST_MOVED),
            pooled_grams=_COMMON_ERROR + _OWN_ERROR * np.array([np.eye(len(Expert)), after_move]),
            pooled_samples=np.array(_INITIAL_SAMPLES),
        )

    @classmethod
    def settled(cls, clients: int, own_errors_after_move: list[int]) -> "StackingState":
        """Return the first state for other experts than the networks. A new client has not moved."""
        experts = len(own_errors_after_move)
        return cls(
            excluded=np.zeros(experts, np.bool_),
            client_grams=np.zeros((clients, experts, experts)),
            situation=np.full(clients, _SETTLED),
            pooled_grams=_COMMON_ERROR + _OWN_ERROR * np.array([np.eye(experts), np.diag(own_errors_after_move)]),
            pooled_samples=np.ones(2),
        )


class Stacking:
    """The clients' mixtures, and how much each expert is worth to them, at a step with so many new samples.

    With a ``patience`` of n, the scores over all clients are forgotten n times as slowly.
    """

    def __init__(self, state: StackingState, new_samples: int, patience: float = 1) -> None:
        self.state = state
        self._pooled_forgetting = _POOLED_FORGETTING ** (1 / patience)
        self.has_restarted = np.zeros(len(state.situation), np.bool_)  # for each client, at this step
        self._rise_factor = max(_AMPLE_SAMPLES / new_samples, 1)

    def add(self, clients: Ints, grams: Floats, samples: Ints) -> None:
        """Add the Gram matrix of each of these clients' new cells."""
        state = self.state
        for situation in (_SETTLED, _JUST_MOVED):
            chosen = state.situation[clients] == situation
            if chosen.any():
                self.add_to_mean(grams[chosen].sum(axis=0), samples[chosen].sum(), situation)
        state.client_grams[clients] = CLIENT_FORGETTING * state.client_grams[clients] + grams
        state.situation[clients] = _SETTLED

    def add_to_mean(self, gram: Floats, samples: float, situation: int = _SETTLED) -> None:
        """Add the Gram matrix of so many new samples to the mean over all clients in a situation."""
        state = self.state
        earlier_samples = state.pooled_samples[situation] * self._pooled_forgetting
        total = earlier_samples * state.pooled_grams[situation] + gram
        state.pooled_samples[situation] = earlier_samples + samples
        state.pooled_grams[situation] = total / state.pooled_samples[situation]

    def mean_gram(self) -> Floats:
        """Return the mean Gram matrix over all settled clients' samples."""
        return self.state.pooled_grams[_SETTLED].copy()

    def restart(self, clients: Ints) -> None:
        """Forget the scores of these clients, whose concept has changed."""
        self.state.client_grams[clients] = 0
        self.state.situation[clients] = _JUST_MOVED
        self.has_restarted[clients] = True

    def mixtures(self) -> Floats:
        """Return each client's weight for each expert. The mean of all clients in its situation is its prior."""
        state = self.state
        return best_mixtures(state.client_grams + _PRIOR_SAMPLES * state.pooled_grams[state.situation], state.excluded)

    def common_mixture(self) -> Floats:
        """Return the weights that are best over all settled clients."""
        return best_mixtures(self.state.pooled_grams[_SETTLED][None], self.state.excluded)[0]

    def relative_scores(self, grams: Floats, samples: Ints) -> Floats:
        """Return the common mixture's mean Brier score on each of some cells, as a multiple of its usual one."""
        weights = self.common_mixture()
        usual = weights @ self.state.pooled_grams[_SETTLED] @ weights
        return grams @ weights @ weights / samples / max(usual, 1e-12)

    def is_drifting(self) -> bool:
        """Return whether the best mixture for all clients is much worse without the experts of the newest cells."""
        left_out = np.isin(np.arange(len(Expert)), [Expert.RECENT, Expert.DECAYED])
        (rise,) = self._rises(self.state.pooled_grams[_SETTLED], left_out[None])
        return bool(rise > _DRIFTING_RISE * self._rise_factor)

    def leads(self, expert: Expert, rival: Expert) -> bool:
        """Return whether an expert on its own has a clearly lower Brier score than another, over all clients."""
        scores = np.diag(self.state.pooled_grams[_SETTLED])
        return bool(scores[expert] < (1 - CLEAR_LEAD * np.sqrt(self._rise_factor)) * scores[rival])

    def needed(self, clients: Ints | None = None) -> Flags:
        """Return, for each expert, whether the best mixture for these clients, or for all, is worse without it."""
        gram = self.state.pooled_grams[_SETTLED] if clients is None else self.state.client_grams[clients].sum(axis=0)
        return self._rises(gram, np.eye(len(Expert), dtype=np.bool_)) > _NEEDED_RISE * self._rise_factor

    def _rises(self, gram: Floats, left_out: Flags) -> Floats:
        """Return, for each row of flags, the share by which the least Brier score rises without those experts."""
        excluded = np.vstack([left_out | self.state.excluded, self.state.excluded])
        weights = best_mixtures(np.tile(gram, (len(excluded), 1, 1)), excluded)
        scores = np.einsum("ri,ij,rj->r", weights, gram, weights)
        score_with_all = scores[-1]
        return scores[:-1] / max(score_with_all, 1e-12) - 1
