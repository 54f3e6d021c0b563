"""The cycles that a stream may go through: those of the calendar, and a peak in the periodogram of the cells' means.

A frequency here is a number of cycles in the whole stream. A pure cycle's peak reaches 1 to either side of its own.
"""

from collections.abc import Sequence

import numpy as np

from driftfed._support.arrays import Floats
from driftfed.diagnosis.numerics import TINY, evenly_spaced
from driftfed.diagnosis.summaries import CellSummaries
from driftfed.streams.schema import Schema

CALENDAR_DAYS = {"daily": 1, "weekly": 7, "yearly": 365.25}

_DAYS_PER_CLOCK_UNIT = {"months": 365.25 / 12, "microseconds": 1 / 86_400e6}
_SHORTEST_PERIOD = 3
_LEAST_CALENDAR_CYCLES = 1.9
_LEAST_STEPS = 20  # Fewer give too few frequencies to tell a peak from its background.
_LEAST_CYCLES = 2.5  # Fewer could as well be a change and a return.
_MOST_CLIENTS = 100  # bounds the cost
_OVERSAMPLING = 16  # Padding with zeros to this many times the length places a peak between whole frequencies.
_LEAST_BACKGROUND_REACH = 2  # The background reaches this far from the peak, or half its frequency if that is more.
_LEAST_PROMINENCE = 5  # times the median power of the background on either side
_LEAST_POWER_SHARE = 0.05  # of all power, for the cycle to matter
_WHOLE_PERIOD_REACH = 0.1  # A peak that is this near to the frequency of a whole number of steps is taken to have it.


def days_in_step(schema: Schema) -> float:
    """Return the length of a step in days, or 0 if steps are no lengths of time."""
    clock = schema.table.clock if schema.table else None
    return clock.length * _DAYS_PER_CLOCK_UNIT.get(clock.unit, 0) if clock else 0


def calendar_periods(schema: Schema) -> list[float]:
    """Return the lengths in steps of the day, the week and the year, where the stream holds about two or more."""
    days = days_in_step(schema) if schema.steps >= _LEAST_STEPS else 0
    periods = [length / days for length in CALENDAR_DAYS.values()] if days else []
    return [period for period in periods if _SHORTEST_PERIOD <= period <= schema.steps / _LEAST_CALENDAR_CYCLES]


def find_period(clients: Sequence[CellSummaries], steps: int) -> float | None:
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
    if not _stands_out(power, frequencies, highest):
        return None
    period = float(steps / frequencies[highest])
    return float(round(period)) if abs(steps / round(period) - frequencies[highest]) < _WHOLE_PERIOD_REACH else period


def _periodogram(clients: Sequence[CellSummaries], steps: int) -> Floats:
    """Return the power at each frequency, summed over clients and terms. An absent cell counts as zero."""
    autocovariance = np.zeros(2 * steps)
    for cells in clients:
        standardised = np.zeros((steps, len(cells.centres)))
        standardised[cells.steps] = cells.means * np.sqrt(cells.weights) / cells.deviations
        autocovariance += np.fft.irfft(np.square(np.abs(np.fft.rfft(standardised, 2 * steps, axis=0))).sum(axis=1))
    one_sided = np.concatenate([autocovariance[:1], 2 * autocovariance[1:steps]])
    return np.fft.rfft(one_sided, _OVERSAMPLING * steps).real.clip(TINY)


def _stands_out(power: Floats, frequencies: Floats, peak: int) -> bool:
    """Say whether a peak is far above the background on both sides, and holds a fair share of all power."""
    offsets = frequencies - frequencies[peak]
    in_peak = np.abs(offsets) < 1
    in_background = ~in_peak & (np.abs(offsets) <= max(_LEAST_BACKGROUND_REACH, frequencies[peak] / 2))
    sides = [power[in_background & (offsets < 0)], power[in_background & (offsets > 0)]]
    background = max(np.median(side) for side in sides if len(side))
    is_prominent = power[peak] > _LEAST_PROMINENCE * background
    return bool(is_prominent and power[in_peak].sum() > _LEAST_POWER_SHARE * power.sum())
