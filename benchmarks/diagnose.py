"""Hold `diagnose` to known truth, on streams that it gets as plain tables."""

import argparse
import os
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from scipy.signal import lfilter
from streams import all_streams

from driftfed import DataWarning, Stream, diagnose
from driftfed.api.export import _frame
from driftfed.scenarios import Drift, Hyperplane, Scenario
from driftfed.scenarios.impact import DESIGNS

SEVERITY = {3: 1.0} | {n: (1, 0.683, 0.317)[(n - 4) // 3] for n in range(4, 13)} | dict.fromkeys((13, 14, 15), 1.0)
PAIRS = {
    "recurrence": ((0, 1), {"frequency": 0.04}),
    "frequency": ((0.02, 0.05), {"recurrence": 1}),
    "predictability": ((0.4, 1), {"frequency": 0.04, "recurrence": 1}),
    "direction": ((0, 1), {}),
    "correlation": ((0.2, 1), {}),
}


def as_table(scenario: Scenario, seed: int) -> Stream:
    frame = _frame(scenario, list(scenario.iter_steps(seed)), truth=False)
    return Stream.from_table(frame, client="client", time="step", label="label")


def impact(seeds: range) -> None:
    rows, spatial, spare = [], [], 0
    for number, seed in ((number, seed) for number in range(1, 16) for seed in seeds):
        scenario = Scenario.named(f"impact-{number}")
        found, truth = diagnose(as_table(scenario, seed)), scenario.true_changes()
        speed, form = DESIGNS[number - 1].changes[0].speed, {1: "virtual", 2: "prior"}.get(number, "real")
        spare += max(found.changes.height - len(truth), 0)
        for client, first, last in truth:
            early, late = (first - 3, first + 3) if speed == "abrupt" else (first - 20, last)
            own = found.changes.filter(pl.col("step").is_between(early, late), client=client).head(1).to_dicts()
            error = abs(own[0]["severity"] - SEVERITY[number]) if own and form == "real" else None
            rows.append(
                (bool(own), bool(own) and own[0]["form"] == form, bool(own) and own[0]["speed"] == speed, error)
            )
        synchronism = {14: None, 15: 0}.get(number, 1)
        close = (
            found.features["synchronism"] == synchronism
            or abs(found.features["synchronism"] - (synchronism or 0)) < 0.1
        )
        spatial.append(found.features["coverage"] == len(truth) / 10 and close)
    table = pl.DataFrame(rows, ["found", "form", "speed", "error"], orient="row", infer_schema_length=None)
    print(f"Impact, {table.height} changes:", table.drop("error").mean().to_dicts()[0], f"and {spare} more reported")
    print(f"  the largest error in severity is {table['error'].max():.3f}")
    print(f"  coverage and synchronism are right in {sum(spatial)} of {len(spatial)} runs")


def pairs(seeds: range) -> None:
    for feature, (levels, others) in PAIRS.items():

        def measured(level: float, seed: int, feature: str = feature, others: dict = others) -> float:
            drift, concept = Drift(start=30, **others | {feature: level}), Hyperplane(dimensions=8, label_noise=0.05)
            return diagnose(as_table(Scenario.compose(concept, drift, steps=250, seed=seed), seed)).features[feature]

        low, high = np.array([[measured(level, seed) for seed in seeds] for level in levels], float)
        print(f"{feature} {levels}: {low.mean():.3f} and {high.mean():.3f}; apart in {sum(low < high)} of {len(seeds)}")


def stationary_tables(seed: int) -> Iterator[tuple[str, Stream]]:
    kinds = {"plain": {}, "unlike clients": {"unlike": 1}, "label noise": {"noise": 0.2}, "20-row cells": {"rows": 20}}
    kinds |= {"dependent rows": {"memory": 0.9}, "very dependent rows": {"memory": 0.99}}
    for name, kind in (kinds | {"all at once": {"unlike": 1, "noise": 0.2, "rows": 20, "memory": 0.9}}).items():
        rng, rows, memory = np.random.default_rng([seed, len(name)]), kind.get("rows", 100), kind.get("memory", 0)
        draws = lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=(10, 100 * rows + 1000, 5)), axis=1)[
            :, 1000:
        ]
        x = draws[..., :4] + kind.get("unlike", 0) * rng.normal(size=(10, 1, 4))
        normals = 1 + kind.get("unlike", 0) * rng.normal(size=(10, 1, 4))
        y = ((x * normals).sum(axis=2) + 0.3 * draws[..., 4] > 0) ^ (rng.random(x.shape[:2]) < kind.get("noise", 0))
        client, step = np.indices(y.shape).reshape(2, -1)
        yield name, Stream.from_arrays(x.reshape(-1, 4), y.ravel(), client=client, time=step // rows)


def stationary(seeds: range) -> None:
    found = [(name, diagnose(stream).changes.height > 0) for seed in seeds for name, stream in stationary_tables(seed)]
    alarms = pl.DataFrame(found, ["kind", "any"], orient="row").group_by("kind", maintain_order=True).sum()
    print(f"Stationary runs with any change, of {len(seeds)}:", dict(alarms.rows()))


def real(data: Path, seeds: range) -> None:
    start, streams = time.perf_counter(), all_streams(data)
    plain = diagnose(streams["rain"]()).changes
    print(f"Rain, in {time.perf_counter() - start:.0f} s:", dict(plain["form"].value_counts().rows()))
    rain = pl.read_csv(data / "rain/weatherAUS.csv.gz", infer_schema=False).drop("RISK_MM")
    for seed in seeds:
        rng = np.random.default_rng(seed)
        month = f"{rng.integers(2014, 2016)}-{rng.integers(1, 13):02}"
        chosen = rng.choice(sorted(rain["Location"].unique()), 5, replace=False).tolist()
        swap = pl.col("RainTomorrow").replace({"Yes": "No", "No": "Yes"})
        altered = rain.with_columns(
            pl.when(pl.col("Location").is_in(chosen), pl.col("Date") >= month).then(swap).otherwise("RainTomorrow")
        )
        stream = Stream.from_table(altered, label="RainTomorrow", client="Location", time="Date", step="1mo")
        changes, step = diagnose(stream).changes.filter(form="real"), stream.schema.step_names.index(month)
        hits = changes.filter(pl.col("client").is_in(chosen), (pl.col("step") - step).abs() <= 2)
        missed = sorted(set(chosen) - set(hits["client"]))
        print(f"  swapped from {month}: missed {missed}; {changes.height - hits.height} other real changes")
    air = diagnose(streams["beijing"]())
    print(f"Beijing: a cycle of {air.cycle:.1f} weeks;", dict(air.changes["form"].value_counts().rows()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=3, help="and ten times as many for stationary streams")
    parser.add_argument("--data", type=Path, default=os.environ.get("DRIFTFED_DATA"))
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    warnings.simplefilter("ignore", DataWarning)
    impact(seeds)
    pairs(seeds)
    stationary(range(seeds.start, seeds.start + 10 * len(seeds)))
    if options.data:
        real(options.data, seeds)


if __name__ == "__main__":
    main()
