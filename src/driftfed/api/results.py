"""What a comparison returns."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from driftfed._support.arrays import Floats
from driftfed._support.files import Place, write_file
from driftfed._support.names import name_of
from driftfed.api.forecasting import forecast_table
from driftfed.api.prediction import Predictor
from driftfed.api.prediction_tables import prediction_tables
from driftfed.api.saving import save_with_report, write_report
from driftfed.errors import InputError
from driftfed.federation.assignment import Key
from driftfed.models.architectures import GivenModel
from driftfed.options.table import ReadingOptions
from driftfed.options.thresholds import Demand, Thresholding
from driftfed.store import folder
from driftfed.store.claims import claimed
from driftfed.store.outcome import Outcome
from driftfed.streams.tables.later import open_later


class Results:
    """The runs of one comparison. `compare` returns it, and `load` opens a stored one.

    Where a method takes a ``metric``, the default is the one that the comparison was given.
    """

    def __init__(self, outcome: Outcome) -> None:
        self._outcome = outcome
        self._last_predictor: tuple[object, Predictor] | None = None  # with the choices that it was built for

    @staticmethod
    def load(path: Place) -> Results:
        """Open a run folder. This runs no code that the folder names."""
        return Results(folder.load(Path(path).expanduser()))

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of the classes. There are none if the label is a number."""
        return self._outcome.manifest.stream.classes

    @property
    def scores(self) -> pl.DataFrame:
        """A row for each ``strategy``, ``seed``, ``step`` and ``client``, with its ``samples`` and ``correct``.

        It also has the sum of ``log_loss``, the ``model`` that served and, if known, the true ``concept`` and
        whether that was ``stable``. For numbers, the sums are ``absolute_error`` and ``squared_error``.
        """
        return self._outcome.tables["scores"].clone()

    @property
    def events(self) -> pl.DataFrame:
        """The decisions that strategies recorded, with their evidence as JSON."""
        return self._outcome.tables["events"].clone()

    @property
    def alarms(self) -> pl.DataFrame:
        """A row for each alarm of the ``detector``, with its ``step`` and ``client``: null at the server."""
        return self._outcome.tables["alarms"].clone()

    def detection(self) -> pl.DataFrame:
        """Return each run's alarms at the clients and at the server: their number, delay, misses and false alarms."""
        if not self._outcome.manifest.detector:
            raise InputError("These runs had no detector. Pass one, as in detector='adwin'.")
        return self._outcome.detection.clone()

    def summary(self, metric: str | None = None) -> pl.DataFrame:
        """Return a row for each strategy, best first, with the mean of every metric over the seeds.

        ``low`` and ``high`` bound the ranking metric at 95%: on a table over blocks of time and seeds, and on a
        scenario over seeds. ``difference`` is paired, against the best strategy that is not told the truth.
        ``verdict`` is ``best``, ``behind``, ``tie`` (within a small margin), ``unclear``, ``oracle`` or, with no
        interval, ``untested``.
        """
        return self._outcome.ranking(self._outcome.metric(metric)).frame.clone()

    def by_seed(self) -> pl.DataFrame:
        """Return every metric, with a row for each strategy and seed."""
        return self._outcome.by_seed.clone()

    def baseline(self) -> dict[str, float | None]:
        """Return the metrics of always answering the commonest class or, for numbers, each client's mean so far."""
        return self._outcome.baseline.drop("seed").mean().row(0, named=True)

    def baselines(self, metric: str | None = None) -> pl.DataFrame:
        """Return a row for each baseline, with its metrics and its ``difference`` from the best strategy.

        ``name`` is ``commonest`` or, for numbers, ``mean``; ``last``, which repeats each client's last known label; or
        ``pooled``, the ``model`` of all clients' rows that is best in hindsight.
        ``verdict`` is as in `summary`, and may also be ``ahead``.
        """
        name = self._outcome.metric(metric)
        return self._outcome.ranking(name).baseline_frame(self._outcome.baselines(name))

    def gains(self, metric: str | None = None) -> pl.DataFrame:
        """Return each client's score under the best ``federated`` strategy and under ``local``, and the ``difference``.

        The score is log loss if that ranks, and otherwise accuracy or MAE. ``verdict`` is ``ahead`` where federating
        clearly gains, and ``behind`` where it clearly loses.
        """
        gains = self._outcome.gains(self._outcome.metric(metric))
        if gains is None:
            raise InputError("To see what federating gains, compare the strategy 'local' with a federated one.")
        return gains.clients.clone()

    def conclusion(self, metric: str | None = None) -> str:
        """Return the outcome in a few plain sentences."""
        from driftfed.report.conclusion import conclusion

        return " ".join(conclusion(self._outcome, self._outcome.metric(metric)))

    def predict_proba(self, table: Any, strategy: str | None = None, **options: Any) -> Floats:
        """Return the probability of each of `classes`, for each row of some files, a frame or an array.

        Each row gets its client's current mixture. An unknown client gets the one for newcomers, and an unknown
        category counts as missing. Class weights are taken out again.

        Parameters
        ----------
        strategy
            By default, the best.
        **options
            ``seed`` (the first); ``client``, for all rows; ``model``, if it is your own code; ``device``; and those of
            `update` that say how a file is spelled, such as ``decimal``.
        """
        if self._outcome.manifest.stream.target:
            raise InputError("The label is a number, so there are no probabilities. Use predict.")
        if self._outcome.manifest.stream.forecasting:
            return self.forecast(table, strategy, **options).select(f"p({name})" for name in self.classes).to_numpy()
        predictions = self._predictions(table, strategy, options)
        return np.column_stack([predictions[f"p({name})"] for name in self.classes])

    def predict(self, table: Any, strategy: str | None = None, **options: Any) -> list[Any]:
        """Return each row's number, in the label's unit, or else the name of its class.

        A class is chosen as in the run: by its class weights and its last threshold.

        Parameters
        ----------
        **options
            Those of `predict_proba`; and ``threshold`` or ``recall``, as in ``{"Yes": 0.9}``, in place of the run's.
            The threshold for that recall comes from all the run's scores.
        """
        if self._outcome.manifest.stream.forecasting:
            return self.forecast(table, strategy, **options)["prediction"].to_list()
        return self._predictions(table, strategy, options, _demand_among(options))["prediction"].to_list()

    def predict_interval(self, table: Any, strategy: str | None = None, **options: Any) -> pl.DataFrame:
        """Return each row's ``prediction`` of a number, with the ``lower`` and ``upper`` end of its interval.

        The interval has the run's ``coverage``. The options are those of `predict_proba`, and ``quantiles``, as in
        ``[0.1, 0.5]``, which adds the columns ``q(0.1)`` and ``q(0.5)``.
        """
        if self._outcome.manifest.stream.target is None:
            raise InputError("The label is a class, so there are no intervals. Use predict_proba.")
        if self._outcome.manifest.stream.forecasting:
            return self.forecast(table, strategy, **options).select("prediction", "lower", "upper", r"^q\(.*$")
        return self._predictions(table, strategy, options)

    def forecast(self, table: Any = None, strategy: str | None = None, **options: Any) -> pl.DataFrame:
        """Return each series' next forecast at each horizon or, given a table, those that start from its labelled rows.

        The columns are ``client``, any ``series``, ``time``, ``horizon``, ``target_time`` and ``prediction``, with
        ``lower`` and ``upper`` or each class's probability. `predict` and `predict_proba` give the same rows' values.

        Parameters
        ----------
        table
            Rows that follow those of the run. Ones with no label bring the future values of known-ahead columns.
        **options
            Those of `predict` and `predict_interval`. With no table, ``client`` chooses whose series are forecast.
        """
        if self._outcome.manifest.stream.forecasting is None:
            raise InputError("The run has no horizon, so it gives no forecasts. Use predict.")
        predictor, reading, client = self._prepare(strategy, options, _demand_among(options))
        later = None if table is None else open_later(table, self._outcome.manifest.stream, reading)
        return forecast_table(self._outcome, predictor, later, client)

    def _predictions(
        self, table: Any, strategy: str | None, options: dict[str, Any], demand: Demand | None = None
    ) -> pl.DataFrame:
        predictor, reading, client = self._prepare(strategy, options, demand)
        # They are listed first, so that a warning points at the user's line and not into Polars.
        tables = list(prediction_tables(predictor, table, self._outcome.manifest.stream, reading, client))
        return pl.concat(tables)

    def _prepare(
        self, strategy: str | None, options: dict[str, Any], demand: Demand | None
    ) -> tuple[Predictor, ReadingOptions, str | None]:
        """Return the predictor, how to read the table, and the client that the options give to all its rows."""
        client = options.pop("client", None)
        choices = {name: options.pop(name, None) for name in ("seed", "model", "device", "quantiles")}
        has_plain_choices = all(isinstance(choice, str | int | float | None) for choice in choices.values())
        key = (strategy, demand, choices) if has_plain_choices else object()
        last = self._last_predictor
        if last is None or last[0] != key:
            last = self._last_predictor = key, Predictor(self._outcome, strategy, demand=demand, **choices)
        return last[1], ReadingOptions.checked(options), None if client is None else name_of(client)

    def state_dicts(
        self, strategy: str | None = None, *, seed: int | None = None, model: GivenModel | None = None
    ) -> dict[Key, dict[str, Any]]:
        """Return each of a run's last models, by its key, as a PyTorch state dict. An MLP's fits a ``Sequential``."""
        return Predictor(self._outcome, strategy, seed, model).state_dicts()

    def report(self, path: Place, metric: str | None = None) -> Path:
        """Write the report as one self-contained HTML file, and return its path."""
        from driftfed.report.page import PAGE, report_files

        target = Path(path).expanduser()
        write_file(target, report_files(self._outcome, self._outcome.metric(metric), exports=False)[PAGE])
        return target

    def export(self, path: Place, metric: str | None = None) -> None:
        """Write ``report.html``, ``figures/`` (PNG and PDF) and ``tables/`` (CSV and LaTeX) into a folder."""
        write_report(Path(path).expanduser(), self._outcome, metric)

    def save(self, path: Place, overwrite: bool = False) -> None:
        """Write a whole run folder, with its report. An earlier run there is replaced only if ``overwrite``."""
        target = Path(path).expanduser()
        with claimed(target, self._outcome.manifest, overwrite, resume=False):
            save_with_report(target, self._outcome)

    def __repr__(self) -> str:
        return f"<Results for {self._outcome.manifest.stream.name!r}: {self.conclusion()}>"


def outcome_of(results: Results) -> Outcome:
    """Return the manifest, tables and state files behind some results. This is not part of the public API."""
    return results._outcome


def _demand_among(options: dict[str, Any]) -> Demand | None:
    """Take ``threshold`` and ``recall`` out of the options, and return what they ask for."""
    return Thresholding.checked({name: options.pop(name, None) for name in Thresholding.model_fields}).demand()
