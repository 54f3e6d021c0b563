"""The stream that goes on from a stored table's open step, with the rows of an update."""

import hashlib
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from driftfed._support.names import natural_order
from driftfed.errors import InputError, counted, listing
from driftfed.streams.base import BaseStream
from driftfed.streams.schema import Schema
from driftfed.streams.tables.append_state import AppendState
from driftfed.streams.tables.blocks import (
    in_blocks,
    known_classes,
    notes_on_waiting,
    with_names_counted,
    without_rare_values,
)
from driftfed.streams.tables.clients import check_client_count
from driftfed.streams.tables.clock import step_names
from driftfed.streams.tables.fitting import Encoding, check_classes, fit_up_to_and_past
from driftfed.streams.tables.format_1 import append_state_of_format_1
from driftfed.streams.tables.intake import take_in
from driftfed.streams.tables.later import LaterTable
from driftfed.streams.tables.rows import IS_LABELLED, in_order, joined
from driftfed.streams.tables.strays import find_strays
from driftfed.streams.tables.table_stream import TableStream
from driftfed.streams.transforms.base import Period
from driftfed.streams.warm_up import is_cut_short, warm_up_steps

_USUAL_GAP = 12  # steps, or a quarter of the run if that is more


class Appended(NamedTuple):
    """The result of `append`."""

    stream: BaseStream
    first_step: int  # the first that is to be done again
    counts: dict[str, int]  # of what became of the rows
    unkept: pl.DataFrame | None = None  # the new rows that have no label, and no id by which one could come later


def read_append_state(stored: dict[str, Any], schema: Schema) -> AppendState:
    """Return the append state that a run folder of any format holds."""
    return AppendState.from_state_dict(stored) if "format" in stored else append_state_of_format_1(stored, schema)


def append(later: LaterTable, state: AppendState, allow_gap: bool) -> Appended:
    """Add a table's rows to a stored one's.

    The result is what one table of all the rows would have given, except that rows of closed steps join the open one.
    Strays wait, and the other rows are *due*. The counts of ``early`` and ``late`` rows are of those two exceptions.
    """
    intake = take_in(later, state)
    state = intake.state
    old = later.schema  # as it was before this update
    start = state.open_step
    rows = joined([state.rows, intake.new])
    is_stray = pl.Series(strays_among(rows, old, start))
    if allow_gap:
        # A row that already waits, and is later than all of this table, may be mistyped however real this pause is.
        is_stray &= rows["step"] > (intake.new if intake.new.height else rows)["step"].max()
    due = rows.filter(~is_stray)
    if not allow_gap:
        is_all_stray = intake.new.height and is_stray.tail(intake.new.height).all()
        refuse_long_gap(intake.new if is_all_stray else due, later, start)

    labelled = in_order(due.filter(IS_LABELLED).with_columns(pl.col("step").clip(start)))
    steps = int(due["step"].to_numpy().max(initial=start)) + 1
    too_few = joined([])
    for_fitting = labelled
    if old.min_rows > 1:
        labelled, too_few = in_blocks(labelled, old.min_rows, known_classes(later.layout, old.classes))
        for_fitting = without_rare_values(labelled, old.min_rows, state.name_counts)
        steps = int(labelled["step"].to_numpy().max(initial=start)) + 1
        later.table.notes.extend(notes_on_waiting(too_few, old.min_rows))
    warm_up = old.warm_up
    open_step = steps - 1
    if start == 0:  # the default warm-up has had too few rows so far
        sizes = np.bincount(labelled["step"].to_numpy(), minlength=steps)
        warm_up = warm_up_steps(sizes, None)
        open_step = 0 if is_cut_short(sizes) else open_step
    # A correction may bring a new class or name too.
    evidence = joined([for_fitting, state.corrections]).sort("step", maintain_order=True)
    period = Period(start, steps, warm_up)
    before_open_step, encoding = fit_up_to_and_past(open_step, state.encoding, later.layout, period, evidence)
    check_classes(encoding, later.layout)

    counts = {
        "new": intake.new.height,
        "repeated": intake.repeated,
        "corrected": intake.corrected,
        "labelled": intake.labelled,
        "late": due.filter(IS_LABELLED, pl.col("step") < start).height,
        "early": int(is_stray.sum()),
        "unlabelled": intake.new.filter(~IS_LABELLED).height,
        "unplaced": intake.unplaced,
    }
    schema = old.replace(
        rows=old.rows + counts["new"] + counts["unplaced"],
        unlabelled=old.unlabelled + counts["unlabelled"] - intake.labelled,
        unplaced=old.unplaced + counts["unplaced"],
        clients=with_new_clients(old.clients, due),
        steps=steps,
        step_names=step_names(later.layout.clock, steps),
        warm_up=warm_up,
        table=later.layout,
        fingerprint=hashlib.blake2b((old.fingerprint + state.table_digests[-1]).encode(), digest_size=16).hexdigest(),
        **encoding.schema_fields(),
    )
    can_be_taken_later = IS_LABELLED | pl.col("id").is_not_null()
    _note_new_names(later, schema)
    _note_unusual_rows(later, schema.step_name(start), counts, intake.new)
    _note_strays(later, rows.filter(is_stray, can_be_taken_later))
    later.warn()

    waiting = rows.filter(is_stray | ~IS_LABELLED, can_be_taken_later)
    next_state = replace(
        state,
        open_step=open_step,
        rows=joined([labelled.filter(pl.col("step") >= open_step), too_few, waiting]),
        name_counts=with_names_counted(state.name_counts, labelled.filter(pl.col("step") < open_step), schema),
        encoding=before_open_step,
        corrections=state.corrections.filter(pl.col("step") >= open_step),
    )
    unkept = due.filter(~can_be_taken_later)
    return Appended(TableStream(schema, [labelled], next_state, state.corrections), start, counts, unkept)


def strays_among(rows: pl.DataFrame, schema: Schema, open_step: int) -> Any:
    """Return whether each row is a stray, judged among those from the open step on."""
    assert schema.table is not None
    is_ahead = rows["step"].to_numpy() >= open_step
    is_stray = np.zeros(rows.height, np.bool_)
    usual_step_rows = schema.rows / max(schema.steps, 1)
    is_stray[is_ahead] = find_strays(rows.filter(is_ahead), schema.table.clock, usual_step_rows)
    return is_stray


def first_long_gap(rows: pl.DataFrame, schema: Schema, open_step: int) -> tuple[int, int] | None:
    """Return the steps on either side of the first very long pause. One within the run's past steps does not count."""
    last = max(schema.steps - 1, open_step)
    filled = np.unique(np.append(rows["step"].to_numpy().clip(last), last)).tolist()
    longest_usual = max(_USUAL_GAP, schema.steps // 4)
    return next(((before, after) for before, after in pairwise(filled) if after - before > longest_usual), None)


def refuse_long_gap(rows: pl.DataFrame, later: LaterTable, open_step: int) -> None:
    """Refuse rows that come after a very long pause."""
    if gap := first_long_gap(rows, later.schema, open_step):
        before, after = gap
        names = step_names(later.layout.clock, after + 1) or range(after + 1)
        raise InputError(
            f"After {names[before]} there are no rows until {names[after]}, which "
            "would close every step between. Correct the time or, if the pause is real, pass --allow-gap."
        )


def with_new_clients(clients: tuple[str, ...], rows: pl.DataFrame) -> tuple[str, ...]:
    """Return the clients, followed by those that only these rows have."""
    clients += tuple(natural_order(set(rows["client"].unique()) - set(clients)))
    check_client_count(len(clients))
    return clients


def _note_new_names(later: LaterTable, schema: Schema) -> None:
    """Say what is new in the run, in case it is misspelt."""
    notes = later.table.notes
    old = later.schema
    for what, before, now in (("clients", old.clients, schema.clients), ("classes", old.classes, schema.classes)):
        if new := natural_order(set(now) - set(before)):
            notes.append(f"New {what}: {listing(map(repr, new), 5)}. Known so far: {listing(before, 5)}.")
    for column, names in Encoding.of(schema).transforms.names_beyond(later.transforms).items():
        notes.append(f"New in {column!r}: {listing(map(repr, names), 5)}.")


def _note_unusual_rows(later: LaterTable, open_step: str, counts: dict[str, int], new: pl.DataFrame) -> None:
    """Say what became of any rows that are not simply added."""
    notes = later.table.notes
    if counts["unlabelled"] and not later.layout.id:
        notes.append(f"Left out for want of a label: {counted(counts['unlabelled'], 'row')}.")
    if counts["unplaced"]:
        notes.append(f"Left out for want of a client or a time: {counted(counts['unplaced'], 'row')}.")
    if counts["late"] and not later.layout.id:  # with ids, late labels are routine
        notes.append(f"For steps that had closed, and so added to {open_step}: {counted(counts['late'], 'row')}.")
    if (too_old := new.filter(pl.col("step") < 0)).height:
        notes.append(
            f"Dated before the run's first step, and added to {open_step}: {_described(too_old, later)}. "
            "If the date is mistyped, undo this update."
        )


def _note_strays(later: LaterTable, strays: pl.DataFrame) -> None:
    if strays.height:
        resend = "If so, send the row again with the right one. " if later.layout.id else ""
        later.table.notes.append(
            "Dated well after all the others, and so kept waiting until the run gets there: "
            f"{_described(strays, later)}. Is the date mistyped? {resend}If it is right, --allow-gap takes such rows."
        )


def _described(rows: pl.DataFrame, later: LaterTable) -> str:
    """Count some rows, and say how to find the earliest. It may have come with another table."""
    first = rows.sort("step", "time").with_columns(day=pl.from_epoch("time", "us").dt.date().cast(pl.String))
    step, day, client, row_id = first.select("step", "day", "client", "id").row(0)
    when = f"on {day}" if later.layout.clock.unit in ("months", "microseconds") else f"at step {step}"
    known_as = "" if row_id is None else f", with the id {row_id!r}"
    return f"{counted(rows.height, 'row')}, the first at {client} {when}{known_as}"
