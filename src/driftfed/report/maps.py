"""Maps with a row for each client and a column for each step."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from scipy.optimize import linear_sum_assignment

from driftfed._support.arrays import Floats, Ints
from driftfed.report.drawing import COLOURS, GREY, Drawing, bin_width, new_figure, short, time_axis
from driftfed.store.outcome import Outcome
from driftfed.streams.schema import Schema
from driftfed.tasks.classification.metrics import share_correct

MOST_PANELS = 6
NAMED_CLIENTS = 60  # beyond this, names would not fit, and clients are sorted by what the map shows
MOST_ROWS, MOST_COLUMNS = 250, 300


class Grid:
    """Where each cell falls in a map. Neighbours share a pixel if there are too many."""

    def __init__(self, schema: Schema, clients: Sequence[str], first_step: int) -> None:
        self._schema, self._clients, self._first = schema, clients, first_step
        self._height = bin_width(len(clients), MOST_ROWS)
        self._width = bin_width(schema.steps - first_step, MOST_COLUMNS)
        self.shape = bin_width(len(clients), self._height), bin_width(schema.steps - first_step, self._width)

    @property
    def note(self) -> str:
        """What to tell the reader about shared pixels."""
        parts = [f"{n} {what}" for n, what in ((self._height, "clients"), (self._width, "steps")) if n > 1]
        return f" A pixel covers {' and '.join(parts)}." if parts else ""

    def image(self, cells: pl.DataFrame, value: pl.Expr) -> Floats:
        """Aggregate the cells of each pixel. One with none is NaN."""
        row = pl.col("client").cast(pl.Enum(self._clients)).to_physical() // self._height
        pixels = cells.group_by(row=row, column=(pl.col("step") - self._first) // self._width).agg(value=value)
        image = np.full(self.shape, np.nan)
        image[pixels["row"].to_numpy(), pixels["column"].to_numpy()] = pixels["value"].to_numpy()
        return image

    def draw(self, images: dict[str, Floats], **look: Any) -> tuple[Figure, Any]:
        """A panel for each image, under its title. Also return the last as drawn, for a colour bar."""
        count, named = len(self._clients), len(self._clients) <= NAMED_CLIENTS
        columns = 1 if len(images) == 1 else 3 if len(images) in (3, 5, 6) and count <= 15 else 2
        rows = bin_width(len(images), columns)
        figure = new_figure(rows * (0.6 + (0.125 * max(count, 8) if named else 3.2)) + 0.3)
        left, drawn = self._first - 0.5, None
        extent = (left, left + self.shape[1] * self._width, self.shape[0] * self._height - 0.5, -0.5)
        for position, (title, image) in enumerate(images.items()):
            axes = figure.add_subplot(rows, columns, position + 1)
            drawn = axes.imshow(image, aspect="auto", interpolation="none", extent=extent, **look)
            axes.set(title=short(title, 36), xlim=(left, self._schema.steps - 0.5), ylim=(count - 0.5, -0.5), yticks=[])
            axes.spines[:].set_visible(False)
            time_axis(axes, self._schema, ticks=9 // columns + 1)
            if position % columns == 0:
                self._name_rows(axes, named)
        return figure, drawn

    def _name_rows(self, axes: Axes, named: bool) -> None:
        if named:
            axes.set_yticks(range(len(self._clients)), [short(name, 22) for name in self._clients], fontsize=7.5)
            axes.tick_params(axis="y", length=0)
            axes.set_ylabel("client")
        else:
            axes.set_ylabel(f"{len(self._clients):,} clients")


def _scored_clients(schema: Schema, scores: pl.DataFrame) -> list[str]:
    scored = set(scores["client"].unique())
    return [client for client in schema.clients if client in scored]


def accuracy_map(outcome: Outcome, labels: Sequence[str]) -> Drawing:
    """Where and when each strategy is wrong."""
    schema, scores, shown = outcome.manifest.stream, outcome.tables["scores"], labels[:MOST_PANELS]
    clients, notes = _scored_clients(schema, scores), ""
    if len(clients) > NAMED_CLIENTS:
        means = scores.group_by("client").agg(accuracy=share_correct()).sort("accuracy", "client")
        clients, notes = means["client"].to_list(), " Clients are sorted by their accuracy, the worst on top."
    grid = Grid(schema, clients, int(scores["step"].to_numpy().min()))
    images = {label: grid.image(scores.filter(strategy=label), share_correct()) for label in shown}
    lowest = min(np.floor(np.nanquantile(list(images.values()), 0.02) * 20) / 20, 0.95)
    figure, drawn = grid.draw(images, cmap=colormaps["viridis"], vmin=lowest, vmax=1)
    bar: dict[str, Any] = {
        "location": "top",
        "shrink": 0.4,
        "aspect": 30,
        "pad": 0.01,
        "extend": "min" if lowest else "neither",
    }
    figure.colorbar(drawn, ax=figure.axes, format=PercentFormatter(1, decimals=0), label="accuracy", **bar)
    notes += grid.note + (f" The first {len(shown)} strategies are shown." if len(shown) < len(labels) else "")
    caption = f"The accuracy of each cell, over all seeds. Dark is wrong, and white is a cell with no samples.{notes}"
    return Drawing("accuracy-map", "Accuracy by client and step", caption, figure)


def _by_use(cells: pl.DataFrame, column: str) -> list[Any]:
    return cells.group_by(column).len().sort("len", column, descending=[True, False])[column].to_list()


def _model_colours(cells: pl.DataFrame, concepts: list[int]) -> dict[str, int]:
    """Give the most used models a colour each: that of the true concept which they serve most, if any."""
    models = _by_use(cells, "model")[: len(COLOURS)]
    overlap: Ints = np.zeros((len(models), len(COLOURS)), np.int64)
    for model, concept, count in cells.group_by("model", "concept").len().iter_rows():
        if model in models and concept in concepts:
            overlap[models.index(model), concepts.index(concept)] = count
    # A model that matches no concept takes the first colour that no concept has.
    taken, later = (
        np.arange(len(COLOURS)) < len(concepts),
        np.arange(len(COLOURS)) * np.arange(len(models), 0, -1)[:, None],
    )
    rows, colours = linear_sum_assignment(overlap - 0.5 * taken - later / 1e4, maximize=True)
    return {models[row]: int(colour) for row, colour in zip(rows, colours, strict=True)}


def model_map(outcome: Outcome, labels: Sequence[str]) -> tuple[Drawing | None, list[str]]:
    """Which model served each cell, beside the truth. Strategies with nothing to show get a sentence."""
    schema, seed = outcome.manifest.stream, outcome.manifest.seeds[0]
    runs = {label: outcome.tables["scores"].filter(strategy=label, seed=seed) for label in labels}
    single = [label for label, cells in runs.items() if cells["model"].n_unique() == 1]
    private = [
        label
        for label, cells in runs.items()
        if label not in single and cells["model"].str.contains("^(own |untrained$)").all()
    ]
    remarks = [
        f"{what}: {', '.join(names)}."
        for what, names in (("One model serves every client", single), ("Each client has only its own model", private))
        if names
    ]
    shown = [label for label in labels if label not in single + private][: MOST_PANELS - schema.has_truth]
    first = runs[labels[0]]
    concepts = sorted(_by_use(first, "concept")[: len(COLOURS)]) if schema.has_truth else []
    coloured = {"true concept": (first, "concept", {c: i for i, c in enumerate(concepts)})} if concepts else {}
    coloured |= {label: (runs[label], "model", _model_colours(runs[label], concepts)) for label in shown}
    if not coloured:
        return None, remarks
    panels = {
        title: cells.select("client", "step", colour=pl.col(column).replace_strict(colours, default=len(COLOURS)))
        for title, (cells, column, colours) in coloured.items()
    }
    clients, notes = _scored_clients(schema, first), ""
    if len(clients) > NAMED_CLIENTS:
        paths = next(iter(panels.values())).group_by("client").agg(pl.col("colour").sort_by("step", descending=True))
        clients = paths.sort("colour", "client")["client"].to_list()
        notes = " Clients that are alike in the first panel lie together."
    grid = Grid(schema, clients, int(first["step"].to_numpy().min()))
    images = {title: grid.image(cells, pl.col("colour").mode().min()) for title, cells in panels.items()}
    figure, _ = grid.draw(images, cmap=ListedColormap([*COLOURS, GREY]), vmin=-0.5, vmax=len(COLOURS) + 0.5)
    if any((cells["colour"] == len(COLOURS)).any() for cells in panels.values()):
        notes += f" Grey stands for all but the {len(COLOURS)} most used."
    if concepts:
        notes += " A model has the colour of the concept that it serves most."
        notes += " Labels come after predictions, so a strategy follows a drift one step late at best."
    notes = f"This is seed {seed}.{notes}{grid.note}"
    caption = f"Each colour is one model: of a mixture, the heaviest, and for auto, a concept. {notes}"
    return Drawing("model-map", "Which model served", caption, figure), remarks
