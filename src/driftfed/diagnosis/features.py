"""The ten features of drift, from the changes that were found."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftfed._support.arrays import Floats

DEFINITIONS = {
    "form": "The commonest form: real if the boundary moved, else prior if the class mix changed, else virtual.",
    "speed": "The commonest speed: abrupt, gradual (old and new mixed) or incremental (through concepts in between).",
    "severity": "The median share of inputs whose class changes or, for the other forms, total variation distance.",
    "recurrence": "The share of a client's changes, its first aside, that return to a concept that it has had; 1 if "
    "the data goes through a cycle.",
    "frequency": "One over the mean interval between a client's changes or, if none has two, over the stream's length.",
    "predictability": "One minus the coefficient of variation of those intervals; 1 for a cycle.",
    "coverage": "The share of clients that ever change.",
    "synchronism": "One minus the mean gap to another client's nearest change, over the gap that chance would give.",
    "direction": "1 if clients that move along one line all go the same way, and 0 if half go the opposite way.",
    "correlation": "The mean cosine between the moves of two clients, their direction aside.",
}
_MOST_PAIRED = 40  # clients that are compared with each other


class Found(NamedTuple):
    """One client's change. ``move`` is its direction, and ``noise`` what chance adds to the square of that."""

    client: int
    step: int
    last: int
    form: str
    speed: str
    severity: float
    columns: list[int]
    concept: int
    returns: bool
    move: Floats
    noise: float


def _across_clients(own: Sequence[list[Found]], period: float) -> dict[str, float | None]:
    gaps, cosines = [], []
    for mine, theirs in itertools.permutations(own[:: len(own) // _MOST_PAIRED + 1], 2):
        steps = np.array([other.step for other in theirs])
        for change in mine:
            other = theirs[int(np.abs(steps - change.step).argmin())]
            leeway = min(change.last - change.step, other.last - other.step) / 5  # a slow start is hard to place
            gaps.append(max(abs(other.step - change.step) - leeway, 0))
            squares = [each.move @ each.move - each.noise for each in (change, other)]
            if other.form == change.form and min(squares[0] - change.noise, squares[1] - other.noise) > 0:
                cosines.append(change.move @ other.move / np.sqrt(np.prod(squares)))
    correlation = min(float(np.abs(cosines).mean()), 1.0) if cosines else None
    agreement = (1 + (len(own) - 1) * np.mean(np.sign(cosines or 0))) / len(own)
    return {
        "synchronism": max(1 - float(np.mean(gaps)) / period, 0.0),
        "direction": float(np.sqrt(max(agreement, 0))) if correlation and correlation > 0.25 else None,
        "correlation": correlation,
    }


def ten_features(
    changes: Sequence[Found], clients: int, steps: int, cycle: float | None
) -> dict[str, str | float | None]:
    """Each feature's value, or None where the data cannot tell."""
    features: dict[str, str | float | None] = dict.fromkeys(DEFINITIONS)
    by_client = defaultdict(list)
    for change in changes:
        by_client[change.client].append(change)
    intervals = [later.step - earlier.step for own in by_client.values() for earlier, later in itertools.pairwise(own)]
    features |= {"coverage": len(by_client) / clients, "frequency": 0.0}
    if changes:
        features |= {
            name: Counter(getattr(c, name) for c in changes).most_common(1)[0][0] for name in ("form", "speed")
        }
        features["severity"] = float(np.median([change.severity for change in changes]))
        features["frequency"] = 1 / float(np.mean(intervals or steps))
    if intervals:
        features["recurrence"] = sum(change.returns for change in changes) / len(intervals)
    if any(len(own) >= 4 for own in by_client.values()):
        features["predictability"] = max(1 - float(np.std(intervals) / np.mean(intervals)), 0.0)
    if len(by_client) >= 2:
        by_chance = np.mean(intervals) / 4 if intervals else (steps - min(change.step for change in changes)) / 3
        features |= _across_clients(list(by_client.values()), float(by_chance))
    if cycle and not (intervals and all(change.form == "real" for change in changes)):
        features |= {"recurrence": 1.0, "predictability": 1.0}
    return features
