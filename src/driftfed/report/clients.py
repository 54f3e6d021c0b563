"""The report's section for each client."""

from typing import NamedTuple

import numpy as np
import polars as pl

from driftfed._support.arrays import Floats
from driftfed.errors import counted
from driftfed.monitoring.period import NewestPeriod, as_score
from driftfed.report.decision_log import when
from driftfed.report.numbers import headline_metric
from driftfed.report.status import Alert, estimate_in_words, score_in_words, span_in_words, value_in_words
from driftfed.store.outcome import Outcome

MOST_SECTIONS = 1000
_MOST_POINTS = 30_000  # in all the charts
_CHART_STEPS = (30, 100)  # the fewest and the most
WIDTH = 600
HEIGHT = 90


class Chart(NamedTuple):
    """A client's recent scores and their expectations, in coordinates of `WIDTH` by `HEIGHT`."""

    scores: str  # the points of a line
    expected: str
    period_start: int
    first: str  # the labels of the axes' ends
    last: str
    low: str
    high: str


class ClientSection(NamedTuple):
    """What the page says of one client."""

    name: str
    summary: str
    alerts: list[Alert]
    sentences: list[str]
    chart: Chart | None


def client_sections(outcome: Outcome, period: NewestPeriod, alerts: list[Alert]) -> list[ClientSection]:
    """Return the sections of up to `MOST_SECTIONS` clients. Those that need attention come first."""
    schema = outcome.manifest.stream
    columns = {name: column for column, name in enumerate(schema.clients)}
    flagged = [alert.client for alert in alerts if alert.client in columns]
    scores = outcome.tables["scores"].filter(strategy=period.strategy, seed=outcome.manifest.seeds[0])
    totals = scores.group_by("client").agg(pl.col("samples").sum(), score=outcome.task.mean_headline())
    overall = {client: (rows, score) for client, rows, score in totals.iter_rows()}
    known = [name for name in schema.clients if name in overall or name in period.estimates]
    names = list(dict.fromkeys([*filter(None, flagged), *known]))[:MOST_SECTIONS]
    steps = int(np.clip(_MOST_POINTS // max(len(names), 1), *_CHART_STEPS))
    title = headline_metric(outcome.task).title
    span = span_in_words(period.first_step, period.last_step, schema)

    sections = []
    for name in names:
        sentences = []
        summary = "no new scores"
        if score := period.scores.get(name):
            summary = f"{title} {value_in_words(score.score, outcome)}"
            summary += "" if score.expected is None else f", expected {value_in_words(score.expected, outcome)}"
            sentences.append(f"For {span}, {score_in_words(score, outcome)}.")
        if estimate := period.estimates.get(name):
            sentences.append(estimate_in_words(estimate, outcome))
        if name in overall:
            rows, value = overall[name]
            sentences.append(f"Over all steps, {title} is {value_in_words(value, outcome)} on {counted(rows, 'row')}.")
        own_alerts = [alert for alert in alerts if alert.client == name]
        sections.append(
            ClientSection(name, summary, own_alerts, sentences, _chart(outcome, period, columns[name], steps))
        )
    return sections


def _chart(outcome: Outcome, period: NewestPeriod, column: int, most_steps: int) -> Chart | None:
    tests = period.tests
    steps = tests.steps[-most_steps:]
    rows, loss, expected = (array[-most_steps:, column] for array in (tests.rows, tests.loss, tests.expected))
    is_scored = rows > 0
    if is_scored.sum() < 2:
        return None
    scores, expectations = as_score(np.array([loss, expected])[:, is_scored], rows[is_scored], outcome)
    low = 0.0 if outcome.manifest.stream.target else float(np.nanmin([scores, expectations]))
    high = float(np.nanmax([scores, expectations]))
    last_step = max(period.last_step, int(steps[-1]))
    scale = WIDTH / (last_step - steps[0])
    x = (steps[is_scored] - steps[0]) * scale

    def points(values: Floats) -> str:
        y = HEIGHT * (high - values) / (high - low or 1)
        return " ".join(f"{left:.0f},{top:.0f}" for left, top in zip(x, y, strict=True) if not np.isnan(top))

    schema = outcome.manifest.stream
    period_start = max(round((period.first_step - 0.5 - steps[0]) * scale), 0)
    ends = (when(int(steps[0]), schema), when(last_step, schema))
    limits = (value_in_words(low, outcome), value_in_words(high, outcome))
    return Chart(points(scores), points(expectations), period_start, *ends, *limits)
