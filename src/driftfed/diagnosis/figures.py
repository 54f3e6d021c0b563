"""The figures of a diagnosis: a plot of each finding, and the map of concepts."""

import numpy as np
import polars as pl
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from driftfed.diagnosis.events import DriftEvent
from driftfed.diagnosis.examination import Examination
from driftfed.diagnosis.traces import Trace
from driftfed.diagnosis.wording import is_share, term_title
from driftfed.errors import counted
from driftfed.report.drawing import COLOURS, GREY, INK, Drawing, new_figure, short, time_axis
from driftfed.report.maps import NAMED_CLIENTS, Grid
from driftfed.report.numbers import sentence_case
from driftfed.streams.schema import Schema

_MARKERS = {"real": "X", "prior": "o", "virtual": "^"}
_FINDING_HEIGHT = 2.3  # inches
_TITLE_LENGTH = 90
_MOST_STEPS = 400  # A longer stream is shown around the event.
_FEW_STEPS = 60  # Up to so many, each is marked.
_MOST_DISTANCE = 2.0  # of the other clients, in ranges of the event's own. Further off, they would flatten the plot.


def finding_plot(number: int, event: DriftEvent, trace: Trace, schema: Schema) -> Drawing:
    """Draw the quantity that shows an event best, beside what was expected and beside the other clients."""
    first, last = event.timing
    end = max(last, event.until or 0)
    start = int(np.clip((first + end - _MOST_STEPS) // 2, 0, max(min(first - 1, schema.steps - _MOST_STEPS), 0)))
    steps = np.arange(start, min(max(start + _MOST_STEPS, end + 1), schema.steps))
    observed = trace.observed[steps]
    others = trace.others[steps]

    figure = new_figure(_FINDING_HEIGHT)
    axes = figure.add_subplot()
    title = short(sentence_case(term_title(trace.term, schema)), _TITLE_LENGTH)
    axes.set_title(figure.name_label(title, f"finding #{number}"))
    spread = np.nanmax(observed) - np.nanmin(observed)
    if not np.isnan(others).all() and abs(np.nanmean(others) - np.nanmean(observed)) < _MOST_DISTANCE * spread:
        axes.plot(steps, others, color=GREY, linewidth=0.9, label="the other clients")
    marker = "." if (~np.isnan(observed)).sum() <= _FEW_STEPS else ""
    label = "this client" if trace.clients == 1 else f"mean of {counted(trace.clients, 'client')} that changed"
    axes.plot(steps, observed, color=COLOURS[0], linewidth=1.2, marker=marker, label=label)
    axes.plot(steps, trace.expected[steps], "--", color=INK, linewidth=0.9, label="expected")
    axes.axvspan(first - 0.5, last - 0.5, color=COLOURS[1], alpha=0.15, linewidth=0)
    axes.axvline(first - 0.5, color=COLOURS[1], linewidth=1, label="start")
    if event.until is not None:
        axes.axvline(event.until - 0.5, color=COLOURS[1], linewidth=1, linestyle=":", label="end")
    if is_share(trace.term, schema):
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    time_axis(figure, axes, schema)
    figure.legend(loc="outside lower left", ncols=5)
    return Drawing(f"finding-{number}", title, "", figure)


def concept_map(examination: Examination) -> Drawing:
    """Draw each cell in the colour of its concept."""
    schema = examination.schema
    segments = pl.DataFrame(examination.segments, ["client", "first", "last", "concept"], orient="row")
    clients = _row_order(segments)
    cells = segments.select(
        pl.col("client").replace_strict(dict(enumerate(schema.clients))),
        "concept",
        step=pl.int_ranges("first", pl.col("last") + 1),
    ).explode("step", empty_as_null=False)

    grey = len(COLOURS)  # the position of the colour that all further concepts share
    grid = Grid(schema, [schema.clients[client] for client in clients], 0)
    image = grid.image(cells, pl.col("concept").clip(0, grey).mode().min())
    figure, _ = grid.draw({"": image}, cmap=ListedColormap([*COLOURS, GREY]), vmin=-0.5, vmax=grey + 0.5)
    if examination.changes and len(clients) <= NAMED_CLIENTS:
        _mark_changes(figure, examination, clients)

    caption = (
        "Each colour is a concept, and a mark is the start of a change. White is a slow change under way, or no data."
    )
    if segments["concept"].n_unique() > len(COLOURS):
        caption += f" Grey stands for all but the {len(COLOURS)} largest concepts."
    return Drawing("concept-map", "Concepts by client and step", caption + grid.note, figure)


def _row_order(segments: pl.DataFrame) -> list[int]:
    """Return the clients in the map's order. If they are too many to name, those with alike histories lie together."""
    histories = segments.group_by("client", maintain_order=True).agg(pl.col("concept").reverse())
    if len(histories) > NAMED_CLIENTS:
        histories = histories.sort("concept", "client")
    return histories["client"].to_list()


def _mark_changes(figure: Figure, examination: Examination, clients: list[int]) -> None:
    """Mark the left edge of each change's first cell by its form, and add a legend."""
    row_of = {client: row for row, client in enumerate(clients)}
    for form, marker in _MARKERS.items():
        changes = [change for change in examination.changes if change.form == form]
        if changes:
            figure.axes[0].plot(
                [change.step - 0.5 for change in changes],
                [row_of[change.client] for change in changes],
                marker,
                markersize=6,
                markerfacecolor=INK if form == "real" else "white",
                markeredgecolor=INK,
                markeredgewidth=0.6,
                label=form,
            )
    figure.legend(loc="outside upper left", ncols=len(_MARKERS))
