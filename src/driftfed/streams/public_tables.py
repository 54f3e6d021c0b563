"""Reading Electricity and CoverType from the user's folder of data, and checking that they are the published files."""

import zlib
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from driftfed.errors import InputError, counted, listing
from driftfed.streams.public import Folder, checking, public_file
from driftfed.streams.readers.files import read_files
from driftfed.streams.readers.table import Table


class _Published(NamedTuple):
    """These are the facts by which a published table is known. Its last column has the labels."""

    file: str
    columns: int
    class_counts: dict[str, int]
    label_checksum: int  # the CRC-32 of the labels in their order, joined by commas
    normalised: tuple[int, ...] = ()  # the positions of the columns that run from 0 to 1


_PUBLISHED = {
    "electricity": _Published(
        file="elecNormNew.arff",
        columns=9,
        class_counts={"DOWN": 26_075, "UP": 19_237},
        label_checksum=3_317_846_430,
        normalised=(0, 2, 3, 4, 5, 6, 7),
    ),
    "covertype": _Published(
        file="covtype.data",
        columns=55,
        class_counts={"1": 211_840, "2": 283_301, "3": 35_754, "4": 2747, "5": 9493, "6": 17_367, "7": 20_510},
        label_checksum=4_005_370_390,
    ),
}


class PublicTable(NamedTuple):
    """A public table holds each row's features as they are written in the file, and the name of its class."""

    x: NDArray[np.float64]
    labels: NDArray[np.str_]


def public_table(data: Folder, name: str) -> PublicTable:
    """Read a table, which must be whole and in its published order, since that order is its time."""
    published = _PUBLISHED[name]
    path = public_file(data, f"{name}/{published.file}")
    with checking(name, path):
        table = read_files([path], header=None, label="-1")
        _check_shape(table, published)
        *features, label = table.columns.values()
        labels = label.cast(pl.String).fill_null("")
        _check_labels(labels, published)
        x = np.column_stack([_numbers(table, column) for column in features])
        for position in published.normalised:
            if x[:, position].min() < 0 or x[:, position].max() > 1:
                raise InputError(
                    f"Its column {features[position].name!r} does not lie between 0 and 1, "
                    "so it is not the normalised version."
                )
    return PublicTable(x, labels.to_numpy().astype(str))


def _check_shape(table: Table, published: _Published) -> None:
    columns = len(table.columns)
    if columns != published.columns:
        raise InputError(f"It has {counted(columns, 'column')}, not {published.columns}.")
    rows = sum(published.class_counts.values())
    if table.height < rows:
        raise InputError(f"It is cut short: it has {table.height:,} of the {rows:,} rows.")
    if table.height > rows:
        raise InputError(f"It has {table.height:,} rows, not {rows:,}.")


def _check_labels(labels: pl.Series, published: _Published) -> None:
    counts = dict(labels.alias("label").value_counts().rows())
    if counts.keys() != published.class_counts.keys():
        found = listing(map(repr, sorted(counts)))
        raise InputError(f"Its classes are {found}, not {listing(map(repr, published.class_counts))}.")
    for label, count in published.class_counts.items():
        if counts[label] != count:
            raise InputError(f"It has {counted(counts[label], 'row')} of the class {label!r}, not {count:,}.")
    if zlib.crc32(",".join(labels).encode()) != published.label_checksum:
        raise InputError("Its rows are not in the published order, which is what makes them drift.")


def _numbers(table: Table, column: pl.Series) -> NDArray[np.float64]:
    """Return a column as numbers. One that ARFF declares as categories is read by their names."""
    written = column if column.dtype.is_numeric() else column.cast(pl.String)
    numbers = written.cast(pl.Float64, strict=False).to_numpy()
    faulty = np.flatnonzero(~np.isfinite(numbers))
    if len(faulty):
        raise InputError(f"The column {column.name!r} has no number at {table.where(int(faulty[0]))}.")
    return numbers
