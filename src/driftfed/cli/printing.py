"""Results as the terminal shows them, and as JSON."""

import json
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import polars as pl
from rich import box
from rich.console import Console
from rich.table import Table as RichTable

from driftfed._support.printable import printable
from driftfed.api.attention import Status
from driftfed.api.results import Results
from driftfed.errors import counted
from driftfed.metrics.intervals import CONFIDENCE
from driftfed.report.alarms import alarm_table
from driftfed.report.conclusion import conclusion, interval_note, unstable_training
from driftfed.report.intervals import horizon_results, horizon_table
from driftfed.report.page import PAGE
from driftfed.report.tables import TextTable, ranking_table
from driftfed.report.thresholds import threshold_results, threshold_table
from driftfed.store.outcome import Outcome
from driftfed.store.state_files import PRIVATE_PAGE
from driftfed.streams.schema import Schema
from driftfed.studies.study import Claim, Section
from driftfed.tasks import task_of

# These widths are in characters.
_LOG_WIDTH = 160
_WIDTH_FOR_ALL_COLUMNS = 100
_CONCLUSION_WIDTH = 100
_STUDY_WIDTH = 110
_VERDICT_WIDTH = 15


def console() -> Console:
    """Return a console that shows users' text as it is."""
    terminal = Console(highlight=False, markup=False, emoji=False)
    if not terminal.is_terminal:  # A log has no edge to wrap at.
        terminal.width = _LOG_WIDTH
    return terminal


def print_table(table: TextTable) -> None:
    """Print a table whose cells are all plain text."""
    shown = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for position, heading in enumerate(table.headings):
        is_name = position < table.names
        shown.add_column(printable(heading), justify="left" if is_name else "right", overflow="fold")
    for row in table.rows:
        shown.add_row(*map(printable, row))
    console().print(shown)


def describe_stream(schema: Schema) -> str:
    """Return one line on a stream's size."""
    sizes = {"row": schema.rows, "client": len(schema.clients), "step": schema.steps, "feature": len(schema.features)}
    counts = ", ".join(counted(count, noun) for noun, count in sizes.items())
    return f"{printable(schema.name)}: {counts}, {task_of(schema).target_words().summary}"


def stream_as_json(schema: Schema) -> dict[str, Any]:
    """Return a stream's size, for ``--json``."""
    sizes = {"clients": len(schema.clients), "features": len(schema.features), "classes": len(schema.classes)}
    task = {"task": "regression" if schema.target else "classification"}
    return schema.model_dump(include={"name", "rows", "steps", "unlabelled", "unplaced", "warm_up"}) | sizes | task


def _outcome_as_json(outcome: Outcome, metric: str) -> dict[str, Any]:
    """Return a comparison's results, with the strategies in the order in which they were given."""
    manifest = outcome.manifest
    results = Results(outcome)
    rows = {row["strategy"]: row for row in results.summary(metric).to_dicts()}
    answer = {
        "stream": stream_as_json(manifest.stream),
        "results": [rows[strategy.label] for strategy in manifest.strategies],
        "metric": metric,
        "seeds": manifest.seeds,
        "baseline": results.baseline(),
        "baselines": results.baselines(metric).to_dicts(),
        "intervals": _intervals_as_json(outcome, metric),
        "gain": _gain_as_json(outcome, metric),
        "conclusion": results.conclusion(metric),
        "warnings": [*manifest.stream.warnings, *unstable_training(outcome)],
    }
    if manifest.privacy:
        answer["privacy"] = manifest.privacy.model_dump()
    if manifest.detector:
        means = outcome.detection.drop("seed").group_by("strategy", "where", maintain_order=True).mean()
        answer["detection"] = means.to_dicts()
    if (thresholds := threshold_results(outcome)) is not None:
        answer["thresholds"] = thresholds.to_dicts()
    if (horizons := horizon_results(outcome)) is not None:
        answer["horizons"] = horizons.to_dicts()
    return answer


def _intervals_as_json(outcome: Outcome, metric: str) -> dict[str, Any]:
    """Return what the intervals are over, and the margin within which a difference is a tie."""
    ranking = outcome.ranking(metric)
    over = "time" if ranking.blocks else "seeds"
    return {"confidence": CONFIDENCE, "over": over, "blocks": ranking.blocks, "tie_margin": ranking.margin}


def _gain_as_json(outcome: Outcome, metric: str) -> dict[str, Any] | None:
    """Return what federating gains over ``local``, or None unless both were run."""
    gains = outcome.gains(metric)
    if gains is None:
        return None
    return {
        "federated": gains.federated,
        "local": gains.local,
        "difference": gains.difference.mean,
        "difference_low": gains.difference.low,
        "difference_high": gains.difference.high,
        "verdict": outcome.ranking(metric).verdict(gains.difference),
        "client_metric": gains.client_metric,
        "clients": gains.clients.to_dicts(),
    }


def print_outcome(
    outcome: Outcome, folder: Path, as_json: bool, metric: str | None = None, more: dict[str, Any] | None = None
) -> None:
    """Print the ranked table, the conclusion and where the report is; or one JSON object, with ``more`` in it."""
    metric = outcome.metric(metric)
    if as_json:
        print(json.dumps(_outcome_as_json(outcome, metric) | {"out": str(folder)} | (more or {})))
        return
    others = [*outcome.task.companion_metrics(metric, outcome.manifest.stream.has_truth), "models"]
    width = console().width
    if width < _WIDTH_FOR_ALL_COLUMNS:
        others = others[:1]
    print_table(ranking_table(outcome, metric, others))
    text_width = min(width, _CONCLUSION_WIDTH)
    print(textwrap.fill(interval_note(outcome, metric), text_width), end="\n\n")
    if horizons := horizon_table(outcome, [outcome.best(metric)]):
        print_table(horizons)
    if outcome.manifest.detector:
        print_table(alarm_table(outcome))
    if thresholds := threshold_table(outcome):
        print_table(thresholds)
    for paragraph in conclusion(outcome, metric):
        print(textwrap.fill(printable(paragraph), text_width, break_on_hyphens=False))
    print(f"\nReport: {folder / PAGE}")
    if (folder / PRIVATE_PAGE).is_file():
        print(f"Pictures of the predictions, which show raw values: {folder / PRIVATE_PAGE}")


def print_status(status: Status) -> None:
    """Print how the newest period went, with a line for each alert."""
    width = min(console().width, _CONCLUSION_WIDTH)
    for line in str(status).splitlines():
        indent = "  " if line.startswith("- ") else ""
        print(textwrap.fill(printable(line), width, subsequent_indent=indent, break_on_hyphens=False))


def print_update(outcome: Outcome, folder: Path, as_json: bool, more: dict[str, Any]) -> None:
    """Print the newest period and then the results over all steps, or both as one JSON object."""
    status = Status(outcome)
    if not as_json:
        print_status(status)
        print("\nOver all steps:")
    print_outcome(outcome, folder, as_json, more=more | {"status": status.as_dict()})


def print_findings(sections: Iterable[Section], folder: Path) -> None:
    """Print a study's tables and claims, and where its page is."""
    width = min(console().width, _STUDY_WIDTH)
    for section in sections:
        print(f"\n{section.title}\n{textwrap.fill(section.text, width)}\n")
        for title, table in section.tables.items():
            print(title)
            print_table(table)
        for claim in section.claims:
            print(_claim_paragraph(claim, width))
    print(f"\nReport: {folder / PAGE}")


def _claim_paragraph(claim: Claim, width: int) -> str:
    """Return a claim and its evidence, with the verdict in the left margin."""
    verdict = "holds" if claim.holds else "DOES NOT HOLD"
    return textwrap.fill(
        f"{claim.claim} {claim.evidence}.",
        width,
        initial_indent=verdict.ljust(_VERDICT_WIDTH),
        subsequent_indent=" " * _VERDICT_WIDTH,
    )


def print_stress_test(results: pl.DataFrame) -> None:
    """Print the results of `stress_test`, with a row for each shift and a column for each learner."""
    rows = []
    for (shift,), learners in results.partition_by("shift", as_dict=True).items():
        scores = [f"{accuracy:.1%} ({-100 * drop:+.1f})" for accuracy, drop in learners["accuracy", "drop"].rows()]
        rows.append([str(shift), f"{learners['severity'][0]:.3f}", *scores])
    print_table(TextTable(["shift", "severity", *results["learner"].unique(maintain_order=True)], rows))
    print("Accuracy, and in brackets the change in points from the learner's own score with no shift.")
