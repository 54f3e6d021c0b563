"""The transform of a column of names: one-hot while they are few, and hashed into a bounded width beyond that."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
import polars as pl
from scipy import sparse

from driftfed._support.arrays import Floats, Ints
from driftfed._support.names import name_key, plain_number
from driftfed._support.randomness import digest
from driftfed.streams.parsing.values import FEW_ROWS, MISSING, Names, Values
from driftfed.streams.transforms.base import (
    Block,
    Chosen,
    ColumnTransform,
    Encoder,
    Feature,
    Fit,
    Period,
    field_of,
    rows_in,
)
from driftfed.streams.transforms.vocabulary import Vocabulary, arrivals, first_occurrences

MAX_ONE_HOT = 256  # names in a column
BUCKETS = 2048  # for a column that shows many names in the warm-up
OVERFLOW_BUCKETS = 256  # for the names that come once the one-hot features are used up
_SEVERAL_NAMES = 64
_HASHES = 2  # buckets for each name, so that two names seldom share all of theirs


class Categories(ColumnTransform):
    """Each of the first 256 names is a feature of 0 or 1, from the step at which it first occurs.

    Any other name adds 1 or -1 to two of some further features, which a hash of the name picks (Weinberger et al.,
    ICML 2009). A column that shows many names in the warm-up is hashed as a whole. A missing name is all zeros.
    """

    kind: Literal["categories"] = "categories"
    as_written: bool = False  # whether letter case and spacing tell names apart
    na_is_name: bool = False  # whether NA and the like are names, and not missing values
    vocabulary: Vocabulary = Vocabulary()
    buckets: int = 0
    buckets_since: int = 0

    @property
    def is_sparse(self) -> bool:
        return self.buckets > OVERFLOW_BUCKETS

    def read(self, values: Values, column: str) -> pl.Series:
        return read_names(values, column, () if self.na_is_name else MISSING, self.vocabulary.names)

    def summarise(self, rows: pl.DataFrame, request: Any) -> Any:
        field = field_of(self.column)
        warm_up = rows_in(rows, 0, request["warm_up"])[field]
        return {"names": first_occurrences(rows, field, request), "values in the warm-up": warm_up.count()}

    def fit(self, period: Period) -> Fit[Self]:
        if self.buckets:
            return self
        room = max(MAX_ONE_HOT - len(self.vocabulary.names), 0)
        answers = yield self.vocabulary.request(period, limit=room + 1) | {"warm_up": period.warm_up}
        new = arrivals([answer["names"] for answer in answers], period, self.as_written)

        # Where most of the warm-up's rows bring a new name, many more are to come.
        in_warm_up = sum(arrival.since == 0 for arrival in new)
        values = sum(answer["values in the warm-up"] for answer in answers)
        if in_warm_up > min(MAX_ONE_HOT, max(_SEVERAL_NAMES, values / 2)):
            return self.replace(buckets=BUCKETS)
        fitted = self.replace(vocabulary=self.vocabulary.extended(new[:room]))
        return fitted.replace(buckets=OVERFLOW_BUCKETS, buckets_since=new[room].since) if len(new) > room else fitted

    def features(self) -> list[Feature]:
        vocabulary = self.vocabulary
        one_hot = zip(vocabulary.names, vocabulary.since, strict=True)
        hashed = [Feature(f"{self.column}#{bucket}", self.buckets_since) for bucket in range(self.buckets)]
        return [Feature(f"{self.column}={name}", since) for name, since in one_hot] + hashed

    def encoder(self, rows: pl.DataFrame) -> Encoder:
        distinct, codes = _coded(rows[field_of(self.column)].cast(pl.String))
        positions, values = self._entries(distinct)
        width = len(self.vocabulary.names) + self.buckets

        def encode(chosen: Chosen, step: int) -> Block:
            of_rows = codes[chosen]
            row, entry = np.nonzero(values[of_rows])
            where = row, positions[of_rows[row], entry]
            if self.is_sparse:
                return sparse.csr_array((values[of_rows[row], entry], where), (len(of_rows), width))
            block = np.zeros((len(of_rows), width), np.float32)
            block[where] = values[of_rows[row], entry]
            return block

        return encode

    def unknown_names(self, rows: pl.DataFrame) -> list[str]:
        """Return the names in these rows that have no feature, and so count as missing."""
        if self.buckets:
            return []
        return [name for name in _distinct(rows[field_of(self.column)]) if name not in self.vocabulary.names]

    def _entries(self, names: list[str]) -> tuple[Ints, Floats]:
        """Return the features that each name sets, and their values. A last row of zeros is for a missing name."""
        one_hot = {name: position for position, name in enumerate(self.vocabulary.names)}
        positions = np.zeros((len(names) + 1, _HASHES), np.int32)
        values = np.zeros((len(names) + 1, _HASHES), np.float32)
        share = self.buckets // _HASHES  # each hash has buckets of its own
        for row, name in enumerate(names):
            if name in one_hot:
                positions[row, 0] = one_hot[name]
                values[row, 0] = 1
            elif self.buckets:
                key = (plain_number(name) or name) if self.as_written else name_key(name, truth=False)
                for index in range(_HASHES):
                    bits, is_negative = divmod(digest(key, index), 2)
                    positions[row, index] = len(one_hot) + index * share + bits % share
                    values[row, index] = -1 if is_negative else 1
        return positions, values


def _distinct(names: pl.Series) -> list[str]:
    """Return the distinct names, in the order in which they first occur."""
    shortened = names if len(names) <= FEW_ROWS else names.unique(maintain_order=True)
    return [name for name in dict.fromkeys(shortened.to_list()) if name is not None]


def _coded(names: pl.Series) -> tuple[list[str], Ints]:
    """Return the distinct names, and each row's position among them. A missing name comes after the last."""
    distinct = _distinct(names)
    if len(names) <= FEW_ROWS:
        position = {name: code for code, name in enumerate([*distinct, None])}
        return distinct, np.array([position[name] for name in names.to_list()], np.int32)
    return distinct, names.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32).fill_null(len(distinct)).to_numpy()


def read_names(values: Values, column: str, missing: Sequence[str], known: Sequence[str]) -> pl.Series:
    """Return each row's name in the spelling that is known from earlier rows, or null where it has none."""
    if values.are_known(column, known):
        return values.series(column)
    return as_series(values.names(column, missing, known))


def as_series(names: Names) -> pl.Series:
    """Return each row's name, null where it has none."""
    return pl.Series([*names.names, None], dtype=pl.String).gather(names.codes)  # The code -1 takes the last.
