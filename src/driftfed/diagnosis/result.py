"""The public front of a diagnosis: `diagnose`, and the `Diagnosis` that it returns."""

from pathlib import Path

import polars as pl

from driftfed._support.files import Place, write_file
from driftfed.diagnosis.clients.asking import StreamClients
from driftfed.diagnosis.examination import Examination, examine
from driftfed.diagnosis.output import change_table, event_table
from driftfed.diagnosis.wording import sentences
from driftfed.errors import InputError
from driftfed.scenarios import Scenario
from driftfed.streams import Stream


class Diagnosis:
    """What `diagnose` found."""

    def __init__(self, examination: Examination) -> None:
        self._examination = examination

    @property
    def changes(self) -> pl.DataFrame:
        """A row for each ``client`` and change.

        It has the ``step`` at which it begins (``when``, by name) and its ``last``, its ``form``, ``speed`` and
        ``severity``, the ``concept`` that it leads to, the ``columns`` that moved most, its ``cost``, and the
        ``event`` that it belongs to.
        """
        return change_table(self._examination)

    @property
    def events(self) -> pl.DataFrame:
        """A row for each ``event``, the most important first. Changes that clients make at about one time are one.

        It has its ``step``, ``when`` and ``last``, the step at which the clients went back (``until``), the
        ``clients``, the commonest ``form`` and ``speed``, the median ``severity`` and ``cost``, and the ``columns``.
        The cost is what a model from before adds to its error: a share of the rows or, for a number, of that error.
        """
        return event_table(self._examination)

    @property
    def features(self) -> dict[str, str | float | None]:
        """The ten features by name. None means that the data cannot tell."""
        return dict(self._examination.features)

    @property
    def cycle(self) -> float | None:
        """The length in steps of a cycle that the data goes through, such as the seasons, if there is one."""
        return self._examination.cycle

    def conclusion(self) -> str:
        """Return the findings in a few plain sentences."""
        return " ".join(sentences(self._examination))

    def report(self, path: Place) -> Path:
        """Write the findings as one self-contained HTML file, and return its path."""
        from driftfed.diagnosis.page import page_files  # Matplotlib is slow to import
        from driftfed.report.page import PAGE

        target = Path(path).expanduser()
        write_file(target, page_files(self._examination, run_command=None)[PAGE])
        return target

    def __repr__(self) -> str:
        return f"<Diagnosis of {self._examination.schema.name!r}: {self.conclusion()}>"


def diagnose(stream: Stream | str) -> Diagnosis:
    """Find where and when each client's data changed, and measure the ten features of its drift.

    It needs no truth and no settings, and uses only sums that clients could send.

    Examples
    --------
    >>> diagnosis = diagnose("sine-2")
    >>> diagnosis.changes.select("client", "step", "form", "speed").row(0)
    ('1', 3, 'real', 'abrupt')
    >>> diagnosis.features["coverage"]
    1.0
    """
    if isinstance(stream, str):
        stream = Scenario.named(stream)
    if not isinstance(stream, Stream):
        raise InputError(
            f"Expected a Stream or a scenario's name, not a {type(stream).__name__}. See Stream.from_table."
        )
    return Diagnosis(examine(StreamClients(stream)))
