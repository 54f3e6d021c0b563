"""``driftfed diagnose``."""

import contextlib
import json
import shlex
import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

from driftfed._support.printable import printable
from driftfed.cli import options as o
from driftfed.cli.run import new_folder
from driftfed.errors import InputError

if TYPE_CHECKING:
    from driftfed.diagnosis.examination import Examination

_WIDEST_TEXT = 100


@o.taking(o.DATA)
def diagnose(
    sources: o.Sources, out: o.Out = None, overwrite: o.Overwrite = False, as_json: o.Json = False, **given: Any
) -> None:
    """Find where and when each client's data changed, and measure the ten features of its drift."""
    from driftfed.api.experiment import resolve
    from driftfed.cli.printing import describe_stream
    from driftfed.diagnosis.clients.asking import StreamClients
    from driftfed.diagnosis.examination import examine

    given = o.given(given)
    folder = Path(out).expanduser() if out else None
    if folder:
        check_folder(folder, overwrite)
    with contextlib.redirect_stdout(sys.stderr):
        stream, _ = resolve(sources, given)
        print(describe_stream(stream.schema))
        examination = examine(StreamClients(stream))

    folder = folder or new_folder(f"{stream.schema.name}-diagnosis")
    run_command = shlex.join(["driftfed", "run", *sources, *_as_flags(given)])
    deliver(examination, folder, run_command, as_json)


def deliver(examination: "Examination", folder: Path, run_command: str | None, as_json: bool, **more: Any) -> None:
    """Write a diagnosis's folder, and print its findings. The JSON also gets ``more``."""
    from driftfed.cli.printing import stream_as_json
    from driftfed.diagnosis.output import examination_as_json, write_folder

    write_folder(examination, folder, run_command)
    if as_json:
        answer = examination_as_json(examination) | {"stream": stream_as_json(examination.schema), "out": str(folder)}
        print(json.dumps(answer | more))
    else:
        _print_examination(examination, run_command, folder)


def check_folder(folder: Path, overwrite: bool) -> None:
    """Refuse a folder that holds anything, unless that is a diagnosis and may be overwritten."""
    from driftfed._support.files import contents
    from driftfed.diagnosis.output import JSON_FILE

    names = contents(folder)
    if names and JSON_FILE not in names:
        raise InputError(f"{folder} already holds other files. Choose an empty or new --out.")
    if names and not overwrite:
        raise InputError(f"{folder} already holds a diagnosis. Pass --overwrite to replace it.")


def _as_flags(given: dict[str, Any]) -> list[str]:
    """Return the words that set these options on a command line."""
    words = []
    for name, setting in given.items():
        flag = name.replace("_", "-")
        values = setting if isinstance(setting, list) else [setting]
        for value in values:
            if isinstance(value, bool):
                words.append(f"--{flag}" if value else f"--no-{flag}")
            else:
                words += [f"--{flag}", str(value)]
    return words


def _print_examination(examination: "Examination", run_command: str | None, folder: Path) -> None:
    """Print the findings in a few sentences, the ten features, and what to run next."""
    from driftfed.cli.printing import console, print_table
    from driftfed.diagnosis.advice import advice, next_command
    from driftfed.diagnosis.page import feature_table
    from driftfed.diagnosis.wording import sentences
    from driftfed.report.page import PAGE

    for sentence in sentences(examination):
        print(textwrap.fill(printable(sentence), min(console().width, _WIDEST_TEXT)), end="\n\n")
    if (features := feature_table(examination)).rows:
        print_table(features)
    print(f"{advice(examination).reason} Try:")
    print(printable(next_command(examination, run_command)))
    print(f"\nReport: {folder / PAGE}")
