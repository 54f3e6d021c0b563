"""When a drift's changes happen, by its start, frequency, predictability and synchronism."""

from typing import NamedTuple

import numpy as np

from driftfed._support.arrays import Floats, Ints
from driftfed.errors import InputError, counted
from driftfed.scenarios.drift import Drift

_MAX_SHARPNESS = 1e4  # At this sharpness, the softmax gives nearly all the spare steps to one interval.
# These keep a whole number that rounding has left just too small from being floored to the one below.
_COUNT_ROUNDING = 1e-9
_STEP_ROUNDING = 1e-6


class Timing(NamedTuple):
    """The first client's changes begin at the ``onsets``, and each client follows by its entry of ``lags``."""

    onsets: Ints
    lags: Ints


def draw_timing(drift: Drift, steps: int, clients: int, rng: np.random.Generator) -> Timing:
    """Place as many changes as end within the steps at all of so many clients."""
    start = drift.start or max(1, steps // 5)
    room = steps - start - (drift.duration or 0)
    if room < 1:
        raise InputError(f"A change that starts at step {start} does not end within the {steps} steps.")
    period = min(1 / drift.frequency, room) if drift.frequency else room
    lags = ((1 - drift.synchronism) * period * np.arange(clients) / clients).astype(np.int64)
    if drift.synchronism < 1 and not lags.any():
        raise InputError(f"There are too few steps between changes for a synchronism of {drift.synchronism:g}.")
    if drift.frequency is None:
        return Timing(np.array([start]), lags)

    interval_count = int((room - 1 - lags[-1]) / period + _COUNT_ROUNDING)
    fewest_intervals = 2 if drift.predictability < 1 else 1
    if interval_count < fewest_intervals:
        changes = counted(interval_count + 1, "change")
        raise InputError(
            f"At a frequency of {drift.frequency:g}, the {steps} steps hold only {changes}. Raise it, or add steps."
        )
    elapsed = np.cumsum([0, *_draw_intervals(drift, interval_count, period, rng)])
    return Timing(start + np.floor(elapsed + _STEP_ROUNDING).astype(np.int64), lags)


def _draw_intervals(drift: Drift, count: int, period: float, rng: np.random.Generator) -> Floats:
    """Draw intervals whose mean is the period, and whose coefficient of variation is 1 - predictability.

    Each is at least as long as a change. A softmax of random logits shares out the spare steps, and Brent's method
    finds how sharp it must be.
    """
    from scipy.optimize import brentq
    from scipy.special import softmax

    shortest = drift.duration or 1
    spare_steps = count * (period - shortest)
    logits = np.log(rng.exponential(size=count))

    def intervals(sharpness: float) -> Floats:
        return shortest + spare_steps * softmax(sharpness * logits)

    def excess_variation(sharpness: float) -> float:
        return float(intervals(sharpness).std() / period - (1 - drift.predictability))

    if drift.predictability == 1:
        return intervals(0)
    greatest_excess = excess_variation(_MAX_SHARPNESS)
    if greatest_excess < 0:
        raise InputError(
            f"These {count + 1} changes cannot be less predictable than {drift.predictability - greatest_excess:.2f}. "
            "Raise the predictability, add steps, or shorten the duration."
        )
    return intervals(brentq(excess_variation, 0, _MAX_SHARPNESS))
