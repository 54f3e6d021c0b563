"""A stored table's open step, and new rows, as the stream that goes on from it."""

import hashlib
from typing import Any

import numpy as np
import polars as pl

from driftfed._support.arrays import Flags, bounds_of
from driftfed._support.limits import MAX_CLIENTS
from driftfed._support.names import natural_order
from driftfed.errors import InputError, counted, listing
from driftfed.streams.scaling import ScalingFit
from driftfed.streams.tables.append_state import AppendState, features_of, first_of_each, rows_frame
from driftfed.streams.tables.clock import continue_timeline, step_names
from driftfed.streams.tables.deduplication import Digests, row_digests, seen_before
from driftfed.streams.tables.encoded import TableStream, fit_scaling, in_order
from driftfed.streams.parsing.ids import read_ids
from driftfed.streams.tables.later import Later

_USUAL_GAP = 12  # steps, or a quarter of the run if that is more


def placed_rows(later: Later, clients: Any, placed: int, time_format: str | None, wanted: Flags) -> pl.DataFrame:
    """The wanted rows that have a client and a time, parsed. ``placed`` rows have come before them."""
    layout, features, y = later.layout, later.features(), later.classes()
    columns = [later.column(column) for column in layout.clock.columns]
    has_client = wanted & (np.array([name is not None for name in clients]) | bool(layout.dealt_to))
    in_turn = layout.client is None and layout.dealt_to is None
    rows, steps, times = continue_timeline(
        later.values, columns, layout.clock, time_format, has_client, in_turn, placed
    )
    names = ((placed + np.arange(len(rows))) % layout.dealt_to).astype(str) if layout.dealt_to else clients[rows]
    ids = read_ids(later.values, later.column(layout.id)).gather(rows) if layout.id else None
    return rows_frame(features.at(rows), names, steps, times, y[rows], ids)


def _by_id(later: Later, tail: AppendState) -> tuple[Flags, pl.DataFrame]:
    """Which rows are new, and the stored ones with the labels that have now come for them."""
    assert later.layout.id is not None
    ids, y = read_ids(later.values, later.column(later.layout.id)), later.classes()
    labels = pl.DataFrame({"id": ids, "label": y}).filter(pl.col("label") >= 0).unique("id", keep="first")
    stored = tail.rows.join(labels, "id", how="left", maintain_order="left")
    stored = stored.with_columns(y=pl.when(pl.col("y") < 0).then(pl.col("label").fill_null(-1)).otherwise("y")).drop(
        "label"
    )
    known = ids.is_in(pl.concat([tail.ids["id"], tail.rows["id"].drop_nulls()]).implode()).to_numpy()
    return ~known & first_of_each(ids, y), stored


def _without_repeats(later: Later, new: pl.DataFrame, tail: AppendState) -> tuple[pl.DataFrame, Digests]:
    """Set the new rows against those that came with no id. Return the ones to keep, and all digests from now on."""
    layout, (names, clients) = later.layout, np.unique(new["client"].to_numpy(), return_inverse=True)
    y, steps, times = (new[name].to_numpy() for name in ("y", "step", "time"))
    later.note_strange(features := features_of(new, layout))
    digests = row_digests(layout, features, y, names.tolist(), clients, steps, times)
    seen = seen_before(digests, tail.row_digests)
    if layout.id and seen is None:
        later.table.notes.append(
            "The run's first rows came with no id and are much alike, so repeats of them count again."
        )
    if layout.id:
        return new if seen is None else new.filter(~seen), tail.row_digests
    if repeated := 0 if seen is None else int(seen.sum()):
        found = f"{repeated:,} of these {counted(new.height, 'row')} have been added before, to the last value."
        if 2 * repeated > new.height:
            raise InputError(f"{found} Leave them out, or have that done row by row with --id COL.")
        later.table.notes.append(f"{found} They count again, unless rows are told apart by --id COL.")
    return new, np.concatenate([tail.row_digests, digests[y >= 0]])


def _refuse_gap(later: Later, new: pl.DataFrame) -> None:
    before, clock = later.schema.steps, later.layout.clock
    filled = np.unique(np.append(new["step"].to_numpy().clip(before - 1), before - 1))
    if len(long := np.flatnonzero(np.diff(filled) > max(_USUAL_GAP, before // 4))):
        names = step_names(clock, int(filled[-1]) + 1) or range(int(filled[-1]) + 1)
        start, stop = (names[step] for step in filled[long[0] : long[0] + 2])
        raise InputError(
            f"After {start} there are no rows until {stop}, which would close every step between. "
            "Correct the time or, if the pause is real, pass --allow-gap."
        )


def continued(
    later: Later, tail: AppendState, time_format: str | None, allow_gap: bool
) -> tuple[TableStream, dict[str, int]]:
    """The stream from the open step on, and how many rows were new, repeated, late or unlabelled."""
    schema, layout, table, opened = later.schema, later.layout, later.table, later.schema.steps - 1
    digest = hashlib.blake2b(pl.DataFrame(table.columns).write_csv().encode(), digest_size=16).hexdigest()
    if not layout.id and digest in tail.digests:
        raise InputError("These very rows have been added before. To have repeats left out row by row, pass --id COL.")
    wanted, stored = _by_id(later, tail) if layout.id else (np.ones(table.height, np.bool_), tail.rows)
    if not layout.id:
        later.column(layout.label.column)
    new = stored.clear()
    if wanted.any():
        if layout.client:
            later.column(layout.client)
        new = placed_rows(later, later.clients(), tail.placed, time_format, wanted)
    placed, (new, digests) = new.height, _without_repeats(later, new, tail)
    if not allow_gap:
        _refuse_gap(later, new)
    rows = pl.concat([stored, new])
    labelled, waiting = rows.filter(pl.col("y") >= 0), rows.filter(pl.col("y") < 0, pl.col("id").is_not_null())
    answered = int((stored["y"] != tail.rows["y"]).sum())  # stored rows whose labels have now come
    counts = {
        "new": new.height,
        "repeated": int((~wanted).sum()) - answered + placed - new.height,
        "late": labelled.filter(pl.col("step") < opened).height,
        "unlabelled": new.filter(pl.col("y") < 0).height,
        "unplaced": int(wanted.sum()) - placed,
    }
    labelled = in_order(labelled.with_columns(pl.col("step").clip(opened)))

    steps = max(schema.steps, int(rows["step"].to_numpy().max(initial=0)) + 1)
    clients = schema.clients + tuple(natural_order(set(rows["client"].unique()) - set(schema.clients)))
    if len(clients) > MAX_CLIENTS:
        raise InputError(f"There would be {len(clients):,} clients; the limit is {MAX_CLIENTS:,}.")
    if joined := clients[len(schema.clients) :]:
        table.notes.append(f"New clients: {listing(map(repr, joined), 5)}. Known so far: {listing(schema.clients, 5)}.")
    bounds = bounds_of(np.bincount(labelled["step"], minlength=steps))
    before, scaling = fit_scaling(
        ScalingFit.resumed(tail.scaling, schema.warm_up), features_of(labelled, layout), bounds, opened
    )
    for what, count in (
        ("a label", counts["unlabelled"] * (not layout.id)),
        ("a client or a time", counts["unplaced"]),
    ):
        table.notes += [f"Left out for want of {what}: {counted(count, 'row')}."] * bool(count)
    if counts["late"] and not layout.id:
        table.notes.append(
            f"For steps that had closed, and so added to {schema.step_name(opened)}: {counted(counts['late'], 'row')}."
        )
    later.warn()
    grown = {
        "rows": schema.rows + new.height + counts["unplaced"],
        "unlabelled": schema.unlabelled + counts["unlabelled"] - answered,
        "unplaced": schema.unplaced + counts["unplaced"],
        "clients": clients,
        "steps": steps,
        "step_names": step_names(layout.clock, steps),
        "scaling": scaling,
        "table": layout,
        "fingerprint": hashlib.blake2b((schema.fingerprint + digest).encode(), digest_size=16).hexdigest(),
    }
    ids = pl.concat([tail.ids, labelled.select("id").drop_nulls()]).unique(maintain_order=True)
    kept = pl.concat([labelled.filter(step=steps - 1), waiting])
    after = AppendState(kept, ids, before, tail.placed + placed, digests, (*tail.digests, digest), steps - 1)
    return TableStream.of_rows(schema.model_copy(update=grown), labelled, after), counts
