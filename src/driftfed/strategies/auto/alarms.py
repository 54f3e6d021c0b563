"""Which clients' errors have risen by more than chance and their mix of classes explain."""

from typing import Any, NamedTuple

import numpy as np

from driftfed._support.arrays import Flags, Floats, Ints
from driftfed.strategies.auto.books import grown

_SIZES = np.array([0.03, 0.08, 0.2, 0.6])  # the shares of right answers that a drift may turn wrong
_FADING = 0.9  # of the usual error rates, per step
_LEAST_RATE = 0.01


class Alarm(NamedTuple):
    """For each new cell: whether its client is alarmed, since which step, and on what evidence."""

    raised: Flags
    since: Ints
    evidence: Floats
    errors: Floats
    usual: Floats


class Alarms:
    """A CUSUM of log likelihood ratios for each client and size of drift, and one for each concept's clients together.

    Counts are shaped (..., 2, classes): the errors and the samples of each true class.
    """

    def __init__(self, notes: dict[str, Any], clients: int, slots: int, classes: int) -> None:
        self.own = grown(notes, "own", (clients, 2, classes))
        self.pooled = grown(notes, "pooled", (slots, 2, classes))
        self.sums = grown(notes, "sums", (clients, len(_SIZES)))
        self.starts = grown(notes, "starts", (clients, len(_SIZES)))
        self.joint = grown(notes, "joint", (slots, len(_SIZES)))
        self.joint_starts = grown(notes, "joint_starts", (slots, len(_SIZES)))
        # Real errors vary more than coin flips do. These are sums of squared scores, and their numbers.
        self.spread = grown(notes, "spread", (2, 2), 3.0)

    def restart(self, clients: Ints) -> None:
        self.own[clients] = self.sums[clients] = 0

    def clear(self, slot: int) -> None:
        self.pooled[slot] = self.joint[slot] = 0

    def test(self, step: int, clients: Ints, slots: Ints, confusion: Ints, rate: float) -> Alarm:
        """Take in the new cells' confusion matrices under their concepts' models."""
        counts = np.stack([confusion.sum(axis=2) - np.diagonal(confusion, axis1=1, axis2=2), confusion.sum(axis=2)], 1)
        usual, weight = self._usual(clients, slots)
        known = weight >= 10  # a class that has hardly been seen extends the old data, and cannot contradict it
        # Nor does an answer contradict anything if its class now occurs nowhere: the new mix of classes explains it.
        excused = confusion[:, :, ~counts[:, 1].any(axis=0)].sum(axis=2)
        errors, samples = (((own * known).sum(axis=1) * 1.0) for own in (counts[:, 0] - excused, counts[:, 1]))
        expected = (counts[:, 1] * known * usual).sum(axis=1)
        doubt = (counts[:, 1] ** 2 * known / np.maximum(weight, 1)).sum(axis=1) / np.maximum(samples, 1)
        limit = np.log(len(self.own) / rate)

        self._accumulate(self.sums, self.starts, clients, step, self._ratios(0, errors, expected, samples, doubt))
        evidence, since = self._best(self.sums, self.starts, clients)
        raised = evidence > limit
        if raised.any():  # once a drift is about, less evidence will do for others
            raised = evidence > np.log(1 / rate)

        used, member = np.unique(slots, return_inverse=True)
        wrong, foreseen, tested = (np.bincount(member, own * ~raised) for own in (errors, expected, samples))
        joint_doubt = tested / np.maximum(self.pooled[used, 1].sum(axis=1), 1)
        self._accumulate(
            self.joint, self.joint_starts, used, step, self._ratios(1, wrong, foreseen, tested, joint_doubt)
        )
        joint, joint_since = (own[member] for own in self._best(self.joint, self.joint_starts, used))
        together = (joint > limit) & ~raised & (errors >= expected)
        self.joint[used[self.joint[used].max(axis=1) > limit]] = 0
        raised, since = raised | together, np.where(together, joint_since, since)

        calm = ~raised
        self.own[clients] *= _FADING
        self.own[clients[calm]] += counts[calm]
        self.pooled[np.unique(slots[calm])] *= _FADING
        np.add.at(self.pooled, slots[calm], counts[calm])
        shares = [own / np.maximum(samples, 1) for own in (errors, expected)]
        return Alarm(raised, since, np.where(together, joint, evidence), *shares)

    def _usual(self, clients: Ints, slots: Ints) -> tuple[Floats, Floats]:
        """Each client's usual error rate on each class, and the samples that it rests on.

        Its own counts are joined by its concept's, which count for more the less the clients are seen to differ.
        """
        own, pooled = self.own[clients], self.pooled[slots]
        shared = pooled[:, 0] / np.maximum(pooled[:, 1], 1e-9)
        rates = np.clip(shared, _LEAST_RATE, 1 - _LEAST_RATE)
        variance, samples = (own[:, 1] * rates * (1 - rates)).sum(axis=1), own[:, 1].sum(axis=1)
        squares = (own[:, 0] - own[:, 1] * shared).sum(axis=1) ** 2 / np.maximum(variance, 1e-9)
        unlike = max(squares.sum() - np.count_nonzero(samples), 0) / max(samples.sum(), 1)
        borrowed = np.maximum(pooled[:, 1] - own[:, 1], 0)
        borrowed /= 1 + unlike * borrowed.sum(axis=1, keepdims=True)
        weight = own[:, 1] + borrowed
        return (own[:, 0] + borrowed * shared) / np.maximum(weight, 1e-9), weight

    def _ratios(self, level: int, errors: Any, expected: Any, samples: Any, doubt: Floats) -> Floats:
        """The log likelihood ratio of each size of drift, tempered by how much these errors usually vary."""
        usual = np.clip(expected / np.maximum(samples, 1), _LEAST_RATE, 1 - _LEAST_RATE)
        spread = max(self.spread[level, 0] / self.spread[level, 1], 1)
        squares = ((errors - expected) ** 2 / (np.maximum(samples, 1) * usual * (1 - usual) * (1 + doubt)))[samples > 0]
        calm = squares[squares < 9 * spread]
        # Larger ones count as if they lay at that edge, but only as one, since they may be a drift.
        edge = len(calm) < len(squares)
        self.spread[level] = 0.97 * self.spread[level] + (calm.sum() + edge * 9 * spread, len(calm) + edge)
        gain = np.log1p(_SIZES * (1 / usual[:, None] - 1))
        return (errors[:, None] * gain + (samples - errors)[:, None] * np.log1p(-_SIZES)) / (
            spread * (1 + doubt[:, None])
        )

    @staticmethod
    def _accumulate(sums: Floats, starts: Floats, rows: Ints, step: int, ratios: Floats) -> None:
        starts[rows] = np.where(sums[rows] > 0, starts[rows], step)
        sums[rows] = np.maximum(sums[rows] + ratios, 0)

    @staticmethod
    def _best(sums: Floats, starts: Floats, rows: Ints) -> tuple[Floats, Ints]:
        size = sums[rows].argmax(axis=1)
        return sums[rows, size], starts[rows, size].astype(np.int64)
