"""Real tables, as streams. ``docs/benchmarks.md`` says who publishes each, and where its file is to be had."""

import sys
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import polars as pl

from driftfed import DataWarning, Stream

WEEKS_IN_A_YEAR = 52


def read(table: Path | pl.DataFrame, **options: object) -> Stream:
    """Read a table, and keep its data warnings out of the output."""
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        return Stream.from_table(table, **options)


def read_csv(source: Path | bytes, separator: str = ",") -> pl.DataFrame:
    """Read a CSV file in which ``NA`` is a missing value, and take the columns' types from all of its rows."""
    return pl.read_csv(source, separator=separator, null_values="NA", infer_schema_length=None)


def rain(path: Path) -> Stream:
    """Will it rain tomorrow, at each of 49 stations? ``RISK_MM`` is tomorrow's rainfall, so it is left out."""
    return read(path, label="RainTomorrow", client="Location", time="Date", step="1mo", drop="RISK_MM")


def dealt(path: Path) -> Stream:
    """Deal a table that has neither sites nor times to ten clients, in its own order. Its last column is the label."""
    return read(path, label=-1, clients=10, step=1000)


def beijing(path: Path) -> Stream:
    """Is the air polluted, given the weather at each of 12 stations?"""
    features = "hour,TEMP,PRES,DEWP,RAIN,wd,WSPM"
    return read(path, label="PM2.5>75", client="station", time="year,month,day,hour", step="1w", features=features)


def reuters(path: Path, text_encoder: str | None = None) -> Stream:
    """Which of 7 topics has a headline from one of 6 places?"""
    return read(path, label="topic", client="place", time="date", step="1d", text="headline", text_encoder=text_encoder)


def flu(path: Path) -> Stream:
    """Will a state admit more than 3 in 100,000 people for influenza next week? A cell has one row."""
    rate = pl.col("rate")
    weeks = pl.read_csv(path, try_parse_dates=True).sort("state", "date")
    weeks = weeks.select(
        "state",
        "date",
        rate,
        *(rate.shift(lag).over("state").alias(f"rate_lag_{lag}") for lag in (1, 2, 3)),
        week=pl.col("date").dt.week(),
        next_rate=rate.shift(-1).over("state"),
    )
    return read(weeks.drop_nulls("next_rate"), label="next_rate>3", client="state", time="date", step="1w")


def flights(path: Path) -> Stream:
    """Is a flight cancelled, given its schedule and the weather? The airlines are the clients.

    Every fourth flight is used. The tail number is left out, since only cancelled flights lack one.
    """
    with zipfile.ZipFile(path / "flights.csv.zip") as archive:
        departures = read_csv(archive.read("flights.csv"))
    weather = read_csv(path / "weather.csv").drop("year", "month", "day", "hour")
    departures = departures.sort("time_hour", "minute", "carrier", "flight").gather_every(4)
    date = pl.date("year", "month", "day")
    departures = departures.select(
        *("carrier", "origin", "dest", "distance", "hour", "time_hour"),
        date=date,
        weekday=date.dt.weekday(),
        cancelled=pl.col("dep_time").is_null(),
    )
    departures = departures.join(weather, on=["origin", "time_hour"], how="left", maintain_order="left")
    return read(departures, label="cancelled", client="carrier", time="date", step="1w", drop="time_hour")


def crashes(path: Path) -> Stream:
    """How badly is a car's occupant hurt, on a scale of 5? There are 27 sampling areas, and only 6 years.

    ``dead`` and the sampling ``weight`` depend on the injury, so they are left out.
    """
    killed = 4  # higher codes stand for an unknown injury and for an earlier death
    occupants = read_csv(path).filter(pl.col("injSeverity") <= killed)
    occupants = occupants.with_columns(area=pl.col("caseid").str.split(":").list.first())
    occupants = occupants.drop("rownames", "caseid", "dead", "weight")
    return read(occupants, label="injSeverity", client="area", time="yearacc")


def rodents(path: Path) -> Stream:
    """Is an animal that was caught on one of 24 plots of one of the 5 commonest species, and of which?

    One of them, PB, first came to the site in 1995. Many measurements are missing.
    """
    species = pl.col("species_id")
    is_common = species.is_in(["DM", "PP", "DO", "PB", "RM"])
    animals = read_csv(path).drop_nulls("species_id").drop("record_id", "day")
    animals = animals.with_columns(species_id=pl.when(is_common).then(species).otherwise(pl.lit("other")))
    return read(animals, label="species_id", client="plot_id", time="year")


def bank(path: Path) -> Stream:
    """Does a customer who is called take a term deposit? The calls of one bank are dealt to ten clients.

    The rows are in order of time from May 2008, but name no year. A call's ``duration`` is known only with its
    outcome, so it is left out.
    """
    month = pl.format("2008-{}-01", "month").str.to_date("%Y-%b-%d").dt.month()
    year = 2008 + (month < month.shift()).fill_null(False).cum_sum()
    calls = read_csv(path, separator=";").with_columns(date=pl.date(year, month, 1))
    return read(calls, label="y", clients=10, time="date", step="1mo", drop="duration", missing="unknown")


def bikes(path: Path) -> Stream:
    """Are more than 200 bicycles hired in an hour, as the scheme grows? The hours are dealt to five clients."""
    features = "mnth,hr,holiday,weekday,workingday,weathersit,temp,atemp,hum,windspeed"
    return read(path, label="cnt>200", clients=5, time="dteday", step="1w", features=features)


def houses(path: Path) -> Stream:
    """In which of 3 bands is a house's price? There are 70 postal districts, and only 13 months."""
    sales = read_csv(path).with_columns(
        date=pl.col("date").str.to_date("%Y%m%dT000000"),
        price=pl.col("price").cut([350_000, 600_000], labels=["low", "middle", "high"]).cast(pl.String),
    )
    return read(sales, label="price", client="zipcode", time="date", step="1mo", drop="id")


def walmart(path: Path) -> Stream:
    """Will a store sell more next week than this week? A cell has one row, and one lag is missing for a year."""
    context = ("Holiday_Flag", "Temperature", "Fuel_Price", "CPI", "Unemployment")
    weeks = read_csv(path).select("Store", pl.col("Date").str.to_date("%d-%m-%Y"), "Weekly_Sales", *context)
    growth = pl.col("Weekly_Sales").log().diff()
    weeks = weeks.sort("Store", "Date").with_columns(
        *(growth.shift(lag).over("Store").alias(f"growth_lag_{lag}") for lag in (0, 1, 2, 3, WEEKS_IN_A_YEAR - 1)),
        week=pl.col("Date").dt.week(),
        day=pl.col("Date").dt.day(),
        next_growth=growth.shift(-1).over("Store"),
    )
    return read(weeks.drop_nulls("next_growth"), label="next_growth>0", client="Store", time="Date", step="1w")


class Table(NamedTuple):
    """Where a table lies in the data folder, and the function that makes it a stream."""

    path: str
    build: Callable[[Path], Stream]
    is_held_out: bool = False  # whether it is kept for testing `auto`, and never used to design it

    def stream(self, data: Path) -> Stream:
        """Read the table from this data folder."""
        return self.build(data / self.path)


TABLES = {
    "rain": Table("rain/weatherAUS.csv.gz", rain),
    "electricity": Table("electricity/elecNormNew.arff", dealt),
    "beijing": Table("beijing-air", beijing),
    "covertype": Table("covertype/covtype.data.gz", dealt),
    "reuters": Table("reuters/headlines.csv.gz", reuters),
    "flu": Table("flu/admissions.csv.gz", flu),
    "flights": Table("flights", flights),
    "crashes": Table("crashes/nassCDS.csv", crashes),
    "rodents": Table("rodents/surveys.csv", rodents),
    "bank": Table("bank/bank-additional-full.csv", bank),
    "bikes": Table("bikes/hour.csv", bikes),
    "houses": Table("houses/kc_house_data.csv", houses, is_held_out=True),
    "walmart": Table("walmart/Walmart_Store_sales.csv", walmart, is_held_out=True),
}


def present_streams(data: Path, names: Iterable[str]) -> Iterator[tuple[str, Stream]]:
    """Yield each of these tables' name and stream. One whose file is absent is skipped, with a message."""
    for name in names:
        path = data / TABLES[name].path
        if path.exists():
            yield name, TABLES[name].stream(data)
        else:
            print(f"Skipping {name}, since there is no {path}.", file=sys.stderr)
