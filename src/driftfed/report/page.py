"""The report: one HTML page, and its figures and tables as files of their own."""

import base64
from functools import cache
from typing import Any

import jinja2
import polars as pl

from driftfed._support.spreadsheets import as_csv
from driftfed.metrics.catalogue import main_metrics_of
from driftfed.metrics.ranking import CONFIDENCE
from driftfed.report import tables
from driftfed.report.alarms import alarm_map, alarm_table
from driftfed.report.conclusion import conclusion, unstable_training
from driftfed.report.curves import accuracy_over_time
from driftfed.report.decision_log import decision_log
from driftfed.report.drawing import Drawing, render, style
from driftfed.report.maps import accuracy_map, model_map
from driftfed.store.outcome import Outcome

PAGE = "report.html"
MOST_LINES = 10
_CLIENTS_LISTED = 8
_RECALLS_LISTED = 12


@cache
def _templates(package: str) -> jinja2.Environment:
    loader = jinja2.ChoiceLoader([jinja2.PackageLoader(package), jinja2.PackageLoader("driftfed.report")])
    return jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )


def fill(template: str, package: str = "driftfed.report", **values: Any) -> bytes:
    """Render a template of ``package``. Every value is escaped, and `embedded` puts a figure inside the page."""
    return _templates(package).get_template(template).render(embedded=_embedded, **values).encode()


def _embedded(drawing: Drawing) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(render(drawing.figure, "svg")).decode()


def figure_files(drawings: list[Drawing]) -> dict[str, bytes]:
    """Each figure as PNG and PDF."""
    return {f"figures/{d.name}.{kind}": render(d.figure, kind) for d in drawings for kind in ("png", "pdf")}


def _events(outcome: Outcome) -> tables.TextTable:
    per_run = (pl.len() / len(outcome.manifest.seeds)).round(1).cast(pl.String).str.strip_suffix(".0")
    counts = outcome.tables["events"].group_by("strategy", "kind", maintain_order=True).agg(count=per_run)
    return tables.TextTable(["strategy", "event", "in an average run"], [list(row) for row in counts.iter_rows()], 2)


def report_files(outcome: Outcome, metric: str, page: bool = True, exports: bool = True) -> dict[str, bytes]:
    """The page, the exported figures and tables, or both, by their paths in a run folder."""
    manifest, summary = outcome.manifest, outcome.ranking(metric)
    best = summary.filter(verdict="best")["strategy"][0]
    labels = [best, *(label for label in summary["strategy"] if label != best)]
    ranking, everything = (
        tables.ranking_table(outcome, metric),
        tables.metrics_table(outcome, metric, main_metrics_of(manifest.stream)),
    )
    files: dict[str, bytes] = {}
    with style():
        served, remarks = model_map(outcome, labels)
        over_time, by_cell = (accuracy_over_time(outcome, labels[:MOST_LINES], best), accuracy_map(outcome, labels))
        alarms = alarm_map(outcome, labels) if manifest.detector else None
        if page:
            recalls = list(outcome.task.detailed_metrics())
            files[PAGE] = fill(
                "report.html",
                manifest=manifest,
                stream=manifest.stream,
                conclusion=conclusion(outcome, metric),
                warnings=[*manifest.stream.warnings, *unstable_training(outcome)],
                confidence=CONFIDENCE,
                ranking=ranking,
                over_time=over_time,
                hidden_lines=len(labels[MOST_LINES:]),
                by_cell=by_cell,
                weakest=tables.weakest_clients(outcome, labels[:6], _CLIENTS_LISTED),
                served=served,
                remarks=remarks,
                story=decision_log(outcome),
                events=_events(outcome),
                alarms=alarms,
                detection=alarms and alarm_table(outcome),
                metrics=everything,
                recalls=tables.metrics_table(outcome, metric, recalls[:_RECALLS_LISTED]),
                hidden_recalls=len(recalls[_RECALLS_LISTED:]),
            )
        if exports:
            files |= figure_files([drawing for drawing in (over_time, by_cell, served, alarms) if drawing])
            frames = {"summary": summary, "by-seed": outcome.by_seed, "by-client": tables.by_client(outcome)}
            frames |= {"detection": outcome.detection} if alarms else {}
            files |= {f"tables/{name}.csv": as_csv(frame) for name, frame in frames.items()}
            files |= {"tables/ranking.tex": tables.as_latex(ranking), "tables/metrics.tex": tables.as_latex(everything)}
    return files
