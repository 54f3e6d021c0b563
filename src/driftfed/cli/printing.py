"""Results as the terminal shows them, and as JSON."""

import json
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table as RichTable

from driftfed.drift.diagnosis.examination import Examination
from driftfed.errors import counted
from driftfed.report.alarms import alarm_table
from driftfed.report.conclusion import unstable_training
from driftfed.report.diagnosis import feature_table, next_command
from driftfed.report.findings import advice, sentences
from driftfed.report.page import PAGE
from driftfed.report.tables import Table, ranking_table
from driftfed.results import Results
from driftfed.streams.schema import Schema
from driftfed.studies.study import Section


def _console() -> Console:
    console = Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:  # a log has no edge to wrap at
        console.width = 160
    return console


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def print_table(table: Table) -> None:
    """Print a table whose cells are all plain text."""
    shown = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for position, heading in enumerate(table.headings):
        is_name = position < table.names
        shown.add_column(_printable(heading), justify="left" if is_name else "right", overflow="fold")
    for row in table.rows:
        shown.add_row(*map(_printable, row))
    _console().print(shown)


def describe_stream(schema: Schema) -> str:
    """One line on a stream's size."""
    sizes = {"row": schema.rows, "client": len(schema.clients), "step": schema.steps, "feature": len(schema.features)}
    counts = ", ".join(counted(count, noun) for noun, count in sizes.items())
    return f"{_printable(schema.name)}: {counts}, {len(schema.classes):,} classes"


def stream_as_json(schema: Schema) -> dict[str, Any]:
    """A stream's size."""
    sizes = {name: len(getattr(schema, name)) for name in ("clients", "features", "classes")}
    return schema.model_dump(include={"name", "rows", "steps", "unlabelled", "unplaced", "warm_up"}) | sizes


def print_results(
    results: Results, folder: Path, as_json: bool, metric: str | None = None, more: dict[str, Any] | None = None
) -> None:
    """The ranked table, the conclusion and where the report is; or one JSON object."""
    outcome, metric = results._outcome, results._metric(metric)
    manifest = outcome.manifest
    if as_json:
        rows = {row["strategy"]: row for row in results.summary(metric).to_dicts()}
        answer = {
            "stream": stream_as_json(manifest.stream),
            "results": [rows[entrant.label] for entrant in manifest.strategies],
            "metric": metric,
            "seeds": manifest.seeds,
            "baseline": results.baseline(),
            "conclusion": results.conclusion(metric),
            "warnings": [*manifest.stream.warnings, *unstable_training(outcome)],
            "out": str(folder),
        }
        if manifest.detector:
            means = outcome.detection.drop("seed").group_by("strategy", "where", maintain_order=True).mean()
            answer["detection"] = means.to_dicts()
        print(json.dumps(answer | (more or {})))
        return
    second = "accuracy_stable" if manifest.stream.has_truth else "balanced_accuracy"
    others = [second if metric == "accuracy" else "accuracy", "worst_client", "models"]
    print_table(ranking_table(outcome, metric, others if _console().width >= 100 else others[:1]))
    if manifest.detector:
        print_table(alarm_table(outcome))
    print(textwrap.fill(_printable(results.conclusion(metric)), min(_console().width, 100)))
    print(f"\nReport: {folder / PAGE}")


def print_findings(sections: Iterable[Section], folder: Path) -> None:
    """A study's tables and claims, and where its page is."""
    width = min(_console().width, 110)
    for section in sections:
        print(f"\n{section.title}\n{textwrap.fill(section.text, width)}\n")
        for title, table in section.tables.items():
            print(title)
            print_table(table)
        for claim, holds, evidence in section.claims:
            verdict = "holds          " if holds else "DOES NOT HOLD  "
            print(textwrap.fill(f"{claim} {evidence}.", width, initial_indent=verdict, subsequent_indent=" " * 15))
    print(f"\nReport: {folder / PAGE}")


def print_diagnosis(found: Examination, command: str, folder: Path) -> None:
    """A diagnosis in a few sentences, its ten features, and what to run next."""
    for line in sentences(found):
        print(textwrap.fill(_printable(line), min(_console().width, 100)))
    print_table(feature_table(found))
    print(f"{advice(found)[0]} Try:\n{_printable(next_command(found, command))}\n\nReport: {folder / PAGE}")
