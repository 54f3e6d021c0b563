"""What a comparison returns."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import polars as pl

from driftfed._support import files
from driftfed._support.arrays import Floats
from driftfed._support.files import Place
from driftfed._support.names import name_of
from driftfed.api.prediction import Server
from driftfed.errors import InputError
from driftfed.federation.assignment import Key
from driftfed.metrics.by_seed import find_metric
from driftfed.metrics.ranking import ranked
from driftfed.models.architectures import GivenModel
from driftfed.options.table import ReadingOptions
from driftfed.store import folder
from driftfed.store.outcome import Outcome
from driftfed.streams.tables.build import open_later
from driftfed.streams.tables.later import Later

_OCCASIONAL = [f"figures/{name}-map.{kind}" for name in ("model", "alarm") for kind in ("png", "pdf")]
_OCCASIONAL += ["tables/detection.csv"]


class Results:
    """The runs of one comparison. `compare` returns it, and `load` opens a stored one.

    Where a method takes a ``metric``, the default is the one that the comparison was given.
    """

    def __init__(self, outcome: Outcome) -> None:
        self._outcome = outcome

    @staticmethod
    def load(path: Place) -> Results:
        """Open a run folder. This runs no code that the folder names."""
        return Results(folder.load(Path(path).expanduser()))

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of the classes."""
        return self._outcome.manifest.stream.classes

    @property
    def scores(self) -> pl.DataFrame:
        """A row for each ``strategy``, ``seed``, ``step`` and ``client``, with its ``samples`` and ``correct``.

        It also has the sum of ``log_loss``, the ``model`` that served and, if known, the true ``concept`` and
        whether that was ``stable``.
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
        """Each run's alarms at the clients and at the server: their number, delay, misses and false alarms."""
        if not self._outcome.manifest.detector:
            raise InputError("These runs had no detector. Pass one, as in detector='adwin'.")
        return self._outcome.detection.clone()

    def summary(self, metric: str | None = None) -> pl.DataFrame:
        """A row for each strategy, best first, with the mean of every metric over the seeds.

        ``low`` and ``high`` bound the ranking metric at 95%. ``difference`` is paired by seed, against the best
        strategy that is not told the truth. ``verdict`` is ``best``, ``tie``, ``behind``, ``oracle`` or, with one
        seed, ``untested``.
        """
        return ranked(self._outcome, self._metric(metric))

    def by_seed(self) -> pl.DataFrame:
        """Every metric, with a row for each strategy and seed."""
        return self._outcome.by_seed.clone()

    def baseline(self) -> dict[str, float | None]:
        """The metrics of always answering the commonest class."""
        return self._outcome.baseline.drop("seed").mean().row(0, named=True)

    def conclusion(self, metric: str | None = None) -> str:
        """The outcome in a few plain sentences."""
        from driftfed.report.conclusion import conclusion

        return " ".join(conclusion(self._outcome, self._metric(metric)))

    def predict_proba(self, table: Any, strategy: str | None = None, **options: Any) -> Floats:
        """For each row of some files, a frame or an array, the probability of each of `classes`.

        Each row gets its client's current mixture. An unknown client gets the one for newcomers, and an unknown
        category counts as missing.

        Parameters
        ----------
        strategy
            By default, the best.
        **options
            ``seed`` (the first); ``client``, for all rows; ``model``, if it is your own code; ``decimal``; ``device``.
        """
        return self._predicted(table, strategy, **options)[1]

    def predict(self, table: Any, strategy: str | None = None, **options: Any) -> list[str]:
        """As `predict_proba`, but the name of each row's likeliest class."""
        return [self.classes[best] for best in self.predict_proba(table, strategy, **options).argmax(axis=1).tolist()]

    def state_dicts(
        self, strategy: str | None = None, *, seed: int | None = None, model: GivenModel | None = None
    ) -> dict[Key, dict[str, Any]]:
        """Each of a run's last models, by its key, as a PyTorch state dict. That of an MLP fits a ``Sequential``."""
        return Server(self._outcome, strategy or self._best(), seed, model).state_dicts()

    def report(self, path: Place, metric: str | None = None) -> Path:
        """Write the report as one self-contained HTML file, and return its path."""
        from driftfed.report.page import PAGE, report_files

        target = Path(path).expanduser()
        files.write_file(target, report_files(self._outcome, self._metric(metric), exports=False)[PAGE])
        return target

    def export(self, path: Place, metric: str | None = None) -> None:
        """Write ``report.html``, ``figures/`` (PNG and PDF) and ``tables/`` (CSV and LaTeX) into a folder."""
        from driftfed.report.page import report_files

        target, contents = Path(path).expanduser(), report_files(self._outcome, self._metric(metric))
        for name, content in contents.items():
            files.write_file(target / name, content)
        for name in _OCCASIONAL:
            if name not in contents:  # it shows a run that has been overwritten
                (target / name).unlink(missing_ok=True)

    def save(self, path: Place, overwrite: bool = False) -> None:
        """Write a whole run folder, with its report. An earlier run there is replaced only if ``overwrite``."""
        target = Path(path).expanduser()
        with folder.claimed(target, self._outcome.manifest, overwrite, resume=False):
            folder.save(target, self._outcome)
            self.export(target)

    def __repr__(self) -> str:
        return f"<Results for {self._outcome.manifest.stream.name!r}: {self.conclusion()}>"

    def _best(self) -> str:
        return self.summary().filter(verdict="best")["strategy"][0]

    def _predicted(
        self,
        table: Any,
        strategy: str | None,
        seed: int | None = None,
        client: str | None = None,
        model: GivenModel | None = None,
        device: str | None = None,
        **reading: Any,
    ) -> tuple[Later, Floats]:
        server = Server(self._outcome, strategy or self._best(), seed, model, device)
        later = open_later(table, self._outcome.manifest.stream, ReadingOptions.checked(reading))
        return later, server.probabilities(later, None if client is None else name_of(client))

    def _metric(self, name: str | None) -> str:
        manifest = self._outcome.manifest
        return find_metric(name or manifest.metric, manifest.stream)


def outcome_of(results: Results) -> Outcome:
    """Return the manifest, tables and state files behind some results. This is not part of the public API."""
    return results._outcome
