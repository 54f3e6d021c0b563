"""From a comparison's tables to one number for each run and metric. ``docs/results.md`` defines each."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from driftfed._support.arrays import Floats, Ints
from driftfed.errors import InputError, unknown
from driftfed.federation.tally import BINS
from driftfed.metrics.truth import drift_metrics
from driftfed.store.manifest import Manifest
from driftfed.streams.schema import Schema

RUN = ["strategy", "seed"]
RECALL = "recall:"


class Metric(NamedTuple):
    """How a metric is named, ranked and written."""

    title: str
    unit: Literal["share", "number", "count", "bytes"] = "share"
    higher_is_better: bool = True
    needs_truth: bool = False


METRICS = {
    "accuracy": Metric("accuracy"),
    "accuracy_stable": Metric("stable accuracy", needs_truth=True),
    "balanced_accuracy": Metric("balanced accuracy"),
    "macro_f1": Metric("macro-F1"),
    "roc_auc": Metric("ROC-AUC", "number"),
    "pr_auc": Metric("PR-AUC", "number"),
    "log_loss": Metric("log loss", "number", higher_is_better=False),
    "worst_client": Metric("worst client"),
    "drop_depth": Metric("drop depth", higher_is_better=False, needs_truth=True),
    "recovery_time": Metric("recovery time", "count", higher_is_better=False, needs_truth=True),
    "cluster_match": Metric("cluster match", "number", needs_truth=True),
    "models": Metric("models", "count", higher_is_better=False),
    "updates": Metric("updates", "count", higher_is_better=False),
    "bytes": Metric("bytes sent", "bytes", higher_is_better=False),
}


def metrics_of(schema: Schema) -> dict[str, Metric]:
    """All metrics of a stream, each class's recall included."""
    return METRICS | {RECALL + name: Metric(f"recall of {name}") for name in schema.classes}


def find_metric(name: str, schema: Schema) -> str:
    """The metric that the user means, if this stream has it."""
    metrics = metrics_of(schema)
    if (found := name if name in metrics else name.lower().replace("-", "_")) not in metrics:
        raise unknown("metric", name, metrics)
    if metrics[found].needs_truth and not schema.has_truth:
        raise InputError(f"The metric {found} needs each cell's true concept, which only a scenario knows.")
    return found


def class_metrics(confusion: Ints | Floats, classes: tuple[str, ...]) -> dict[str, float | None]:
    """Recall by class, its mean over the classes that occur, and F1's over those that occur or are predicted."""
    hits, true, predicted = np.diag(confusion), confusion.sum(axis=1), confusion.sum(axis=0)
    recall, met = hits / np.maximum(true, 1), true + predicted > 0
    recalls = {RECALL + name: float(r) if n else None for name, r, n in zip(classes, recall, true, strict=True)}
    f1 = 2 * hits[met] / (true + predicted)[met]
    return {"balanced_accuracy": float(recall[true > 0].mean()), "macro_f1": float(f1.mean())} | recalls


def curve_metrics(bins: Ints) -> dict[str, float | None]:
    """ROC-AUC and average precision, from counts shaped (class, is that class, rising score).

    With two classes the rarer is the positive one. With more, each is set against the rest in turn.
    """
    totals = bins.sum(axis=2)
    judged = np.flatnonzero(totals.all(axis=1))
    if not len(judged):
        return {"roc_auc": None, "pr_auc": None}
    if len(bins) == 2:
        judged = np.array([int(totals[1, 1] <= totals[0, 1])])
    negatives, positives = bins[judged, 0, ::-1].astype(float), bins[judged, 1, ::-1].astype(float)
    found, false = positives.cumsum(axis=1), negatives.cumsum(axis=1)
    roc = (negatives * (found - positives / 2)).sum(axis=1) / (found[:, -1] * false[:, -1])
    precision = (positives * found / np.maximum(found + false, 1)).sum(axis=1) / found[:, -1]
    return {"roc_auc": float(roc.mean()), "pr_auc": float(precision.mean())}


def _dense(table: pl.DataFrame, shape: tuple[int, ...], classes: tuple[str, ...]) -> Ints:
    """A table of counts as an array, with an axis for each column before ``samples``."""
    axes = table.drop(*RUN, "samples").with_columns(pl.col(pl.String).cast(pl.Enum(classes)).to_physical())
    counts = np.zeros(shape, np.int64)
    np.add.at(counts, tuple(axes.cast(pl.Int64).to_numpy().T), table["samples"].to_numpy())
    return counts


def share_correct(chosen: pl.Expr | None = None) -> pl.Expr:
    """Accuracy over the rows of a table of scores, or some of them. It is null where there are none."""
    correct, samples = (
        (pl.col(c) if chosen is None else pl.col(c).filter(chosen)).sum() for c in ("correct", "samples")
    )
    return (correct / samples).fill_nan(None)


def _accuracies(scores: pl.DataFrame) -> dict[str, Any]:
    overall = scores.select(accuracy=share_correct(), accuracy_stable=share_correct(pl.col("stable")))
    worst = scores.group_by("client").agg(accuracy=share_correct())["accuracy"].min()
    return overall.row(0, named=True) | {"worst_client": worst}


def _framed(rows: list[dict[str, Any]], keys: dict[str, Any], schema: Schema) -> pl.DataFrame:
    return pl.DataFrame(rows, schema=keys | dict.fromkeys(metrics_of(schema), pl.Float64))


def metrics_by_seed(tables: Mapping[str, pl.DataFrame], manifest: Manifest) -> pl.DataFrame:
    """A row for each run, with a column for each metric."""
    classes, rows = manifest.stream.classes, []
    parts = {name: tables[name].partition_by(RUN, as_dict=True) for name in ("scores", "costs", "confusion", "bins")}
    for run in ((spec.label, seed) for spec in manifest.strategies for seed in manifest.seeds):
        if any(run not in part for part in parts.values()):
            raise InputError(f"The tables are damaged: they lack the run of {run[0]} with seed {run[1]}.")
        scores, costs = parts["scores"][run], parts["costs"][run]
        row: dict[str, Any] = dict(zip(RUN, run, strict=True))
        row |= _accuracies(scores)
        row["log_loss"] = float(scores["log_loss"].to_numpy().sum() / scores["samples"].to_numpy().sum())
        row |= {"models": costs["models"][-1], "updates": costs["updates"].sum(), "bytes": costs["bytes"].sum()}
        row |= class_metrics(_dense(parts["confusion"][run], (len(classes),) * 2, classes), classes)
        row |= curve_metrics(_dense(parts["bins"][run], (len(classes), 2, BINS), classes))
        if manifest.stream.has_truth:
            row |= drift_metrics(scores, tables["changes"], manifest.stream)
        rows.append(row)
    return _framed(rows, {"strategy": pl.String, "seed": pl.Int64}, manifest.stream)


def majority_class(labels: pl.DataFrame) -> str:
    """The commonest class among all scored samples."""
    return (
        labels.group_by("class")
        .agg(pl.col("samples").sum())
        .sort("samples", "class", descending=[True, False])["class"][0]
    )


def majority_scores(labels: pl.DataFrame) -> pl.DataFrame:
    """The scores, by seed, step and client, of always answering the commonest class."""
    right = pl.col("samples").filter(pl.col("class") == majority_class(labels)).sum()
    return labels.group_by("seed", "step", "client", maintain_order=True).agg(pl.col("samples").sum(), correct=right)


def baseline_by_seed(labels: pl.DataFrame, scores: pl.DataFrame, schema: Schema) -> pl.DataFrame:
    """The metrics of that answer. Its probabilities are the shares of the classes."""
    answer, rows = schema.classes.index(majority_class(labels)), []
    cell = ["seed", "step", "client"]
    cells = majority_scores(labels).join(
        scores.filter(pl.col("strategy") == scores["strategy"][0]).select(*cell, "stable"), cell
    )
    for (seed,), own in labels.partition_by("seed", as_dict=True).items():
        by_class = dict(own.group_by("class").agg(pl.col("samples").sum()).iter_rows())
        counts = np.array([by_class.get(name, 0) for name in schema.classes])
        shares, mine = counts[counts > 0] / counts.sum(), cells.filter(pl.col("seed") == seed)
        row: dict[str, Any] = {"seed": seed, "log_loss": float(-(shares * np.log(shares)).sum())}
        row |= _accuracies(mine)
        row |= class_metrics(np.outer(counts, np.arange(len(counts)) == answer), schema.classes)
        row |= curve_metrics(np.stack([counts.sum() - counts, counts], axis=1)[..., None])
        rows.append(row)
    return _framed(rows, {"seed": pl.Int64}, schema)
