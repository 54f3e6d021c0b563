import numpy as np
import polars as pl
import pytest
from support import SITE_OPTIONS, chunked, site_table

from driftfed import Results, Stream, compare, update
from driftfed.cli import main
from driftfed.errors import InputError

ROW = pl.int_range(pl.len())
NEW_ROWS = site_table(rows=1200, seed=1).with_columns(
    site=pl.when(ROW % 400 == 399).then(pl.lit("east")).otherwise("site"),
    shift=pl.when(ROW == 1111).then(pl.lit("dawn")).otherwise("shift"),
)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large") / "run"
    compare(Stream.from_table(site_table(), **SITE_OPTIONS), "local", seeds=1, out=folder)
    return folder


def predict_file(run, source, out):
    with pytest.raises(SystemExit) as end:
        main(["predict", str(run), str(source), "--out", str(out)])
    return end.value.code


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_large_file_gets_the_same_predictions_and_warnings(run, tmp_path, capsys, ending):
    source = tmp_path / f"rows.{ending}"
    getattr(NEW_ROWS, f"write_{ending}")(source)
    assert predict_file(run, source, tmp_path / f"whole.{ending}") == 0
    expected = capsys.readouterr()
    with chunked():
        assert predict_file(run, source, tmp_path / f"chunks.{ending}") == 0
    found = capsys.readouterr()
    read = getattr(pl, f"read_{ending}")
    assert read(tmp_path / f"chunks.{ending}").equals(read(tmp_path / f"whole.{ending}"))
    assert "('east'), so the model for newcomers serves: 3 rows" in found.err
    assert "'dawn'" in found.err
    assert found.err == expected.err
    assert "predicted 1,200 rows" in found.out


def test_a_bad_row_in_the_last_chunk_leaves_no_file(run, tmp_path, capsys):
    source = tmp_path / "rows.csv"
    source.write_text(NEW_ROWS.write_csv() + "north,2021-01-01,broken,1,day,no\n")
    with chunked():
        assert predict_file(run, source, tmp_path / "out.csv") == 2
    assert "line 1202: 'load' is 'broken'" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [source]


def test_python_gives_the_same_probabilities_for_a_large_file(run, tmp_path):
    NEW_ROWS.write_csv(tmp_path / "rows.csv")
    results = Results.load(run)
    with chunked():
        assert np.array_equal(results.predict_proba(tmp_path / "rows.csv"), results.predict_proba(NEW_ROWS))


def test_only_the_newest_rows_are_known_again_but_a_whole_history_is_still_refused(tmp_path, monkeypatch):
    for module in ("deduplication", "intake"):
        monkeypatch.setattr(f"driftfed.streams.tables.{module}.KNOWN_ROWS", 100)
    stream = Stream.from_table(site_table(), **SITE_OPTIONS)
    assert len(stream.append_state.row_digests) == 100
    compare(stream, "fedavg", seeds=1, out=tmp_path)
    with pytest.raises(InputError, match="100 of these 900 rows have been added before"):
        update(tmp_path, site_table())
