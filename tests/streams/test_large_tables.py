"""A table that is read in chunks and sorted on disk must give the stream that it gives in memory."""

import gzip
import itertools
import os
import re
import resource
import signal
import subprocess
import sys
import warnings
import zipfile

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import SITE_OPTIONS, chunked, site_table

from driftfed import InputError, Stream, compare, update
from driftfed._support.spill import sorted_on_disk

ROW = pl.int_range(pl.len())
TABLE = site_table(rows=1500)
WEEKLY = SITE_OPTIONS | {"step": "1w", "warm_up": 3}


def described(stream):
    """Return all that a stream is and yields."""
    steps = [
        (
            *(step.index, step.clients, step.sizes.tolist(), step.y.tolist()),
            (step.x.toarray() if stream.schema.sparse else step.x).tobytes(),
            None if step.keys is None else step.keys.tolist(),
            step.identifiers.rows(),
        )
        for step in stream.iter_steps(0)
    ]
    state = stream.append_state
    stored = (state.open_step, state.placed, state.encoding, state.row_digests.tolist())
    frames = [frame.fill_nan(None).to_dicts() for frame in (state.rows, state.ids)]
    return stream.schema.replace(warnings=tuple(sorted(stream.schema.warnings))).model_dump(), steps, stored, frames


def assert_same_in_chunks(source, **options):
    whole = Stream.from_table(source, **options)
    with chunked():
        in_chunks = Stream.from_table(source, **options)
    assert len(in_chunks._built._batches) > 2
    for found, expected in zip(described(in_chunks), described(whole), strict=True):
        assert found == expected


def where(condition, value, column):
    return pl.when(condition).then(pl.lit(value)).otherwise(pl.col(column).cast(pl.String)).alias(column)


LATE = pl.col("date") > pl.date(2021, 5, 1)
CASES = {
    "plain": (TABLE, {}),
    "dealt, with steps of rows": (TABLE.drop("site"), {"client": None, "clients": 4, "step": 130}),
    "no time": (TABLE.drop("date"), {"time": (), "step": 100}),
    "numbered steps": (TABLE.with_columns(date=pl.col("date").dt.week()), {"step": None}),
    "a comparison": (TABLE.drop("fault"), {"label": "heat>0"}),
    "a number": (TABLE.with_columns(pl.col("load") * pl.col("site").str.len_chars() ** 4), {"label": "load"}),
    "late names and classes": (
        TABLE.with_columns(where(LATE & (ROW % 9 == 0), "dawn", "shift"), where(LATE & (ROW > 1400), "odd", "fault")),
        {},
    ),
    "a late column": (TABLE.with_columns(wind=pl.when(LATE).then(ROW % 7)), {}),
    "spellings": (TABLE.with_columns(where(ROW < 40, "NORTH", "site"), where(ROW == 1499, " Yes", "fault")), {}),
    "rows that are left out": (
        TABLE.with_columns(
            *(pl.when(number != ROW % 97).then(column) for number, column in enumerate(["site", "date", "fault"], 5))
        ),
        {},
    ),
    "a stray and a lone client": (
        TABLE.with_columns(where(ROW == 700, "2021-11-01", "date"), where(ROW == 900, "total", "site")),
        {},
    ),
    "repeated ids": (
        TABLE.with_columns(pl.when(ROW % 11 > 0).then("fault"), key=ROW % 1200),
        {"id": "key"},
    ),
    "day first, which the first rows leave open": (
        TABLE.sort(pl.col("date").dt.day()).with_columns(pl.col("date").dt.strftime("%d/%m/%Y")),
        {},
    ),
    "a second date, and text": (
        TABLE.with_columns(
            born=pl.col("date") - pl.duration(days=ROW), note=pl.format('the "{}" shift,\nwith {}', "shift", ROW % 5)
        ),
        {"text": "note"},
    ),
    "names that the sample lacks": (TABLE.with_columns(rare=pl.when(ROW == 1234).then(pl.lit("seen"))), {}),
    "names that repeat only over the whole table": (TABLE.with_columns(user=pl.format("u{}x", ROW % 1000)), {}),
    "an identifier": (TABLE.with_columns(user=pl.format("u{}x", ROW)), {}),
    "zones": (
        TABLE.with_columns(date=pl.format("{}T23:30:00{}", "date", pl.format("+0{}:00", ROW % 9))),
        {"step": "1d", "warm_up": 20},
    ),
}


TYPED = ("plain", "a number", "a late column", "rows that are left out", "repeated ids", "a second date, and text")


@pytest.mark.parametrize(
    ("case", "ending"), [*((case, "csv") for case in CASES), *((case, "parquet") for case in TYPED)]
)
def test_a_table_gives_the_same_stream_and_warnings_in_chunks(tmp_path, case, ending):
    table, options = CASES[case]
    getattr(table, f"write_{ending}")(tmp_path / f"t.{ending}")
    assert_same_in_chunks(tmp_path / f"t.{ending}", **WEEKLY | options)


def zipped(content, path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("t.csv", content)


ACCENTED = TABLE.with_columns(where(ROW > 1400, "Zürich", "site"))
SAVED = {
    "gzip": lambda path: path.write_bytes(gzip.compress(TABLE.write_csv().encode())),
    "zip": lambda path: zipped(TABLE.write_csv(), path),
    "semicolons and decimal commas": lambda path: path.write_text(TABLE.write_csv(separator=";").replace(".", ",")),
    "a title, blank lines and CRLF": lambda path: path.write_bytes(
        ("Faults\n\n" + TABLE.write_csv().replace("yes\n", "yes\n\n")).replace("\n", "\r\n").encode()
    ),
    "short rows": lambda path: path.write_text(
        TABLE.select(pl.exclude("heat"), "heat").write_csv().replace(",\n", "\n")
    ),
    "a separator at each line's end": lambda path: path.write_text(TABLE.write_csv(line_terminator=",\n")),
    "a quotation mark inside a field": lambda path: path.write_text(TABLE.write_csv().replace("day", 'da"y')),
    "a late accent in a code page": lambda path: path.write_bytes(ACCENTED.write_csv().encode("cp1252")),
    "UTF-16": lambda path: path.write_bytes(ACCENTED.write_csv().encode("utf-16")),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_reads_the_same_in_chunks(tmp_path, way):
    SAVED[way](tmp_path / "t.csv")
    assert_same_in_chunks(tmp_path / "t.csv", **WEEKLY)


def test_files_take_turns_and_keep_their_own_order_of_dates(tmp_path):
    patterns = {"north": "%d/%m/%Y", "south": "%m/%d/%Y", "west": "%Y-%m-%d"}
    for site, pattern in patterns.items():
        rows = TABLE.filter(site=site).drop("site").sort(pl.col("date").dt.day())
        rows.with_columns(pl.col("date").dt.strftime(pattern)).write_csv(tmp_path / f"{site}.csv")
    for step in ("1w", 100):
        assert_same_in_chunks(tmp_path, **WEEKLY | {"client": None, "client_per_file": True, "step": step})


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("load", "broken", "line 1402: 'load' is 'broken', but the column is mostly numbers. Correct it"),
        ("date", "2021-02-31", "line 1402: the time '2021-02-31' is not a date"),
        ("load", "1e99", "line 1402: 'load' is 1e+99"),
    ],
)
def test_a_bad_value_deep_in_the_file_is_named_by_its_line(tmp_path, column, value, message):
    TABLE.with_columns(where(ROW == 1400, value, column)).write_csv(tmp_path / "t.csv")
    with chunked(), pytest.raises(InputError, match=re.escape(message)):
        Stream.from_table(tmp_path / "t.csv", **WEEKLY)


def test_a_file_that_changes_between_the_passes_is_refused(tmp_path, monkeypatch):
    path = tmp_path / "t.csv"
    TABLE.write_csv(path)

    def shorten_once(activity):
        if activity.startswith("Parsing") and path.stat().st_size > 50_000:
            os.truncate(path, path.read_bytes().rindex(b"\n", 0, 50_000))

    monkeypatch.setattr("driftfed.streams.readers.large_table.report_activity", shorten_once)
    with chunked(), pytest.raises(InputError, match="changed while it was being read"):
        Stream.from_table(path, **WEEKLY)


def test_a_run_and_its_update_give_the_same_scores_in_chunks(tmp_path):
    TABLE.filter(~LATE).write_csv(tmp_path / "t.csv")

    def updated_scores(name):
        stream = Stream.from_table(tmp_path / "t.csv", **WEEKLY)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            compare(stream, ["fedavg", "local"], seeds=1, out=tmp_path / name, workers=workers)
        return update(tmp_path / name, TABLE.filter(LATE)).scores, [str(each.message) for each in caught]

    workers = 1
    expected, _ = updated_scores("whole")
    workers = 2
    with chunked():
        found, notes = updated_scores("chunks")
    assert found.equals(expected)
    assert any("The runs stay in this process" in note for note in notes)


@given(st.lists(st.lists(st.integers(0, 5), max_size=30), max_size=6), st.integers(1, 9))
@settings(max_examples=40, deadline=None, derandomize=True)
def test_sorting_on_disk_equals_sorting_in_memory(chunks, batch_rows):
    keys = [key for chunk in chunks for key in chunk]
    rows = pl.DataFrame({"key": keys}, {"key": pl.Int64}).with_row_index("row")
    bounds = np.cumsum([0, *map(len, chunks)]).tolist()
    frames = [rows[start:stop] for start, stop in itertools.pairwise(bounds)]
    found = [row for batch in sorted_on_disk(frames, ["key", "row"], batch_rows) for row in batch["row"]]
    assert found == sorted(range(len(keys)), key=keys.__getitem__)


READ_AND_WAIT = """
import os, sys, time
from support import SITE_OPTIONS, chunked
from driftfed import Stream
with chunked():
    stream = Stream.from_table(sys.argv[1], **SITE_OPTIONS)
print(*(os.readlink(entry) for entry in os.scandir("/proc/self/fd")), flush=True)
time.sleep(60)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="It looks at the open files in /proc.")
def test_a_kill_leaves_no_temporary_file(tmp_path):
    TABLE.write_csv(tmp_path / "t.csv")
    (scratch := tmp_path / "scratch").mkdir()
    environment = os.environ | {"TMPDIR": str(scratch), "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", READ_AND_WAIT, tmp_path / "t.csv"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        open_files = process.stdout.readline()
        process.send_signal(signal.SIGKILL)
    assert str(scratch) in open_files
    assert not list(scratch.iterdir())


def test_a_full_disk_is_named_with_the_way_out(tmp_path):
    TABLE.write_csv(tmp_path / "t.csv")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, limits[1]))
    try:
        with chunked(), pytest.raises(InputError, match=r"cannot be written in .*: File too large.* set TMPDIR"):
            Stream.from_table(tmp_path / "t.csv", **WEEKLY)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
