"""Real series to forecast. ``docs/benchmarks.md`` says who publishes each, and where its file is to be had.

Each is a table with a ``client``, a ``time``, the ``value`` to forecast, and whatever else is known at that time. This
module does not import driftfed, so that the baselines can run in an environment of their own.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

import polars as pl

DAY = timedelta(days=1)


def flu(path: Path) -> pl.DataFrame:
    """Return the weekly admissions for influenza in 52 jurisdictions."""
    return pl.read_csv(path, try_parse_dates=True).rename({"state": "client", "date": "time", "admissions": "value"})


def beijing(path: Path) -> pl.DataFrame:
    """Return the daily means of PM2.5, of five other pollutants and of the weather, at 12 stations."""
    hours = pl.read_csv(path / "*.csv.gz", null_values="NA", infer_schema_length=None)
    measurements = pl.col("PM2.5", "PM10", "SO2", "NO2", "CO", "O3", "TEMP", "PRES", "DEWP", "RAIN", "WSPM")
    days = hours.group_by(client="station", time=pl.date("year", "month", "day")).agg(measurements.mean().round(3))
    return days.rename({"PM2.5": "value"})


def rain(path: Path) -> pl.DataFrame:
    """Return the highest temperature of each day at 49 stations. The two columns about tomorrow are left out."""
    days = pl.read_csv(path, null_values="NA", infer_schema_length=None, try_parse_dates=True)
    return days.drop("RISK_MM", "RainTomorrow").rename({"Location": "client", "Date": "time", "MaxTemp": "value"})


def chicago(path: Path) -> pl.DataFrame:
    """Return the daily entries at 20 stations of the L, from 2011. The file has them in thousands, 14 days late."""
    days = pl.read_csv(path, try_parse_dates=True, infer_schema_length=None)
    stations = days.columns[days.columns.index("Austin") : days.columns.index("California") + 1]
    days = days.select(*stations, time=pl.col("date") - 14 * DAY).filter(pl.col("time").dt.year() >= 2011)
    return days.unpivot(index="time", variable_name="client").with_columns((pl.col("value") * 1000).round())


def mta(path: Path) -> pl.DataFrame:
    """Return the daily journeys on 7 of New York's services, from the collapse of March 2020 through the recovery."""
    days = pl.read_csv(path, separator=";")
    days = days.select(pl.col("^.*: Total .*$"), time=pl.col("Date").str.to_date("%d/%m/%Y"))
    journeys = days.unpivot(index="time", variable_name="client")
    return journeys.with_columns(pl.col("client").str.split(":").list.first())


class Series(NamedTuple):
    """Where a table of series lies in the data folder, how it is read, and how its forecasts are compared."""

    path: str
    build: Callable[[Path], pl.DataFrame]
    step: str  # how often driftfed learns
    scored_from: date | None = None  # the first target of a daily series that counts
    is_weekly: bool = False  # whether a daily series has a weekly rhythm
    is_held_out: bool = False  # whether it is kept for testing `auto`, and never used to design it

    def table(self, data: Path) -> pl.DataFrame:
        """Read the table from this data folder."""
        return self.build(data / self.path).sort("time", "client")


SERIES = {
    "flu": Series("flu/admissions.csv.gz", flu, "1w"),
    "beijing": Series("beijing-air", beijing, "1mo", date(2015, 3, 1)),
    "rain": Series("rain/weatherAUS.csv.gz", rain, "1mo", date(2016, 7, 1)),
    "chicago": Series("chicago/Chicago.csv", chicago, "1mo", date(2014, 9, 1), is_weekly=True),
    "mta": Series("mta/MTA_Daily_Ridership.csv", mta, "1mo", date(2021, 11, 1), is_weekly=True, is_held_out=True),
}
DAILY = [name for name, series in SERIES.items() if series.scored_from]


def present_tables(data: Path, names: Iterable[str]) -> Iterator[tuple[str, pl.DataFrame]]:
    """Yield each of these names with its table. One whose file is absent is skipped, with a message."""
    for name in names:
        path = data / SERIES[name].path
        if path.exists():
            yield name, SERIES[name].table(data)
        else:
            print(f"Skipping {name}, since there is no {path}.", file=sys.stderr)


def baselines_file(cache: Path, name: str) -> Path:
    """Return the file that keeps the baselines' forecasts of this series."""
    return cache / f"forecasts-{name}.parquet"
