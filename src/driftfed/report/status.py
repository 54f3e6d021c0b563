"""A run's newest period in plain words."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import polars as pl

from driftfed.errors import counted, joined, listing
from driftfed.monitoring.absence import AbsentClient
from driftfed.monitoring.estimates import LEVEL, ScoreEstimate
from driftfed.monitoring.period import Drop, NewestPeriod, Score
from driftfed.report.decision_log import when
from driftfed.report.numbers import headline_metric, written
from driftfed.store.outcome import Outcome
from driftfed.streams.schema import Schema

_MOST_NAMES = 8
_MOST_COLUMNS = 3
_FAR = 100  # standard deviations
# What a strategy has done, by the kind of its event. Others are named by their kind.
_ACTIONS = {
    "split": "has given {} a new model",
    "switch": "has moved {} to a model that serves better",
    "cluster": "has put {} into clusters",
}
_ACTIONS_FOR_ALL = {
    "merge": "has merged models that serve alike",
    "reset": "has started its model afresh",
    "race": "has begun to train a second model on the new rows",
    "replace": "has replaced its model by the one trained on new rows",
}
_ROUTINE = ("confirm", "keep", "probe")
BLIND_SPOT = "It cannot see a change in how the label depends on the inputs, such as a flipped label."


class Alert(NamedTuple):
    """Something that needs attention."""

    client: str | None  # None if it concerns all clients together
    kind: str  # performance, inputs or absent
    step: int
    text: str


class StatusText(NamedTuple):
    """What the terminal and the page say of a period."""

    headline: str
    alerts: list[Alert]
    remarks: list[str]

    @property
    def verdict(self) -> str:
        """One sentence on whether anything needs attention."""
        if not self.alerts:
            return "Nothing needs attention."
        clients = {alert.client for alert in self.alerts} - {None}
        if not clients:
            return "The clients as a whole need attention."
        return f"{counted(len(clients), 'client')} {'needs' if len(clients) == 1 else 'need'} attention."


def status_text(outcome: Outcome, period: NewestPeriod) -> StatusText:
    """Return the period's score, its alerts, and what else is worth knowing."""
    schema = outcome.manifest.stream
    alerts = [Alert(drop.client, "performance", drop.step, _drop_in_words(drop, outcome)) for drop in period.drops]
    for (client,), rows in period.movements.filter("is_alert").partition_by("client", as_dict=True).items():
        alerts.append(Alert(str(client), "inputs", rows["step"][0], _movement_in_words(rows, schema)))
    for absence in period.absences:
        if absence.is_unusual:
            alerts.append(Alert(absence.client, "absent", period.last_step, _absence_in_words(absence, schema)))
    return StatusText(_headline(outcome, period), alerts, list(_remarks(outcome, period)))


def span_in_words(first_step: int, last_step: int, schema: Schema) -> str:
    """Name one step, or the first and last of several."""
    first = when(first_step, schema)
    return first if first_step == last_step else f"{first} to {when(last_step, schema)}"


def value_in_words(value: float | None, outcome: Outcome) -> str:
    """Write an accuracy or an MAE. A period has too few rows for two decimals of a per cent."""
    metric = headline_metric(outcome.task)
    return f"{value:.1%}" if value is not None and metric.unit == "share" else written(value, metric)


def score_in_words(score: Score, outcome: Outcome) -> str:
    """Write a score with what was expected, as in ``accuracy is 71.0% on 100 rows, where 85.2% was expected``."""
    title = headline_metric(outcome.task).title
    found = f"{title} is {value_in_words(score.score, outcome)} on {counted(score.rows, 'row')}"
    if score.expected is None:
        return f"{found}, and it is too early to expect any score"
    return f"{found}, where {value_in_words(score.expected, outcome)} was expected"


def estimate_in_words(estimate: ScoreEstimate, outcome: Outcome) -> str:
    """Write the estimate for some unlabelled rows, as a sentence."""
    score, low, high = (value_in_words(value, outcome) for value in estimate[1:])
    title = headline_metric(outcome.task).title
    rows = counted(estimate.rows, "row")
    return f"On {rows} with no label yet, {title} is estimated at {score} ({LEVEL:.0%} interval: {low} to {high})."


def _headline(outcome: Outcome, period: NewestPeriod) -> str:
    span = span_in_words(period.first_step, period.last_step, outcome.manifest.stream)
    if outcome.manifest.stream.forecasting:
        span = f"the forecasts made at {span}"
    if period.score is None:
        return f"For {span}, no row has been scored yet."
    return f"For {span}, {period.strategy}'s {score_in_words(period.score, outcome)}."


def _remarks(outcome: Outcome, period: NewestPeriod) -> Iterator[str]:
    if period.estimate:
        yield f"{estimate_in_words(period.estimate, outcome)} {BLIND_SPOT}"
    yield from _actions(outcome, period)
    usual = period.movements.filter(~pl.col("is_alert")).group_by("client", maintain_order=True).agg("column")
    if usual.height:
        places = (
            f"{joined([*map(repr, columns)], _MOST_COLUMNS)} at {_named(client, 'client')}"
            for client, columns in usual.iter_rows()
        )
        yield f"Some inputs have moved, but no further than is common in this table: {listing(places, _MOST_NAMES)}."
    if quiet := [absence.client for absence in period.absences if not absence.is_unusual]:
        names = listing((_named(client, "client") for client in quiet), _MOST_NAMES)
        yield f"Nothing new came from these clients, which is not unusual for them: {names}."


def _named(client: str, noun: str = "Client") -> str:
    """Put a noun before a name that would read as a count."""
    return f"{noun} {client}" if client.isdigit() else client


def _drop_in_words(drop: Drop, outcome: Outcome) -> str:
    span = span_in_words(drop.first_step, drop.step, outcome.manifest.stream)
    who = "The clients together have" if drop.client is None else f"{_named(drop.client)} has"
    if outcome.manifest.stream.forecasting:
        span = f"the forecasts made at {span}"
    basis = " from how the other clients did" if drop.is_by_peers else ""
    return f"{who} got worse: for {span}, {score_in_words(drop.score, outcome)}{basis}."


def _movement_in_words(rows: pl.DataFrame, schema: Schema) -> str:
    first = rows.row(0, named=True)
    clauses = "; ".join(map(_movement_clause, rows.head(_MOST_COLUMNS).iter_rows(named=True)))
    kind = "row" if first["is_labelled"] else "unlabelled row"
    where = f"{counted(first['samples'], kind)} of {when(first['step'], schema)}"
    return f"The inputs of {_named(first['client'], 'client')} have moved: in {where}, {clauses}."


def _movement_clause(row: dict[str, Any]) -> str:
    column = repr(row["column"])
    value = row["value"]
    if row["statistic"] == "mean":
        size = "far" if abs(value) >= _FAR else f"{abs(value):.1f} standard deviations"
        return f"{column} is {size} {'higher' if value > 0 else 'lower'} than usual"
    if row["statistic"] == "spread":
        return (
            f"{column} hardly varies any more" if value < 0.1 else f"{column} varies {value:.1f} times as much as usual"
        )
    state = "is missing" if row["statistic"] == "missing" else "holds"
    return f"{column} {state} in {value:.0%}, against the usual {row['usual']:.0%}"


def _absence_in_words(absence: AbsentClient, schema: Schema) -> str:
    if absence.reason:
        return f"{_named(absence.client)} was left out: {absence.reason}."
    assert absence.last_step is not None
    return f"{_named(absence.client)} has sent nothing new. Its last rows are of {when(absence.last_step, schema)}."


def _actions(outcome: Outcome, period: NewestPeriod) -> Iterator[str]:
    """Say what the strategy has decided during the period or, if a client got worse, that it has decided nothing."""
    events = outcome.tables["events"].filter(
        pl.col("step") >= period.first_step,
        ~pl.col("kind").is_in(_ROUTINE),
        strategy=period.strategy,
        seed=outcome.manifest.seeds[0],
    )
    clauses = []
    for kind, count in Counter(events["kind"]).items():
        clients = list(dict.fromkeys(name for names in events.filter(kind=kind)["clients"] for name in names))
        if kind in _ACTIONS and clients:
            clauses.append(_ACTIONS[kind].format(joined(clients, _MOST_NAMES)))
        else:
            clauses.append(_ACTIONS_FOR_ALL.get(kind, f"has recorded {counted(count, 'event')} of the kind {kind!r}"))
    if clauses:
        yield f"{period.strategy} {joined(clauses)}."
    elif period.drops and outcome.manifest.training.label_delay:
        yield f"{period.strategy} cannot act on these rows until their labels are due."
    elif period.drops and not (outcome.manifest.stream.table and outcome.manifest.stream.table.site):
        yield f"{period.strategy} has trained on the new rows, and has taken no other action."
