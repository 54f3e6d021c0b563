"""What can be measured only against a scenario's true changes and concepts. ``docs/results.md`` defines each."""

from typing import Any

import numpy as np
import polars as pl

from driftfed._support.arrays import Floats, Ints
from driftfed.streams.schema import Schema

HORIZON = 20  # steps: how far before a change its baseline reaches, and how long after it a drop or an alarm is its own
RECOVERED = 0.02  # accuracy within this of the baseline


def adjusted_rand(first: pl.Series, second: pl.Series) -> float | None:
    """The adjusted Rand index of two groupings of the same things."""
    groups = pl.DataFrame({"first": first, "second": second})
    if groups.height < 2:
        return None

    def pairs(*columns: str) -> float:
        sizes = groups.group_by(columns).len()["len"].to_numpy().astype(np.float64)
        return float((sizes * (sizes - 1)).sum())

    one, other = pairs("first"), pairs("second")
    chance, most = one * other / (groups.height * (groups.height - 1)), (one + other) / 2
    return 1.0 if most == chance else (pairs("first", "second") - chance) / (most - chance)


def _with_neighbours(changes: pl.DataFrame, steps: int) -> pl.DataFrame:
    """Add where the client's previous change ended, and where its next begins."""
    return changes.sort("step").with_columns(
        since=pl.col("last").shift(1, fill_value=0).over("client"),
        until=pl.col("step").shift(-1, fill_value=steps).over("client"),
    )


def _dip(correct: Floats, samples: Floats, start: int, last: int) -> tuple[float, float] | None:
    """The depth of one change's drop and the steps to its recovery, from counts by step."""
    if not samples[:start].any() or not samples[start : last + HORIZON + 1].any():
        return None
    before, steps = correct[:start].sum() / samples[:start].sum(), start + np.flatnonzero(samples[start:])
    accuracy = correct[steps] / samples[steps]
    lowest = int(accuracy[steps <= last + HORIZON].argmin())
    back = steps[lowest:][accuracy[lowest:] >= before - RECOVERED]
    lost = accuracy[lowest] < before - RECOVERED
    return max(before - accuracy[lowest], 0.0), lost * float((back[0] if len(back) else len(samples)) - start)


def drift_metrics(scores: pl.DataFrame, changes: pl.DataFrame, schema: Schema) -> dict[str, float | None]:
    """One run's drop depth and recovery time, as means over its clients' changes, and its match of clusters."""
    stable = scores.filter("stable")
    metrics = {"cluster_match": adjusted_rand(stable["model"], stable["concept"])}
    position = pl.col("client").cast(pl.Enum(schema.clients)).to_physical()
    counts = np.zeros((2, len(schema.clients), schema.steps))
    clients, steps, *sums = scores.select(position, "step", "correct", "samples").to_numpy().T
    counts[:, clients, steps] = sums
    together = _with_neighbours(changes, schema.steps).group_by("step", "last", "since", "until", maintain_order=True)
    dips, weights = [], []
    for step, last, since, until, members in together.agg(position).iter_rows():
        first = max(step - HORIZON, min(since + 1, step - 1), 0)
        correct, samples = counts[:, members, first:until].sum(axis=1)
        if dip := _dip(correct, samples, step - first, last - first):
            dips.append(dip)
            weights.append(len(members))
    means = np.average(dips, axis=0, weights=weights).tolist() if dips else (None, None)
    return metrics | dict(zip(("drop_depth", "recovery_time"), means, strict=True))


def _episodes(changes: pl.DataFrame) -> pl.DataFrame:
    """The changes as the server meets them: those that overlap in time are one."""
    is_new = (pl.col("step") > pl.col("last").cum_max().shift(1)).fill_null(True)
    episodes = changes.sort("step").group_by(episode=is_new.cum_sum()).agg(pl.col("step").min(), pl.col("last").max())
    return episodes.select(pl.lit(None, pl.String).alias("client"), "step", "last")


def _judged(alarms: Ints, windows: Ints) -> tuple[Ints, int]:
    """The delay of each change that is found, and the number of alarms that belong to none."""
    first, beyond = np.searchsorted(alarms, windows.T)
    found = beyond > first
    return alarms[first[found]] - windows[found, 0], len(alarms) - int((beyond - first).sum())


def score_alarms(alarms: pl.DataFrame, changes: pl.DataFrame, schema: Schema, label_delay: int) -> list[dict[str, Any]]:
    """One run's alarms, as a row for the clients together and a row for the server."""
    rows = []
    for where, is_there, truth in (
        ("clients", pl.col("client").is_not_null(), changes),
        ("server", pl.col("client").is_null(), _episodes(changes)),
    ):
        own = alarms.filter(is_there)
        rows.append({"where": where, "alarms": own.height})
        if not schema.has_truth:
            continue
        truth = _with_neighbours(truth, schema.steps).filter(pl.col("step") + label_delay < schema.steps)
        windows = truth.select("client", "step", stop=pl.min_horizontal("until", pl.col("last") + HORIZON + 1))
        raised = {name: np.sort(at) - label_delay for name, at in own.group_by("client").agg("step").iter_rows()}
        delays: list[int] = []
        false = 0
        for (name,), part in windows.partition_by("client", as_dict=True, include_key=False).items():
            found, stray = _judged(raised.pop(name, np.zeros(0, np.int64)), part.to_numpy())
            delays, false = delays + found.tolist(), false + stray
        rows[-1] |= {
            "changes": truth.height,
            "misses": truth.height - len(delays),
            "delay": float(np.mean(delays)) + label_delay if delays else None,
            "false_alarms": false + sum(map(len, raised.values())),
        }
    return rows
