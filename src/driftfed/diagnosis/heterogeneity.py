"""Lasting differences between clients, as opposed to changes over time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftfed._support.arrays import Floats, Ints
from driftfed.diagnosis.summaries import FORMS, CellSummaries, ConceptGroups

_END_FRACTION = 10  # "early" and "late" are the first and the last tenth of a client's cells
_SAMPLING_DEVIATIONS = 5  # the standard errors of sampling noise by which the statistic must exceed zero
_OBSERVED_DEVIATIONS = 3  # likewise for the standard error from the offsets themselves, which covers dependent rows
_SHARE_OF_ATTAINABLE = 0.7  # n clients reach only about sqrt(n) of those, so few clients need just this share of it
_LEAST_MEAN_PRODUCT = 0.002  # in variances of one sample; a smaller difference may be significant, but is negligible


class _Offsets(NamedTuple):
    """How far each client's mean terms lie from all clients' at the same steps, with a row for each client."""

    means: Floats
    sample_counts: Ints


def lasting_differences(
    clients: Sequence[CellSummaries], groups: ConceptGroups, term_variances: Floats, steps: int
) -> list[str]:
    """Return the forms in which the same clients stand apart, in the same way, both early and late.

    The noise of early and late cells is independent, so the product of a client's two offsets is 0 on average unless
    they last. The statistic is the sum of those products over the clients and a group's terms.
    """
    if len(clients) < 2:
        return []
    early, late = _early_and_late_offsets(clients, steps)
    return [
        form
        for form, group in zip(FORMS, groups, strict=True)
        if _offsets_last(early, late, group, term_variances[group].mean())
    ]


def _early_and_late_offsets(clients: Sequence[CellSummaries], steps: int) -> tuple[_Offsets, _Offsets]:
    """Return the clients' offsets over their first cells and over their last."""
    step_sums = np.zeros((steps, clients[0].concept_sums.shape[1]))
    step_sizes = np.zeros(steps)
    for client in clients:
        step_sums[client.steps] += client.concept_sums
        step_sizes[client.steps] += client.sizes

    def offsets_over(ends: Sequence[slice]) -> _Offsets:
        means = []
        counts = []
        for client, end in zip(clients, ends, strict=True):
            end_steps = client.steps[end]
            expected_sums = step_sums[end_steps] * (client.sizes[end] / step_sizes[end_steps])[:, None]
            count = client.sizes[end].sum()
            means.append((client.concept_sums[end] - expected_sums).sum(axis=0) / count)
            counts.append(count)
        return _Offsets(np.array(means), np.array(counts))

    lengths = [max(len(client.steps) // _END_FRACTION, 1) for client in clients]
    early = offsets_over([slice(length) for length in lengths])
    late = offsets_over([slice(-length, None) for length in lengths])
    return early, late


def _offsets_last(early: _Offsets, late: _Offsets, group: slice, sample_variance: float) -> bool:
    """Say whether the sum of the products of early and late offsets is both significant and large."""
    products = (early.means * late.means)[:, group] / sample_variance
    clients, terms = products.shape
    sampling_error = np.sqrt(terms * np.sum(1 / (early.sample_counts * late.sample_counts)))
    early_squares = (early.means**2).sum(axis=0)[group]
    late_squares = (late.means**2).sum(axis=0)[group]
    observed_error = np.sqrt(np.sum(early_squares * late_squares) / clients) / sample_variance
    threshold = max(
        _SAMPLING_DEVIATIONS * sampling_error,
        min(_OBSERVED_DEVIATIONS, _SHARE_OF_ATTAINABLE * np.sqrt(clients)) * observed_error,
        _LEAST_MEAN_PRODUCT * clients,
    )
    return bool(products.sum() > threshold)
