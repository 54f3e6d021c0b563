"""The digest of a table's samples. Resuming compares it with the stored one, so how it is made never changes."""

import hashlib

import numpy as np
import polars as pl

from driftfed._support.arrays import Ints
from driftfed._support.names import natural_order
from driftfed.streams.tables.deduplication import feature_digests
from driftfed.streams.tables.parsed import ParsedTable
from driftfed.streams.tables.rows import codes_among
from driftfed.streams.transforms.base import field_of
from driftfed.streams.transforms.categories import Categories
from driftfed.streams.transforms.numbers import as_matrix

_CHUNK_ROWS = 50_000


def fingerprint_of(table: ParsedTable, sizes: Ints) -> str:
    """Return the digest of the numbers, the names, the labels, the clients, the steps' sizes and all other features."""
    transforms = table.transforms
    named = [field_of(each.column) for each in transforms.others if isinstance(each, Categories)]
    others = [field_of(each.column) for each in transforms.others if not isinstance(each, Categories)]
    digest = hashlib.blake2b(digest_size=16)
    names: dict[str, set[str]] = {field: set() for field in named}
    for rows in table.labelled:
        for chunk in rows.iter_slices(_CHUNK_ROWS):
            digest.update(as_matrix(chunk, transforms.numbers.columns).tobytes(order="C"))
        for field in named:
            names[field].update(rows[field].drop_nulls().unique())
    in_order = {field: pl.Series(natural_order(names[field]), dtype=pl.String) for field in named}
    for rows in table.labelled if named else ():
        digest.update(np.stack([codes_among(rows[field], in_order[field]) for field in named], axis=1).tobytes())
    for rows in table.labelled:
        labels = rows["label"].to_numpy() if table.classes is None else codes_among(rows["label"], table.classes)
        digest.update(labels.tobytes())
    for rows in table.labelled:
        digest.update(codes_among(rows["client"], table.clients).astype(np.int64).tobytes())
    digest.update(sizes.tobytes())
    for rows in table.labelled if others else ():
        digest.update(feature_digests(rows.select(others)).tobytes())
    return digest.hexdigest()
