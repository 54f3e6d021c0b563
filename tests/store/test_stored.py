"""What releases stored. The examples of a released format are never written again; a new format adds a folder."""

import json
import runpy
import shutil
import sys
import types
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from driftfed import Results, strategies, update

STORED = Path(__file__).parents[1] / "stored"
EXAMPLES = sorted(path.parent for path in STORED.glob("format-*/*/predictions.parquet"))


def name_of(example):
    return f"{example.parent.name}/{example.name}"


@pytest.fixture
def first_example(tmp_path):
    return shutil.copytree(STORED / "format-1", tmp_path / "copy")


@pytest.fixture
def own_strategy(monkeypatch):
    """The user's strategy of the examples, importable under the name that they store."""
    module = types.ModuleType("write")
    monkeypatch.setitem(sys.modules, "write", module)
    module.Alternating = runpy.run_path(STORED / "write.py", run_name="write")["Alternating"]
    return module.Alternating


def test_the_scores_and_the_summary_are_those_that_were_printed(first_example):
    run, printed = Results.load(first_example / "run"), pl.read_csv(first_example / "summary.csv")
    summary = run.summary().select(printed.columns)
    assert summary["strategy"].to_list() == printed["strategy"].to_list()
    assert np.allclose(summary.drop("strategy"), printed.drop("strategy"))
    assert run.events.filter(strategy="auto", kind="split")["clients"][0].to_list() == ["west"]
    assert "west" in run.alarms["client"]


@pytest.mark.parametrize("strategy", ["auto", "feddrift"])
def test_the_models_predict_from_a_file_as_they_did(first_example, strategy):
    found = Results.load(first_example / "run").predict_proba(first_example / "later.csv", strategy=strategy)
    assert np.allclose(found[:, 1], pl.read_csv(first_example / "predictions.csv")[strategy], atol=1e-5)


def test_an_update_keeps_the_closed_steps_and_their_alarms_and_tells_autos_decisions(first_example):
    closed = pl.col("step") < 5
    before = Results.load(first_example / "run")
    scores, alarms = before.scores.filter(closed), before.alarms.filter(closed)
    after = update(first_example / "run", first_example / "later.csv")
    assert after.scores.filter(closed).equals(scores)
    assert after.alarms.filter(closed).equals(alarms)
    assert "the client west follows a different concept" in (first_example / "run/report.html").read_text()


def test_the_experiment_file_still_gives_the_same_scores(first_example, cli):
    assert cli("run", first_example / "experiment.toml", "--out", first_example / "again").status == 0
    old, new = (Results.load(first_example / name).scores for name in ("run", "again"))
    assert_frame_equal(new, old, rel_tol=1e-6)


def test_format_1_has_an_example_of_every_strategy_class_of_its_release():
    manifests = [json.loads(path.read_text()) for path in STORED.glob("format-1/*/run/run.json")]
    stored = {entry["kind"].partition(":")[2] for manifest in manifests for entry in manifest["strategies"]}
    released = json.loads((STORED / "interface-0.1.0.json").read_text())["names"]
    classes = {name for name in strategies.__all__ if f"driftfed.strategies.{name}" in released}
    assert classes - stored == {"State", "Strategy"}


@pytest.mark.parametrize("example", EXAMPLES, ids=name_of)
def test_every_strategy_predicts_as_it_did(example):
    results, rows = Results.load(example / "run"), pl.read_parquet(example / "later.parquet").head(40)
    expected = pl.read_parquet(example / "predictions.parquet")
    found = pl.DataFrame({label: results.predict_proba(rows, strategy=label)[:, 1] for label in expected.columns})
    assert_frame_equal(found, expected, rel_tol=1e-6)


@pytest.mark.parametrize("example", [e for e in EXAMPLES if (e / "updated-scores.parquet").exists()], ids=name_of)
def test_an_update_gives_the_scores_and_decisions_of_the_code_that_wrote_the_folder(example, tmp_path, own_strategy):
    own = [own_strategy((2, 1, 4))] if example.name == "own-strategy" else []
    run = shutil.copytree(example / "run", tmp_path / "run")
    updated = update(run, example / "later.parquet", strategies=own, workers=1)
    # The counts are exact. The last digits of a sum of logarithms may depend on the processor.
    assert_frame_equal(updated.scores, pl.read_parquet(example / "updated-scores.parquet"), rel_tol=1e-6)
    assert updated.events.drop("evidence").equals(pl.read_parquet(example / "updated-events.parquet").drop("evidence"))
