"""The full description of one client's change, including the direction in which it moved."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftfed._support.arrays import Floats
from driftfed.diagnosis.clients.basis import Basis
from driftfed.diagnosis.clients.summaries import CellSummaries
from driftfed.diagnosis.forms import FormJudgement
from driftfed.diagnosis.numerics import TINY
from driftfed.diagnosis.series import Windows

_LEAST_SIDEWAYS_SIGNAL = 4  # times the squared length that noise gives; below it, the boundary did not clearly turn


class Displacement(NamedTuple):
    """The direction and size of a change."""

    vector: Floats
    noise: float  # what noise adds to the vector's squared length on average

    @property
    def signal(self) -> float:
        """The squared length with the noise taken out."""
        return float(self.vector @ self.vector - self.noise)


class DetectedChange(NamedTuple):
    """One client's change. The client and the columns are positions in the schema."""

    client: int
    step: int  # of the first cell that differs
    last: int  # of the first cell that is wholly new
    form: str
    speed: str
    severity: float
    columns: list[int]  # those that moved most
    concept: int  # the one that it leads to
    is_recurrence: bool  # whether the client has had that concept before
    displacement: Displacement


def describe_change(
    client: int,
    cells: CellSummaries,
    windows: Windows,
    judgement: FormJudgement,
    concepts_so_far: Sequence[int],
    displacement: Displacement,
) -> DetectedChange:
    """Put together what is known of a change. ``concepts_so_far`` ends with the concept that it leads to."""
    *earlier_concepts, concept = concepts_so_far
    return DetectedChange(
        client=client,
        step=int(cells.steps[windows.stop]),
        last=int(cells.steps[windows.resume]),
        form=judgement.form,
        speed=_speed(windows, judgement),
        severity=judgement.severity,
        columns=judgement.columns,
        concept=concept,
        is_recurrence=concept in earlier_concepts,
        displacement=displacement,
    )


def _speed(windows: Windows, judgement: FormJudgement) -> str:
    if not windows.is_slow:
        return "abrupt"
    return "gradual" if judgement.is_mixture else "incremental"


def measure_displacement(
    basis: Basis, cells: CellSummaries, windows: Windows, form: str, term_variances: Floats
) -> Displacement:
    """Return how a change moved the class contrasts (prior), the principal components (virtual) or the boundary."""
    old = cells.term_means(windows.before)
    new = cells.term_means(windows.after)
    variance_factor = 1 / cells.sample_count(windows.before) + 1 / cells.sample_count(windows.after)
    groups = basis.groups
    if form == "real":
        old_normal = _boundary_normal(basis, old)
        noise = float(term_variances[groups.real].mean()) * len(old_normal) * variance_factor
        return _turn(old_normal, _boundary_normal(basis, new), noise)
    components = slice(groups.virtual.start, groups.virtual.start + basis.component_count)
    terms = groups.prior if form == "prior" else components
    return Displacement((new - old)[terms], float(term_variances[terms].sum()) * variance_factor)


def _boundary_normal(basis: Basis, term_means: Floats) -> Floats:
    """Return the covariances of the class contrasts with the principal components, which point across the boundary."""
    groups = basis.groups
    mean_products = term_means[groups.real].reshape(basis.contrast_count, -1)
    covariances = mean_products - np.outer(term_means[groups.prior], term_means[groups.virtual])
    return covariances[:, : basis.component_count].ravel()


def _turn(old_normal: Floats, new_normal: Floats, noise: float) -> Displacement:
    """Return the part of the new normal that is orthogonal to the old one, or their difference if that part is noise.

    Every turn of a boundary shortens the old direction, so only the sideways part tells two turns apart.
    """
    sideways = new_normal - old_normal * (old_normal @ new_normal) / max(float(old_normal @ old_normal), TINY)
    if sideways @ sideways > _LEAST_SIDEWAYS_SIGNAL * noise:
        return Displacement(sideways, noise)
    return Displacement(new_normal - old_normal, noise)
