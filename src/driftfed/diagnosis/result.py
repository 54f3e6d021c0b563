"""The front door to measuring drift."""

import json
from pathlib import Path
from typing import Any

import polars as pl

from driftfed._support import files
from driftfed._support.files import Place
from driftfed.diagnosis.examination import Examination, examine
from driftfed.diagnosis.features import DEFINITIONS
from driftfed.diagnosis.findings import sentences
from driftfed.errors import InputError
from driftfed.scenarios import Scenario
from driftfed.streams import Stream

RECORD = "diagnosis.json"
_CHANGES = {
    "client": pl.String,
    "step": pl.Int64,
    "when": pl.String,
    "last": pl.Int64,
    "form": pl.String,
    "speed": pl.String,
}
_CHANGES |= {"severity": pl.Float64, "concept": pl.Int64}


class Diagnosis:
    """What `diagnose` found."""

    def __init__(self, examination: Examination) -> None:
        self._found = examination

    @property
    def changes(self) -> pl.DataFrame:
        """A row for each ``client`` and change.

        It has the ``step`` at which it begins (``when``, by name) and its ``last``, its ``form``, ``speed`` and
        ``severity``, the ``concept`` that it leads to, and the ``columns`` that moved most.
        """
        schema = self._found.schema
        rows = [
            (
                schema.clients[c.client],
                c.step,
                schema.step_name(c.step),
                *c[2:6],
                c.concept,
                [schema.features[i] for i in c.columns],
            )
            for c in sorted(self._found.changes, key=lambda change: (change.step, change.client))
        ]
        return pl.DataFrame(rows, {**_CHANGES, "columns": pl.List(pl.String)}, orient="row")

    @property
    def features(self) -> dict[str, str | float | None]:
        """The ten features by name. None means that the data cannot tell."""
        return dict(self._found.features)

    @property
    def cycle(self) -> float | None:
        """The length in steps of a cycle that the data goes through, such as the seasons, if there is one."""
        return self._found.cycle

    def conclusion(self) -> str:
        """The findings in a few plain sentences."""
        return " ".join(sentences(self._found))

    def report(self, path: Place) -> Path:
        """Write the findings as one self-contained HTML file, and return its path."""
        from driftfed.diagnosis.page import diagnosis_files
        from driftfed.report.page import PAGE

        files.write_file(target := Path(path).expanduser(), diagnosis_files(self._found, None)[PAGE])
        return target

    def __repr__(self) -> str:
        return f"<Diagnosis of {self._found.schema.name!r}: {self.conclusion()}>"

    def _as_json(self) -> dict[str, Any]:
        found, names = self._found, self._found.schema.clients
        segments = [
            {"client": names[client], "first": a, "last": b, "concept": concept}
            for client, a, b, concept in found.segments
        ]
        answer: dict[str, Any] = {
            "changes": self.changes.to_dicts(),
            "features": self.features,
            "definitions": DEFINITIONS,
            "cycle": self.cycle,
        }
        answer |= {
            "segments": segments,
            "lasting_differences": found.lasting,
            "too_thin": [names[c] for c in found.thin],
        }
        return answer | {"conclusion": self.conclusion()}

    def _save(self, folder: Path, command: str) -> None:
        from driftfed._support.spreadsheets import as_csv
        from driftfed.diagnosis.page import diagnosis_files

        table = as_csv(self.changes.with_columns(pl.col("columns").list.join("; ")))
        contents = {RECORD: json.dumps(self._as_json(), indent=1).encode(), "tables/changes.csv": table}
        with files.locked(folder):
            files.write_together(folder, contents | diagnosis_files(self._found, command))


def diagnose(stream: Stream | str) -> Diagnosis:
    """Find where and when each client's data changed, and measure the ten features of its drift.

    It needs no truth and no settings, and uses only sums that clients could send.

    Examples
    --------
    >>> found = diagnose("sine-2")
    >>> found.changes.select("client", "step", "form", "speed").row(0)
    ('1', 3, 'real', 'abrupt')
    >>> found.features["coverage"]
    1.0
    """
    stream = Scenario.named(stream) if isinstance(stream, str) else stream
    if not isinstance(stream, Stream):
        raise InputError(
            f"Expected a Stream or a scenario's name, not a {type(stream).__name__}. See Stream.from_table."
        )
    return Diagnosis(examine(stream))
