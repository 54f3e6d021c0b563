"""Cycles such as the seasons, found as a peak in the periodogram of the clients' scores.

A frequency here is a number of cycles in the whole stream. A pure cycle's peak reaches 1 to either side of its own.
"""

from collections.abc import Sequence

import numpy as np

from driftfed._support.arrays import Floats
from driftfed.diagnosis.clients.summaries import CellSummaries
from driftfed.diagnosis.numerics import evenly_spaced

_LEAST_STEPS = 16  # fewer give too few frequencies to tell a peak from its background
_LEAST_CYCLES = 2.5  # fewer could as well be a change and a return
_MOST_CLIENTS = 100  # bounds the cost
_OVERSAMPLING = 8  # padding with zeros to this many times the length places a peak between whole frequencies
_LEAST_BACKGROUND_REACH = 2  # the background reaches this far from the peak, or half its frequency if that is more
_LEAST_PROMINENCE = 5  # times the median power of the background on either side
_LEAST_POWER_SHARE = 0.05  # of all power, for the cycle to matter


def find_cycle(clients: Sequence[CellSummaries], steps: int) -> float | None:
    """Return the length in steps of the strongest cycle, or None if none stands out."""
    if steps < _LEAST_STEPS:
        return None
    power = _periodogram(clients[evenly_spaced(len(clients), _MOST_CLIENTS)], steps)
    frequencies = np.arange(len(power)) / _OVERSAMPLING
    local_maxima = 1 + np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] > power[2:]))
    peaks = local_maxima[frequencies[local_maxima] >= _LEAST_CYCLES]
    if not len(peaks):
        return None
    highest = int(peaks[power[peaks].argmax()])
    return float(steps / frequencies[highest]) if _stands_out(power, frequencies, highest) else None


def _periodogram(clients: Sequence[CellSummaries], steps: int) -> Floats:
    """Return the power at each frequency, summed over clients and scores. An absent cell counts as zero."""
    padded_length = _OVERSAMPLING * steps
    power = np.zeros(padded_length // 2 + 1)
    for client in clients:
        standardised = np.zeros((steps, client.score_sums.shape[1]))
        standardised[client.steps] = client.score_sums / np.sqrt(client.sizes)[:, None]
        power += np.square(np.abs(np.fft.rfft(standardised, padded_length, axis=0))).sum(axis=1)
    return power


def _stands_out(power: Floats, frequencies: Floats, peak: int) -> bool:
    """Say whether a peak is far above the background on both sides, and holds a fair share of all power."""
    offsets = frequencies - frequencies[peak]
    in_peak = np.abs(offsets) < 1
    in_background = ~in_peak & (np.abs(offsets) <= max(_LEAST_BACKGROUND_REACH, frequencies[peak] / 2))
    sides = [power[in_background & (offsets < 0)], power[in_background & (offsets > 0)]]
    background = max(np.median(side) for side in sides if len(side))
    is_prominent = power[peak] > _LEAST_PROMINENCE * background
    return bool(is_prominent and power[in_peak].sum() > _LEAST_POWER_SHARE * power.sum())
