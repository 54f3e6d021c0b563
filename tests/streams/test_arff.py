import contextlib
from datetime import datetime

import arff
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftfed import InputError
from driftfed.streams.readers.arff import read_arff

HEADER = "% note\n@RELATION r\n@attribute 'air heat' REAL\n@attribute kind {a, 'b c', \"d,e\",}\n\n@data\n"


def test_dense_sparse_quoted_and_missing_values():
    rows = "1.5,a,\n\n?,'b c' % note\n{1 \"d,e\"}\n{0 2}\n{}\n{0 ?, 1 ?}\n"
    expected = [(1.5, "a"), (None, "b c"), (0, "d,e"), (2, "a"), (0, "a"), (None, None)]
    assert read_arff("t", HEADER + rows).frame.rows() == expected


def test_dates_follow_their_declared_pattern():
    text = "@relation r\n@attribute when date 'dd/MM/yyyy HH:mm'\n@data\n'02/01/2020 13:05'"
    assert read_arff("t", text).frame.item() == datetime(2020, 1, 2, 13, 5)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1", "1 values"),
        ("x,a", "not a number"),
        ("1,z", "not one of"),
        ("{5 1}", "index 5"),
        ("1,a,{2}", "weights"),
        ("1,'a", "quotation"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(row, cause):
    with pytest.raises(InputError, match=f"t, line 8: .*{cause}"):
        read_arff("t", f"{HEADER}1,a\n{row}\n")


@settings(max_examples=300)
@given(st.integers(0, len(HEADER) + 12), st.integers(0, 4), st.text("@{},'\"%?\\ \na1", max_size=5))
def test_a_mangled_file_is_read_whole_or_refused(at, cut, inserted):
    text = HEADER + "1,a\n{1 'b c'}\n"
    with contextlib.suppress(InputError):
        part = read_arff("t", text[:at] + inserted + text[at + cut :])
        assert part.frame.height == len(part.lines)


@pytest.mark.parametrize("name", ["labor", "weather.numeric", "sparseDataSet-train", "issue69"])
def test_public_files_match_another_reader(data, name):
    text = (data / "arff" / f"{name}.arff").read_text()
    ours = read_arff(name, text).frame.with_columns(pl.col(pl.Categorical).cast(pl.String))
    assert ours.rows() == [tuple(row) for row in arff.loads(text)["data"]]


def test_a_declaration_may_run_over_lines_and_spaces_may_part_values():
    header = "@relation r\n@attribute kind % note\n{a,\n % note\n 'b%c'}\n@attribute x\n numeric\n@data\n"
    assert read_arff("t", header + "a,1\n'b%c'\t2 % note\n").frame.rows() == [("a", 1), ("b%c", 2)]
