"""Measuring the ten features of drift from the changes that were found."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from driftfed.diagnosis.changes import DetectedChange
from driftfed.diagnosis.numerics import evenly_spaced
from driftfed.diagnosis.patterns import Patterns

DEFINITIONS = {
    "form": "The commonest form: real if the boundary moved, else prior if the class mix changed, else virtual.",
    "speed": "The commonest speed: abrupt, gradual (old and new mixed) or incremental (through concepts in between).",
    "severity": "The median share of inputs whose class changes or, for the other forms, total variation distance.",
    "recurrence": "The share of a client's changes, its first aside, that return to a concept that it has had; 1 if "
    "the data goes through a cycle.",
    "frequency": "One over the mean interval between a client's changes or, if none has two, over the stream's length.",
    "predictability": "One minus the coefficient of variation of those intervals; 1 for a cycle.",
    "coverage": "The share of clients that ever change.",
    "synchronism": "One minus the mean gap to another client's nearest change, over the gap that chance would give. "
    "If only the seasons move, how far the clients go through them in step.",
    "direction": "1 if clients that move along one line all go the same way, and 0 if half go the opposite way.",
    "correlation": "The mean cosine between the moves of two clients, their direction aside.",
}

_MOST_CLIENTS_PAIRED = 40  # bounds the cost of comparing every pair
_LEAST_CHANGES_FOR_PREDICTABILITY = 4  # at one client; fewer give too few intervals to judge their spread
_LEAST_CORRELATION_FOR_DIRECTION = 0.25  # below it, the clients do not move along one line
_LEEWAY_FRACTION = 5  # a slow change's start is hard to place, so a gap of a fifth of its duration is ignored
_WIDEST_GAP = 2.5  # times the gap by chance, so that a few lone changes do not outweigh a shared one
_COSTS_AS_WEIGHTS = (0.02, 0.2)  # A gap counts by its change's cost, within these bounds.

DriftFeatures = dict[str, str | float | None]
_ChangesByClient = Sequence[Sequence[DetectedChange]]  # of the clients that have any, each in order of time
_ChangePair = tuple[DetectedChange, DetectedChange]


def measure_features(changes: Sequence[DetectedChange], clients: int, steps: int, patterns: Patterns) -> DriftFeatures:
    """Return each feature of `DEFINITIONS`, or None where the data cannot tell. ``clients`` counts the judged ones."""
    by_client = _by_client(changes)
    intervals = [later.step - earlier.step for history in by_client for earlier, later in itertools.pairwise(history)]
    features: DriftFeatures = dict.fromkeys(DEFINITIONS)
    features["coverage"] = len(by_client) / clients
    features["frequency"] = 0.0
    if changes:
        features["form"] = _commonest(change.form for change in changes)
        features["speed"] = _commonest(change.speed for change in changes)
        features["severity"] = float(np.median([change.severity for change in changes]))
        features["frequency"] = 1 / (float(np.mean(intervals)) if intervals else steps)
    if intervals:
        features["recurrence"] = sum(change.is_recurrence for change in changes) / len(intervals)
    if any(len(history) >= _LEAST_CHANGES_FOR_PREDICTABILITY for history in by_client):
        features["predictability"] = max(1 - float(np.std(intervals) / np.mean(intervals)), 0.0)
    if len(by_client) > 1:
        features |= _features_across_clients(by_client, _gap_by_chance(changes, intervals, steps))
    # An unusual peak is two changes, and its time is the season's.
    if len(by_client) < 2 or 3 * sum(change.is_peak for change in changes) > len(changes):
        features["synchronism"] = patterns.coherence
    # Repeated real changes also show as a cycle, but their own intervals and concepts say more.
    is_repeated_real_drift = bool(intervals) and all(change.form == "real" for change in changes)
    if patterns.seasons and not is_repeated_real_drift:
        features["recurrence"] = 1.0
        features["predictability"] = 1.0
    return features


def _by_client(changes: Sequence[DetectedChange]) -> _ChangesByClient:
    histories = defaultdict(list)
    for change in changes:
        histories[change.client].append(change)
    return list(histories.values())


def _commonest(values: Iterable[str]) -> str:
    counts = Counter(values)
    return max(counts, key=lambda value: counts[value])


def _gap_by_chance(changes: Sequence[DetectedChange], intervals: Sequence[int], steps: int) -> float:
    """Return the mean gap to another client's nearest change if clients changed independently.

    A uniform point lies a quarter of an interval from the nearest of changes that are spread evenly. If each client
    changes once, two uniform points lie a third of their range apart. That range starts at the first change.
    """
    span = steps - min(change.step for change in changes)
    clients = len(changes) - len(intervals)
    return span * clients / len(changes) / 4 if intervals else span / 3


def _features_across_clients(by_client: _ChangesByClient, gap_by_chance: float) -> DriftFeatures:
    """Return synchronism and, where the clients' moves can be compared, correlation and direction."""
    pairs = list(_nearest_pairs(by_client[evenly_spaced(len(by_client), _MOST_CLIENTS_PAIRED)]))
    gaps = [min(_gap(*pair), _WIDEST_GAP * gap_by_chance) for pair in pairs]
    mean_gap = float(np.average(gaps, weights=np.clip([change.cost for change, _ in pairs], *_COSTS_AS_WEIGHTS)))
    features: DriftFeatures = {"synchronism": max(1 - mean_gap / gap_by_chance, 0.0)}
    cosines = [_cosine(*pair) for pair in pairs if _are_comparable(*pair)]
    if cosines:
        correlation = min(float(np.abs(cosines).mean()), 1.0)
        features["correlation"] = correlation
        if correlation > _LEAST_CORRELATION_FOR_DIRECTION:
            features["direction"] = _direction(cosines, len(by_client))
    return features


def _nearest_pairs(by_client: _ChangesByClient) -> Iterator[_ChangePair]:
    """Pair each change with each other client's nearest change in time."""
    for history, other_history in itertools.permutations(by_client, 2):
        other_steps = np.array([other.step for other in other_history])
        for change in history:
            yield change, other_history[int(np.abs(other_steps - change.step).argmin())]


def _gap(change: DetectedChange, other: DetectedChange) -> float:
    """Return the number of steps between the starts of two changes, less some leeway if both are slow."""
    leeway = min(change.last - change.step, other.last - other.step) / _LEEWAY_FRACTION
    return max(abs(other.step - change.step) - leeway, 0)


def _are_comparable(change: DetectedChange, other: DetectedChange) -> bool:
    """Say whether two changes have one form, and both move by more than their noise."""
    are_clear = all(each.displacement.signal > each.displacement.noise for each in (change, other))
    return change.form == other.form and are_clear


def _cosine(change: DetectedChange, other: DetectedChange) -> float:
    """Return the cosine between two changes' moves, corrected for the length that noise adds to each."""
    first = change.displacement
    second = other.displacement
    return float(first.vector @ second.vector / np.sqrt(first.signal * second.signal))


def _direction(cosines: Sequence[float], clients: int) -> float:
    """Return |mean(s)|, where s is +1 or -1 for the way that each of n clients goes along a common line.

    The sign of a cosine is the product of two clients' s. With m the mean of those, mean(s)^2 = (1 + (n - 1) m) / n.
    """
    squared_mean = (1 + (clients - 1) * np.mean(np.sign(cosines))) / clients
    return float(np.sqrt(max(squared_mean, 0)))
