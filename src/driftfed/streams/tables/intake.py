"""Sorting an update's rows into new ones, repeats and revisions, and adding them to the append state."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from driftfed._support.arrays import Flags
from driftfed.errors import InputError, counted
from driftfed.streams.tables.append_state import AppendState
from driftfed.streams.tables.columns import parse_column
from driftfed.streams.tables.deduplication import KNOWN_ROWS, row_digests, seen_before
from driftfed.streams.tables.format_1 import format_1_digests
from driftfed.streams.tables.later import LaterTable
from driftfed.streams.tables.revisions import revise, with_new_ids
from driftfed.streams.tables.rows import IS_LABELLED, feature_fields, joined, last_of_each_id
from driftfed.streams.transforms.base import field_of

RowFilter = Callable[[pl.DataFrame], pl.DataFrame]


@dataclass
class Intake:
    """An update's rows, taken in. The new ones are in ``new``, and have yet to join the state's."""

    state: AppendState
    new: pl.DataFrame
    repeated: int = 0
    unplaced: int = 0  # rows with no client or no time
    labelled: int = 0  # stored rows whose label has now come
    corrected: int = 0
    ignored: int = 0  # corrections that ``min_rows`` rules out


def take_in(later: LaterTable, state: AppendState, only_new: RowFilter | None = None) -> Intake:
    """Parse a table, and set its rows against those that the run has had.

    A site's files hold its earlier rows too. It gives ``only_new``, which picks among the parsed rows of unknown id.
    """
    table = later.table
    layout = later.layout
    if only_new is None:
        state = _with_table_digest(state, later)
    if not layout.id:
        later.column(layout.label.column)
    later, state = _with_awakened_columns(later, state)

    labels = later.labels()
    ids = later.ids()
    counts = last_of_each_id(ids, labels.is_not_null().to_numpy()) if layout.id else np.ones(table.height, np.bool_)
    is_known = ids.is_in(state.ids["id"].implode()).fill_null(False).to_numpy()
    is_new = counts & ~is_known
    if (
        layout.id
        and is_new.any()
        and not any(map(later.has, later.transforms.used_columns() or later.transforms.columns))
    ):
        row = int(is_new.argmax())
        raise InputError(
            f"{table.where(row)}: the run has no row with the id {ids[row]!r}. Correct the id or, if the row is new, "
            "give its other columns too."
        )
    parsed = _parse_features(later, are_needed=bool(is_new.any())).with_columns(labels, ids)

    intake = Intake(state, joined([]))
    if (again := counts & is_known).any():
        revisions = parsed.filter(again).join(_places_if_given(later, again), "row", how="left", maintain_order="left")
        intake.state, intake.labelled, intake.corrected, intake.ignored = revise(state, revisions.drop("row"), layout)
    if intake.ignored:
        table.notes.append(
            f"Not corrected, since no two replies may differ by a single row: {counted(intake.ignored, 'row')}."
        )
    intake.repeated = int((~is_new).sum()) - intake.labelled - intake.corrected
    if is_new.any():
        places = later.places(is_new, state.placed)
        intake.unplaced = int(is_new.sum()) - places.height
        new = joined([places.join(parsed, "row", maintain_order="left")])
        _add_new(intake, (only_new(new) if only_new else new).drop("row"), later)
    return intake


def _with_table_digest(state: AppendState, later: LaterTable) -> AppendState:
    """Note the digest of a table. One that has come before is refused, unless ids tell its rows apart."""
    digest = hashlib.blake2b(pl.DataFrame(later.table.columns).write_csv().encode(), digest_size=16).hexdigest()
    if not later.layout.id and digest in state.table_digests:
        raise InputError("These very rows have been added before. To have repeats left out row by row, pass --id COL.")
    return replace(state, table_digests=(*state.table_digests, digest))


def _parse_features(later: LaterTable, are_needed: bool) -> pl.DataFrame:
    """Parse the feature columns. A table that only brings labels for known ids needs none of them."""
    transforms = later.transforms
    used = transforms.used_columns()
    if not are_needed and not later.has(*used):
        if any(map(later.has, used)):
            later.table.notes.append("Some of the run's columns are lacking, so only the labels are taken.")
        return later.features([])
    rows = later.features(column for column in transforms.columns if column in used or later.has(column))
    absent = [each for each in transforms.others if field_of(each.column) not in rows.columns]
    return rows.with_columns(pl.lit(None).alias(field_of(transform.column)) for transform in absent)


def _places_if_given(later: LaterTable, wanted: Flags) -> pl.DataFrame:
    """Return the places of those wanted rows for which the table gives one."""
    layout = later.layout
    placing = [*layout.clock.columns, *filter(None, [layout.client])]
    is_given = later.has(*placing) and all(
        later.values.text(later.column(column)).filter(wanted).count() for column in placing
    )
    if not is_given:
        return pl.DataFrame(schema={"row": pl.Int64, "step": pl.Int64, "time": pl.Int64, "client": pl.String})
    return later.places(wanted)


def _with_awakened_columns(later: LaterTable, state: AppendState) -> tuple[LaterTable, AppendState]:
    """Give a transform to each column that has been empty so far, and now holds something other than numbers."""
    transforms = later.transforms
    awakened = []
    unreadable = []
    for name in transforms.numbers.columns:
        stored = state.rows.get_column(field_of(name), default=None)
        if transforms.transform_of(name) or transforms.numbers.moments(name).count or not later.has(name):
            continue
        if stored is not None and stored.cast(pl.Float64).fill_nan(None).count():
            continue
        parsed = parse_column(later.values, later.column(name), later.layout.clock)
        if parsed is None:
            unreadable.append(name)
        elif parsed.transform:
            awakened.append(parsed.transform.replace(column=name))
    if not awakened and not unreadable:
        return later, state

    readable = tuple(column for column in transforms.columns if column not in unreadable)
    later = replace(later, transforms=transforms.with_others(awakened).replace(columns=readable))
    emptied = [pl.lit(None).alias(field_of(transform.column)) for transform in awakened]
    return later, replace(
        state,
        rows=state.rows.with_columns(emptied),
        corrections=state.corrections.with_columns(emptied),
        encoding=state.encoding._replace(transforms=state.encoding.transforms.with_others(awakened)),
    )


def _add_new(intake: Intake, new: pl.DataFrame, later: LaterTable) -> None:
    """Put rows that have no known id into the intake, apart from those that came before the run had ids."""
    layout = later.layout
    notes = later.table.notes
    state = replace(intake.state, placed=intake.state.placed + new.height)
    notes.extend(later.transforms.numbers.notes_on_later(new.select(feature_fields(new))))
    digests = row_digests(new, layout)
    seen = seen_before(digests, state.row_digests)
    if seen is not None and state.format_1_digests is not None and len(state.format_1_digests):
        seen_in_format_1 = seen_before(format_1_digests(new, layout, state.encoding), state.format_1_digests)
        seen = None if seen_in_format_1 is None else seen | seen_in_format_1
    repeats = 0 if seen is None else int(seen.sum())

    if layout.id:
        if seen is None:
            notes.append("The run's first rows came with no id and are much alike, so repeats of them count again.")
        ids, intake.new = with_new_ids(state.ids, new if seen is None else new.filter(~seen))
        intake.repeated += repeats
        intake.state = replace(state, ids=ids)
        return
    found = f"{repeats:,} of these {counted(new.height, 'row')} have been added before, to the last value."
    if 2 * repeats > min(new.height, KNOWN_ROWS):
        raise InputError(f"{found} Leave them out, or have that done row by row with --id COL.")
    if repeats:
        notes.append(f"{found} They count again, unless rows are told apart by --id COL.")
    is_labelled = new.select(IS_LABELLED).to_series().to_numpy()
    intake.new = new
    intake.state = replace(state, row_digests=np.concatenate([state.row_digests, digests[is_labelled]])[-KNOWN_ROWS:])
