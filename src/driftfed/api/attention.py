"""`status`: whether a run's newest period needs attention."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from driftfed._support.files import Place
from driftfed.api.watching import stored_history, with_unlabelled
from driftfed.errors import InputError, listing
from driftfed.models.architectures import GivenModel
from driftfed.monitoring.period import newest_period
from driftfed.monitoring.thresholds import DEFAULT_FALSE_ALERTS
from driftfed.monitoring.watching import unlabelled_steps
from driftfed.options.declaration import keywords_from
from driftfed.options.table import ReadingOptions
from driftfed.report.status import BLIND_SPOT, status_text
from driftfed.store import folder
from driftfed.store.manifest import LastUpdate
from driftfed.store.outcome import Outcome
from driftfed.streams.tables.later import open_later

_ALERTS = {"client": pl.String, "kind": pl.String, "step": pl.Int64, "text": pl.String}
_CLIENTS = {
    "client": pl.String,
    "rows": pl.Int64,
    **dict.fromkeys(("score", "expected"), pl.Float64),
    "unlabelled": pl.Int64,
    **dict.fromkeys(("estimate", "estimate_low", "estimate_high"), pl.Float64),
    "absent": pl.Boolean,
}
_NO_SCORE = (0, None, None)
_NO_ESTIMATE = (0, None, None, None)
_MOST_PRINTED = 12  # alerts
_MOST_ABSENT = 5  # More share one line.


class Status:
    """A run's newest period, as `status` returns it. ``str`` gives it in words."""

    def __init__(
        self,
        outcome: Outcome,
        strategy: str | None = None,
        false_alerts: float = DEFAULT_FALSE_ALERTS,
        is_whole: bool = True,
    ) -> None:
        self._outcome = outcome
        self._false_alerts = false_alerts
        self._period = newest_period(outcome, strategy, false_alerts)
        if not is_whole:  # A table that is only examined need not have all clients.
            self._period = replace(self._period, absences=[])
        self._text = status_text(outcome, self._period)

    @property
    def alerts(self) -> pl.DataFrame:
        """A row for each thing that needs attention, with its ``client``, ``kind``, ``step`` and ``text``.

        The kind is ``performance``, ``inputs`` or ``absent``. The client is null if all got worse, but none by enough.
        """
        return pl.DataFrame(self._text.alerts, _ALERTS, orient="row")

    @property
    def clients(self) -> pl.DataFrame:
        """A row for each ``client``, with its scored ``rows``, their ``score`` and what was ``expected``.

        The score is the accuracy or the MAE. Its ``unlabelled`` rows have an ``estimate`` of that, from
        ``estimate_low`` to ``estimate_high`` at 90%. It is ``absent`` if it has sent nothing.
        """
        period = self._period
        absent = {absence.client for absence in period.absences}
        rows = [
            (name, *period.scores.get(name, _NO_SCORE), *period.estimates.get(name, _NO_ESTIMATE), name in absent)
            for name in self._outcome.manifest.stream.clients
        ]
        return pl.DataFrame(rows, _CLIENTS, orient="row")

    @property
    def inputs(self) -> pl.DataFrame:
        """A row for each ``client`` and ``column`` that has clearly moved, and the ``step`` at which it did.

        The ``statistic`` is ``mean``, ``spread``, ``share`` or ``missing``. Its ``value`` is a shift in standard
        deviations, a ratio of those, or a share, beside the ``usual`` one. It ``is_alert`` if such moves are rare.
        """
        return self._period.movements.select("client", "column", "step", "statistic", "value", "usual", "is_alert")

    def as_dict(self) -> dict[str, Any]:
        """Return all of it as plain values, as ``driftfed status --json`` prints it."""
        period = self._period
        schema = self._outcome.manifest.stream
        estimate = period.estimate and period.estimate._asdict() | {"caveat": BLIND_SPOT}
        return {
            "alerts": [alert._asdict() | {"time": schema.step_name(alert.step)} for alert in self._text.alerts],
            "strategy": period.strategy,
            "metric": self._outcome.task.headline,
            "first_step": period.first_step,
            "last_step": period.last_step,
            **dict(zip(("rows", "score", "expected"), period.score or _NO_SCORE, strict=True)),
            "estimate": estimate,
            "clients": self.clients.to_dicts(),
            "inputs": self.inputs.to_dicts(),
            "false_alerts": self._false_alerts,
            "text": str(self),
        }

    def __str__(self) -> str:
        text = self._text
        present = [alert for alert in text.alerts if alert.kind != "absent"]
        absent = [alert for alert in text.alerts if alert.kind == "absent"]
        listed = present if len(absent) > _MOST_ABSENT else text.alerts
        alerts = [f"- {alert.text}" for alert in listed[:_MOST_PRINTED]]
        if len(absent) > _MOST_ABSENT:
            names = listing((alert.client for alert in absent), _MOST_PRINTED)
            alerts.append(f"- {len(absent):,} clients have sent nothing or were left out: {names}.")
        if others := listed[_MOST_PRINTED:]:
            names = listing(dict.fromkeys(alert.client for alert in others), _MOST_PRINTED)
            alerts.append(f"- There are {len(others):,} more, for {names}. The report and --json have all.")
        return "\n".join([f"{text.headline} {text.verdict}", *alerts, *text.remarks])

    def __repr__(self) -> str:
        return f"<Status of {self._outcome.manifest.stream.name!r}: {self._text.verdict}>"


@keywords_from(ReadingOptions)
def status(
    run: Place,
    table: Any = None,
    *,
    strategy: str | None = None,
    false_alerts: float = DEFAULT_FALSE_ALERTS,
    model: GivenModel | None = None,
    **options: Any,
) -> Status:
    """Return how the steps of a run's last update went, and what needs attention. Nothing is written.

    Parameters
    ----------
    run
        A run folder, a server's folder or a kit. If it has had no update, its last step is examined.
    table
        Files or a frame of new rows, which need no label. They are examined in the place of the last update.
    strategy
        By default, the best.
    false_alerts
        The largest share of quiet nights that may have an alert, over all clients.
    model
        The run's model, if that is your own code and there is a ``table``.
    **options
    """
    reading = ReadingOptions.checked(options)
    outcome = folder.load(Path(run).expanduser())
    if table is not None:
        outcome = _with_table(outcome, table, reading, strategy, model)
    return Status(outcome, strategy, false_alerts, is_whole=table is None)


def _with_table(
    outcome: Outcome, table: Any, reading: ReadingOptions, strategy: str | None, model: GivenModel | None
) -> Outcome:
    """Return the outcome as if these rows had come with no labels, at one more step."""
    schema = outcome.manifest.stream
    history = stored_history(outcome)
    if schema.forecasting:
        raise InputError("A forecast reads its own label, so it has no unlabelled rows. Update the run with them.")
    if history is None and (schema.table is None or outcome.manifest.privacy or schema.table.site == ""):
        raise InputError("Only a run on a table or a site's kit can examine further rows, and not under --epsilon.")
    if history is None:
        raise InputError(
            "The folder has no history of its inputs to set these rows against. That is kept in private/, from "
            "the run's first update with this release on."
        )
    later = open_later(table, schema, reading)
    rows = later.rows_to_predict().with_columns(later.clients(), step=pl.lit(schema.steps, pl.Int64))
    if strangers := [name for name in rows["client"].unique(maintain_order=True) if name not in schema.clients]:
        who = listing(("not given" if name is None else repr(name) for name in strangers), 5)
        if not rows["client"].is_in(schema.clients).any():
            raise InputError(f"None of these rows is of a client that the run knows. Their client is {who}.")
        later.table.notes.append(f"Rows are left out, since the run does not know their client ({who}).")
    if later.has(later.layout.label.column):
        later.table.notes.append("Any labels in these rows are not used here. driftfed update scores them.")
    later.warn()

    names = (*map(schema.step_name, range(schema.steps)), "the given table")
    extended = schema.replace(steps=schema.steps + 1, step_names=names)
    outcome = with_unlabelled(outcome, list(unlabelled_steps(rows, extended)), history, strategy, model)
    update = LastUpdate(first_step=schema.steps, streaks={}, missed={})
    return replace(outcome, manifest=outcome.manifest.replace(stream=extended, last_update=update))
