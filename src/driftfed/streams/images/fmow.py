"""The Functional Map of the World (Christie et al., 2018) in the layout of WILDS, as regions by years."""

import io
from pathlib import Path

import numpy as np
import polars as pl

from driftfed._support.randomness import generator
from driftfed.errors import InputError, listing
from driftfed.streams.arranged import ArrangedStream, Chosen
from driftfed.streams.base import BaseStream
from driftfed.streams.images.pictures import picture_images

METADATA = "rgb_metadata.csv"
REGIONS = ("Africa", "Americas", "Asia", "Europe", "Oceania")
CLASSES, CELL = 10, 1000
FIRST, LAST = 2009, 2017  # the years up to the first make one step


def _columns(path: Path, *names: str) -> pl.DataFrame:
    try:
        table = pl.read_csv(io.BytesIO(path.read_bytes()), infer_schema=False, encoding="utf8-lossy")
    except (OSError, pl.exceptions.PolarsError) as error:
        raise InputError(f"{path} cannot be read: {error}") from None
    if lacking := [name for name in names if name not in table.columns]:
        raise InputError(f"{path} lacks the columns {listing(lacking)}, which fmow_v1.1 has.")
    return table.select(names)


def fmow_stream(folder: Path, size: int | None) -> BaseStream:
    """The cut of the FedDrift paper: the ten commonest classes, and a last step that tests on other images of 2017."""
    regions = _columns(folder / "country_code_mapping.csv", "alpha-3", "region").unique("alpha-3", keep="last")
    # An image is numbered by its row, the sequestered ones included.
    table = _columns(folder / METADATA, "split", "category", "timestamp", "country_code").with_row_index("image")
    table = table.with_columns(year=pl.col("timestamp").str.extract(r"^(\d{4})-").cast(int))
    if len(undated := table.filter(pl.col("year").is_null())):
        raise InputError(
            f"{folder / METADATA}, line {undated['image'][0] + 2}: the timestamp does not begin with a year."
        )
    table = table.join(regions, left_on="country_code", right_on="alpha-3", maintain_order="left")
    table = table.filter(pl.col("split") != "seq", pl.col("region").is_in(REGIONS), pl.col("year") <= LAST)
    counts = table.group_by("category").len().sort("len", "category", descending=[True, False])
    if len(classes := tuple(sorted(counts["category"][:CLASSES]))) < 2:
        raise InputError(f"{folder} holds fewer than two classes in {listing(REGIONS)}.")
    table = table.filter(pl.col("category").is_in(classes))
    steps: list[list[Chosen]] = [[] for _ in range(LAST - FIRST + 2)]
    step_of, region_of = table["year"].clip(FIRST).to_numpy() - FIRST, table["region"].to_numpy()
    for step, region in ((step, region) for step in range(len(steps) - 1) for region in REGIONS):
        rows = generator("fmow", step, region).permutation(np.flatnonzero((step_of == step) & (region_of == region)))
        if step == len(steps) - 2:
            rows, tested = np.array_split(rows, 2)
            steps[-1].append(Chosen(region, tested[:CELL], "test"))
        steps[step].append(Chosen(region, rows[:CELL]))
    paths = [str(folder / "images" / f"rgb_img_{number}.png") for number in table["image"]]
    images = picture_images(
        "fmow", paths, classes, table["category"].cast(pl.Enum(classes)).to_physical().to_numpy(), size
    )
    names = (f"2002-{FIRST}", *map(str, range(FIRST + 1, LAST + 1)), f"{LAST} test")
    return ArrangedStream(
        images.source, [[cell for cell in step if len(cell.rows)] for step in steps], step_names=names
    )
