"""A site's rows of a table during one night."""

import time
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from driftfed.deploy.site.guard import check_rows
from driftfed.deploy.site.offers import Offers
from driftfed.deploy.site.rows import SiteRows, respelt
from driftfed.deploy.site.source import SiteData
from driftfed.errors import counted
from driftfed.streams.base import BaseStream
from driftfed.streams.parsing.zones import DAY, SECOND
from driftfed.streams.schema import Schema
from driftfed.streams.tables.append_state import AppendState
from driftfed.streams.tables.blocks import (
    BLOCK,
    IS_IN_BLOCK,
    known_classes,
    notes_on_waiting,
    with_block_column,
    with_names_counted,
    without_rare_values,
)
from driftfed.streams.tables.fitting import Encoding
from driftfed.streams.tables.intake import Intake, take_in
from driftfed.streams.tables.rows import IS_LABELLED, in_order, joined
from driftfed.streams.tables.table_stream import TableStream
from driftfed.streams.transforms.base import field_of


class TableRows(SiteRows):
    """This does at one site what `driftfed.streams.tables.append.append` does with all rows in one place."""

    def __init__(self, source: SiteData, stored: dict[str, Any] | None, start: int, offers: Offers) -> None:
        super().__init__(source, stored, start)
        self._offers = offers
        self._too_few = joined([])  # labelled rows that wait for a block

    def take_in(self, schema: Schema) -> dict[str, Any]:
        """Return the number of rows by step and day, and the transforms of columns that have been empty so far."""
        before = self._state_for(schema)
        intake = Intake(before, joined([]))
        if later := self.source.open(schema):
            intake = take_in(later, before, partial(self.source.new_rows, later))
        self.source.edited = self.source.edited or intake.ignored
        self._state = intake.state
        self.parsed = joined([intake.state.rows, intake.new])
        if schema.target:
            self.parsed = self.parsed.cast({"label": pl.Float64})
        labelled = in_order(self.parsed.filter(IS_LABELLED).with_columns(pl.col("step").clip(self.start)))
        if schema.min_rows > 1:
            told = self._use_in_blocks(labelled, schema, before.rows)
        else:
            told = self._use_all(labelled, intake, before.rows)
        days = told.group_by("step", time=pl.col("time") // DAY * DAY, is_labelled=IS_LABELLED).len("rows")
        known = Encoding.of(schema).transforms
        awakened = [each for each in self._state.encoding.transforms.others if not known.transform_of(each.column)]
        return {
            "outline": {column.name: column.to_numpy() for column in days.sort(pl.all())},
            "awakened": known.replace(others=tuple(awakened)).model_dump() if awakened else None,
        }

    def _use_all(self, labelled: pl.DataFrame, intake: Intake, stored: pl.DataFrame) -> pl.DataFrame:
        """Use every labelled row, and return the rows to outline. Those that waited under a stricter policy are new."""
        self.parsed = self.parsed.drop(BLOCK, strict=False)
        self._labelled = labelled.drop(BLOCK, strict=False)
        self._for_fitting = self._labelled
        waited = stored.filter(~IS_IN_BLOCK) if BLOCK in stored.columns else stored.clear()
        new = joined([waited, intake.new])
        self.counts.update(
            new=new.height,
            corrected=intake.corrected,
            labelled=intake.labelled,
            unlabelled=new.filter(~IS_LABELLED).height,
            late=self.parsed.filter(IS_LABELLED, pl.col("step") < self.start).height,
        )
        return self.parsed

    def _use_in_blocks(self, labelled: pl.DataFrame, schema: Schema, stored: pl.DataFrame) -> pl.DataFrame:
        """Use only the rows that have a block, and return them with their blocks' times in place of their own."""
        assert schema.table is not None
        rows = with_block_column(labelled)
        is_future = pl.col("time") > time.time() * SECOND + DAY
        is_future &= ~is_future.all() & ~IS_IN_BLOCK  # A mistyped date must not take good rows with it.
        future = rows.filter(is_future)
        classes = known_classes(schema.table, schema.classes)
        self._labelled, waiting = self._offers.in_blocks(rows.filter(~is_future), schema.min_rows, classes, self.start)
        check_rows(schema.min_rows, self._labelled.group_by(BLOCK).len()["len"])
        self._too_few = joined([waiting, future])
        self._for_fitting = without_rare_values(self._labelled, schema.min_rows, self._state.name_counts)
        if table := self.source.table:
            table.notes.extend(notes_on_waiting(waiting, schema.min_rows))
            if future.height:
                table.notes.append(f"Dated in the future, and so kept waiting: {counted(future.height, 'row')}.")
        used_before = stored.filter(IS_IN_BLOCK if BLOCK in stored.columns else IS_LABELLED)
        self.counts["new"] = self._labelled.height - used_before.height
        return self._labelled.with_columns(pl.col("time").max().over(BLOCK))

    def stream(self, schema: Schema, open_step: int, kept_from: int | None) -> BaseStream:
        due = self._labelled.filter(pl.col("step") < schema.steps)
        return TableStream(schema, [due], self.kept(schema, open_step), self._state.corrections)

    def kept(self, schema: Schema, open_step: int) -> AppendState:
        """Return the append state for a next night that goes on from this step."""
        is_open = pl.col("step") >= open_step
        unlabelled = self.parsed.filter(~IS_LABELLED, pl.col("id").is_not_null())
        return replace(
            self._state,
            open_step=open_step,
            rows=joined([self._labelled.filter(is_open), self._too_few, unlabelled]),
            name_counts=with_names_counted(self._state.name_counts, self._labelled.filter(~is_open), schema),
            corrections=self._state.corrections.filter(is_open),
        )

    def samples(self) -> pl.DataFrame:
        corrections = self._state.corrections  # They may bring a new class or name too.
        if corrections.is_empty():
            return self._for_fitting
        return joined([self._for_fitting, corrections]).sort("step", maintain_order=True)

    def _state_for(self, schema: Schema) -> AppendState:
        """Return the stored state as it would be if the site had been there at every night since."""
        encoding = Encoding.of(schema)
        if self.stored is None:
            return AppendState.empty(self.start, encoding)
        state = AppendState.from_state_dict(self.stored)
        # Another site may have shown that a column which was empty here holds names or dates.
        fields = [field_of(each.column) for each in encoding.transforms.others]
        emptied = [pl.lit(None).alias(name) for name in fields if state.rows.schema.get(name) == pl.Float32]
        return replace(
            state,
            open_step=self.start,
            encoding=encoding,
            rows=respelt(state.rows.with_columns(emptied), schema),
            ids=respelt(state.ids, schema),
            corrections=state.corrections.with_columns(pl.col("step").clip(self.start)),
        )
