"""The map of which model served each cell."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.colors import ListedColormap
from scipy.optimize import linear_sum_assignment

from driftfed.report.drawing import COLOURS, GREY, Drawing
from driftfed.report.maps import MOST_PANELS, NAMED_CLIENTS, Grid, scored_clients
from driftfed.store.outcome import Outcome

_GREY_POSITION = len(COLOURS)  # This is the colour that the less used models and concepts share.
_PERSONAL_MODEL = "^(own |untrained$)"
# Both penalties are below one cell of overlap, so they only settle ties.
_CONCEPT_COLOUR_PENALTY = 0.5
_ORDER_PENALTY_DIVISOR = 1e4


def model_remarks(outcome: Outcome, labels: Sequence[str]) -> list[str]:
    """Return sentences on the strategies whose map would show nothing."""
    runs = _first_runs(outcome, labels)
    single = [label for label, cells in runs.items() if _has_one_model(cells)]
    personal = [label for label, cells in runs.items() if label not in single and _has_only_personal_models(cells)]
    remarks = []
    if single:
        remarks.append(f"One model has served every client at all scored steps: {', '.join(single)}.")
    if personal:
        remarks.append(f"Each client has only its own model: {', '.join(personal)}.")
    return remarks


def model_map(outcome: Outcome, labels: Sequence[str]) -> Drawing | None:
    """Draw which model served each cell, beside the true concepts. Return None if there is nothing to show."""
    schema = outcome.manifest.stream
    runs = _first_runs(outcome, labels)
    any_run = runs[labels[0]]  # All runs have the same cells and true concepts.
    concepts = sorted(_most_used(any_run, "concept")) if schema.has_truth else []
    panels = _panels(runs, concepts)
    if not panels:
        return None

    caption = "Each colour is one model: of a mixture, the heaviest, and for auto, a concept."
    caption += f" This is seed {outcome.manifest.seeds[0]}."
    clients = scored_clients(schema, any_run)
    if len(clients) > NAMED_CLIENTS:
        clients = _sorted_by_history(next(iter(panels.values())))
        caption += " Clients that are alike in the first panel lie together."
    if any((cells["colour"] == _GREY_POSITION).any() for cells in panels.values()):
        caption += f" Grey stands for all but the {len(COLOURS)} most used."
    if concepts:
        caption += " A model has the colour of the concept that it serves most."
        caption += " Labels come after predictions, so a strategy follows a drift one step late at best."

    grid = Grid(schema, clients, int(any_run["step"].to_numpy().min()))
    images = {title: grid.image(cells, pl.col("colour").mode().min()) for title, cells in panels.items()}
    drawn = grid.draw(images, labels, cmap=ListedColormap([*COLOURS, GREY]), vmin=-0.5, vmax=_GREY_POSITION + 0.5)
    return Drawing("model-map", "Which model served", caption + grid.note, drawn.figure)


def _first_runs(outcome: Outcome, labels: Sequence[str]) -> dict[str, pl.DataFrame]:
    """Return each strategy's scored cells at the first seed."""
    return {label: outcome.tables["scores"].filter(strategy=label, seed=outcome.manifest.seeds[0]) for label in labels}


def _has_one_model(cells: pl.DataFrame) -> bool:
    return cells["model"].n_unique() == 1


def _has_only_personal_models(cells: pl.DataFrame) -> bool:
    return cells["model"].str.contains(_PERSONAL_MODEL).all()


def _panels(runs: Mapping[str, pl.DataFrame], concepts: list[int]) -> dict[str, pl.DataFrame]:
    """Return each panel's cells with their colours, by its title. The true concepts, if any, come first."""
    panels = {}
    if concepts:
        colours = {concept: position for position, concept in enumerate(concepts)}
        panels["true concept"] = _coloured(next(iter(runs.values())), "concept", colours)
    for label, cells in runs.items():
        if len(panels) < MOST_PANELS and not _has_one_model(cells) and not _has_only_personal_models(cells):
            panels[label] = _coloured(cells, "model", _model_colours(cells, concepts))
    return panels


def _coloured(cells: pl.DataFrame, column: str, colours: Mapping[Any, int]) -> pl.DataFrame:
    return cells.select("client", "step", colour=pl.col(column).replace_strict(colours, default=_GREY_POSITION))


def _most_used(cells: pl.DataFrame, column: str) -> list[Any]:
    """Return a column's commonest values, the commonest first, and no more than there are colours."""
    counts = cells.group_by(column).len().sort("len", column, descending=[True, False])
    return counts[column].head(len(COLOURS)).to_list()


def _model_colours(cells: pl.DataFrame, concepts: list[int]) -> dict[str, int]:
    """Give the most used models a colour each, by a maximum-weight matching with the concepts that they serve.

    A model that matches no concept takes the first colour that no concept has, the more used models first.
    """
    models = _most_used(cells, "model")
    overlap = np.zeros((len(models), len(COLOURS)), np.int64)
    for model, concept, count in cells.group_by("model", "concept").len().iter_rows():
        if model in models and concept in concepts:
            overlap[models.index(model), concepts.index(concept)] = count

    positions = np.arange(len(COLOURS))
    concept_penalty = _CONCEPT_COLOUR_PENALTY * (positions < len(concepts))
    order_penalty = np.outer(np.arange(len(models), 0, -1), positions) / _ORDER_PENALTY_DIVISOR
    rows, colours = linear_sum_assignment(overlap - concept_penalty - order_penalty, maximize=True)
    return {models[row]: int(colour) for row, colour in zip(rows, colours, strict=True)}


def _sorted_by_history(cells: pl.DataFrame) -> list[str]:
    """Return the clients in the order of their colours, compared from the last step backwards."""
    histories = cells.group_by("client").agg(pl.col("colour").sort_by("step", descending=True))
    return histories.sort("colour", "client")["client"].to_list()
