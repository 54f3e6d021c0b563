"""``driftfed diagnose``."""

import contextlib
import json
import shlex
import sys
import textwrap
from pathlib import Path
from typing import Any

from driftfed.cli import options as o
from driftfed.cli.run import new_folder


def _flags(given: dict[str, Any]) -> list[str]:
    """The options, as the user typed them."""
    words = []
    for name, value in given.items():
        flag = name.replace("_", "-")
        for each in value if isinstance(value, list) else [value]:
            words += [f"--{flag}" if each else f"--no-{flag}"] if isinstance(each, bool) else [f"--{flag}", str(each)]
    return words


@o.taking(o.DATA)
def diagnose(
    sources: o.Sources, out: o.Out = None, overwrite: o.Overwrite = False, as_json: o.Json = False, **given: Any
) -> None:
    """Find where and when each client's data changed, and measure the ten features of its drift."""
    from driftfed._support.files import contents
    from driftfed.api.experiment import resolve
    from driftfed.cli.printing import describe_stream, stream_as_json
    from driftfed.diagnosis import result as diagnosis
    from driftfed.errors import InputError

    folder, given = Path(out).expanduser() if out else None, o.given(given)
    if folder and (found := contents(folder)) and not (overwrite and diagnosis.RECORD in found):
        way = "Pass --overwrite to replace it" if diagnosis.RECORD in found else "Choose an empty or new --out"
        raise InputError(
            f"{folder} already holds {'a diagnosis' if diagnosis.RECORD in found else 'other files'}. {way}."
        )
    with contextlib.redirect_stdout(sys.stderr):
        stream, _ = resolve(sources, given)
        print(describe_stream(stream.schema))
        result = diagnosis.diagnose(stream)
    folder = folder or new_folder(f"{stream.schema.name}-diagnosis")
    result._save(folder, command := shlex.join(["driftfed", "run", *sources, *_flags(given)]))
    if as_json:
        print(json.dumps(result._as_json() | {"stream": stream_as_json(stream.schema), "out": str(folder)}))
    else:
        _print_diagnosis(result._found, command, folder)


def _print_diagnosis(found: Any, command: str, folder: Path) -> None:
    """Print a diagnosis in a few sentences, its ten features, and what to run next."""
    from driftfed.cli.printing import console, print_table, printable
    from driftfed.diagnosis.findings import advice, sentences
    from driftfed.diagnosis.page import feature_table, next_command
    from driftfed.report.page import PAGE

    for line in sentences(found):
        print(textwrap.fill(printable(line), min(console().width, 100)))
    print_table(feature_table(found))
    print(f"{advice(found)[0]} Try:\n{printable(next_command(found, command))}\n\nReport: {folder / PAGE}")
