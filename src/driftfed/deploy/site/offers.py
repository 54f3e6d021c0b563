"""The blocks that a site has used in attempts which the server has not committed.

If the file grew by a row between two attempts, that row alone would make the difference between their replies. So a
block is written down before it is first used, and later attempts have the same one. The blocks of earlier nights
are put aside, so that a diagnosis of the whole history can use the same ones too.
"""

from pathlib import Path

import polars as pl

from driftfed._support.codec import decode, encode, required
from driftfed._support.files import explained, write_file
from driftfed.deploy.site.ledger import with_name_keys
from driftfed.deploy.site.store import STORE
from driftfed.store.claims import read_file
from driftfed.streams.tables.append_state import as_bytes, as_frame
from driftfed.streams.tables.blocks import BLOCK, IS_IN_BLOCK, in_blocks, with_block_column
from driftfed.streams.tables.deduplication import feature_digests
from driftfed.streams.tables.rows import in_order
from driftfed.streams.transforms.base import field_of

_USED = "used-blocks"  # This subfolder of the store has a file for each night.
_ROW = ("digest", "nth")
_NO_OFFERS = pl.DataFrame(schema={"digest": pl.UInt64, "nth": pl.Int64, "offered step": pl.Int64, "offer": pl.Int64})


class Offers:
    """The blocks that have been made since the night of this token."""

    def __init__(self, kit: Path, last_night: str | None) -> None:
        self._path = kit / STORE / "offers"
        self._last_night = last_night
        self._rows = _NO_OFFERS
        if self._path.exists():
            stored = decode(read_file(self._path), str(self._path))
            if required(stored, "last_night") == last_night:
                self._rows = as_frame(required(stored, "rows"))
            else:
                self._put_aside()

    def _put_aside(self) -> None:
        folder = self._path.with_name(_USED)
        with explained(folder):
            folder.mkdir(exist_ok=True)
            self._path.rename(folder / f"{len(list(folder.iterdir())):06}")

    def in_blocks(
        self, labelled: pl.DataFrame, min_rows: int, classes: tuple[str, ...] | None, start: int
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Do as `in_blocks` does, but keep each earlier block whose rows are all still there.

        What is left of any other goes into a new block, and does not count toward its size.
        """
        rows = with_block_column(labelled)
        rows = rows.with_columns(digest=pl.when(~IS_IN_BLOCK).then(_digests(rows)))
        rows = rows.with_columns(nth=pl.int_range(pl.len()).over("digest"))
        offers = self._rows.with_columns(size=pl.len().over("offer"))
        rows = rows.join(offers, _ROW, how="left", maintain_order="left")
        is_whole = (pl.len().over("offer") == pl.col("size")).fill_null(False)
        rows = rows.with_columns(
            pl.when(is_whole).then(pl.col("offered step").clip(start)).otherwise("step").alias("step"),
            pl.when(is_whole).then("offer").otherwise(BLOCK).alias(BLOCK),
        )
        last_offer = int(self._rows["offer"].to_numpy().max(initial=0))
        blocked, waiting = in_blocks(rows, min_rows, classes, counts=rows["offer"].is_null(), last_number=last_offer)

        new = blocked.drop_nulls("digest").select(*_ROW, pl.col("step").alias("offered step"), offer=BLOCK)
        self._rows = pl.concat([self._rows.join(new, _ROW, how="anti"), new])
        write_file(self._path, encode({"last_night": self._last_night, "rows": as_bytes(self._rows)}))
        added = [*_NO_OFFERS.columns, "size"]
        return blocked.drop(added), waiting.drop(added)


class AllBlocks(Offers):
    """The blocks of a site's whole history. Only rows from the ``open_step`` on may make new ones."""

    def __init__(self, kit: Path, last_night: str | None, open_step: int) -> None:
        super().__init__(kit, last_night)
        self._open_step = open_step
        paths = sorted(self._path.with_name(_USED).glob("*"))
        nights = [as_frame(required(decode(read_file(path), str(path)), "rows")) for path in paths]
        used = pl.concat([rows.with_columns(night=night) for night, rows in enumerate([_NO_OFFERS, *nights])])
        self._used = used.sort("night", "nth", maintain_order=True).select(
            "digest",
            "offered step",
            nth=pl.int_range(pl.len()).over("digest"),
            offer=-pl.struct("night", "offer").rank("dense").cast(pl.Int64),  # New blocks have positive numbers.
            size=pl.len().over("night", "offer"),
        )

    def in_blocks(
        self, labelled: pl.DataFrame, min_rows: int, classes: tuple[str, ...] | None, start: int
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Give each row the block in which a night has used it. A block that has lost a row is left out."""
        rows = labelled.with_columns(digest=_digests(labelled)).with_columns(nth=pl.int_range(pl.len()).over("digest"))
        rows = rows.join(self._used, _ROW, how="left", maintain_order="left")
        is_whole = pl.len().over("offer") == pl.col("size")
        rows = rows.filter(is_whole.fill_null(pl.col("step") >= self._open_step))
        rows = rows.with_columns(pl.coalesce("offered step", "step").alias("step"), pl.col("offer").alias(BLOCK))
        return super().in_blocks(in_order(rows.drop(*_NO_OFFERS.columns, "size")), min_rows, classes, start)


def _digests(rows: pl.DataFrame) -> pl.Series:
    """Return a digest of each row's features, label and time."""
    keyed = with_name_keys(rows)
    of_features = feature_digests(keyed)
    of_others = feature_digests(keyed.select(pl.col("label", "time").name.map(field_of)))
    return pl.Series(of_features + of_others, dtype=pl.UInt64)
