"""Carrying out a study: its runs in ordinary run folders, and then its page."""

import importlib
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from driftfed._support import files
from driftfed._support.spreadsheets import as_csv
from driftfed.api.planning import Plan, execute_plans
from driftfed.engine.sweep import Workers
from driftfed.errors import InputError, listing, unknown, warn
from driftfed.report.drawing import style
from driftfed.report.page import PAGE, fill
from driftfed.report.rendering import figure_files
from driftfed.report.tables import as_latex
from driftfed.store import folder
from driftfed.store.claims import claimed
from driftfed.store.outcome import Outcome
from driftfed.streams.public import MissingDataError
from driftfed.studies.study import Section, Study, StudyOptions

STUDIES = ("impact", "feddrift", "shift", "stream-weights", "label-skew", "label-swap")
MARKER = "study.json"
FINDINGS = "findings.json"


@dataclass(frozen=True)
class Findings:
    """The findings are a study's sections, and a note on each part that it left out for want of data."""

    name: str
    study: Study
    sections: list[Section]
    skipped: list[str]

    def as_json(self) -> dict[str, Any]:
        """Return the figures and the claims of all sections, with NumPy's scalars as Python's."""
        rows = []
        claims = []
        for section in self.sections:
            rows += [row._asdict() | {"measured": float(row.measured)} for row in section.rows]
            claims += [claim._asdict() | {"holds": bool(claim.holds)} for claim in section.claims]
        return {"study": self.name, "rows": rows, "claims": claims, "skipped": self.skipped}


def find_study(name: str) -> Study:
    """Import the study of this name."""
    if name not in STUDIES:
        raise unknown("study", name, STUDIES)
    return importlib.import_module(f"driftfed.studies.{name.replace('-', '_')}").STUDY


def _claim_folder(out: Path, name: str) -> None:
    """Mark the folder as this study's, unless it holds something else."""
    marker = json.dumps({"format": 1, "study": name}).encode() + b"\n"
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. --out names a folder.")
    held = files.contents(out)
    is_marked = MARKER in held and (out / MARKER).read_bytes() == marker
    if held and not is_marked:
        raise InputError(f"{out} is not a folder of this study, and holds {listing(held, 4)}. Choose another --out.")
    files.write_file(out / MARKER, marker)


def stored_outcomes(
    plans: Mapping[str, Plan], out: Path, overwrite: bool, workers: Workers, progress: bool = False
) -> dict[str, Outcome]:
    """Do whatever is left of these comparisons, in one sweep."""
    with ExitStack() as held:
        places = {
            name: held.enter_context(claimed(out / name, plan.manifest, overwrite, resume=not overwrite))
            for name, plan in plans.items()
        }
        unfinished = {name: plan for name, plan in plans.items() if places[name]}
        outcomes = execute_plans(list(unfinished.values()), workers, progress, [places[name] for name in unfinished])
        for name, outcome in zip(unfinished, outcomes, strict=True):
            folder.save(out / name, outcome, private=False)
    return {name: folder.load(out / name) for name in plans}


def _files(findings: Findings) -> dict[str, bytes]:
    """Return the page, the figures, the tables and the JSON, each under its path in the study's folder."""
    answer = findings.as_json()
    contents = {PAGE: fill("study.html", findings=findings, claims=answer["claims"])}
    contents |= figure_files([drawing for section in findings.sections for drawing in section.drawings])
    for section in findings.sections:
        for title, table in section.tables.items():
            stem = "tables/" + re.sub(r"\W+", "-", title.lower()).strip("-")
            contents[f"{stem}.csv"] = as_csv(pl.DataFrame(table.rows, table.headings, orient="row"))
            contents[f"{stem}.tex"] = as_latex(table)
    contents[FINDINGS] = json.dumps(answer, indent=1).encode()
    return contents


def _plan_parts(
    study: Study, options: StudyOptions, only: Sequence[str]
) -> tuple[dict[str, Mapping[str, Plan]], list[str]]:
    """Return each wanted part's plans, and a note on each part that lacks its data and was not asked for by name."""
    plans = {}
    skipped = []
    for name, part in study.parts.items():
        if only and name not in only:
            continue
        try:
            plans[name] = part.plans(options)
        except MissingDataError as error:
            if only:
                raise
            note = f"The part {name!r} is left out. {error}"
            warn(note)
            skipped.append(note)
    if not plans:
        raise InputError("No part of this study can run without its data. " + skipped[0])
    return plans, skipped


def reproduce(
    name: str,
    out: Path,
    options: StudyOptions,
    only: Sequence[str] = (),
    overwrite: bool = False,
    workers: Workers = None,
    progress: bool = False,
) -> Findings:
    """Run the study, or ``only`` some parts, going on from whatever ``out`` already holds."""
    study = find_study(name)
    if options.quick and options.full:
        raise InputError("Give --quick or --full, not both.")
    for part in only:
        if part not in study.parts:
            raise unknown(f"part of {name}", part, study.parts)
    plans, skipped = _plan_parts(study, options, only)
    _claim_folder(out, name)
    findings = Findings(name, study, [], skipped)
    with files.locked(out):
        for part in list(plans):
            # Plans hold their streams, so each part's are dropped once they have run.
            outcomes = stored_outcomes(plans.pop(part), out / "runs", overwrite, workers, progress)
            with style():
                findings.sections.extend(study.parts[part].findings(outcomes, options))
        with style():
            for path, content in _files(findings).items():
                files.write_file(out / path, content)
    return findings
