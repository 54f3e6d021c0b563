"""Columns that would make a comparison meaningless: identifiers, and the label in disguise.

These checks look at the whole table, so they only warn. They change no prediction.

The main check counts runs (Wald and Wolfowitz, 1940). With n rows sorted by a column, of which m are of some class,
chance has about 2 m (n - m) / n pairs of neighbours with one row in that class and one outside it. A column that gives
the class away has next to none of these *changes*. Nothing is fitted, so small clients cannot be overfitted. Each class
is judged against all the others, so it may be rare, or the only one that is given away.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from driftfed._support.arrays import Flags, Floats, Ints, run_bounds
from driftfed.streams.tables.identifiers import is_numbering

_CANDIDATE_ROWS = 500_000  # A longer table is thinned before its rows are counted and sampled.
CHECKED_ROWS = 12_000
_CLIENT_ROWS = 100  # Clients are left out rather than sampled more thinly than this.
_RARE_CLASS_ROWS = 300  # A rare class is sampled up to this many rows,
_ALL_RARE_ROWS = 3_000  # and all of them together up to this many.

_FEWEST_CLASS_ROWS = 5
_LEAST_INFORMATION = 32.0  # In nats: 46 rows of two even classes, or 10 rows of a class among 100.
_MOST_CHANGES = 0.06  # As a share of those that chance gives. Two even classes are then 98% to 99% right.
_MOST_OF_CLIENT_ERROR = 0.25  # A leak must leave no more than this share of the error that knowing the client leaves.
_VALUE_ACCURACY = 0.98  # The balanced accuracy at which a column of few values gives a class away.
_EMPTINESS_ACCURACY = 0.95  # Being empty seldom says this much for an honest reason.
_LEAST_PRECISION = 0.8  # With many classes, balanced accuracy alone is too easy to reach.
_MOST_VALUES = 50  # A column has few values if it has at most this many.
_LEAST_PAIRED = 2 / 3  # Categories are judged only if this share of a class's rows has a neighbour of equal value.
_LEAST_CLIENT_CHANGES = 8.0  # A client at which chance gives fewer changes is too small, or too nearly constant.
_NEAR_MISS = 4  # A client with so few changes is always chosen, lest only the luckiest small ones be judged.


class _ClientRule(NamedTuple):
    """When a column counts as a leak within clients. Shares are of the changes that chance gives.

    The clients are chosen loosely and then judged together strictly, so a few lucky ones do not count.
    """

    chosen_share: float
    joint_share: float
    least_chance_changes: float


_CLIENT_RULES = (
    _ClientRule(0.4, 0.04, 40),  # The column leaks at some clients, and says little at any others.
    _ClientRule(0.1, 0.02, 150),  # It leaks at some, and is a strong predictor at the others.
)


class _Strata(NamedTuple):
    """A division of the sampled rows into groups, and of each group into one stratum for each class in it."""

    group_of_row: Ints
    stratum_of_row: Ints
    group: Ints
    label: Ints


class _Sample(NamedTuple):
    """The rows that are checked. They are shuffled, so that rows of equal value are in no meaningful order."""

    rows: Ints
    y: Ints
    classes: int
    pooled: _Strata
    by_client: _Strata
    in_time: Ints  # This order sorts the sample by client, and then by time.


class _Runs(NamedTuple):
    """For each stratum, the changes between it and the rest of its group, and the number that chance gives."""

    changes: Ints
    borders: Ints  # Even an exact leak has these changes, where a class begins and ends on a scale.
    by_chance: Floats
    judged: Flags


def leak_notes(numbers: Mapping[str, Floats], categories: Mapping[str, Ints], y: Ints, clients: Ints) -> list[str]:
    """Return a warning for each column that identifies rows, or that all but gives the label away.

    Every array has an entry for each labelled row, in order of step. A missing number is NaN, and a missing category
    is -1. A fixed sample of rows is checked, so a long table costs little more than a short one.
    """
    if len(y) == 0:
        return []
    sample = _sample(y, clients)
    notes = []
    for name, column in [*numbers.items(), *categories.items()]:
        drop = f"Leave it out with --drop {name!r}."
        ordered = name in numbers
        if ordered and is_numbering(name, numbers[name][:CHECKED_ROWS], clients[:CHECKED_ROWS]):
            notes.append(f"{name!r} looks like an identifier: it numbers the rows and describes none. {drop}")
            continue
        values = column[sample.rows]
        filled = ~np.isnan(values) if ordered else values >= 0
        finding = _emptiness_finding(sample, filled) or _value_finding(sample, values, filled, ordered)
        if finding:
            notes.append(
                f"{name!r} gives the label away: {finding}. "
                f"Is it known before the label is? If not, the scores mean nothing. {drop}"
            )
    return notes


def _sample(y: Ints, clients: Ints) -> _Sample:
    """Draw the rows to check, and divide them by class, and by client and class."""
    rows = _sampled_rows(y, clients)
    labels, y = np.unique(y[rows], return_inverse=True)
    _, owners, sizes = np.unique(clients[rows], return_inverse=True, return_counts=True)
    owners[sizes[owners] == 1] = len(sizes)  # A client of one row says nothing alone, so all of those are one group.
    pooled = _strata(np.zeros_like(y), y, len(labels))
    by_client = _strata(owners, y, len(labels))
    return _Sample(rows, y, len(labels), pooled, by_client, np.lexsort([rows, owners]))


def _sampled_rows(y: Ints, clients: Ints) -> Ints:
    """Draw about equally many rows from each client, and more from rare classes, in a random order."""
    random = np.random.default_rng(0)
    if len(y) <= CHECKED_ROWS:
        return random.permutation(len(y))
    stride = -(-len(y) // _CANDIDATE_ROWS)
    rows = np.arange(0, len(y) - stride + 1, stride)
    rows += random.integers(stride, size=len(rows))
    y = y[rows]
    clients = clients[rows]

    sizes = np.bincount(clients)
    quota = max(_CLIENT_ROWS, CHECKED_ROWS // int(np.count_nonzero(sizes)))
    turn = random.permutation(len(sizes))
    chosen = np.zeros(len(sizes), np.bool_)
    chosen[turn] = np.cumsum(np.minimum(sizes, quota)[turn]) <= CHECKED_ROWS
    eligible = chosen[clients]

    class_sizes = np.bincount(y, eligible)
    class_quota = min(_RARE_CLASS_ROWS, _ALL_RARE_ROWS / int(np.count_nonzero(class_sizes)))
    client_chance = quota / np.maximum(sizes, 1)
    class_chance = class_quota / np.maximum(class_sizes, 1)
    drawn = random.random(len(rows)) < np.maximum(client_chance[clients], class_chance[y])
    return random.permutation(rows[eligible & drawn])


def _strata(groups: Ints, y: Ints, classes: int) -> _Strata:
    keys, stratum_of_row = np.unique(groups * classes + y, return_inverse=True)
    return _Strata(groups.astype(np.int16), stratum_of_row, keys // classes, keys % classes)


def _emptiness_finding(sample: _Sample, filled: Flags) -> str | None:
    """Say how a column's being empty gives the label away, if it does."""
    if filled.all() or not filled.any():
        return None
    order = np.argsort(filled, kind="stable")
    if _few_values_predict(sample, filled.astype(np.intp), order, _EMPTINESS_ACCURACY):
        return "whether it is empty all but settles whether a row has one of the label's values"
    runs = _runs(sample.by_client, _by_client(sample, order), filled)
    if _leaks_within_clients(sample, runs):
        return "at some or all of the clients, whether it is empty all but settles the label"
    return None


def _value_finding(sample: _Sample, values: NDArray[Any], filled: Flags, ordered: bool) -> str | None:
    """Say how a column's values give the label away, if they do. Numbers are ``ordered``, and categories are not."""
    order = np.flatnonzero(filled)
    order = order[np.argsort(values[order], kind="stable")]
    if len(order) == 0:
        return None
    ranks = np.zeros(len(values), np.intp)
    ranks[order[1:]] = np.cumsum(values[order[1:]] != values[order[:-1]])
    few_values = ranks.max() < _MOST_VALUES
    alone = "alone, it all but settles whether a row has one of the label's values"
    if few_values and _few_values_predict(sample, ranks, order, _VALUE_ACCURACY):
        return alone

    # Numbers are read as lying on a scale, and also as categories if there are few of them.
    readings: list[Ints | None] = [None] if ordered else []
    if few_values or not ordered:
        readings.append(ranks)
    client_order = _by_client(sample, order)
    for codes in readings:
        client_runs = _runs(sample.by_client, client_order, codes)
        if _leaks_alone(sample, order, _runs(sample.pooled, order, codes), client_runs):
            return alone
        if _leaks_within_clients(sample, client_runs) and not _is_clock(sample, ranks, filled):
            return "at some or all of the clients, it all but settles the label once the client is known"
    return None


def _by_client(sample: _Sample, order: Ints) -> Ints:
    """Sort these rows by client, keeping their order within each."""
    return order[np.argsort(sample.by_client.group_of_row[order], kind="stable")]


def _runs(strata: _Strata, order: Ints, codes: Ints | Flags | None) -> _Runs:
    """Count the changes between neighbours in one group. With ``codes``, neighbours must also have the same code."""
    paired = np.diff(strata.group_of_row[order]) == 0
    if codes is not None:
        paired &= np.diff(codes[order]) == 0
    in_order = strata.stratum_of_row[order]
    left = in_order[:-1][paired]
    right = in_order[1:][paired]
    count = len(strata.label)
    changed = left != right
    changes = np.bincount(left[changed], minlength=count) + np.bincount(right[changed], minlength=count)
    ends = np.bincount(left, minlength=count) + np.bincount(right, minlength=count)
    group_ends = np.bincount(strata.group, ends)[strata.group]
    by_chance = ends * (1 - ends / np.maximum(group_ends, 1))
    judged = ends / 2 >= _LEAST_PAIRED * np.bincount(in_order, minlength=count)
    borders = _borders(strata, in_order) if codes is None else np.zeros_like(changes)
    return _Runs(changes, borders, by_chance, judged)


def _borders(strata: _Strata, in_order: Ints) -> Ints:
    """Return the changes that each stratum would have as one run: two, or one if it is at an end of its group."""
    bounds = run_bounds(strata.group[in_order])
    borders = np.full(len(strata.label), 2)
    borders[in_order[bounds[:-1]]] = 1
    borders[in_order[bounds[1:] - 1]] = 1
    return borders


def _strictness(sample: _Sample) -> float:
    """Return the factor on the changes allowed. An honest column often sets one of many classes well apart."""
    return 1.0 if sample.classes == 2 else 0.5


def _leaks_alone(sample: _Sample, order: Ints, runs: _Runs, client_runs: _Runs) -> bool:
    """Return whether some class has next to no changes in all rows together, and not thanks to the clients."""
    by_chance_at_clients = np.bincount(sample.by_client.label, client_runs.by_chance, sample.classes)
    few_changes = runs.changes <= np.maximum(_strictness(sample) * _MOST_CHANGES * runs.by_chance, runs.borders)
    beyond_clients = runs.changes <= _MOST_OF_CLIENT_ERROR * by_chance_at_clients
    leaking = runs.judged & few_changes & beyond_clients
    return bool(leaking.any() and (leaking & _uncertain_classes(sample, order)).any())


def _leaks_within_clients(sample: _Sample, runs: _Runs) -> bool:
    """Return whether some class has next to no changes within several clients, or within one large one."""
    changes = np.maximum(runs.changes - runs.borders, 0)
    judged = runs.judged & (runs.by_chance >= _LEAST_CLIENT_CHANGES)
    for rule in _CLIENT_RULES:
        chosen = judged & (changes <= np.maximum(rule.chosen_share * runs.by_chance, _NEAR_MISS))
        joint_changes = np.bincount(sample.by_client.label, chosen * changes)
        joint_by_chance = np.bincount(sample.by_client.label, chosen * runs.by_chance)
        enough = joint_by_chance >= rule.least_chance_changes
        if (enough & (joint_changes <= _strictness(sample) * rule.joint_share * joint_by_chance)).any():
            return True
    return False


def _few_values_predict(sample: _Sample, codes: Ints, rows: Ints, least_accuracy: float) -> bool:
    """Return whether each value's commonest class predicts some class this well, in balanced accuracy.

    Counting runs would miss a rare class for which a flag is set, along with a few of the other rows. A row has no
    vote on its own class.
    """
    cells = codes[rows] * sample.classes + sample.y[rows]
    inside = np.bincount(cells, minlength=(codes.max() + 1) * sample.classes).reshape(-1, sample.classes)
    outside = inside.sum(axis=1, keepdims=True) - inside
    hits = (inside * (inside - 1 > outside)).sum(axis=0)
    false_alarms = (outside * (inside > outside - 1)).sum(axis=0)
    sizes = inside.sum(axis=0)
    accuracy = (hits / np.maximum(sizes, 1) + 1 - false_alarms / np.maximum(len(rows) - sizes, 1)) / 2
    leaking = accuracy >= least_accuracy
    if sample.classes > 2:
        leaking &= hits >= _LEAST_PRECISION * (hits + false_alarms)
    if not leaking.any():
        return False
    inside_client, outside_client = _client_counts(sample, rows)
    client_errors = np.bincount(sample.by_client.label, np.minimum(inside_client, outside_client))
    beyond_clients = sizes - hits + false_alarms < client_errors
    return bool((leaking & beyond_clients & _uncertain_classes(sample, rows)).any())


def _client_counts(sample: _Sample, rows: Ints) -> tuple[Ints, Ints]:
    """Return how many of these rows are in each client's stratum, and how many are in that client's other strata."""
    strata = sample.by_client
    inside = np.bincount(strata.stratum_of_row[rows], minlength=len(strata.label))
    return inside, np.bincount(strata.group, inside).astype(np.intp)[strata.group] - inside


def _uncertain_classes(sample: _Sample, rows: Ints) -> Flags:
    """Return which classes are so uncertain in these rows, given the client, that luck cannot predict them."""
    from scipy.special import entr

    inside, outside = _client_counts(sample, rows)
    information = entr(inside) + entr(outside) - entr(inside + outside)  # This is n times the binary entropy.
    minority = np.bincount(sample.by_client.label, np.minimum(inside, outside))
    return (np.bincount(sample.by_client.label, information) >= _LEAST_INFORMATION) & (minority >= _FEWEST_CLASS_ROWS)


def _is_clock(sample: _Sample, ranks: Ints, filled: Flags) -> bool:
    """Return whether a column never falls over time at any client. It then tells only that a label has drifted."""
    order = sample.in_time[filled[sample.in_time]]
    same_client = np.diff(sample.by_client.group_of_row[order]) == 0
    return bool((np.diff(ranks[order])[same_client] >= 0).all())
