"""The Functional Map of the World (Christie et al., 2018) in the layout of WILDS, as regions by years."""

import io
from pathlib import Path

import numpy as np
import polars as pl

from driftfed._support.randomness import generator
from driftfed.errors import InputError, listing
from driftfed.streams.arranged import ArrangedStream, Arrangement, Chosen
from driftfed.streams.base import BaseStream
from driftfed.streams.images.pictures import picture_images

METADATA = "rgb_metadata.csv"
REGIONS = ("Africa", "Americas", "Asia", "Europe", "Oceania")
_CLASSES = 10
_CELL_SIZE = 1000  # A cell holds no more images than this.
_FIRST_YEAR = 2009  # All years up to this one make the first step.
_LAST_YEAR = 2017
_LINE_OF_FIRST_ROW = 2


def fmow_stream(folder: Path, size: int | None) -> BaseStream:
    """Build the stream of the FedDrift paper (Jothimurugesan et al., AISTATS 2023).

    It has the ten commonest classes, and a last step that tests on other images of 2017.
    """
    table = _read_metadata(folder)
    counts = table.group_by("category").len().sort("len", "category", descending=[True, False])
    classes = tuple(sorted(counts["category"][:_CLASSES]))
    if len(classes) < 2:
        raise InputError(f"{folder} holds fewer than two classes in {listing(REGIONS)}.")
    table = table.filter(pl.col("category").is_in(classes))
    paths = [str(folder / "images" / f"rgb_img_{number}.png") for number in table["image"]]
    y = table["category"].cast(pl.Enum(classes)).to_physical().to_numpy()
    images = picture_images("fmow", paths, classes, y, size)
    later_years = [str(year) for year in range(_FIRST_YEAR + 1, _LAST_YEAR + 1)]
    step_names = (f"2002-{_FIRST_YEAR}", *later_years, f"{_LAST_YEAR} test")
    return ArrangedStream(images.source, _arrange(table), step_names=step_names)


def _read_metadata(folder: Path) -> pl.DataFrame:
    """Return the number, category, year and region of each image that may be used."""
    regions = _read_columns(folder / "country_code_mapping.csv", "alpha-3", "region").unique("alpha-3", keep="last")
    table = _read_columns(folder / METADATA, "split", "category", "timestamp", "country_code")
    table = table.with_row_index("image")  # An image is numbered by its row, the sequestered ones included.
    table = table.with_columns(year=pl.col("timestamp").str.extract(r"^(\d{4})-").cast(int))
    undated = table.filter(pl.col("year").is_null())
    if len(undated):
        line = undated["image"][0] + _LINE_OF_FIRST_ROW
        raise InputError(f"{folder / METADATA}, line {line}: the timestamp does not begin with a year.")
    table = table.join(regions, left_on="country_code", right_on="alpha-3", maintain_order="left")
    return table.filter(pl.col("split") != "seq", pl.col("region").is_in(REGIONS), pl.col("year") <= _LAST_YEAR)


def _read_columns(path: Path, *names: str) -> pl.DataFrame:
    """Read these columns of a CSV file as text."""
    try:
        table = pl.read_csv(io.BytesIO(path.read_bytes()), infer_schema=False, encoding="utf8-lossy")
    except (OSError, pl.exceptions.PolarsError) as error:
        raise InputError(f"{path} cannot be read: {error}") from None
    lacking = [name for name in names if name not in table.columns]
    if lacking:
        raise InputError(f"{path} lacks the columns {listing(lacking)}, which fmow_v1.1 has.")
    return table.select(names)


def _arrange(table: pl.DataFrame) -> Arrangement:
    """Draw a cell for each region and year. Half of the last year's images make a further step, for testing."""
    step_of = table["year"].clip(_FIRST_YEAR).to_numpy() - _FIRST_YEAR
    region_of = table["region"].to_numpy()
    last_step = _LAST_YEAR - _FIRST_YEAR
    steps: list[list[Chosen]] = [[] for _ in range(last_step + 1)]
    test_step = []
    for step, cells in enumerate(steps):
        for region in REGIONS:
            rows = np.flatnonzero((step_of == step) & (region_of == region))
            rows = generator("fmow", step, region).permutation(rows)
            if step == last_step:
                rows, test_rows = np.array_split(rows, 2)
                test_step.append(Chosen(region, test_rows[:_CELL_SIZE], "test"))
            cells.append(Chosen(region, rows[:_CELL_SIZE]))
    return [[cell for cell in cells if len(cell.rows)] for cells in (*steps, test_step)]
