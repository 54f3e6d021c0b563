"""The time and peak memory of run, diagnose, predict and update on a table of a million rows and on one of ten million.

The tables have 30 features and 20 clients, and their rows are in random order. A step is a day of 10,000 rows, or as
many days as --days says.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from scale import Usage, measure, print_growth

FEATURES = 30
CLIENTS = 20
ROWS_IN_DAY = 10_000
PART_ROWS = 500_000
OPTIONS = ("--label", "label", "--client", "site", "--time", "day")


def random_rows(count: int, days: range, seed: int) -> pl.DataFrame:
    """Return rows whose label follows a plane that turns slowly."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, FEATURES)).round(4)
    day = rng.integers(days.start, days.stop, count)
    margin = np.cos(day / 300) * x[:, 0] + np.sin(day / 300) * x[:, 1] + rng.normal(0, 0.3, count)
    return pl.DataFrame(x, [f"x{number}" for number in range(FEATURES)]).with_columns(
        site="site " + pl.Series(rng.integers(CLIENTS, size=count)).cast(pl.String),
        day=np.datetime64("2020-01-01") + day,
        label=np.where(margin > 0, "yes", "no"),
    )


def write_tables(folder: Path, rows: int) -> None:
    """Write a table as CSV and as Parquet, and the rows of the day after it. Files that exist are kept."""
    if (folder / f"{rows}-next.csv").exists():
        return
    days = rows // ROWS_IN_DAY
    with (folder / f"{rows}.csv").open("wb") as file:
        for part in range(rows // PART_ROWS):
            random_rows(PART_ROWS, range(days), part).write_csv(file, include_header=not part)
    pl.scan_csv(folder / f"{rows}.csv", try_parse_dates=True).sink_parquet(folder / f"{rows}.parquet")
    random_rows(ROWS_IN_DAY, range(days, days + 1), rows).write_csv(folder / f"{rows}-next.csv")


def commands(folder: Path, rows: int, ending: str, strategy: str, days: int) -> dict[str, tuple[object, ...]]:
    options = (*OPTIONS, "--step", f"{days}d")
    table = folder / f"{rows}.{ending}"
    run = folder / f"run-{rows}"
    return {
        "run": ("run", table, *options, "--strategy", strategy, "--seeds", 1, "--out", run, "--overwrite"),
        "diagnose": ("diagnose", table, *options, "--out", folder / "diagnosis", "--overwrite"),
        "predict": ("predict", run, table, "--out", folder / f"predictions.{ending}", "--overwrite"),
        "update": ("update", run, folder / f"{rows}-next.csv"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=["run", "diagnose", "predict", "update"], help="these commands")
    parser.add_argument("--endings", nargs="+", default=["parquet", "csv"])
    parser.add_argument("--strategy", default="fedavg")
    parser.add_argument("--days", type=int, default=1, help="in a step")
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the smaller table")
    parser.add_argument("--folder", type=Path, help="keeps the tables for the next time; they take 4 GB")
    options = parser.parse_args()
    folder = options.folder or Path(tempfile.mkdtemp())
    folder.mkdir(exist_ok=True)
    sizes = (options.rows, 10 * options.rows)

    def usage(name: str, rows: int, ending: str) -> Usage:
        return measure("-m", "driftfed", *commands(folder, rows, ending, options.strategy, options.days)[name])

    try:
        for rows in sizes:  # A child's peak memory starts at its parent's, so the parent must stay small.
            writing = f"import large_tables as t; t.write_tables(t.Path({str(folder)!r}), {rows})"
            measure("-c", writing, PYTHONPATH=str(Path(__file__).parent))
        for ending in options.endings:
            for name in options.only:
                print_growth(f"{name}, {ending}", *(usage(name, rows, ending) for rows in sizes))
    finally:
        if not options.folder:
            shutil.rmtree(folder)


if __name__ == "__main__":
    main()
