"""What must be kept of a table so that more rows can follow it."""

import io
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from driftfed._support.codec import required
from driftfed.streams.tables.blocks import NO_NAME_COUNTS
from driftfed.streams.tables.deduplication import NO_DIGESTS, Digests
from driftfed.streams.tables.fitting import Encoding
from driftfed.streams.tables.rows import COLUMNS, joined
from driftfed.streams.target_fit.fit import TargetFit
from driftfed.streams.transforms.stage import Transforms
from driftfed.streams.transforms.vocabulary import Vocabulary

# Every id so far, in the order of the rows' keys, with its label and the digest of its features. The digest is null for
# a row that format 1 stored in a closed step. Where labels are numbers there is also each row's client, by whose
# standard a correction is encoded.
IDS = pl.Schema({"id": pl.String(), "label": pl.String(), "digest": pl.UInt64()})
NO_CORRECTIONS = pl.DataFrame(schema={**COLUMNS, "has_features": pl.Boolean()})


@dataclass(frozen=True)
class AppendState:
    """The open end of a table, and what is known of the rest.

    An update does the steps from ``open_step`` on again, with the rows that it brings. As a rule that is the last
    step. It is step 0 for as long as the default warm-up has too few rows, so that the warm-up can still grow.
    """

    open_step: int
    rows: pl.DataFrame  # the parsed rows of the open steps, the strays, and the rows that wait for a label
    encoding: Encoding  # as it stood before the open step
    placed: int  # how many rows have had a client and a time
    ids: pl.DataFrame
    row_digests: Digests  # of the newest labelled rows that have no id
    corrections: pl.DataFrame  # that have come during the open steps
    table_digests: tuple[str, ...] = ()  # of the tables that have been added
    format_1_digests: Digests | None = None  # of the rows that format 1 stored, which it made in another way
    name_counts: pl.DataFrame = field(default_factory=lambda: NO_NAME_COUNTS)  # only under ``min_rows``

    @staticmethod
    def empty(open_step: int, encoding: Encoding) -> "AppendState":
        """Return the state of a table that has no rows here."""
        return AppendState(open_step, joined([]), encoding, 0, pl.DataFrame(schema=IDS), NO_DIGESTS, NO_CORRECTIONS)

    def state_dict(self) -> dict[str, Any]:
        """Return this as plain data. Run folders store it, so its keys never change."""
        target_fit = self.encoding.target_fit
        return ({"target_fit": target_fit.model_dump()} if target_fit else {}) | {
            "format": 2,
            "open_step": self.open_step,
            "rows": as_bytes(self.rows),
            "transforms": self.encoding.transforms.model_dump(),
            "classes": self.encoding.classes.model_dump(),
            "placed": self.placed,
            "ids": as_bytes(self.ids),
            "row_digests": self.row_digests,
            "corrections": as_bytes(self.corrections),
            "name_counts": as_bytes(self.name_counts),
            "table_digests": self.table_digests,
            "format_1_digests": NO_DIGESTS if self.format_1_digests is None else self.format_1_digests,
        }

    @staticmethod
    def from_state_dict(stored: dict[str, Any]) -> "AppendState":
        """Undo `state_dict`."""
        transforms = Transforms.model_validate(required(stored, "transforms"))
        target_fit = TargetFit.model_validate(stored["target_fit"]) if "target_fit" in stored else None
        return AppendState(
            open_step=required(stored, "open_step"),
            rows=as_frame(required(stored, "rows")),
            encoding=Encoding(transforms, Vocabulary.model_validate(required(stored, "classes")), target_fit),
            placed=required(stored, "placed"),
            ids=as_frame(required(stored, "ids")),
            row_digests=required(stored, "row_digests"),
            corrections=as_frame(required(stored, "corrections")),
            name_counts=as_frame(required(stored, "name_counts")),
            table_digests=required(stored, "table_digests"),
            format_1_digests=required(stored, "format_1_digests"),
        )


def as_bytes(frame: pl.DataFrame) -> Any:
    """Return a frame as an array that holds the bytes of a Parquet file."""
    buffer = io.BytesIO()
    frame.write_parquet(buffer)
    return np.frombuffer(buffer.getvalue(), np.uint8)


def as_frame(content: Any) -> pl.DataFrame:
    """Read a frame from an array that holds the bytes of a Parquet file."""
    return pl.read_parquet(io.BytesIO(content.tobytes()))
