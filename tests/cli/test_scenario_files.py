from pathlib import Path

import polars as pl
import pytest
from support import samples_of, site_table

from driftfed.api.experiment import resolve
from driftfed.scenarios import SEA, Absence, Change, Drift, Hyperplane, Scenario, Schedule, Sine

COMPOSED = """
[scenario]
clients = 4
steps = 12
samples = 30
concept = { kind = "hyperplane", dimensions = 3, noise_features = 1 }
drift = { severity = 0.6, coverage = 0.5 }
absences = [{ clients = [1], start = 2, stop = 5 }]
"""
LISTED = """
[scenario]
clients = ["a", "b"]
steps = 9
concept = { kind = "sea" }
concepts = [{}, { threshold = 7 }]
changes = [{ step = 3, concept = 1, clients = ["b"], speed = "incremental", duration = 4 }]
"""
MATRIX = """
[scenario]
concepts = [{ kind = "sine" }, { kind = "sine", swap = [[0, 1]] }]
matrix = [[0, -1], [0, 1], [1, 1]]
"""
SAME = {
    COMPOSED: Scenario.compose(
        Hyperplane(dimensions=3, noise_features=1),
        Drift(severity=0.6, coverage=0.5),
        **{"clients": 4, "steps": 12, "samples": 30, "absences": [Absence([1], 2, 5)]},
    ),
    LISTED: Scenario([SEA(), SEA(7)], Schedule(["a", "b"], 9, [Change(3, 1, ["b"], "incremental", 4)])),
    MATRIX: Scenario([Sine(), Sine(swap=[(0, 1)])], Schedule.from_matrix([[0, None], [0, 1], [1, 1]])),
}


@pytest.mark.parametrize("text", SAME, ids=["composed", "listed", "matrix"])
def test_a_file_describes_the_same_scenario_as_python(tmp_path, text):
    (tmp_path / "s.toml").write_text(text)
    assert samples_of(resolve([str(tmp_path / "s.toml")], {})[0]) == samples_of(SAME[text])


@pytest.mark.parametrize("name", ["s.csv", "s.csv.gz", "s.parquet"])
def test_an_exported_file_runs_as_a_table_with_the_same_scores(cli, name, monkeypatch, blank_figures):
    monkeypatch.setattr("driftfed.api.export._CHUNK_VALUES", 1000)
    Path("s.toml").write_text(COMPOSED)
    command = cli("export s.toml", name, "--truth").out.split("Run it with: driftfed ")[1]
    for source, out in ((command, "a"), ("run s.toml", "b")):
        assert cli(source, "--strategy feddrift --seeds 1 --out", out).status == 0
    first, second = (pl.read_parquet(f"{out}/scores.parquet").drop("concept", "stable") for out in "ab")
    assert first.equals(second)
    assert "--overwrite" in cli("export s.toml", name).err


def test_drift_is_injected_into_the_files_source(cli):
    site_table().write_csv("t.csv")
    options = 'source = "t.csv"\nlabel = "fault"\nclient = "site"\ntime = "date"\nstep = "1mo"\nwarm_up = 1\n'
    changes = 'concepts = [{}, { swap = [["yes", "no"]] }]\nchanges = [{ step = 3, concept = 1, clients = ["west"] }]'
    Path("s.toml").write_text(f"{options}[scenario]\n{changes}")
    assert cli("run s.toml --strategy fedavg --seeds 1 --lr 0.05 --json").json["results"][0]["drop_depth"] > 0.4


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("severity", "severty", "Did you mean 'severity'"),
        ("hyperplane", "hyperplan", "Did you mean 'hyperplane'"),
        ("steps", "step", "Did you mean 'steps'"),
        ("samples = 30", "matrix = [[0]]", "only one of these: drift, matrix"),
        ("clients = [1]", "clients = [9]", "Unknown client '9'"),
        ("steps = 12", "steps = 1.5", "'steps' cannot be 1.5"),
    ],
)
def test_a_mistake_in_the_file_is_named(cli, old, new, cause):
    Path("s.toml").write_text(COMPOSED.replace(old, new))
    answer = cli("run s.toml")
    assert answer.status == 2
    assert cause in answer.err
