"""A run's newest period: its scores against what was expected, and what in it needs attention."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from driftfed._support.arrays import Floats
from driftfed.errors import InputError, unknown
from driftfed.monitoring.absence import AbsentClient, absences
from driftfed.monitoring.estimates import Intervals, ScoreEstimate
from driftfed.monitoring.last_update import cells_of
from driftfed.monitoring.performance import ScoreTests, score_tests
from driftfed.monitoring.thresholds import DEFAULT_FALSE_ALERTS, normal_threshold, threshold
from driftfed.monitoring.watching import HISTORY
from driftfed.store.monitoring_tables import ESTIMATE_COLUMNS, ESTIMATES, INPUT_COLUMNS, INPUTS
from driftfed.store.outcome import Outcome

_SHARE_OF_RATE = 1 / 3  # for each of the two kinds of test. The rest is a margin for their approximations.
_CLEAR_INPUT_Z = 10.0  # Inputs have heavier tails than scores.
_INPUT_STATISTICS = 4  # Their tails are fitted apart, so they share the rate.


class Score(NamedTuple):
    """The accuracy or the MAE of some rows."""

    rows: int
    score: float
    expected: float | None  # None if their clients have too few earlier rows


class Drop(NamedTuple):
    """A client's score that is worse than expected, over its latest cells up to a step. None is all clients."""

    client: str | None
    first_step: int
    step: int
    score: Score
    z: float
    is_by_peers: bool  # whether what was expected allows for how the other clients did


@dataclass(frozen=True)
class NewestPeriod:
    """The steps that the last update has added to or, if there was none, the last step."""

    strategy: str
    first_step: int
    last_step: int
    score: Score | None  # None if no row of it has been scored
    scores: dict[str, Score]  # by client
    drops: list[Drop]
    movements: pl.DataFrame  # rows of the table of inputs, with whether each ``is_alert``; the strongest first
    absences: list[AbsentClient]
    estimate: ScoreEstimate | None  # for the rows that have no label yet
    estimates: dict[str, ScoreEstimate]  # by client
    tests: ScoreTests


def newest_period(
    outcome: Outcome, strategy: str | None = None, false_alerts: float = DEFAULT_FALSE_ALERTS
) -> NewestPeriod:
    """Examine the newest period of one strategy's first run: by default, the best strategy's."""
    manifest = outcome.manifest
    schema = manifest.stream
    labels = [spec.label for spec in manifest.strategies]
    strategy = strategy or outcome.best()
    if strategy not in labels:
        raise unknown("strategy of this run", strategy, labels)
    if not 0 < false_alerts < 1:
        raise InputError(f"--false-alerts is a share of the quiet nights, such as 0.02. It is {false_alerts!r}.")
    cells = cells_of(outcome).filter(~pl.col("client").is_in(_removed_sites(outcome)))
    last_step = int(cells["step"].to_numpy().max(initial=0))
    first_step = min(manifest.last_update.first_step, last_step) if manifest.last_update else last_step

    scores = outcome.tables["scores"].filter(strategy=strategy, seed=manifest.seeds[0])
    tests = score_tests(scores.filter(pl.col("step") >= first_step - HISTORY), schema)
    new = slice(int(np.searchsorted(tests.steps, first_step)), None)
    by_client = {client: _score(tests, new, column, outcome) for column, client in enumerate(schema.clients)}
    estimate, estimates = _estimates(outcome, strategy, first_step, tests)
    rate = _SHARE_OF_RATE * false_alerts
    return NewestPeriod(
        strategy=strategy,
        first_step=first_step,
        last_step=last_step,
        score=_score(tests, new, -1, outcome),
        scores={client: score for client, score in by_client.items() if score},
        drops=_drops(tests, new.start, rate, outcome),
        movements=_movements(outcome.tables.get(INPUTS, pl.DataFrame(schema=INPUT_COLUMNS)), first_step, rate),
        absences=absences(_with_warm_up(cells, outcome), first_step, manifest.last_update),
        estimate=estimate,
        estimates=estimates,
        tests=tests,
    )


def as_score(loss: Floats, rows: Floats, outcome: Outcome) -> Floats:
    """Return the accuracy or the MAE that goes with a loss of `ScoreTests`."""
    return loss / rows if outcome.manifest.stream.target else 1 - loss / rows


def _removed_sites(outcome: Outcome) -> list[str]:
    events = outcome.tables["events"].filter(pl.col("strategy").is_null())
    last_kinds = {site: kind for kind, (site,) in events.select("kind", "clients").iter_rows()}
    return [site for site, kind in last_kinds.items() if kind == "removed"]


def _with_warm_up(cells: pl.DataFrame, outcome: Outcome) -> pl.DataFrame:
    """Add the clients' cells from before any was scored, which show their habits too."""
    cells = cells.select("step", "client")
    if INPUTS not in outcome.tables or cells.is_empty():
        return cells
    is_earlier = pl.col("step") < cells["step"].min()
    earlier = outcome.tables[INPUTS].filter(is_earlier, ~pl.col("client").is_in(_removed_sites(outcome)))
    return pl.concat([earlier.select(cells.columns), cells])


def _score(tests: ScoreTests, places: slice, column: int, outcome: Outcome) -> Score | None:
    """Return one client's score over some steps, or that of all. What was expected is as of the first step."""
    rows = tests.rows[places, column].sum()
    if not rows:
        return None
    columns = slice(None, -1) if column == -1 else slice(column, column + 1)
    cell_rows = tests.rows[places, columns]
    first = (cell_rows > 0).argmax(axis=0), np.arange(cell_rows.shape[1])
    rates = tests.expected[places, columns][first] / np.maximum(cell_rows[first], 1)
    # A client with too few earlier rows is expected to do as the others, unless most rows are of such clients.
    client_rows = cell_rows.sum(axis=0)
    is_known = ~np.isnan(rates)
    expected = (rates * client_rows)[is_known].sum() * rows / max(client_rows[is_known].sum(), 1)
    is_mostly_known = 2 * client_rows[is_known].sum() > rows
    score = float(as_score(tests.loss[places, column].sum(), rows, outcome))
    return Score(int(rows), score, float(as_score(expected, rows, outcome)) if is_mostly_known else None)


def _drops(tests: ScoreTests, first: int, rate: float, outcome: Outcome) -> list[Drop]:
    """Return each client's first drop from this place in the tests on. That of all counts only if no client has one."""
    earlier_places, earlier_columns = np.nonzero(~np.isnan(tests.z[:first]))
    new_z = tests.z[first:]
    least = threshold(rate, int(np.isfinite(new_z).sum()), tests.z[earlier_places, earlier_columns], earlier_places)
    is_drop = new_z > least
    if is_drop[:, :-1].any():
        is_drop[:, -1] = False
    clients = [*outcome.manifest.stream.clients, None]
    drops = []
    for column in np.flatnonzero(is_drop.any(axis=0)).tolist():
        place = first + int(is_drop[:, column].argmax())
        start = int(np.flatnonzero(tests.rows[: place + 1, column])[-tests.width[place, column]])
        cells = slice(start, place + 1)
        score = _score(tests, cells, column if clients[column] is not None else -1, outcome)
        assert score is not None
        if is_by_peers := bool(tests.is_by_peers[place, column]):
            expected = np.array(np.nansum(tests.expected_by_peers[cells, column]))
            score = score._replace(expected=float(as_score(expected, tests.rows[cells, column].sum(), outcome)))
        steps = int(tests.steps[start]), int(tests.steps[place])
        drops.append(Drop(clients[column], *steps, score, float(tests.z[place, column]), is_by_peers))
    return sorted(drops, key=lambda drop: -drop.z)


def _movements(inputs: pl.DataFrame, first_step: int, rate: float) -> pl.DataFrame:
    """Return the period's clear movements, with whether each ``is_alert``. A client's feature has one row.

    An alert must also be rare among the table's earlier movements in the same statistic.
    """
    is_new = pl.col("step") >= first_step
    cells = inputs.select("step", "client", "is_labelled").unique(maintain_order=True)
    new_cells = cells.filter(is_new).height
    usual_limits = {}
    for statistic in inputs.filter(is_new)["statistic"].drop_nulls().unique():
        largest = inputs.filter(statistic=statistic).group_by(cells.columns).agg(pl.col("z").max())
        earlier = cells.filter(~is_new).join(largest, cells.columns, how="left").fill_null(0.0)
        usual_limits[statistic] = threshold(
            rate / _INPUT_STATISTICS, new_cells, earlier["z"].to_numpy(), earlier["step"].to_numpy(), _CLEAR_INPUT_Z
        )
    moved = inputs.filter(
        is_new, pl.col("z") > normal_threshold(rate, new_cells, cells.filter(~is_new)["step"].n_unique())
    )
    limit = pl.col("statistic").replace_strict(usual_limits, default=None, return_dtype=pl.Float64)
    moved = moved.with_columns(is_alert=pl.col("z") > limit)
    moved = moved.sort("is_alert", "step", "z", descending=[True, False, True], maintain_order=True)
    moved = moved.filter(pl.col("step") == pl.col("step").first().over("client", "is_alert"))
    moved = moved.unique(["client", "column"], keep="first", maintain_order=True)
    return moved.sort("is_alert", "z", descending=True, maintain_order=True)


def _estimates(
    outcome: Outcome, strategy: str, first_step: int, tests: ScoreTests
) -> tuple[ScoreEstimate | None, dict[str, ScoreEstimate]]:
    """Return the estimate for all the period's unlabelled rows, and that for each client's."""
    cells = outcome.tables.get(ESTIMATES, pl.DataFrame(schema=ESTIMATE_COLUMNS))
    cells = cells.filter(pl.col("step") >= first_step, strategy=strategy)
    if cells.is_empty():
        return None, {}
    intervals = Intervals(outcome, strategy, tests)
    parts = cells.partition_by("client", as_dict=True)
    by_client = {str(client): estimate for (client,), part in parts.items() if (estimate := intervals.estimate(part))}
    return intervals.estimate(cells), by_client
