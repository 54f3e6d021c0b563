"""Carrying out a study: its runs in ordinary run folders, and then its page."""

import importlib
import json
import re
import warnings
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
from driftfed.errors import DataWarning, InputError, listing, unknown
from driftfed.report.drawing import style
from driftfed.report.page import PAGE, figure_files, fill
from driftfed.report.tables import as_latex
from driftfed.store import folder
from driftfed.store.claims import claimed
from driftfed.store.outcome import Outcome
from driftfed.streams.public import MissingDataError
from driftfed.studies.study import Options, Section, Study

STUDIES = ("impact", "feddrift", "shift", "stream-weights", "label-skew")
MARKER, FINDINGS = "study.json", "findings.json"


@dataclass(frozen=True)
class Findings:
    """What a study found, and the parts that it left out for want of data."""

    name: str
    study: Study
    sections: list[Section]
    skipped: list[str]

    def as_json(self) -> dict[str, Any]:
        rows = [row._replace(measured=float(row.measured)) for section in self.sections for row in section.rows]
        claims = [claim._replace(holds=bool(claim.holds)) for section in self.sections for claim in section.claims]
        listed = {"rows": [row._asdict() for row in rows], "claims": [claim._asdict() for claim in claims]}
        return {"study": self.name, **listed, "skipped": self.skipped}


def find_study(name: str) -> Study:
    """Import the study of this name."""
    if name not in STUDIES:
        raise unknown("study", name, STUDIES)
    return importlib.import_module(f"driftfed.studies.{name.replace('-', '_')}").STUDY


def _claim_folder(out: Path, name: str) -> None:
    marker = json.dumps({"format": 1, "study": name}).encode() + b"\n"
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. --out names a folder.")
    if (found := files.contents(out)) and not (MARKER in found and (out / MARKER).read_bytes() == marker):
        raise InputError(f"{out} is not a folder of this study, and holds {listing(found, 4)}. Choose another --out.")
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
    answer, sections = findings.as_json(), findings.sections
    contents = {PAGE: fill("study.html", findings=findings, claims=answer["claims"])}
    contents |= figure_files([drawing for section in sections for drawing in section.drawings])
    for title, table in (named for section in sections for named in section.tables.items()):
        stem = "tables/" + re.sub(r"\W+", "-", title.lower()).strip("-")
        contents[f"{stem}.csv"] = as_csv(pl.DataFrame(table.rows, table.headings, orient="row"))
        contents[f"{stem}.tex"] = as_latex(table)
    return contents | {FINDINGS: json.dumps(answer, indent=1).encode()}


def reproduce(
    name: str,
    out: Path,
    options: Options,
    only: Sequence[str] = (),
    overwrite: bool = False,
    workers: Workers = None,
    progress: bool = False,
) -> Findings:
    """Run the study, or ``only`` some parts, going on from whatever ``out`` already holds."""
    study, plans, skipped = find_study(name), {}, []
    if options.quick and options.full:
        raise InputError("Give --quick or --full, not both.")
    for wanted in set(only) - study.parts.keys():
        raise unknown(f"part of {name}", wanted, study.parts)
    for key, part in study.parts.items():
        try:
            if key in only or not only:
                plans[key] = part.plans(options)
        except MissingDataError as error:
            if only:
                raise
            skipped.append(f"The part {key!r} is left out. {error}")
            warnings.warn(skipped[-1], DataWarning, stacklevel=2)
    if not plans:
        raise InputError("No part of this study can run without its data. " + skipped[0])
    _claim_folder(out, name)
    findings = Findings(name, study, [], skipped)
    with files.locked(out):
        for key in list(plans):
            outcomes = stored_outcomes(plans.pop(key), out / "runs", overwrite, workers, progress)
            with style():
                findings.sections.extend(study.parts[key].findings(outcomes, options))
        with style():
            for path, content in _files(findings).items():
                files.write_file(out / path, content)
    return findings
