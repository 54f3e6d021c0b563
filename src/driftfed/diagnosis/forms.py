"""The form, speed and severity of a change that a group of clients made alike."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from driftfed._support.arrays import Flags, Floats
from driftfed.diagnosis.classifier_tests import (
    BeforeAndAfter,
    ConflictTest,
    cross_validated_error,
    input_separation,
    measure_conflict,
)
from driftfed.diagnosis.clients.basis import PRIOR, REAL, VIRTUAL
from driftfed.diagnosis.clients.probes import ColumnStatistics, Prober
from driftfed.diagnosis.clients.summaries import CellRange
from driftfed.diagnosis.peers import ClientTransition
from driftfed.diagnosis.transitions import straightness

COLUMNS_NAMED = 3  # the most columns that are named as having moved

_SURE = 1e-4  # the significance level at which a group of scores surely changed
_LIKELY = 0.01  # and that at which it may have
_LEAST_ADDED_ERROR = 0.03  # that a single model must add to the error of two, summed over both sides
_EXTRAPOLATION_ALLOWANCE = 0.15  # more for each unit of separation: a small model fails across unlike inputs anyway
_LEAST_CLASS_MIX_DISTANCE = 0.03  # a smaller change of the class mix counts as a side effect of moving inputs
_MIXTURE_ERROR_SHARE = 0.2  # of the conflict between the sides; an even mixture of them would show a half
_MIXTURE_STRAIGHTNESS = 0.9  # the mean of a mixture lies on the line between the means of its parts
_LEAST_COLUMN_MOVE = 0.3  # as a share of the largest move, for a column to be named


class FormJudgement(NamedTuple):
    """What kind of change a group of clients made."""

    form: str
    severity: float
    is_mixture: bool  # whether the cells of a slow change mix old and new samples, which makes it gradual
    columns: list[int]  # those that moved most


def judge_form(prober: Prober, peers: Sequence[ClientTransition]) -> FormJudgement:
    """Judge a change as real if the boundary moved, else as prior if the class mix changed, else as virtual.

    The boundary has moved if no single model fits both sides. That must hold with the classes weighted as they come,
    under which a change in P(x) keeps the boundary, and with them weighted alike, under which a change in P(y) does.
    It has also moved if nothing else can explain the change in the scores.
    """
    sides = _subsample_sides(prober, peers)
    statistics = [prober.column_statistics(side.rows) for side in sides]
    separation = input_separation(prober, sides)
    least_added_error = _LEAST_ADDED_ERROR + _EXTRAPOLATION_ALLOWANCE * separation
    conflict = measure_conflict(prober, sides, least_added_error, balanced=False)

    likely_changed = _changed_groups(peers, _LIKELY)
    only_boundary_changed = likely_changed[REAL] and not likely_changed[PRIOR] and not likely_changed[VIRTUAL]
    if only_boundary_changed or (
        conflict.is_significant and measure_conflict(prober, sides, least_added_error, balanced=True).is_significant
    ):
        columns = _columns_that_moved_most(statistics, _covariance_with_classes)
        return FormJudgement("real", conflict.disagreement, _mixes_boundaries(prober, peers, conflict), columns)

    columns = _columns_that_moved_most(statistics, _mean_and_deviation)
    class_mix_distance = _class_mix_distance(*statistics)
    if _changed_groups(peers, _SURE)[PRIOR] and class_mix_distance >= _LEAST_CLASS_MIX_DISTANCE:
        # A class mix between two others is always a mixture of them.
        return FormJudgement("prior", class_mix_distance, is_mixture=True, columns=columns)
    return FormJudgement("virtual", separation, _mixes_inputs(peers), columns)


def _changed_groups(peers: Sequence[ClientTransition], level: float) -> Flags:
    """Flag each group of scores whose chi-squared statistic, summed over the clients, is significant at this level."""
    statistics = np.sum([peer.series.chi_squared(*peer.windows) for peer in peers], axis=0)
    return statistics > chdtri(len(peers) * peers[0].series.degrees_of_freedom, level)


def _subsample_sides(prober: Prober, peers: Sequence[ClientTransition]) -> BeforeAndAfter:
    """Choose rows from just before the change and from just after it.

    The ends of a slow change are not placed exactly. So each window gives up a fifth of the change's length, but at
    most half of its own.
    """
    before = {}
    after = {}
    for peer in peers:
        start, stop, resume, end = peer.windows
        margin = peer.windows.between.length // 5
        before[peer.client] = CellRange(start, max(stop - margin, (start + stop + 1) // 2))
        after[peer.client] = CellRange(min(resume + margin, (resume + end) // 2), end)
    return BeforeAndAfter(prober.subsample(before, from_end=True), prober.subsample(after))


def _mixes_boundaries(prober: Prober, peers: Sequence[ClientTransition], conflict: ConflictTest) -> bool:
    """Say whether the cells midway through real drift are hard to fit, as a mixture of two boundaries is."""
    midway = {peer.client: peer.windows.midway for peer in peers if peer.windows.is_slow}
    if not midway:
        return False
    extra_error = cross_validated_error(prober, prober.subsample(midway)) - conflict.separate_error
    return extra_error > _MIXTURE_ERROR_SHARE * conflict.added_error


def _mixes_inputs(peers: Sequence[ClientTransition]) -> bool:
    """Say whether the mean scores move along a straight line during virtual drift, as those of a mixture do."""
    cosines = [
        straightness(peer.series, peer.windows.before, peer.windows.midway, peer.windows.after)
        for peer in peers
        if peer.windows.is_slow
    ]
    return bool(cosines and np.median(cosines) > _MIXTURE_STRAIGHTNESS)


def _class_mix_distance(before: ColumnStatistics, after: ColumnStatistics) -> float:
    """Return the total variation distance between two class mixes."""
    old_mix = before.class_counts / before.class_counts.sum()
    new_mix = after.class_counts / after.class_counts.sum()
    return float(np.abs(new_mix - old_mix).sum() / 2)


def _columns_that_moved_most(
    statistics: Sequence[ColumnStatistics], profile: Callable[[ColumnStatistics], Floats]
) -> list[int]:
    """Return the columns whose profile differs most between the two sides, the largest difference first."""
    before, after = map(profile, statistics)
    moves = np.linalg.norm(after - before, axis=0)
    least_move = _LEAST_COLUMN_MOVE * moves.max()
    return [int(column) for column in np.argsort(-moves)[:COLUMNS_NAMED] if moves[column] >= least_move > 0]


def _covariance_with_classes(statistics: ColumnStatistics) -> Floats:
    """Return each column's covariance with each class's indicator."""
    rows = statistics.class_counts.sum()
    means = statistics.class_sums.sum(axis=0) / rows
    class_shares = statistics.class_counts[:, None] / rows
    return statistics.class_sums / rows - class_shares * means


def _mean_and_deviation(statistics: ColumnStatistics) -> Floats:
    """Return each column's mean and standard deviation."""
    means = statistics.class_sums.sum(axis=0) / statistics.class_counts.sum()
    return np.array([means, np.sqrt((statistics.mean_squares - means**2).clip(0))])
