import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import QUICK, SITE_OPTIONS, files_in, first_and_later_rows, flip, site_table

from driftfed import InputError, Results, Stream, compare, update
from driftfed._support import files
from driftfed.api.results import outcome_of
from driftfed.engine import execution
from driftfed.engine.loop import Loop
from driftfed.store import folder

SETTINGS = {"strategies": ["feddrift", "window"], "seeds": 2, "workers": 1} | QUICK

pytestmark = pytest.mark.usefixtures("blank_figures")


def test_a_folder_opens_with_the_same_results_even_without_its_private_part(tmp_path):
    results = compare(Stream.from_table(site_table(), **SITE_OPTIONS), out=tmp_path, **SETTINGS)
    shutil.rmtree(tmp_path / "private")
    loaded = Results.load(tmp_path)
    assert loaded.summary().equals(results.summary())
    assert loaded.scores.equals(results.scores)
    assert outcome_of(loaded).manifest == outcome_of(results).manifest


def test_a_run_is_replaced_only_on_request_and_the_users_files_stay(tmp_path):
    compare(flip(), out=tmp_path, **SETTINGS)
    (tmp_path / "notes.txt").write_text("mine")
    before = files_in(tmp_path)
    with pytest.raises(InputError, match="--overwrite"):
        compare(flip(), "fedavg", out=tmp_path)
    with pytest.raises(InputError, match="diverged"):
        compare(flip(), "fedavg", out=tmp_path, overwrite=True, optimizer="sgd", lr=1e9)
    assert files_in(tmp_path) == before
    compare(flip(), "fedavg", seeds=1, out=tmp_path, overwrite=True)
    assert Results.load(tmp_path).summary()["strategy"].to_list() == ["fedavg"]
    assert len(list(tmp_path.glob("states/*"))) == 1
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_folder_of_other_files_is_never_written_to(tmp_path):
    (tmp_path / "scores.parquet").write_text("mine")
    with pytest.raises(InputError, match="not a run folder"):
        compare(flip(), "fedavg", out=tmp_path, overwrite=True)
    assert files_in(tmp_path) == {"scores.parquet": b"mine"}


@pytest.mark.parametrize("moves", [0, 1, 4, 8])
def test_a_crash_while_files_are_replaced_leaves_the_new_run_whole(tmp_path, monkeypatch, moves):
    compare(flip(), "window", seeds=1, out=tmp_path)
    new, replace, budget = compare(flip(), **SETTINGS), Path.replace, iter(range(moves))

    def failing(path, target):
        if files.COMMITTED in path.parts and next(budget, None) is None:
            raise KeyboardInterrupt
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises(KeyboardInterrupt):
        new.save(tmp_path, overwrite=True)
    assert Results.load(tmp_path).summary().equals(new.summary())


@pytest.mark.parametrize("stop", [1, 14, 39])
def test_an_interrupted_comparison_resumes_to_the_same_tables(tmp_path, monkeypatch, stop):
    expected, advance, calls = compare(flip(), **SETTINGS), Loop.advance, []

    def interrupted(loop, step):
        calls.append(step.index)
        if len(calls) == stop + 1:
            raise KeyboardInterrupt
        advance(loop, step)

    monkeypatch.setattr(execution, "CHECKPOINT_SECONDS", -1)
    monkeypatch.setattr(Loop, "advance", interrupted)
    with pytest.raises(KeyboardInterrupt):
        compare(flip(), out=tmp_path, **SETTINGS)
    with pytest.raises(InputError, match=r"changed: the data.*; lr \(it was 0.05, and is 0.1\)"):
        compare(flip(angle=90), out=tmp_path, resume=True, **SETTINGS | {"lr": 0.1})
    for _ in range(2):  # the second time, all is done
        resumed = compare(flip(), out=tmp_path, resume=True, **SETTINGS)
        assert all(
            table.equals(outcome_of(expected).tables[name]) for name, table in outcome_of(resumed).tables.items()
        )
    assert len(calls) == 4 * 10 + 1  # no step was done twice


def test_two_writers_cannot_share_a_folder(tmp_path):
    with files.locked(tmp_path), pytest.raises(InputError, match="Another process"):
        compare(flip(), "fedavg", out=tmp_path)


def test_opening_a_folder_imports_nothing_that_it_names(tmp_path):
    compare(flip(), "fedavg", seeds=1, out=tmp_path)
    manifest = json.loads((tmp_path / "run.json").read_text())
    manifest["strategies"][0]["kind"] = "no_such_module:Thing"
    (tmp_path / "run.json").write_text(json.dumps(manifest))
    assert np.isfinite(Results.load(tmp_path).summary()["accuracy"][0])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("run.json", '{"format": 99}', "Upgrade driftfed"),
        ("run.json", "{", "damaged"),
        ("bins.parquet", "x", "damaged"),
    ],
)
def test_a_newer_or_damaged_folder_is_refused(tmp_path, name, content, cause):
    compare(flip(), "fedavg", seeds=1, out=tmp_path)
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=cause):
        Results.load(tmp_path)


@pytest.fixture
def updatable(tmp_path):
    """Store a run of the first rows, and return the later ones."""
    first, later = first_and_later_rows()
    compare(Stream.from_table(first, **SITE_OPTIONS), out=tmp_path / "run", **SETTINGS)
    return later


def test_results_that_were_loaded_before_an_update_stay_the_old_ones(tmp_path, updatable):
    def predictions(results):
        runs = [(label, seed) for label in SETTINGS["strategies"] for seed in (0, 1)]
        return np.array([results.predict_proba(updatable, label, seed=seed) for label, seed in runs])

    expected = predictions(Results.load(tmp_path / "run"))
    untouched = Results.load(tmp_path / "run")
    updated = update(tmp_path / "run", updatable, workers=1)
    assert not np.allclose(predictions(updated), expected, atol=0.01)
    assert np.array_equal(predictions(untouched), expected)
    with pytest.raises(InputError, match="has been updated since it was loaded"):  # it lacks the old private files
        untouched.save(tmp_path / "copy")
    assert not (tmp_path / "copy/run.json").exists()


@pytest.mark.parametrize("next_file", ["costs.parquet", "strategy-0-seed-0.safetensors"])
def test_a_folder_that_is_updated_while_it_is_read_gives_the_new_run(tmp_path, updatable, monkeypatch, next_file):
    read_file = folder.read_file
    updates = []

    def update_first(path):
        if path.name == next_file and not updates:
            monkeypatch.setattr(folder, "read_file", read_file)
            updates.append(update(tmp_path / "run", updatable, workers=1))
        return read_file(path)

    monkeypatch.setattr(folder, "read_file", update_first)
    loaded = Results.load(tmp_path / "run")
    assert loaded.scores.equals(updates[0].scores)
    assert np.array_equal(loaded.predict_proba(updatable), updates[0].predict_proba(updatable))
