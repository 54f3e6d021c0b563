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
from driftfed.streams.tables.later import open_later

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
    "row names": "\n".join(f'"{n}",{line}' if n else line for n, line in enumerate(CSV.splitlines())).encode(),
    "parted by spaces": TABLE.write_csv(separator=" ", null_value="NA").encode(),
    "spaces and decimal commas": TABLE.write_csv(separator=" ", null_value="NA", decimal_comma=True).encode(),
    "aligned with gaps": "".join(
        "{:8}{:12}{:>8}{:>8}  {:7}{}\n".format(*row.split(",")) for row in CSV.split()
    ).encode(),
    "printed by pandas": pd.DataFrame(TABLE.to_dict(as_series=False)).to_string().encode(),
    "full-width digits": re.sub(r"\.(\d)", lambda match: "\uff0e" + chr(0xFF10 + int(match[1])), CSV).encode(),
    "utf-16 with no mark": CSV.encode("utf-16-be"),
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
        (TABLE.write_csv(separator=" ").replace("  ", " ").encode(), "spaces part line"),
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
    monkeypatch.setattr("driftfed.streams.readers.delimited._PART_CHARACTERS", 700)
    assert read_delimited("t", table.write_csv(), None, "fault").frame["count"].dtype == pl.Int32
    assert samples_of(Stream.from_table(tmp_path / "t.csv", **SITE_OPTIONS)) == samples_of(whole)
    assert set(whole.schema.clients) == {"007", "7", "8"}


def read_saved(folder, content, **options):
    (folder / "t.csv").write_bytes(content)
    return Stream.from_table(folder / "t.csv", **SITE_OPTIONS | options)


def test_a_short_row_lacks_its_last_fields_and_is_reported(tmp_path):
    table = TABLE.select(pl.exclude("heat"), "heat")
    stream = read_saved(tmp_path, table.write_csv().replace(",\n", "\n").encode())
    assert samples_of(stream) == samples_of(CLEAN)
    assert f"{TABLE['heat'].null_count()} rows with fewer than 6 fields" in stream.schema.warnings[0]


def test_a_name_may_repeat_among_unused_columns(tmp_path):
    content = "\n".join(f"{'a,b' if n else 'note,note'},{line}" for n, line in enumerate(CSV.splitlines())).encode()
    for options in ({"features": "load,heat,shift"}, {"drop": "note", "label": 7}):
        assert samples_of(read_saved(tmp_path, content, **options)) == samples_of(CLEAN)
    with pytest.raises(InputError, match=r"more than one column named 'note'.*--drop 'note'"):
        read_saved(tmp_path, content)


@pytest.mark.parametrize(
    "text",
    [
        "site when y\nwest 2024-01-01 10:00 1\neast 2024-01-02 10:00 0\n",
        "Faults\n\nsite  when              y\n----  ----              -\n"
        "west  2024-01-01 10:00  1\neast  2024-01-02 10:00  0",
        '"site" "when" "y"\n"1" "west" "2024-01-01 10:00" 1\n"2" "east" "2024-01-02 10:00" 0\n',
        "# site when y\nwest 2024-01-01 10:00 1\neast 2024-01-02 10:00 0\n",
    ],
    ids=["a space in the time", "a title and a rule", "R", "NumPy"],
)
def test_spaces_part_columns_but_not_a_date_from_its_time(text):
    expected = {"site": ["west", "east"], "when": ["2024-01-01 10:00", "2024-01-02 10:00"], "y": ["1", "0"]}
    assert read_delimited("t", text, None, "y").frame.to_dict(as_series=False) == expected


@pytest.mark.parametrize(
    ("site", "encoding"), [("Москва", "cp1251"), ("São Paulo", "cp1252"), ("°C", "cp1252"), ("Tromsø", "cp1252")]
)
def test_a_guessed_encoding_is_named(tmp_path, site, encoding):
    schema = read_saved(tmp_path, CSV.replace("Zürich", site).encode(encoding)).schema
    assert site in schema.clients
    assert re.search(f"read as {encoding}.*--encoding", schema.warnings[0])


def test_one_accent_in_a_long_file_of_numbers_stays_western(tmp_path):
    rows = [f"{'Zürich' if row == 700 else 1},2021-0{row % 3 + 1}-01,{row % 7},{row % 2}" for row in range(2000)]
    assert "Zürich" in read_saved(tmp_path, "\n".join(["site,date,x,fault", *rows]).encode("cp1252")).schema.clients


def test_a_named_encoding_is_stored_but_spares_unicode(tmp_path):
    text = CSV.replace("Zürich", "Łódź")
    schema = read_saved(tmp_path, text.encode("cp1250"), encoding="windows-1250").schema
    assert ("Łódź" in schema.clients, schema.warnings) == (True, ())
    for encoding in ("cp1250", "utf-8", "utf-16"):
        (tmp_path / "later.csv").write_bytes(text.encode(encoding))
        assert set(open_later(tmp_path / "later.csv", schema).clients()) == set(schema.clients)
    with pytest.raises(InputError, match="encoding that Python knows"):
        read_saved(tmp_path, CSV.encode(), encoding="polish")
