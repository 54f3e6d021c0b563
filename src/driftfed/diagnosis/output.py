"""An examination as a table, as JSON, and as the files of a folder."""

import json
from pathlib import Path
from typing import Any

import polars as pl

from driftfed._support import files
from driftfed._support.activity import report_activity
from driftfed._support.spreadsheets import as_csv
from driftfed.diagnosis.examination import Examination
from driftfed.diagnosis.wording import definitions, describe_event, sentences

JSON_FILE = "diagnosis.json"

_CHANGE_COLUMNS = pl.Schema(
    {
        "client": pl.String(),
        "step": pl.Int64(),
        "when": pl.String(),
        "last": pl.Int64(),
        "form": pl.String(),
        "speed": pl.String(),
        "severity": pl.Float64(),
        "concept": pl.Int64(),
        "columns": pl.List(pl.String),
        "cost": pl.Float64(),
        "event": pl.Int64(),
    }
)
_EVENT_COLUMNS = pl.Schema(
    {
        "event": pl.Int64(),
        "step": pl.Int64(),
        "when": pl.String(),
        "last": pl.Int64(),
        "until": pl.Int64(),
        "clients": pl.List(pl.String),
        "form": pl.String(),
        "speed": pl.String(),
        "severity": pl.Float64(),
        "cost": pl.Float64(),
        "columns": pl.List(pl.String),
    }
)


def change_table(examination: Examination) -> pl.DataFrame:
    """Return a row for each client and change, in order of time."""
    schema = examination.schema
    events = enumerate(examination.events, 1)
    numbered = [(change, number) for number, event in events for change in event.changes + event.returns]
    rows = [
        {
            "client": schema.clients[change.client],
            "step": change.step,
            "when": schema.step_name(change.step),
            "last": change.last,
            "form": change.form,
            "speed": change.speed,
            "severity": change.severity,
            "concept": change.concept,
            "columns": change.columns,
            "cost": change.cost,
            "event": number,
        }
        for change, number in sorted(numbered, key=lambda each: (each[0].step, each[0].client))
    ]
    return pl.DataFrame(rows, _CHANGE_COLUMNS)


def event_table(examination: Examination) -> pl.DataFrame:
    """Return a row for each event, the most important first."""
    schema = examination.schema
    rows = [
        {
            "event": number,
            "step": event.timing.step,
            "when": schema.step_name(event.timing.step),
            "last": event.timing.last,
            "until": event.until,
            "clients": event.client_names(schema),
            "form": event.form,
            "speed": event.speed,
            "severity": event.severity,
            "cost": event.cost,
            "columns": event.columns,
        }
        for number, event in enumerate(examination.events, 1)
    ]
    return pl.DataFrame(rows, _EVENT_COLUMNS)


def examination_as_json(examination: Examination) -> dict[str, Any]:
    """Return all findings as plain data, with clients and columns by name."""
    names = examination.schema.clients
    return {
        "findings": [describe_event(*finding, examination.schema) for finding in examination.findings],
        "events": event_table(examination).to_dicts(),
        "changes": change_table(examination).to_dicts(),
        "features": dict(examination.features),
        "definitions": definitions(examination.schema),
        "cycle": examination.cycle,
        "segments": [
            {"client": names[segment.client], "first": segment.first, "last": segment.last, "concept": segment.concept}
            for segment in examination.segments
        ],
        "lasting_differences": examination.lasting_differences,
        "too_thin": [names[client] for client in examination.thin_clients],
        "warnings": list(examination.schema.warnings),
        "conclusion": " ".join(sentences(examination)),
    }


def write_folder(examination: Examination, folder: Path, run_command: str | None) -> None:
    """Write the JSON, the tables, the page and its figures. They replace those of an earlier diagnosis."""
    from driftfed.diagnosis.page import page_files  # Matplotlib is slow to import

    report_activity("Writing the report")
    joined_lists = pl.col(pl.List(pl.String)).list.join("; ")
    contents = {
        JSON_FILE: json.dumps(examination_as_json(examination), indent=1).encode(),
        "tables/changes.csv": as_csv(change_table(examination).with_columns(joined_lists)),
        "tables/events.csv": as_csv(event_table(examination).with_columns(joined_lists)),
    }
    contents |= page_files(examination, run_command)
    with files.locked(folder):
        files.write_together(folder, contents)
        for path in [*folder.glob("figures/finding-*"), *folder.glob("figures/concept-map.*")]:
            if path.relative_to(folder).as_posix() not in contents:
                path.unlink()
