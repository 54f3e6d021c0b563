"""The commands of ``driftfed server``."""

import contextlib
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from driftfed.cli import options as o
from driftfed.cli.logs import logging_to_stderr
from driftfed.errors import counted, listing

app = typer.Typer(help="Set up and run a consortium of real sites.", no_args_is_help=True)

_Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The server's folder.", show_default=False)]
_Name = Annotated[str, typer.Argument(metavar="NAME", help="The site's name.", show_default=False)]
_MoreSites = Annotated[o.Texts, typer.Argument(metavar="[NAME]...", help="Further sites.", show_default=False)]
_ADDRESS_HELP = "The name or address by which the sites reach this machine, and a port."
_QUORUM_HELP = "The fewest sites with which a night is done (more than half)."
_MIN_ROWS_HELP = "The fewest rows behind any reply, in the policy of each new kit (5). A site may change its own."
_ACCEPT_HELP = "Let this site join although its data looks unlike the others'. Repeatable."

_NOT_AT_SITES = ("clients", "client_per_file", "image", "image_size", "min_rows")
_TABLE = {name: flag for name, flag in (o.TABLE | o.READING).items() if name not in _NOT_AT_SITES}
_TRAINING = {name: flag for name, flag in o.TRAINING.items() if name not in ("model", "device")}
_RUN = {"strategies": o.Strategies, "model": o.Model, "metric": o.Metric, "detector": o.Detector}


@app.command("init")
@o.taking(_TABLE, _RUN, _TRAINING, o.PRIVACY)
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder.", show_default=False)],
    address: Annotated[str, o.flag("--address", "HOST:PORT", _ADDRESS_HELP)],
    sites: Annotated[list[str], o.flag("--site", "NAME", "A site's name. Repeatable.")],
    more_sites: _MoreSites = None,
    quorum: Annotated[o.Whole, o.flag("--quorum", "N", _QUORUM_HELP)] = None,
    min_rows: Annotated[o.Whole, o.flag("--min-rows", "N", _MIN_ROWS_HELP)] = None,
    **arguments: Any,
) -> None:
    """Write the server's folder, and in it a kit for each site."""
    from driftfed.deploy.settings import KITS, ServerSettings
    from driftfed.deploy.setup import create_consortium

    given = o.given(arguments | {"quorum": quorum, "min_rows": min_rows})
    table = {name: given.pop(name) for name in _TABLE if name in given}
    training = {name: given.pop(name) for name in _TRAINING if name in given}
    names = [name.strip() for entry in (*sites, *(more_sites or ())) for name in entry.split(",")]
    create_consortium(folder, address, names, ServerSettings.checked(given | {"table": table, "training": training}))
    print(f"{folder / KITS} has a kit for each of {listing(names)}. A kit holds its site's key, so send it safely.")
    if "horizon" in table and min_rows != 1:
        print("A forecast rests on single rows, so each site must first set min_rows = 1 in its site.toml.")
    print(f"Next: driftfed server start {folder}")


@app.command("start")
def start(folder: _Folder) -> None:
    """Let the sites connect, until this is stopped."""
    from driftfed.deploy.settings import ServerSettings
    from driftfed.deploy.transport.flower import run_server

    ServerSettings.read(folder)
    with logging_to_stderr(with_times=True):
        run_server(folder)


@app.command("update")
def update(
    folder: _Folder,
    allow_gap: Annotated[bool, o.flag("--allow-gap", None, "Take rows that come after a long pause.")] = False,
    accepted: Annotated[o.Texts, o.flag("--accept", "NAME", _ACCEPT_HELP)] = None,
    as_json: o.Json = False,
) -> None:
    """Score and train on what is new at the sites, deliver the models, and write the report."""
    from driftfed.cli.printing import print_update
    from driftfed.deploy.server import updating
    from driftfed.deploy.settings import ServerSettings
    from driftfed.deploy.transport.credentials import enrolled
    from driftfed.deploy.transport.flower import open_link

    timeout = ServerSettings.read(folder).timeout
    with contextlib.redirect_stdout(sys.stderr), logging_to_stderr(), open_link(folder, timeout) as link:
        done = updating.update(folder, link, enrolled(folder), allow_gap, accepted or ())
    rows = {kind: sum(counts[kind] for counts in done.counts.values()) for kind in ("new", "corrected", "labelled")}
    if not as_json:
        schema = done.outcome.manifest.stream
        new = f"Night {done.night} has {counted(rows['new'], 'new row')} at {counted(len(done.counts), 'site')}"
        print(f"{new if done.counts else 'Nothing is new'}. The last step is {schema.step_name(schema.steps - 1)}.")
    more = {"night": done.night, "rows": rows, "sites": done.counts, "left_out": done.left_out}
    print_update(done.outcome, folder, as_json, more | {"exchanges": done.exchanges})


@app.command("diagnose")
def diagnose(
    folder: _Folder,
    out: Annotated[Path | None, o.flag("--out", "DIR", "Where to write the diagnosis (DIR/diagnosis).")] = None,
    as_json: o.Json = False,
) -> None:
    """Find where and when the sites' data changed, from sums and under their policies."""
    from driftfed.cli.diagnose import check_folder, deliver
    from driftfed.cli.printing import describe_stream
    from driftfed.deploy.server import diagnosing
    from driftfed.deploy.settings import ServerSettings
    from driftfed.deploy.transport.credentials import enrolled
    from driftfed.deploy.transport.flower import open_link

    timeout = ServerSettings.read(folder).timeout
    out = out.expanduser() if out else folder / "diagnosis"
    check_folder(out, overwrite=True)
    with contextlib.redirect_stdout(sys.stderr), logging_to_stderr(), open_link(folder, timeout) as link:
        done = diagnosing.diagnose(folder, link, enrolled(folder))
        print(describe_stream(done.examination.schema))
    deliver(done.examination, out, None, as_json, left_out=done.left_out)


@app.command("add-site")
def add_site(
    folder: _Folder,
    name: _Name,
    public_key: Annotated[Path | None, o.flag("--public-key", "FILE", "The public half of the site's own key.")] = None,
) -> None:
    """Write a kit for another site, which joins with the next update."""
    from driftfed.deploy import setup

    print(f"The kit of {name} is {setup.add_site(folder, name, public_key)}.")


@app.command("remove-site")
def remove_site(folder: _Folder, name: _Name) -> None:
    """Shut a site out. Its scores of closed steps stay in the report, and its rows are used no more."""
    from driftfed.deploy import setup

    setup.remove_site(folder, name)
    print(f"{name} has been removed.")
