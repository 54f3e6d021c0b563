"""What earlier releases stored. The files in `stored/` are never written again; a new format adds a folder."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from driftfed import Results, update

FORMATS = sorted(Path(__file__).with_name("stored").glob("format-*"))
CLOSED = pl.col("step") < 5
KEY = ["strategy", "seed", "step", "client"]


@pytest.fixture(params=FORMATS, ids=lambda path: path.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "copy")


def test_the_scores_and_the_summary_are_those_that_were_printed(stored):
    run, printed = Results.load(stored / "run"), pl.read_csv(stored / "summary.csv")
    summary = run.summary().select(printed.columns)
    assert summary["strategy"].to_list() == printed["strategy"].to_list()
    assert np.allclose(summary.drop("strategy"), printed.drop("strategy"))
    assert run.events.filter(strategy="auto", kind="split")["clients"][0].to_list() == ["west"]
    assert "west" in run.alarms["client"]


@pytest.mark.parametrize("strategy", ["auto", "feddrift"])
def test_the_models_predict_as_they_did(stored, strategy):
    found = Results.load(stored / "run").predict_proba(stored / "later.csv", strategy=strategy)
    assert np.allclose(found[:, 1], pl.read_csv(stored / "predictions.csv")[strategy], atol=1e-5)


def test_an_update_keeps_the_closed_steps_and_goes_on_from_the_stored_models(stored):
    before = Results.load(stored / "run").scores.filter(CLOSED)
    after = update(stored / "run", stored / "later.csv")
    assert after.scores.filter(CLOSED).equals(before)
    later = after.scores.filter(strategy="auto", step=6).sort("client")
    assert later["samples"].sum() == len(pl.read_csv(stored / "later.csv"))
    assert (later["correct"] / later["samples"] > 0.7).all()  # the west too, whose label is reversed
    assert "west" in (stored / "run/report.html").read_text()


def test_the_experiment_file_still_runs_on_the_same_cells(stored, cli):
    assert cli("run", stored / "experiment.toml", "--out", stored / "again").status == 0
    old, new = (Results.load(stored / name).scores.select(*KEY, "samples") for name in ("run", "again"))
    assert new.equals(old)
