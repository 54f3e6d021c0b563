"""However a table is saved, it gives the same stream, or a message that names the cause."""

import gzip
import re
import zipfile

import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SITE_OPTIONS, samples_of, site_table

from driftfed import InputError, Stream
from driftfed.streams.readers.delimited import read_delimited

TABLE = site_table(300, sites=("007", "Zürich", "NA"))
CLEAN = Stream.from_table(TABLE, **SITE_OPTIONS)
CSV = TABLE.write_csv()
SAVED = {
    "plain": CSV.encode(),
    "tabs": TABLE.write_csv(separator="\t").encode(),
    "gzip": gzip.compress(CSV.encode()),
    "decimal commas": TABLE.write_csv(separator=";", decimal_comma=True).encode(),
    "bom and crlf": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": CSV.encode("utf-16"),
    "windows-1252": CSV.encode("cp1252"),
    "title and blank rows": ("Faults by site\n\n" + CSV.replace("\n", "\n\n", 20)).encode(),
    "spaces": CSV.replace(",", " , ").encode(),
    "quoted": TABLE.write_csv(quote_style="always").encode(),
    "trailing commas": CSV.replace("\n", ",\n").encode(),
    "upper-case header": (CSV[: CSV.index("\n")].upper() + CSV[CSV.index("\n") :]).encode(),
    "missing as words": TABLE.write_csv(null_value="N/A").encode(),
    "trailing minus": re.sub(r",-([\d.]+)", r",\1-", CSV).encode(),
    "a dot after a name": CSV.replace("yes", "Yes.", 3).encode(),
    "day first": TABLE.write_csv(date_format="%d/%m/%Y").encode(),
    "month names": TABLE.write_csv(date_format="%d %B %Y").encode(),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_table_as_people_save_it_gives_the_clean_stream(tmp_path, content):
    (tmp_path / "t.csv").write_bytes(content)
    assert samples_of(Stream.from_table(tmp_path / "t.csv", **SITE_OPTIONS)) == samples_of(CLEAN)


def test_other_containers_give_the_clean_stream(tmp_path):
    TABLE.write_parquet(tmp_path / "t.parquet")
    TABLE[:100].write_csv(tmp_path / "part-2.csv")
    TABLE[100:].select(reversed(TABLE.columns)).write_csv(tmp_path / "part-10.csv")
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("README.txt", "notes")
        archive.writestr("inner/t.csv", CSV)
    frames = [TABLE.lazy(), pd.DataFrame(TABLE.to_dict(as_series=False)).astype({"date": "datetime64[ns]"})]
    for source in [tmp_path / "t.parquet", tmp_path / "t.zip", tmp_path / "part-*.csv", *frames]:
        assert samples_of(Stream.from_table(source, **SITE_OPTIONS)) == samples_of(CLEAN)


def test_a_file_with_no_header_loses_no_row(tmp_path):
    TABLE.write_csv(tmp_path / "t.csv", include_header=False)
    stream = Stream.from_table(tmp_path / "t.csv", label=-1, client=0, time="1", step="1mo", warm_up=1)
    assert samples_of(stream) == samples_of(CLEAN)


def test_each_file_can_be_a_client(tmp_path):
    for (site,), part in TABLE.partition_by("site", as_dict=True, include_key=False).items():
        part.write_csv(tmp_path / f"{site}.csv")
    stream = Stream.from_table(tmp_path, **SITE_OPTIONS | {"client": None, "client_per_file": True})
    assert samples_of(stream) == samples_of(CLEAN)


def test_a_spreadsheets_day_numbers_are_dates_on_request():
    serial = TABLE.with_columns(pl.col("date").cast(pl.Int32) + 25569)  # 1970 starts on day 25569
    with pytest.raises(InputError, match="or excel"):
        Stream.from_table(serial, **SITE_OPTIONS)
    assert samples_of(Stream.from_table(serial, **SITE_OPTIONS, time_format="excel")) == samples_of(CLEAN)


def with_line(number, line):
    lines = CSV.splitlines()
    return "\n".join([*lines[: number - 1], line, *lines[number:]]).encode()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (CSV.splitlines()[0].encode(), "no rows"),
        (with_line(7, "007,2021-01-05,50,1,day,no,9"), "line 7 has 7 fields"),
        (with_line(9, "007,2021-01-05,5O.1,1,day,no"), "line 9: 'load' is '5O.1'"),
        (with_line(9, "007,2021-01-05,inf,1,day,no"), "line 9: 'load' is inf"),
        (with_line(5, "007,2021-13-45,50,1,day,no"), "line 5: the time '2021-13-45'"),
        (with_line(5, '007,2021-01-05,50,1,"day,no'), "line 5: a quotation mark"),
        (CSV.replace("heat", "load").encode(), "more than one column named 'load'"),
        (gzip.compress(CSV.encode())[:-30], "cannot be read"),
        (bytes(range(256)), "not text"),
        (TABLE.filter(pl.col("date").dt.day() <= 12).write_csv(date_format="%d/%m/%Y").encode(), "--time-format"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_refused_with_its_cause(tmp_path, content, cause):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        Stream.from_table(tmp_path / "t.csv", **SITE_OPTIONS)


FIELDS = st.text('ab1,;"\n é', min_size=1).map(lambda text: f"x{text}x")


@given(st.lists(st.tuples(FIELDS, FIELDS), min_size=1, max_size=8), st.sampled_from(",;\t"))
def test_any_quoted_text_is_read_back_exactly(rows, separator):
    text = pl.DataFrame(rows, ["name", "label"], orient="row").write_csv(separator=separator, quote_style="always")
    assert read_delimited("t", text, None, "label").frame.rows() == rows


def test_a_row_of_totals_is_reported_and_is_no_client(tmp_path):
    (tmp_path / "t.csv").write_text(CSV + "Total,,15000,3,,\n")
    stream = Stream.from_table(tmp_path / "t.csv", **SITE_OPTIONS)
    assert (stream.schema.clients, stream.schema.unplaced) == (CLEAN.schema.clients, 1)
    assert samples_of(stream) == samples_of(CLEAN)


def test_a_long_file_is_read_in_chunks_and_loses_no_spelling(tmp_path, monkeypatch):
    row = pl.int_range(pl.len())
    table = TABLE.with_columns(
        site=pl.when(row < 200).then((row % 2 + 7).cast(pl.String)).otherwise(pl.lit("007")),
        load=pl.when(row < 250).then(row.cast(pl.String)).otherwise(pl.col("load").cast(pl.String)),
        count=pl.when(row % 9 > 0).then(row**2),
    )
    table.write_csv(tmp_path / "t.csv")
    whole = Stream.from_table(tmp_path / "t.csv", **SITE_OPTIONS)
    monkeypatch.setattr("driftfed.streams.readers.delimited._CHUNK_CHARACTERS", 700)
    assert read_delimited("t", table.write_csv(), None, "fault").frame["count"].dtype == pl.Int32
    assert samples_of(Stream.from_table(tmp_path / "t.csv", **SITE_OPTIONS)) == samples_of(whole)
    assert set(whole.schema.clients) == {"007", "7", "8"}
