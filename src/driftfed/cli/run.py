"""``driftfed run`` and ``driftfed demo``."""

import contextlib
import itertools
import re
import sys
from pathlib import Path
from typing import Any

from driftfed.cli import options as o


def new_folder(name: str) -> Path:
    """Return ``runs/NAME``, with a number after it if that is taken."""
    stem = re.sub(r"[^\w.-]+", "-", name).strip(".-")[:80] or "run"
    paths = (Path("runs", stem if number == 1 else f"{stem}-{number}") for number in itertools.count(1))
    return next(path for path in paths if not path.exists())


def _compare(sources: list[str], options: dict[str, Any], as_json: bool, name: str | None = None) -> None:
    from driftfed.api.comparison import compare
    from driftfed.api.experiment import resolve
    from driftfed.api.results import outcome_of
    from driftfed.cli.printing import describe_stream, print_outcome
    from driftfed.errors import InputError
    from driftfed.store.claims import check_free

    if "out" in options:  # before the data is read, which may take a while
        check_free(Path(options["out"]).expanduser(), options["overwrite"], options["resume"])
    with contextlib.redirect_stdout(sys.stderr):  # a user's strategy may print
        stream, options = resolve(sources, options)
        if "out" not in options and (options["resume"] or options["overwrite"]):
            raise InputError("--resume and --overwrite need the folder, as --out.")
        options.setdefault("out", new_folder(name or stream.schema.name))
        print(describe_stream(stream.schema))
        results = compare(stream, progress=True, **options)
    print_outcome(outcome_of(results), Path(options["out"]).expanduser(), as_json)


@o.taking(o.DATA, o.COMPARISON, o.TRAINING, {"out": o.Out, "workers": o.Workers, "ray": o.Ray})
def run(
    sources: o.Sources, overwrite: o.Overwrite = False, resume: o.Resume = False, as_json: o.Json = False, **given: Any
) -> None:
    """Compare strategies on a table or a scenario, and write a run folder with a report."""
    _compare(sources, o.given(given) | {"overwrite": overwrite, "resume": resume}, as_json)


def demo(out: o.Out = None, overwrite: o.Overwrite = False, as_json: o.Json = False) -> None:
    """See it work: compare the usual strategies on a small scenario with a known drift."""
    options = {"rounds": 20, "resume": False}
    _compare(["sine-2"], options | o.given({"out": out, "overwrite": overwrite}), as_json, "demo")
