"""The page of a diagnosis."""

import numpy as np
import polars as pl
from matplotlib.colors import ListedColormap

from driftfed.diagnosis.examination import Examination
from driftfed.diagnosis.features import DEFINITIONS
from driftfed.diagnosis.findings import advice, columns_of, events, sentences
from driftfed.errors import listing
from driftfed.report.drawing import COLOURS, GREY, INK, Drawing, style
from driftfed.report.maps import NAMED_CLIENTS, Grid
from driftfed.report.page import PAGE, figure_files, fill
from driftfed.report.tables import TextTable

_MOST_EVENTS = 100
_MARKERS = {"real": "X", "prior": "o", "virtual": "^"}


def feature_table(found: Examination) -> TextTable:
    """The ten features and their values."""
    values = {
        name: f"{value:.3g}" if isinstance(value, float) else value or "cannot tell"
        for name, value in found.features.items()
    }
    return TextTable(["feature", "value"], [list(pair) for pair in values.items()], names=2)


def _concept_map(found: Examination) -> Drawing:
    schema = found.schema
    segments = pl.DataFrame(found.segments, ["client", "first", "last", "concept"], orient="row")
    paths = segments.group_by("client", maintain_order=True).agg(pl.col("concept").reverse())
    order: list[int] = (paths.sort("concept", "client") if len(paths) > NAMED_CLIENTS else paths)["client"].to_list()
    names = pl.col("client").replace_strict(dict(enumerate(schema.clients)))
    cells = segments.select(names, "concept", step=pl.int_ranges("first", pl.col("last") + 1)).explode(
        "step", empty_as_null=False
    )
    grid = Grid(schema, [schema.clients[client] for client in order], 0)
    image = grid.image(cells, pl.col("concept").clip(0, len(COLOURS)).mode().min())
    figure, _ = grid.draw({"": image}, cmap=ListedColormap([*COLOURS, GREY]), vmin=-0.5, vmax=len(COLOURS) + 0.5)
    row = dict(zip(order, range(len(order)), strict=True))
    for form, marker in _MARKERS.items():
        if len(order) <= NAMED_CLIENTS and (
            at := [(c.step - 0.5, row[c.client]) for c in found.changes if c.form == form]
        ):
            figure.axes[0].plot(
                *np.transpose(at), marker, ms=6, mfc=INK if form == "real" else "white", mec=INK, mew=0.6, label=form
            )
    if figure.axes[0].lines:
        figure.legend(loc="outside upper left", ncols=3)
    caption = (
        "Each colour is a concept, and a mark is the start of a change. White is a slow change under way, or no data."
    )
    caption += f" Grey stands for all but the {len(COLOURS)} largest concepts." * (
        segments["concept"].n_unique() > len(COLOURS)
    )
    return Drawing("concept-map", "Concepts by client and step", caption + grid.note, figure)


def _event_table(found: Examination) -> TextTable:
    schema = found.schema
    rows = [
        [
            " to ".join(map(schema.step_name, sorted({event[0].step, event[0].last}))),
            listing((schema.clients[change.client] for change in event), 4),
            *(event[0].form, event[0].speed, columns_of(event, schema)),
            f"{np.mean([change.severity for change in event]):.2f}",
        ]
        for event in sorted(events(found)[:_MOST_EVENTS], key=lambda event: event[0].step)
    ]
    return TextTable(["when", "clients", "form", "speed", "moved most", "severity"], rows, names=5)


def next_command(found: Examination, command: str | None) -> str:
    """The comparison to run next."""
    strategies = ["auto", "fedavg", *advice(found)[1]]
    return (
        f"{command} {' '.join(f'--strategy {name}' for name in strategies)}"
        if command
        else f"compare(stream, {strategies})"
    )


def diagnosis_files(found: Examination, command: str | None) -> dict[str, bytes]:
    """The page and its figure. ``command`` is how ``driftfed run`` reads the same data."""
    with style():
        drawings = [_concept_map(found)] if found.segments else []
        page = fill(
            "diagnosis.html",
            stream=found.schema,
            lines=sentences(found),
            drawings=drawings,
            changes=_event_table(found),
            hidden=len(events(found)[_MOST_EVENTS:]),
            features=feature_table(found).rows,
            definitions=DEFINITIONS,
            reason=advice(found)[0],
            command=next_command(found, command),
        )
        return {PAGE: page} | figure_files(drawings)
