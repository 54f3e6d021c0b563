"""The schedule of releases, and the noise that keeps all of them within a budget.

Each release is a Gaussian mechanism of sensitivity 1. Such mechanisms compose into one, whose inverse variance is the
sum of theirs (Dong, Roth and Su, "Gaussian Differential Privacy", JRSS B 2022). So each slot of the schedule has a
share of that sum. A row takes part in the slots of one phase, and in each at most once.
"""

import math
from collections.abc import Collection
from functools import cache
from typing import Any

from scipy.special import ndtri

from driftfed.errors import InputError
from driftfed.options.privacy import Budget

COUNT = "count"
CLASSES = "classes"
HISTOGRAMS = ("histogram1", "histogram2", "histogram3")
SCORES = "scores"
COMPARISON = "comparison"
GRADIENTS = ("gradient1", "gradient2", "gradient3")

WARM_UP_SHARES = {COUNT: 0.04, CLASSES: 0.18, **dict.fromkeys(HISTOGRAMS, 0.26)}
TRAINING_SHARES = {SCORES: 0.07, COMPARISON: 0.03, **dict.fromkeys(GRADIENTS, 0.3)}
SHARES = WARM_UP_SHARES | TRAINING_SHARES

_THRESHOLD_SHARE = 0.1  # of delta, which pays for the chance that a class of one row is named
_ROUNDING = 1e-7  # The noise is raised by this share, so that rounding never leaves it too small.


def _accountant() -> Any:
    """Return the library ``dp-accounting``, which is slow to import and is not installed with every Python."""
    try:
        import dp_accounting
    except ImportError:
        raise InputError(
            "Differential privacy needs the package dp-accounting, which driftfed installs only up to Python 3.14. "
            "Use such a Python, or run 'pip install dp-accounting==0.6.0', which needs a C++ compiler."
        ) from None
    return dp_accounting


@cache
def _whole_noise(budget: Budget) -> float:
    """Return the standard deviation of the one Gaussian mechanism that would spend the whole budget."""
    delta = (1 - _THRESHOLD_SHARE) * budget.delta
    return float(_accountant().get_sigma_gaussian(budget.epsilon, delta)) * (1 + _ROUNDING)


def noise_of(budget: Budget, slot: str, sites: int = 1) -> float:
    """Return the standard deviation of a slot's noise, in the sum of so many sites' replies."""
    return _whole_noise(budget) * math.sqrt(sites / SHARES[slot])


def class_threshold(budget: Budget, min_rows: int = 1) -> float:
    """Return the noisy count that a class must pass at a site to be named (Korolova et al., WWW 2009)."""
    return min_rows - noise_of(budget, CLASSES) * float(ndtri(_THRESHOLD_SHARE * budget.delta))


def epsilon_spent(budget: Budget, slots: Collection[str]) -> float:
    """Return the epsilon, at the budget's delta, of the rows that these slots have cost the most."""
    precision = max(
        sum(noise_of(budget, slot) ** -2 for slot in phase if slot in slots)
        for phase in (WARM_UP_SHARES, TRAINING_SHARES)
    )
    return float(_accountant().get_epsilon_gaussian(precision**-0.5, (1 - _THRESHOLD_SHARE) * budget.delta))
