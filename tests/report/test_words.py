"""What the report takes from the task, and the grammar of the decision log."""

import dataclasses
import json

import polars as pl
import pytest
from support import QUICK, flip

from driftfed import compare
from driftfed.api.results import outcome_of
from driftfed.report.decision_log import MOST_SENTENCES, decision_log
from driftfed.report.maps import score_map
from driftfed.report.page import report_files
from driftfed.report.tables import weakest_clients
from driftfed.tasks.base import TargetWords
from driftfed.tasks.classification.task import Classification


class ByLoss(Classification):
    """A task whose headline is no share, and is better when it is lower."""

    headline = "log_loss"
    headline_column = "log_loss"

    def baseline(self, tables):
        baseline = super().baseline(tables)
        return baseline._replace(scores=baseline.scores.with_columns(log_loss=0.7 * pl.col("samples")))

    def target_words(self):
        return TargetWords("a yes or a no", "recall", "answers")


def test_the_report_shows_the_tasks_headline_in_its_unit_and_direction(monkeypatch):
    outcome = outcome_of(compare(flip(), ["fedavg", "local"], seeds=1, **QUICK))
    monkeypatch.setitem(vars(outcome), "task", ByLoss(outcome.task.classes))
    files = report_files(outcome, "log_loss")
    page = files["report.html"].decode()
    assert {"figures/log_loss-over-time.png", "figures/log_loss-map.png"} <= files.keys()
    assert "<h2>Log loss over time</h2>" in page
    assert "features and a yes or a no." in page

    losses = [float(row[-1]) for row in weakest_clients(outcome, ["fedavg"], 8).rows]
    assert losses == sorted(losses, reverse=True) != sorted(losses)
    image = score_map(outcome, ["fedavg"]).figure.axes[0].images[0]
    brightness = image.to_rgba(image.get_array()).sum(axis=2)
    assert brightness.flat[image.get_array().argmax()] < brightness.flat[image.get_array().argmin()]


@pytest.mark.parametrize(("hidden", "words"), [(1, "1 later decision is"), (2, "2 later decisions are")])
def test_the_decision_log_counts_what_it_leaves_out(hidden, words):
    outcome = outcome_of(compare(flip(2, steps=3, samples=20), "auto", seeds=1, **QUICK))
    event = {"strategy": "auto", "seed": 0, "step": 1, "clients": ["0"], "evidence": json.dumps({"model": 1})}
    events = pl.DataFrame([event | {"kind": kind} for kind in ["confirm", *["switch"] * (MOST_SENTENCES + hidden)]])
    log = decision_log(dataclasses.replace(outcome, tables={**outcome.tables, "events": events}))
    assert log[-1] == f"{words} in events.parquet."
