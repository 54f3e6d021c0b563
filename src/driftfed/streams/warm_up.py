"""The warm-up: the first steps, which fit the transforms and are trained on, but are not scored."""

import numpy as np

from driftfed._support.arrays import Ints
from driftfed.errors import InputError

WARM_UP_ROWS = 2000


def _steps_to_enough_rows(rows_by_step: Ints) -> int:
    return int(np.searchsorted(np.cumsum(rows_by_step), WARM_UP_ROWS)) + 1


def warm_up_steps(rows_by_step: Ints, wanted: int | None) -> int:
    """Return the length of the warm-up. By default it lasts until enough rows have come, but never takes the last."""
    filled = np.flatnonzero(rows_by_step)
    if len(filled) < 2:
        raise InputError(
            "All labelled rows fall in one step, so there is nothing to score after training on it. "
            "Choose a shorter --step."
        )
    if wanted is None:
        return min(_steps_to_enough_rows(rows_by_step), int(filled[-1]))
    if not isinstance(wanted, int | np.integer) or not filled[0] < wanted <= filled[-1]:
        raise InputError(
            f"--warm-up must be from {filled[0] + 1} to {filled[-1]} steps here, so that there are rows "
            f"both to fit the scaling and to score. It is {wanted!r}."
        )
    return int(wanted)


def is_cut_short(rows_by_step: Ints) -> bool:
    """Return whether the default warm-up would be longer if more steps followed."""
    return _steps_to_enough_rows(rows_by_step) > warm_up_steps(rows_by_step, None)
