"""Which client each row of a table belongs to."""

import os
from collections.abc import Sequence

import numpy as np

from driftfed._support.arrays import Ints
from driftfed._support.names import natural_order
from driftfed.errors import InputError
from driftfed.streams.readers.files import bare_name
from driftfed.streams.readers.table import Table
from driftfed.streams.tables.values import Names


def _file_names(sources: Sequence[str]) -> list[str]:
    """Each file's bare name or, where two are alike, its path from the folder that holds them all."""
    names = [bare_name(source) for source in sources]
    if len(set(names)) == len(names):
        return names
    paths = [os.path.abspath(source) for source in sources]
    return [os.path.relpath(path, os.path.commonpath(paths)) for path in paths]


def clients_by_file(table: Table, least: int = 2) -> Names:
    """One client for each file."""
    if len(table.sources) < least:
        raise InputError("--client-per-file needs more than one file. For a single client, use --clients 1.")
    names = _file_names(table.sources)
    position = {name: code for code, name in enumerate(natural_order(names))}
    return Names(tuple(position), np.repeat([position[name] for name in names], table.sizes))


def clients_in_turn(table: Table, count: int, rows: Ints) -> Names:
    """Deal these rows out in their order."""
    if count > len(rows):
        raise InputError(f"--clients {count} is more than the {len(rows):,} rows.")
    codes = np.full(table.height, -1)
    codes[rows] = np.arange(len(rows)) % count
    return Names(tuple(map(str, range(count))), codes)


def only_placed(clients: Names, rows: Ints) -> Names:
    """Forget the names that none of these rows has, such as that of a row of totals."""
    used = np.unique(clients.codes[rows])
    return Names(tuple(clients.names[code] for code in used.tolist()), np.searchsorted(used, clients.codes))
