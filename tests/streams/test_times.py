"""However a time is written, its row lands in the right step, or a message says what would settle it."""

import json
import re
import shlex
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pandas as pd
import polars as pl
import pytest

from driftfed import InputError, Stream
from driftfed.options.table import ReadingOptions
from driftfed.streams.parsing.times import read_date_column, read_times
from driftfed.streams.parsing.values import Values
from driftfed.streams.readers.frames import table_from_frame
from driftfed.streams.schema import Clock
from driftfed.streams.tables.clock import continue_timeline, step_names
from driftfed.streams.tables.later import open_later

LONDON = ZoneInfo("Europe/London")
CHICAGO = ZoneInfo("America/Chicago")


def values_of(columns):
    return Values(table_from_frame(pl.DataFrame(columns)), (), (), None)


def as_text(microseconds):
    return [time and time.isoformat(" ").removesuffix(" 00:00:00") for time in microseconds.cast(pl.Datetime("us"))]


def moments(columns, pattern=None):
    return as_text(read_times(values_of(columns), list(columns), pattern, None, None).times.moments)


def table(times):
    """Each row's feature is its position, and so shows where the row went."""
    columns = times if isinstance(times, dict) else {"t": times}
    return pl.DataFrame(columns).with_columns(x=pl.int_range(pl.len()), y=pl.int_range(pl.len()) % 2)


def stream(source, step, time="t", **options):
    return Stream.from_table(source, label="y", clients=1, time=time, step=step, warm_up=1, scale=False, **options)


def rows_by_step(read):
    return {read.schema.step_name(s.index): s.x[:, 0].astype(int).tolist() for s in read.iter_steps(0) if len(s.y)}


def zone_notes(read):
    return [note for note in read.schema.warnings if "zone" in note]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("2024-W05", "2024-01-29"),
        ("2024W05", "2024-01-29"),
        ("2024-W05-3", "2024-01-31"),
        ("2024W053", "2024-01-31"),
        ("Week 5, 2024", "2024-01-29"),
        ("2020-W53", "2020-12-28"),
        ("2025-W01", "2024-12-30"),
        ("2024-366", "2024-12-31"),
        ("2024045", "2024-02-14"),
        ("2024Q2", "2024-04-01"),
        ("Q3 2024", "2024-07-01"),
        ("4Q2024", "2024-10-01"),
        ("202403", "2024-03-01"),
        ("2024M03", "2024-03-01"),
        ("20240131.0", "2024-01-31"),
        ("2024013117", "2024-01-31 17:00:00"),
        ("2024013124", "2024-02-01"),
        ("202401311705", "2024-01-31 17:05:00"),
        ("20240131170559", "2024-01-31 17:05:59"),
        ("20240131T170559Z", "2024-01-31 17:05:59"),
        ("2024-01-31 17", "2024-01-31 17:00:00"),
        ("1706720759", "2024-01-31 17:05:59"),
        ("1706720759.5", "2024-01-31 17:05:59.500000"),
        ("1706720759250", "2024-01-31 17:05:59.250000"),
        ("1.70672075925e12", "2024-01-31 17:05:59.250000"),
        ("1706720759000001", "2024-01-31 17:05:59.000001"),
        ("1706720759000000000", "2024-01-31 17:05:59"),
        ("2024-02-29 24:00", "2024-03-01"),
        ("2024-01-31T17:05:59,123456789", "2024-01-31 17:05:59.123457"),
        ("2016-12-31 23:59:60", "2016-12-31 23:59:59.999999"),
        ("1/31/2024 12:05 AM", "2024-01-31 00:05:00"),
        ("1/31/2024 12:05 p.m.", "2024-01-31 12:05:00"),
        ("Jan 31, 2024 5 PM", "2024-01-31 17:00:00"),
        ("17:05 31/01/2024", "2024-01-31 17:05:00"),
        ("31JAN2024:17:05:59", "2024-01-31 17:05:59"),
        ("31/Jan/2024:17:05:59 -0700", "2024-02-01 00:05:59"),
        ("Wed Jan 31 17:05:59 EST 2024", "2024-01-31 22:05:59"),
        ("Wed Jan 31 2024 17:05:59 GMT+0100 (Central European Standard Time)", "2024-01-31 16:05:59"),
        ("2024-01-31 17:05+05:30", "2024-01-31 11:35:00"),
        ("2024-01-31 17:05 UTC+2", "2024-01-31 15:05:00"),
        ("2024-07-31 17:05 BST", "2024-07-31 16:05:00"),
        ("2024-01-31 05:05 PM CET", "2024-01-31 16:05:00"),
        ("2024-07-31T17:05+02:00[Europe/Paris]", "2024-07-31 15:05:00"),
        ("2024-07-31T17:05[Europe/Paris]", "2024-07-31 15:05:00"),
        ("2024-07-31 17:05 America/Port-au-Prince", "2024-07-31 21:05:00"),
    ],
)
def test_one_column_is_read_without_a_format(written, expected):
    assert moments({"t": [written, None]}) == [expected, None]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"year": [2024], "week": [5]}, "2024-01-29"),
        ({"WeekOfYear": ["W05"], "ISO year": [2024.0]}, "2024-01-29"),
        ({"year_week": [202405]}, "2024-01-29"),
        ({"week": ["2024-05"]}, "2024-01-29"),
        ({"week": ["2024-05-06"]}, "2024-05-06"),
        ({"year": [2024], "week": [5], "weekday": [3]}, "2024-01-31"),
        ({"year": [2024], "quarter": [2]}, "2024-04-01"),
        ({"year": [2024], "period": ["Q2"]}, "2024-04-01"),
        ({"quarter": [20242]}, "2024-04-01"),
        ({"year": [2024], "day_of_year": [5]}, "2024-01-05"),
        ({"year": [2024], "day": [45]}, "2024-02-14"),
        ({"year": [2024], "month": ["September"]}, "2024-09-01"),
        ({"day": [3], "month": ["Sept."], "year": [2024], "hour": [24]}, "2024-09-04"),
        ({"a": [2024], "b": [9], "c": [3], "d": [7], "e": [5]}, "2024-09-03 07:05:00"),
        ({"month": ["2024-01"], "day": [5]}, "2024-01-05"),
        ({"Date": ["31/01/2024"], "Time": ["18.00.00"]}, "2024-01-31 18:00:00"),
        ({"date": ["2024-01-31"], "hour": [7]}, "2024-01-31 07:00:00"),
        ({"date": [20240131], "hour": [24]}, "2024-02-01"),
        ({"date": [datetime(2024, 1, 31)], "hour": [7], "minute": [5]}, "2024-01-31 07:05:00"),
        ({"date": [date(2024, 1, 31)], "time": [930]}, "2024-01-31 09:30:00"),
        ({"time": ["5:05 PM"], "day": ["31/01/2024"]}, "2024-01-31 17:05:00"),
    ],
    ids=str,
)
def test_parts_of_a_time_are_put_together(columns, expected):
    assert moments(columns) == [expected]


@pytest.mark.parametrize(
    ("written", "pattern", "expected"),
    [
        ("2021-05", "%Y-%W", "2021-02-01"),
        ("2021-00", "%Y-%W", "2021-01-01"),
        ("0 2021", "%W %Y", "2021-01-01"),
        ("2024-05", "%Y-%U", "2024-02-05"),
        ("2025-W01", "%G-W%V", "2024-12-30"),
        ("2025-W01", "%Y-W%V", "2024-12-30"),
        ("2025-W01-2", "%Y-W%V-%u", "2024-12-31"),
        ("2021-00-6", "%Y-%W-%w", "2021-01-02"),
        ("2020-W53", "%Y-W%W", "2020-12-28"),
        ("202553", "epiweek", "2025-12-29"),
        ("01/03/2024 24:00", "%d/%m/%Y %H:%M", "2024-03-02"),
        ("01/03/2024 01:30 PM", "%d/%m/%Y %H:%M %p", "2024-03-01 13:30:00"),
        ("01/03/2024 12:30 AM", "%d/%m/%Y %H:%M %p", "2024-03-01 00:30:00"),
        ("01/03/2024 10:00 EST", "%d/%m/%Y %H:%M %Z", "2024-03-01 15:00:00"),
        ("1032024 130", "%d%m%Y %H%M", "2024-03-01 01:30:00"),
        ("2024-03-01 10:00:00.123456789", "%F %T.%f", "2024-03-01 10:00:00.123456"),
    ],
)
def test_every_part_of_a_format_counts(written, pattern, expected):
    assert moments({"t": [written]}, pattern) == [expected]


@pytest.mark.parametrize(
    ("written", "pattern", "cause"),
    [
        ("01/03", "%d/%m", "no year"),
        ("2024-03-01", "%Y-%M-%d", "no month"),
        ("2024-03-01 01:00", "%Y-%m-%d %I:%M", "no AM or PM"),
        ("2024-03-01", "%G-%m-%d", "no ISO week"),
        ("2023-366", "%Y-%j", "no such time"),
        ("2021-53", "%Y-%W", "no such time"),
        ("2021-53-1", "%G-%V-%u", "no such time"),
        ("2023-366", None, "not a date"),
        ("2021-W53", None, "no ISO week"),
        ("2024-03-01 13:00 AM", None, "no such hour"),
        ("2024-03-01 10:00 IST", None, "--time-zone"),
        ("123456789012", None, "not years"),
    ],
)
def test_a_time_that_cannot_be_read_rightly_is_refused(written, pattern, cause):
    with pytest.raises(InputError, match=cause):
        stream(table([written] * 4), "1d", time_format=pattern)


def test_a_format_with_no_date_is_noted():
    assert "has no date" in stream(table(["10:00", "11:30"]), "1h", time_format="%H:%M").schema.warnings[0]


def advised_formats(source, step, **options):
    with pytest.raises(InputError) as refusal:
        stream(source, step, **options)
    return [shlex.split(given)[0] for given in re.findall(r"--time-format ('[^']+'|\w+)", str(refusal.value))]


def test_weeks_of_another_convention_are_read_by_the_advice():
    weeks = table({"year": [2025, 2025, 2026, 2026], "week": [52, 53, 1, 2]})
    pattern = advised_formats(weeks, "1w", time="year,week")[0]
    expected = {"2025-12-22": [0], "2025-12-29": [1], "2026-01-05": [2], "2026-01-12": [3]}
    assert rows_by_step(stream(weeks, "1w", time="year,week", time_format=pattern)) == expected
    weeks = table({"year": [2021, 2021, 2021], "week": [0, 1, 2]})
    for pattern in advised_formats(weeks, "1w", time="year,week")[1:]:
        assert len(rows_by_step(stream(weeks, "1w", time="year,week", time_format=pattern))) == 3


def test_the_convention_of_bare_weeks_is_noted_only_where_it_matters():
    weeks = table({"year": [2024] * 10, "week": range(1, 11)})
    assert not any("ISO" in note for note in stream(weeks, "1w", time="year,week").schema.warnings)
    assert any("ISO" in note for note in stream(weeks, "1mo", time="year,week").schema.warnings)


def test_both_formats_that_are_advised_for_an_open_order_work():
    source = table(["01/02/2024 1:05:09 PM", "01/03/2024 1:05:09 AM"])
    names = [list(rows_by_step(stream(source, "1d", time_format=f))) for f in advised_formats(source, "1d")]
    assert names == [["2024-02-01", "2024-03-01"], ["2024-01-02", "2024-01-03"]]


def files_of(folder, **times):
    for name, written in times.items():
        table(written).write_csv(folder / f"{name}.csv")
    return folder


def test_each_file_settles_its_own_order(tmp_path):
    read = stream(files_of(tmp_path, uk=["02/01/2024", "13/01/2024"], us=["01/03/2024", "01/14/2024"]), "1d")
    assert list(rows_by_step(read)) == ["2024-01-02", "2024-01-03", "2024-01-13", "2024-01-14"]
    assert read.schema.table.clock.order is None


def test_a_file_that_leaves_the_order_open_is_named(tmp_path):
    read = stream(files_of(tmp_path, a=["02/01/2024", "13/01/2024"], b=["03/01/2024", "04/01/2024"]), "1d")
    assert any("b.csv can be read in more than one order" in note for note in read.schema.warnings)
    with pytest.raises(InputError, match=r"b\.csv, line 2.*more than one order"):
        stream(files_of(tmp_path, a=["2024-01-02", "2024-01-13"]), "1d")


MONTH_STARTS = [datetime(2024, month, 1, tzinfo=LONDON) for month in range(1, 13)]
BY_MONTH = {f"2024-{month + 1:02}": [month] for month in range(12)}


def test_months_are_cut_by_local_time():
    written = table([time.isoformat() for time in MONTH_STARTS])
    in_utc = [time.astimezone(UTC) for time in MONTH_STARTS]
    in_pandas = pd.DataFrame(table(in_utc).drop("t").to_dict(as_series=False) | {"t": MONTH_STARTS})
    assert "as it is written" in zone_notes(stream(written, "1mo"))[0]
    for source in (written, table(MONTH_STARTS), in_pandas):
        assert rows_by_step(stream(source, "1mo")) == BY_MONTH
    for times in (in_utc, [time.timestamp() for time in in_utc], [time.replace(tzinfo=None) for time in MONTH_STARTS]):
        read = stream(table(times), "1mo", time_zone="europe/london")
        assert (rows_by_step(read), zone_notes(read)) == (BY_MONTH, [])
    literal = table([f"{time:%FT%R}Z" for time in in_utc])
    assert rows_by_step(stream(literal, "1mo", time_format="%FT%RZ", time_zone="Europe/London")) == BY_MONTH
    assert rows_by_step(stream(written, "1mo", time_zone="UTC"))["2024-03"] == [2, 3]


def test_the_hour_that_comes_twice_keeps_its_order():
    start = datetime(2023, 11, 5, 5, tzinfo=UTC)
    times = table([f"{(start + timedelta(minutes=30 * i)).astimezone(CHICAGO):%F %T %Z}" for i in range(52)]).reverse()
    by_hour = rows_by_step(stream(times, "1h", time_zone="America/Chicago"))
    assert list(by_hour)[:4] == ["2023-11-05 00:00", "2023-11-05 01:00", "2023-11-05 01:00 CST", "2023-11-05 02:00"]
    assert list(by_hour.values()) == [[row, row + 1] for row in range(0, 52, 2)]
    assert rows_by_step(stream(times, "1d")) == {"2023-11-05": list(range(50)), "2023-11-06": [50, 51]}
    assert rows_by_step(stream(times, "6h", time_zone="America/Chicago"))["2023-11-05 00:00"] == list(range(14))


def test_a_zone_settles_its_abbreviation_and_where_its_hours_start():
    times = table(["2024-01-01 00:10 IST", "2024-01-01 00:50 IST", "2023-12-31 19:40Z"])
    read = stream(times, "1h", time_zone="Asia/Kolkata")
    assert rows_by_step(read) == {"2024-01-01 00:00": [0, 1], "2024-01-01 01:00": [2]}
    with pytest.raises(InputError, match="IANA name"):
        stream(times, "1h", time_zone="India")


def later_steps(schema, clock, times):
    later = open_later(table_from_frame(table(times)), schema, ReadingOptions())
    steps = continue_timeline(later.values, ["t"], clock, None, pl.Series([True] * len(times)).to_numpy(), False, 0)[1]
    return [step_names(clock, step + 1)[step] for step in steps]


def test_later_tables_follow_the_stored_clock():
    schema = stream(table(MONTH_STARTS[:3]), "1mo", time_zone="Europe/London").schema
    assert later_steps(schema, schema.table.clock, ["2024-03-31T23:00Z"]) == ["2024-04"]
    stored = json.loads(schema.table.clock.model_dump_json(exclude={"zone", "local"}))  # as format 1 has it
    assert later_steps(schema, Clock(**stored), ["2024-04-01T00:00+01:00"]) == ["2024-03"]
    schema = stream(table([202351, 202352]), "1w").schema
    assert later_steps(schema, schema.table.clock, [202402]) == ["2024-01-08"]


@pytest.mark.parametrize(
    ("column", "expected", "order"),
    [
        (["13/01/2024", "NA", "02/03/2024 10:00"], ["2024-01-13", None, "2024-03-02 10:00:00"], "%d-%m-%Y"),
        ([None] * 3000 + ["2024-07-01T00:30+01:00"], [None] * 3000 + ["2024-07-01 00:30:00"], "%Y-%m-%d"),
        ([date(2024, 1, 13), None], ["2024-01-13", None], None),
        (MONTH_STARTS[6:7], ["2024-07-01"], None),
    ],
    ids=["text", "late and zoned", "dates", "zoned datetimes"],
)
def test_a_feature_is_read_as_local_times(column, expected, order):
    times = read_date_column(values_of({"due": column}), "due")
    assert (as_text(times.microseconds), times.order) == (expected, order)


@pytest.mark.parametrize(
    "column", [[20240131], ["20240131"], ["1706720759"], ["2024.01"], ["north", "May"], ["10:30"], ["A-2024"], [None]]
)
def test_a_feature_of_numbers_or_names_holds_no_dates(column):
    assert read_date_column(values_of({"due": column}), "due") is None


def test_a_features_open_order_needs_a_stored_one():
    values = values_of({"due": ["02/03/2024"]})
    with pytest.raises(InputError, match=r"more than one order.*--drop 'due'"):
        read_date_column(values, "due")
    assert as_text(read_date_column(values, "due", "%m-%d-%Y").microseconds) == ["2024-02-03"]
