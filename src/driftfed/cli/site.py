"""The commands of ``driftfed site``."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from driftfed._support.printable import printable
from driftfed.cli import options as o
from driftfed.cli.logs import logging_to_stderr
from driftfed.errors import InputError

app = typer.Typer(help="Take part in a consortium.", no_args_is_help=True)

_Kit = Annotated[Path, typer.Argument(metavar="KIT", help="The folder that the operator has sent.", show_default=False)]
_Data = Annotated[str, o.flag("--data", "PATH", "The site's table: a file or a folder, which may grow.")]
_OwnModel = Annotated[o.Text, o.flag("--model", "MODEL", "The run's model, if it is the consortium's own code.")]
_OWN_STRATEGY_HELP = "A strategy of the run whose local update is the consortium's own code. Repeatable."

_MOST_CLOCK_OFFSET = 4  # seconds; Flower refuses a site whose clock is 5 ahead


@app.command("check")
@o.taking(o.READING)
def check(kit: _Kit, data: _Data, **reading: Any) -> None:
    """Check the data, the clock and the connection. A warning gives the exit status 1."""
    from driftfed.deploy.site.checking import check_data

    facts, warnings = check_data(kit, data, o.given(reading))
    for line in [*facts, *(f"Warning: {warning}" for warning in warnings)]:
        print(printable(line), flush=True)
    is_connection_sound = _check_connection(kit)
    if warnings or not is_connection_sound:
        raise typer.Exit(1)


def _check_connection(kit: Path) -> bool:
    """Print how the connection and the clock are, and return whether nothing is known to be wrong with them."""
    from driftfed.deploy.transport.flower import check_connection

    problem, offset = check_connection(kit)
    print(f"Warning: {problem}" if problem else "The server answers, and knows this site's key.")
    is_clock_off = offset is not None and abs(offset) > _MOST_CLOCK_OFFSET
    if is_clock_off:
        print(f"Warning: This machine's clock is {abs(offset or 0):.0f} s off the server's. Set both by NTP.")
    elif offset is not None:
        print("The clock agrees with the server's.")
    return not problem and not is_clock_off


@app.command("start")
@o.taking(o.READING)
def start(
    kit: _Kit,
    data: _Data,
    model: _OwnModel = None,
    strategies: Annotated[o.Texts, o.flag("--strategy", "NAME", _OWN_STRATEGY_HELP)] = None,
    device: o.Device = None,
    **reading: Any,
) -> None:
    """Answer the server's updates, until this is stopped."""
    from driftfed.deploy.site.answering import Site
    from driftfed.deploy.transport.flower import run_site
    from driftfed.streams.readers.files import file_versions

    site = Site(kit, data, model, tuple(strategies or ()), device, **o.given(reading))
    file_versions(data)  # A mistyped path is refused now, and not in the night.
    with logging_to_stderr(with_times=True):
        run_site(kit, site.answer)


@app.command("audit")
def audit(
    kit: _Kit,
    last: Annotated[int, o.flag("--last", "N", "How many of the latest updates or diagnoses to explain (1).")] = 1,
    as_json: o.Json = False,
) -> None:
    """Say what the site's policy allows, and what has left the site."""
    from driftfed.deploy.site.audit_words import audit_in_words, nights_of

    if last < 1:
        raise InputError(f"--last must be 1 or more, not {last}.")
    if as_json:
        nights, damaged = nights_of(kit)
        print(json.dumps({"messages": [entry for night in nights[-last:] for entry in night], "damaged": damaged}))
        return
    for line in audit_in_words(kit, last):
        print("\n" + printable(line[1:]) if line.startswith("\n") else printable(line))


@app.command("make-key")
def make_key(kit: _Kit) -> None:
    """Make the site's own key, so that the operator never has its private half."""
    from driftfed.deploy.transport.credentials import make_site_key

    print(f"Send {make_site_key(kit)} to the operator, who passes it to driftfed server add-site as --public-key.")
