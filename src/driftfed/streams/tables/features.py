"""Which columns of a table are features, and how their rows are encoded."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from driftfed._support.arrays import Floats, Ints, bounds_of
from driftfed._support.limits import check_fits
from driftfed.errors import InputError
from driftfed.streams.scaling import Scaler
from driftfed.streams.tables.leakage import is_identifier, leak_strength
from driftfed.streams.parsing.values import Values

MAX_CATEGORIES = 256  # in one column, unless it is named categorical
MAX_FEATURES = 20_000


def feature_names(numbers: tuple[str, ...], categories: dict[str, tuple[str, ...]]) -> tuple[str, ...]:
    """The numeric columns, and then each category."""
    return numbers + tuple(f"{column}={name}" for column, names in categories.items() for name in names)


@dataclass(frozen=True)
class Features:
    """The feature columns of some rows, not yet scaled."""

    number_names: tuple[str, ...]
    numbers: Floats  # (rows, numeric columns); NaN is missing
    categories: dict[str, tuple[str, ...]]
    codes: Ints  # (rows, columns of categories); -1 is missing

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each encoded feature."""
        return feature_names(self.number_names, self.categories)

    def at(self, rows: slice | Ints) -> "Features":
        """Those of some rows."""
        return Features(self.number_names, self.numbers[rows], self.categories, self.codes[rows])

    def encode(self, scaler: Scaler, step: int, rows: slice | Ints) -> Floats:
        """Scaled numbers, then a 0 or 1 for each category. A missing category is all zeros."""
        codes, numeric = self.codes[rows], len(self.number_names)
        starts = numeric + bounds_of(np.array([len(names) for names in self.categories.values()], np.int64))
        check_fits(4 * len(codes) * int(starts[-1]), "One step's features", "Shorten --step, or --drop columns.")
        x = np.zeros((len(codes), starts[-1]), np.float32)
        x[:, :numeric] = scaler(step, self.numbers[rows])
        row, column = np.nonzero(codes >= 0)
        x[row, starts[column] + codes[row, column]] = 1
        return x


def _narrowest(numbers: Floats) -> Floats:
    """In the smallest type that holds them exactly."""
    with np.errstate(over="ignore"):
        narrowed: Iterator[Any] = (numbers.astype(kind) for kind in (np.float16, np.float32))
        return next((narrow for narrow in narrowed if np.array_equal(narrow, numbers, equal_nan=True)), numbers)


def read_features(values: Values, columns: Sequence[str], rows: Ints, labels: Ints, clients: Ints) -> Features:
    """Read these columns at these rows, noting any that is left out or suspect."""
    notes = values.table.notes
    numbers: dict[str, Floats] = {}
    categories: dict[str, tuple[str, ...]] = {}
    codes: list[Ints] = []
    for column in columns:
        drop = f"Leave it out with --drop {column!r}."
        read: Floats | Ints
        if (parsed := values.numbers(column)) is not None:
            read = parsed[rows]
            numbers[column] = _narrowest(read)
            if is_identifier(column, read, clients):
                notes.append(f"{column!r} looks like an identifier: it numbers the rows and describes none. {drop}")
                continue
        else:
            distinct = values.text(column).n_unique()
            unique = distinct > max(30, 0.9 * values.table.height)
            if column not in values.categorical and (unique or distinct > MAX_CATEGORIES):
                kind = "an identifier" if unique else "an identifier, a date or free text"
                notes.append(
                    f"{column!r} is left out: with {distinct:,} different values it looks like {kind}. "
                    f"To use it as categories, pass --categorical {column!r}."
                )
                continue
            categories[column], all_codes = values.names(column)
            codes.append(read := all_codes[rows])
        if (recall := leak_strength(read, labels)) is not None:
            notes.append(
                f"{column!r} gives the label away: alone, it predicts it {recall:.1%} of the time. "
                f"Is it known before the label is? If not, the scores mean nothing. {drop}"
            )
    width = len(numbers) + sum(map(len, categories.values()))
    if not width:
        raise InputError(" ".join(["No column is left to predict the label from.", *notes]))
    if width > MAX_FEATURES:
        raise InputError(
            f"The columns make {width:,} features; the limit is {MAX_FEATURES:,}. Use --drop or --features."
        )
    return Features(
        tuple(numbers),
        np.stack(list(numbers.values()), axis=1, dtype=np.result_type(np.float32, *numbers.values()))
        if numbers
        else np.zeros((len(rows), 0)),
        categories,
        np.stack(codes, axis=1) if codes else np.zeros((len(rows), 0), np.int32),
    )


def image_paths(values: Values, column: str, rows: Ints) -> list[str]:
    """The files that these rows name. A relative path starts at the folder of the table's own file."""
    table, names = values.table, values.text(column).gather(rows)
    if names.null_count():
        raise InputError(f"{table.where(int(rows[names.is_null().arg_true()[0]]))}: {column!r} names no image.")
    folders = [os.path.dirname(os.path.abspath(source)) for source in table.sources]
    files = np.repeat(np.arange(len(folders)), table.sizes)[rows].tolist()
    return [os.path.join(folders[file], name.replace("\\", "/")) for file, name in zip(files, names, strict=True)]
