"""How strong a cell's evidence must be for an alert, if false ones are to keep to a rate over all cells."""

import numpy as np
from scipy.special import bdtrc, log_ndtr, ndtri, ndtri_exp, stdtrit

from driftfed._support.arrays import Floats, Ints

DEFAULT_FALSE_ALERTS = 0.02  # of quiet nights
CLEAR_Z = 6.5
_PRIOR_DEGREES = 6
_UNUSUAL = 0.05  # the chance that normal noise makes a step unusual
_FEWEST_UNUSUAL_STEPS = 3
_DOUBT = 0.05
_SHOULDER = 0.3  # the share of the earlier steps that make up the tail
_TOP = 0.05  # the share that is left out of its fit, since real changes are among them
_FEWEST_AT_TOP = 2


def best_of(z: Floats, tests: Floats | int) -> Floats:
    """Return the z that a single test would need, to be as rare as the largest of so many (Bonferroni).

    >>> best_of(np.array([4.0, 1.0]), 100).round(2).tolist()
    [2.73, 0.0]
    """
    return 0.0 - ndtri_exp(np.minimum(log_ndtr(-z) + np.log(tests), np.log(0.5)))


def normal_threshold(rate: float, cells: int, earlier_steps: int) -> float:
    """Return the z that normal noise passes at this rate in any of so many cells.

    It is widened as Student's t while there are few earlier steps.

    >>> [round(normal_threshold(0.01, 100, steps), 2) for steps in (5, 1000)]
    [4.65, 3.73]
    """
    chance = rate / max(cells, 1)
    return float(min(-stdtrit(_PRIOR_DEGREES + 2 * earlier_steps, chance), 1.25 * -ndtri(chance)))


def threshold(rate: float, cells: int, earlier_z: Floats, earlier_steps: Ints, clear: float = CLEAR_Z) -> float:
    """Return the z that any of so many new cells passes by chance only at this rate, given the earlier cells' z.

    It is that of normal noise, unless too many earlier steps were unusual. Then it is read from an exponential fit to
    the tail of each step's largest z (peaks over a threshold). A z above ``clear`` is a change in any table. It is
    left out of that fit and always passes, so that one fault does not silence the alerts on the next.
    """
    earlier_z = np.where(earlier_z > clear, 0, earlier_z)
    steps, places, sizes = np.unique(earlier_steps, return_inverse=True, return_counts=True)
    normal = normal_threshold(rate, cells, len(steps))
    largest = np.zeros(len(steps))
    np.maximum.at(largest, places, earlier_z)
    unusual = int((largest > -ndtri(_UNUSUAL / sizes)).sum())
    if unusual < _FEWEST_UNUSUAL_STEPS or bdtrc(unusual - 1, len(steps), _UNUSUAL) > _DOUBT:
        return normal
    top = min(max(_TOP, _FEWEST_AT_TOP / len(steps)), _SHOULDER / 2)
    at_shoulder, at_top = np.quantile(largest, [1 - _SHOULDER, 1 - top], method="lower")
    slope = (at_top - at_shoulder) / np.log(_SHOULDER / top)
    rate_of_one_step = rate * min(sizes.mean() / max(cells, 1), 1)
    return max(normal, min(float(at_top + slope * np.log(top / rate_of_one_step)), clear))
