"""The one quantity that shows an event best, over time and in the user's own unit."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from driftfed._support.arrays import Floats
from driftfed.diagnosis.changes import DetectedChange
from driftfed.diagnosis.clients.basis import Basis
from driftfed.diagnosis.clients.columns import Columns
from driftfed.diagnosis.clients.terms import Term
from driftfed.diagnosis.criteria import Criteria
from driftfed.diagnosis.events import DriftEvent
from driftfed.diagnosis.peaks import LABEL
from driftfed.diagnosis.seasons import Seasons
from driftfed.diagnosis.summaries import CellSummaries
from driftfed.streams.schema import Schema

# A kind of term that is easier to read is shown even if its z is smaller, by up to these factors.
_PREFERENCE = {"label": 3.0, "mean": 2.5, "stuck": 2.5, "loss": 2.0, "spread": 1.8, "slope": 1.5, "missing": 1.2}
_OTHER_LOSS_PREFERENCE = 1.2
_FORM_PREFERENCE = 1.4  # for the terms of the event's own form


class Trace(NamedTuple):
    """Means over clients at every step, which are NaN where there are none."""

    term: Term
    observed: Floats  # at the event's clients that move the same way
    expected: Floats  # from the level before the event, the seasons and the trend
    others: Floats  # at the clients that had no part in it
    clients: int
    observed_after: float  # over the cells that show the change best
    expected_after: float


class Tracer(NamedTuple):
    """What it takes to trace any event."""

    schema: Schema
    basis: Basis
    criteria: Criteria
    summaries: Mapping[int, CellSummaries]
    seasons: Seasons

    def trace(self, event: DriftEvent) -> Trace:
        """Trace the term that moves most clearly, unless one that is easier to read does nearly as well."""
        z = np.array([change.z for change in event.changes])
        preference = np.array(
            [
                _OTHER_LOSS_PREFERENCE if term.kind == "loss" and term.position else _PREFERENCE.get(term.kind, 1)
                for term in self.criteria.terms
            ],
            np.float64,
        )
        preference *= np.where(self.criteria.of_form(event.form), _FORM_PREFERENCE, 1)
        one_way = np.maximum(z.clip(0).sum(axis=0), (-z).clip(0).sum(axis=0))
        term = LABEL if event.is_peak else int((one_way * preference).argmax())
        if self.criteria.terms[term].kind == "label" and len(self.basis.shown_classes) == 2:
            term = 1
        shown = [change for change in event.changes if change.z[term] * z[:, term].sum() >= 0]

        observed, expected = np.full((2, len(shown), self.schema.steps), np.nan)
        after = np.zeros((2, len(shown)))
        for place, change in enumerate(shown):
            steps = self.summaries[change.client].steps
            observed[place] = self._observed(change.client, term)
            span = slice(change.windows.start, change.windows.end)
            expected[place, steps[span]] = self._expected(change, term)[span]
            later = steps[change.focus.after.as_slice]
            after[:, place] = _mean(np.array([observed[place, later], expected[place, later]]).T)
        others = self.summaries.keys() - {change.client for change in event.changes}
        of_others = np.reshape([self._observed(client, term) for client in sorted(others)], (-1, self.schema.steps))
        # A mean over fewer of the clients would jump where their windows end.
        is_expected = (~np.isnan(expected)).sum(axis=0) == (~np.isnan(observed)).sum(axis=0)
        mean_expected = np.where(is_expected, _mean(expected), np.nan)
        return Trace(
            self.criteria.terms[term],
            _mean(observed),
            mean_expected,
            _mean(of_others),
            len(shown),
            *_mean(after.T).tolist(),
        )

    def _observed(self, client: int, term: int) -> Floats:
        cells = self.summaries[client]
        values = np.full(self.schema.steps, np.nan)
        values[cells.steps] = np.where(
            cells.weights[:, term] > 0, self._in_own_unit(cells, term, cells.means[:, term]), np.nan
        )
        return values

    def _expected(self, change: DetectedChange, term: int) -> Floats:
        cells = self.summaries[change.client]
        pattern = np.add(*self.seasons.expected[change.client])[:, term]
        before = change.focus.before.as_slice
        level = np.average((cells.means[:, term] - pattern)[before], weights=cells.weights[before, term] + 1e-9)
        return self._in_own_unit(cells, term, pattern + level)

    def _in_own_unit(self, cells: CellSummaries, term: int, means: Floats) -> Floats:
        kind, position = self.criteria.terms[term]
        values = means + cells.centres[term]
        if kind == "label" and not self.schema.classes:
            return np.interp(means, np.sort(cells.means[:, term]), np.sort(cells.actual))
        if kind in ("label", "stuck", "missing") or (self.schema.classes and (kind, position) == ("loss", 0)):
            return values.clip(0, 1)
        if kind not in ("mean", "spread"):
            return values
        centre, scale = self._scaling_of(position)
        values = values * self.basis.scales[position] * scale
        return values + self.basis.centres[position] * scale + centre if kind == "mean" else values

    def _scaling_of(self, column: int) -> tuple[float, float]:
        """Return the mean and the standard deviation by which the stream has scaled a column."""
        transforms = self.schema.transforms
        name = Columns.of(self.schema).names[column]
        if transforms and transforms.numbers.scaling.scale and name in transforms.numbers.columns:
            moments = transforms.numbers.scaling.columns[transforms.numbers.columns.index(name)]
            if not moments.binary:
                return moments.mean, moments.spread
        return 0, 1


def _mean(values: Floats) -> Floats:
    """Return each column's mean without its NaNs, or NaN if it has nothing else."""
    counts = (~np.isnan(values)).sum(axis=0)
    return np.nansum(values, axis=0) / np.where(counts > 0, counts, np.nan)
