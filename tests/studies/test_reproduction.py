import json
from pathlib import Path

import numpy as np
import pytest
from support import QUICK, flip

from driftfed.api.planning import plan
from driftfed.engine import execution
from driftfed.streams.public import public_file
from driftfed.studies import reproduction
from driftfed.studies.reading import values
from driftfed.studies.study import Claim, Measurement, Section, Study, StudyPart


def plans(options):
    return {f"turn-{a}": plan(flip(angle=a), "fedavg", seeds=options.count_seeds(1, 2), **QUICK) for a in (20, 180)}


def findings(outcomes, _):
    slight, whole = (values(outcome, "fedavg").mean() for outcome in outcomes.values())
    claims = [
        Claim("A half turn costs more.", whole < slight, "so"),
        Claim("It costs <less>.", whole > slight, "not so"),
    ]
    yield Section("Turns", "Two of them.", claims, [Measurement("half turn", 0.5, whole)])


@pytest.fixture
def small(monkeypatch):
    needs_data = StudyPart(lambda options: public_file(options.data, "mnist/lost"), findings)
    monkeypatch.setattr(
        reproduction, "find_study", lambda _: Study("T", "P", {"a": StudyPart(plans, findings), "b": needs_data})
    )


def test_a_study_goes_on_where_it_stopped_and_reports_what_does_not_hold(cli, small, monkeypatch):
    started, real = [], execution.Loop

    def loop(run, backend):
        started.append(run.seed)
        if len(started) == 4:
            raise KeyboardInterrupt
        return real(run, backend)

    monkeypatch.setattr(execution, "Loop", loop)
    assert cli("reproduce small --workers 1").status == 130
    answer = cli("reproduce small --workers 1 --json").json
    assert started == [0, 1, 0, 1, 1]
    assert [claim["holds"] for claim in answer["claims"]] == [True, False]
    assert answer["rows"] == cli("reproduce small --out fresh --json").json["rows"]
    assert answer["rows"] == json.loads(Path("runs/small/findings.json").read_text())["rows"]
    assert "It costs &lt;less&gt;." in Path("runs/small/report.html").read_text()
    assert "seeds (it was" in cli("reproduce small --seeds 3").err


def test_missing_data_is_named_and_skipped_unless_it_was_asked_for(cli, small):
    (note,) = cli("reproduce small --quick --data here --json").json["skipped"]
    assert "MNIST is needed, but there is no folder here." in note
    refusal = cli("reproduce small --only b --data here")
    assert refusal.status == 2
    assert "here/mnist" in refusal.err
    assert "left out" not in refusal.err


def test_a_folder_of_other_files_is_refused(cli, small):
    Path("report.html").write_text("mine")
    assert "not a folder of this study" in cli("reproduce small --out .").err
    assert Path("report.html").read_text() == "mine"


def test_the_impact_study_on_electricity(cli, data):
    answer = cli("reproduce impact --quick --only electricity --json --data", data).json
    counts = np.array([(row["measured"], row["published"]) for row in answer["rows"] if row["published"] is not None])
    assert len(counts) == 55
    assert 0.5 < counts[:, 0].sum() / counts[:, 1].sum() < 1.5
    assert answer["claims"][0]["holds"]
