"""The full description of one client's change, including the direction in which it moved."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftfed._support.arrays import Floats
from driftfed.diagnosis.clients.basis import Basis
from driftfed.diagnosis.forms import Judgement
from driftfed.diagnosis.numerics import TINY
from driftfed.diagnosis.series import TermSeries, Windows
from driftfed.diagnosis.summaries import CellSummaries, ConceptGroups
from driftfed.diagnosis.timelines import ClientTimeline
from driftfed.diagnosis.timing import Transition

_LEAST_SIDEWAYS_SIGNAL = 4  # times the squared length that noise gives; below it, the boundary did not clearly turn
_MOST_LABEL_LEFT = 5  # times its least move
_MOST_LEFT = 0.5  # of a move that has been undone


class Displacement(NamedTuple):
    """The direction and size of a change."""

    vector: Floats
    noise: float  # what noise adds to the vector's squared length on average

    @property
    def signal(self) -> float:
        """The squared length with the noise taken out."""
        return float(self.vector @ self.vector - self.noise)


class DetectedChange(NamedTuple):
    """One client's change. The client is a position in the schema."""

    client: int
    step: int  # of the first cell that differs
    last: int  # of the first cell that is wholly new
    form: str
    speed: str
    severity: float
    cost: float
    regret: float
    columns: list[str]  # those that moved most
    concept: int  # the one that it leads to
    is_recurrence: bool  # whether the client has had that concept before
    is_peak: bool  # whether it begins a season whose peak is far higher than usual
    undoes: int | None  # the step of the client's change before, if this one goes back on it
    displacement: Displacement
    windows: Windows  # up to the client's neighbouring changes
    focus: Windows  # the part of them that shows the change best
    z: Floats  # of each term's move, or 0 if that is too small to tell of

    @property
    def timing(self) -> Transition:
        return Transition(self.step, self.last)


def describe_changes(
    client: int,
    timeline: ClientTimeline,
    judgements: Sequence[Judgement],
    concepts: Sequence[int],
    cells: CellSummaries,
    basis: Basis,
    term_variances: Floats,
    column_names: Sequence[str],
) -> list[DetectedChange]:
    """Put together what is known of a client's changes. It has one more of the ``concepts`` than it has changes."""
    series = timeline.series
    changes: list[DetectedChange] = []
    for place, (windows, judgement) in enumerate(zip(timeline.windows(), judgements, strict=True)):
        focus, _ = series.focus(windows)
        is_return = changes and (changes[-1].is_peak or _goes_back(series, changes[-1].focus, focus))
        changes.append(
            DetectedChange(
                client=client,
                step=int(cells.steps[windows.stop]),
                last=int(cells.steps[windows.resume]),
                form=judgement.form,
                speed=_speed(windows, judgement),
                severity=judgement.severity,
                cost=judgement.cost,
                regret=judgement.regret,
                columns=list(dict.fromkeys(column_names[column] for column in judgement.columns)),
                concept=concepts[place + 1],
                is_recurrence=concepts[place + 1] in concepts[: place + 1],
                is_peak=judgement.is_peak,
                undoes=changes[-1].step if is_return else None,
                displacement=_displacement(basis, cells, windows, judgement.form, term_variances),
                windows=windows,
                focus=focus,
                z=series.sizeable_z(series.move(*focus)),
            )
        )
    return changes


def _goes_back(series: TermSeries, first: Windows, second: Windows) -> bool:
    """Say whether the second change brings the label and the first one's leading terms most of the way back."""
    move = series.move(*first)
    terms = series.leading_terms(move)
    left = series.move(*first.before, *second.after).value
    if (np.abs(left) > np.maximum(_MOST_LEFT * np.abs(move.value), _MOST_LABEL_LEFT * series.least_moves))[
        series.is_label
    ].any():
        return False
    return bool(np.square(left / np.sqrt(move.variance))[terms].sum() < _MOST_LEFT**2 * np.square(move.z)[terms].sum())


def _speed(windows: Windows, judgement: Judgement) -> str:
    if not windows.is_slow:
        return "abrupt"
    return "gradual" if judgement.is_mixture else "incremental"


def _displacement(
    basis: Basis, cells: CellSummaries, windows: Windows, form: str, term_variances: Floats
) -> Displacement:
    """Return how a change moved the class contrasts (prior), the principal components (virtual) or the boundary."""
    old = cells.concept_means(windows.before)
    new = cells.concept_means(windows.after)
    variance_factor = 1 / cells.sample_count(windows.before) + 1 / cells.sample_count(windows.after)
    groups = ConceptGroups.of(basis)
    if form == "real":
        old_normal = _boundary_normal(basis, old)
        noise = float(term_variances[groups.real].mean()) * len(old_normal) * variance_factor
        return _turn(old_normal, _boundary_normal(basis, new), noise)
    components = slice(groups.virtual.start, groups.virtual.start + basis.axes.shape[1])
    terms = groups.prior if form == "prior" else components
    return Displacement((new - old)[terms], float(term_variances[terms].sum()) * variance_factor)


def _boundary_normal(basis: Basis, term_means: Floats) -> Floats:
    """Return the covariances of the class contrasts with the principal components, which point across the boundary."""
    groups = ConceptGroups.of(basis)
    mean_products = term_means[groups.real].reshape(basis.contrasts.shape[1], -1)
    covariances = mean_products - np.outer(term_means[groups.prior], term_means[groups.virtual])
    return covariances[:, : basis.axes.shape[1]].ravel()


def _turn(old_normal: Floats, new_normal: Floats, noise: float) -> Displacement:
    """Return the part of the new normal that is orthogonal to the old one, or their difference if that part is noise.

    Every turn of a boundary shortens the old direction, so only the sideways part tells two turns apart.
    """
    sideways = new_normal - old_normal * (old_normal @ new_normal) / max(float(old_normal @ old_normal), TINY)
    if sideways @ sideways > _LEAST_SIDEWAYS_SIGNAL * noise:
        return Displacement(sideways, noise)
    return Displacement(new_normal - old_normal, noise)
