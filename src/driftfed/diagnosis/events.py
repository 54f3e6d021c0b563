"""Changes that clients make at about one time, as one event, and the events in order of importance."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from driftfed._support.arrays import Floats
from driftfed.diagnosis.changes import DetectedChange
from driftfed.diagnosis.evidence import COLUMNS_NAMED
from driftfed.diagnosis.timelines import overlap
from driftfed.diagnosis.timing import Transition
from driftfed.streams.schema import Schema

_MOST_FINDINGS = 5
_FEWEST_FINDINGS = 3  # Lesser events fill the findings up to this many.
_LEAST_COST_OF_CLASSES = 0.02
_LEAST_COST_OF_NUMBER = 0.05
_SEVERITY_WEIGHT = 0.1
_LARGEST_WEIGHT = 1.0
_LEAST_LIKENESS = 0.4  # the cosine between the terms that two changes move
_PEAK_SPREADS = 3  # A wave travels, so its clients may lie so many times further apart.
_SPREAD_FRACTION = 50  # The clients of one event may lie so small a part of the stream apart.
_LEAST_COLUMN_SHARE = 0.3  # of the clients that name the commonest column


class DriftEvent(NamedTuple):
    """The changes of one or more clients at about one time, and the later ones by which they were undone."""

    timing: Transition  # the commonest
    changes: list[DetectedChange]
    returns: list[DetectedChange]

    @property
    def form(self) -> str:
        return Counter(change.form for change in self.changes).most_common(1)[0][0]

    @property
    def speed(self) -> str:
        return Counter(change.speed for change in self.changes).most_common(1)[0][0]

    @property
    def severity(self) -> float:
        """The median over the changes of the commonest form."""
        return float(np.median([change.severity for change in self.changes if change.form == self.form]))

    @property
    def cost(self) -> float:
        """The median over the clients."""
        return float(np.median([change.cost for change in self.changes]))

    @property
    def harm(self) -> float:
        """The cost or, if that is more, what refitting would save."""
        return max(self.cost, float(np.median([change.regret for change in self.changes])))

    @property
    def weight(self) -> float:
        """How much the event matters at one client. A large move of the labels does even if a model copes."""
        return min(max(self.harm, _SEVERITY_WEIGHT * self.severity * (self.form == "prior")), _LARGEST_WEIGHT)

    @property
    def is_peak(self) -> bool:
        return 2 * sum(change.is_peak for change in self.changes) > len(self.changes)

    @property
    def until(self) -> int | None:
        """The step by which the clients were back, if many of them went back."""
        are_back = 3 * len(self.returns) > len(self.changes)
        return int(np.median([change.step for change in self.returns])) if are_back else None

    @property
    def columns(self) -> list[str]:
        """The columns that moved most at the most clients."""
        counts = Counter(column for change in self.changes for column in change.columns).most_common(COLUMNS_NAMED)
        return [column for column, count in counts if count >= _LEAST_COLUMN_SHARE * counts[0][1]]

    def client_names(self, schema: Schema) -> list[str]:
        return [schema.clients[change.client] for change in self.changes]


def least_harm(schema: Schema) -> float:
    """Return the harm or the weight from which an event matters."""
    return _LEAST_COST_OF_CLASSES if schema.classes else _LEAST_COST_OF_NUMBER


def find_events(changes: Sequence[DetectedChange], schema: Schema) -> list[DriftEvent]:
    """Return the events. Those that matter come first, by their weight at all their clients, and then the largest."""
    events: list[DriftEvent] = []
    event_of: dict[tuple[int, int], DriftEvent] = {}  # by the client and step of a change
    for event in sorted(_near_in_time(changes, schema.steps // _SPREAD_FRACTION), key=lambda event: event.timing):
        keys = [(change.client, change.undoes) for change in event.changes if change.undoes is not None]
        undone = [event_of[key] for key in keys if key in event_of]
        earlier = max(undone, key=lambda one: sum(other is one for other in undone), default=None)
        shared = sum(other is earlier for other in undone)
        if earlier and 2 * shared > len(event.changes):
            earlier.returns.extend(event.changes)
        else:
            events.append(event)
            event_of |= {(change.client, change.step): event for change in event.changes}

    def importance(event: DriftEvent) -> tuple[float, float]:
        weight = event.weight if event.weight >= least_harm(schema) else 0
        return weight * len(event.changes), event.severity * len(event.changes)

    return sorted(events, key=importance, reverse=True)


def count_findings(events: Sequence[DriftEvent], schema: Schema) -> int:
    """Return how many of the first events a diagnosis leads with."""
    weighty = sum(event.weight >= least_harm(schema) for event in events)
    return min(max(weighty, _FEWEST_FINDINGS), _MOST_FINDINGS, len(events))


def _near_in_time(changes: Sequence[DetectedChange], spread: int) -> Iterator[DriftEvent]:
    """Yield the changes around the commonest timing, at most one of each client, and repeat that with the rest."""
    waiting = list(changes)
    while waiting:
        timing = Counter(change.timing for change in waiting).most_common(1)[0][0]
        core = [change for change in waiting if change.timing == timing]
        profile = np.square([change.z for change in core]).sum(axis=0)
        has_peak = any(change.is_peak for change in core)
        near = [change for change in waiting if _belongs(change, timing, profile, has_peak, spread)]
        # From the farthest, so that each client's nearest change is the one that stays.
        near.sort(key=lambda change: -abs(change.step - timing.step))
        members = {change.client: change for change in near}
        waiting = [change for change in waiting if members.get(change.client) is not change]
        yield DriftEvent(timing, [members[client] for client in sorted(members)], [])


def _belongs(change: DetectedChange, timing: Transition, profile: Floats, has_peak: bool, spread: int) -> bool:
    """Say whether a change has this timing, or a near one and moves the same terms. ``profile`` has their squared z."""
    distance = abs(change.step - timing.step)
    if change.timing == timing or (has_peak and change.is_peak and distance <= _PEAK_SPREADS * spread):
        return True
    if distance > spread and not overlap(change.timing, timing):
        return False
    return bool(change.z**2 @ profile >= _LEAST_LIKENESS * np.linalg.norm(change.z**2) * np.linalg.norm(profile))
