"""Columns that would make a comparison meaningless: identifiers, and the label in disguise.

These checks read the whole table, so they only warn. They change no prediction.
"""

import re

import numpy as np

from driftfed._support.arrays import Floats, Ints

_FEWEST_ROWS = 60
_SAMPLE_ROWS = 20_000
_LEAK = 0.98  # the mean recall at which one column gives the label away
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|no|nr|index|key|row|uid|serial)$)|[a-z]I[dD]$")


def is_identifier(name: str, numbers: Floats, clients: Ints) -> bool:
    """Whether these are whole numbers that a client never repeats, and that count rows or are named an id."""
    if len(numbers) < _FEWEST_ROWS or not (numbers == np.round(numbers)).all():
        return False
    if len(np.unique(head := numbers[:_SAMPLE_ROWS][clients[:_SAMPLE_ROWS] == clients[0]])) < 0.99 * len(head):
        return False
    order = np.lexsort([numbers, clients])
    if ((np.diff(numbers[order]) == 0) & (np.diff(clients[order]) == 0)).mean() > 0.01:
        return False
    distinct = np.unique(numbers)
    counts_rows = len(distinct) >= _FEWEST_ROWS and (np.diff(distinct) == 1).mean() > 0.8
    return bool(counts_rows or _ID_NAME.search(name))


def leak_strength(values: Floats | Ints, labels: Ints) -> float | None:
    """The mean recall of predicting the label from this column alone, if that is nearly perfect.

    Half of the rows give each value's commonest class, and the others take that of the nearest value.
    """
    if len(labels) < _FEWEST_ROWS:
        return None
    rows = np.random.default_rng(0).choice(len(labels), min(len(labels), _SAMPLE_ROWS), replace=False)
    x, y = np.nan_to_num(values[rows].astype(np.float64), nan=-1e35), labels[rows]
    half, classes = len(rows) // 2, int(labels.max()) + 1
    distinct, position = np.unique(x[:half], return_inverse=True)
    votes = np.bincount(position * classes + y[:half], minlength=len(distinct) * classes)
    nearest = np.searchsorted((distinct[1:] + distinct[:-1]) / 2, x[half:])
    right = votes.reshape(-1, classes).argmax(axis=1)[nearest] == y[half:]
    counts = np.bincount(y[half:], minlength=classes)
    judged = counts >= 5
    if judged.sum() < 2:
        return None
    recall = float((np.bincount(y[half:], right, classes)[judged] / counts[judged]).mean())
    return recall if recall >= _LEAK else None
