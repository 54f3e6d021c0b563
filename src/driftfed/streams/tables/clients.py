"""Which client each row of a table belongs to."""

import difflib
import os
from collections.abc import Callable, Sequence

import numpy as np

from driftfed._support.arrays import Ints
from driftfed._support.limits import MAX_CLIENTS
from driftfed._support.names import natural_order
from driftfed.errors import InputError, listing
from driftfed.streams.parsing.values import Names
from driftfed.streams.readers.files import bare_name
from driftfed.streams.readers.table import Table

_MANY_ROWS = 10  # where the typical client has so many, a client of one row is likely a mistake


def _file_names(sources: Sequence[str]) -> list[str]:
    """Return each file's bare name or, where two are alike, its path from the folder that holds them all."""
    names = [bare_name(source) for source in sources]
    if len(set(names)) == len(names):
        return names
    paths = [os.path.abspath(source) for source in sources]
    return [os.path.relpath(path, os.path.commonpath(paths)) for path in paths]


def clients_by_file(table: Table, least: int = 2) -> Names:
    """Make a client of each file."""
    if len(table.sources) < least:
        raise InputError("--client-per-file needs more than one file. For a single client, use --clients 1.")
    names = _file_names(table.sources)
    position = {name: code for code, name in enumerate(natural_order(names))}
    return Names(tuple(position), np.repeat([position[name] for name in names], table.sizes))


def too_many_clients(count: int, rows: int) -> InputError:
    """Build the error for dealing rows to more clients than there are rows."""
    return InputError(f"--clients {count} is more than the {rows:,} rows.")


def check_client_count(count: int) -> None:
    """Refuse more clients than the limit."""
    if count > MAX_CLIENTS:
        raise InputError(f"There would be {count:,} clients; the limit is {MAX_CLIENTS:,}.")


def clients_in_turn(table: Table, count: int, rows: Ints) -> Names:
    """Deal these rows out in their order."""
    if count > len(rows):
        raise too_many_clients(count, len(rows))
    codes = np.full(table.height, -1)
    codes[rows] = np.arange(len(rows)) % count
    return Names(tuple(map(str, range(count))), codes)


def note_lone_rows(table: Table, clients: Names, rows: Ints) -> None:
    """Note the clients that have only one of these rows, where the others have many."""
    codes = clients.codes[rows]
    counts = np.bincount(codes, minlength=len(clients.names))
    table.notes.extend(lone_rows_notes(clients.names, counts, lambda code: table.where(int(rows[codes == code][0]))))


def lone_rows_notes(clients: Sequence[str], counts: Ints, where: Callable[[int], str]) -> list[str]:
    """Return the note of `note_lone_rows`, given each client's rows and the function that finds a client's row."""
    lone = np.flatnonzero(counts == 1).tolist()
    others = counts[counts > 1]
    if not lone or not len(others) or np.median(others) < _MANY_ROWS:
        return []
    names = [clients[code] for code in lone]
    usual = [name for name, count in zip(clients, counts, strict=True) if count > 1]
    nearest = difflib.get_close_matches(names[0], usual, n=1, cutoff=0.5)
    meant = f" (for {nearest[0]!r})" if nearest else ""
    return [
        f"{'A client has' if len(lone) == 1 else 'Some clients have'} only one row: {listing(map(repr, names), 5)}, "
        f"at {where(lone[0])}. Is it a misspelt name{meant}, or a row of totals?"
    ]


def only_placed(clients: Names, rows: Ints) -> Names:
    """Forget the names that none of these rows has, such as that of a row of totals."""
    used = np.unique(clients.codes[rows])
    return Names(tuple(clients.names[code] for code in used.tolist()), np.searchsorted(used, clients.codes))
