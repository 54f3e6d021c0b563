"""Telling numbers that name or count rows from numbers that measure something."""

import re

import numpy as np

from driftfed._support.arrays import Floats, Ints

_ID_WORDS = {"id", "uid", "uuid", "guid", "rowid"}
# These words may also name a measurement, as in "price index", so they count only if no value repeats.
_NUMBERING_WORDS = {
    *("no", "nr", "num", "number", "index", "idx", "key", "pk", "row", "rownum", "line", "serial", "seq", "sequence"),
    *("record", "rec", "ref", "reference", "case", "entry", "order", "ticket", "code"),
}
_UNNAMED = re.compile(r"|Unnamed: 0(\.\d+)?|column_0|\.\.\.1|__index_level_0__|level_0")
_TIME_WORDS = {"year", "quarter", "month", "week", "day", "date", "hour", "minute", "time", "timestamp", "step", "age"}

_FEWEST_ROWS = 10
_FEWEST_IDS = 30  # A column with fewer different ids than this works as categories.
_FEWEST_NEIGHBOURS = 20
_MOST_REPEATS = 0.05  # A few rows may be there twice.


def is_numbering(name: str, numbers: Floats, clients: Ints) -> bool:
    """Return whether these are whole numbers that identify rows, in the whole table or within each client.

    The rows should be consecutive ones. Missing values are NaN.
    """
    present = np.isfinite(numbers)
    numbers = numbers[present].astype(np.float64)
    if len(numbers) < _FEWEST_ROWS or not np.array_equal(numbers, np.round(numbers)):
        return False
    words = _words_of(name)
    last_word = words[-1] if words else ""
    gaps = np.diff(np.sort(numbers))
    distinct = np.count_nonzero(gaps) + 1
    if last_word in _ID_WORDS and distinct >= _FEWEST_IDS:
        return True
    if last_word in _TIME_WORDS or distinct < _FEWEST_ROWS:
        return False
    client_gaps = _gaps_within_clients(numbers, clients[present])
    if _is_drawn_without_replacement(gaps):
        return True
    if distinct >= _FEWEST_NEIGHBOURS and _is_drawn_without_replacement(client_gaps):
        return True
    if last_word not in _ID_WORDS | _NUMBERING_WORDS and not _UNNAMED.fullmatch(name):
        return False
    return _seldom_repeats(gaps) or _seldom_repeats(client_gaps)


def _words_of(name: str) -> list[str]:
    """Split a name such as ``patientID`` or ``record_no.`` into words in lower case."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _gaps_within_clients(numbers: Floats, clients: Ints) -> Floats:
    """Return the differences between each client's neighbouring values."""
    order = np.lexsort([numbers, clients])
    return np.diff(numbers[order])[np.diff(clients[order]) == 0]


def _seldom_repeats(gaps: Floats) -> bool:
    return len(gaps) + 1 >= _FEWEST_ROWS and bool((gaps == 0).mean() <= _MOST_REPEATS)


def _is_drawn_without_replacement(gaps: Floats) -> bool:
    """Return whether values with these gaps are too close together for none to repeat by chance.

    Among measurements, two equal values are about half as common as two that are the smallest unit apart. Ids have
    many such neighbours and no repeats, also when they are shuffled, skip numbers, or go up in tens.
    """
    if not gaps.any():
        return False
    neighbours = np.count_nonzero(gaps == gaps[gaps > 0].min())
    return bool(neighbours >= _FEWEST_NEIGHBOURS and np.count_nonzero(gaps == 0) <= _MOST_REPEATS * neighbours)
