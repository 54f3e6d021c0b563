"""The command ``driftfed reproduce``."""

import contextlib
import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from driftfed.cli import options


def reproduce(
    study: Annotated[
        str,
        typer.Argument(
            metavar="STUDY",
            help="impact, feddrift, shift, stream-weights, label-skew or label-swap.",
            show_default=False,
        ),
    ],
    quick: Annotated[bool, typer.Option("--quick", help="Fewer seeds and less training, for a first look.")] = False,
    full: Annotated[bool, typer.Option("--full", help="The paper's own setting, however long it takes.")] = False,
    only: Annotated[list[str] | None, typer.Option(metavar="PART", help="Run just this part. Repeatable.")] = None,
    seeds: Annotated[int | None, typer.Option(metavar="N", help="Seeds, in place of the study's own.")] = None,
    data: Annotated[str | None, typer.Option(metavar="DIR", help="The folder of data sets (DRIFTFED_DATA).")] = None,
    device: Annotated[str | None, typer.Option(metavar="D", help="Where PyTorch runs: cpu or cuda.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The folder to write, or to go on in.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Run again what --out already holds.")] = False,
    workers: Annotated[int | None, typer.Option(min=1, metavar="N", help="Processes to share the runs.")] = None,
    ray: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Spread the runs over this Ray cluster.")] = None,
    as_json: options.Json = False,
) -> None:
    """Run a paper's experiments, and set the measured figures beside the published ones."""
    from driftfed.cli.printing import print_findings
    from driftfed.engine.sweep import workers_or_ray
    from driftfed.studies import reproduction
    from driftfed.studies.study import StudyOptions

    folder = out.expanduser() if out else _default_folder(study, quick, full)
    with contextlib.redirect_stdout(sys.stderr):
        study_options = StudyOptions(quick, full, seeds, data, device)
        findings = reproduction.reproduce(
            study, folder, study_options, only or (), overwrite, workers_or_ray(workers, ray), progress=True
        )
    if as_json:
        print(json.dumps(findings.as_json() | {"out": str(folder)}))
    else:
        print_findings(findings.sections, folder)


def _default_folder(study: str, quick: bool, full: bool) -> Path:
    """Return the study's folder under ``runs``. Each size of a study has its own."""
    name = study
    if quick:
        name += "-quick"
    if full:
        name += "-full"
    return Path("runs", name)
