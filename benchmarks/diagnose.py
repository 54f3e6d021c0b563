"""Hold `diagnose` to known truth, on streams that it gets as plain tables."""

import argparse
import os
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.signal import lfilter
from streams import all_streams

from driftfed import DataWarning, Diagnosis, Stream, diagnose
from driftfed.api.export import export_stream
from driftfed.scenarios import Drift, Hyperplane, Scenario
from driftfed.scenarios.impact import DESIGNS

# The truth of the impact scenarios, by their numbers. The others have real drift, at all their clients at once.
FORMS = {1: "virtual", 2: "prior"}
SYNCHRONISM = {14: None, 15: 0}
SEVERITIES = (
    dict.fromkeys((3, 4, 5, 6, 13, 14, 15), 1.0) | dict.fromkeys((7, 8, 9), 0.683) | dict.fromkeys((10, 11, 12), 0.317)
)
ABRUPT_TOLERANCE = 3  # the steps by which an abrupt change may be misplaced
SLOW_TOLERANCE = 20  # the steps by which a slow change may be reported early
SYNCHRONISM_TOLERANCE = 0.1

# For each feature: a low and a high level, and the other features that it needs in order to show.
PAIRS = {
    "recurrence": ((0, 1), {"frequency": 0.04}),
    "frequency": ((0.02, 0.05), {"recurrence": 1}),
    "predictability": ((0.4, 1), {"frequency": 0.04, "recurrence": 1}),
    "direction": ((0, 1), {}),
    "correlation": ((0.2, 1), {}),
}


class StationaryDesign(NamedTuple):
    """What makes a stream without drift hard to tell from one with it."""

    heterogeneity: float = 0  # the standard deviation between clients of their inputs' means and their boundaries
    label_noise: float = 0
    cell_size: int = 100
    autocorrelation: float = 0  # from one row to the next
    task: str = "classification"  # or "regression" or "forecast"


STATIONARY = {
    "plain": StationaryDesign(),
    "unlike clients": StationaryDesign(heterogeneity=1),
    "label noise": StationaryDesign(label_noise=0.2),
    "20-row cells": StationaryDesign(cell_size=20),
    "dependent rows": StationaryDesign(autocorrelation=0.9),
    "very dependent rows": StationaryDesign(autocorrelation=0.99),
    "all at once": StationaryDesign(heterogeneity=1, label_noise=0.2, cell_size=20, autocorrelation=0.9),
    "one-row cells": StationaryDesign(cell_size=1),
    "numbers": StationaryDesign(heterogeneity=1, cell_size=20, autocorrelation=0.9, task="regression"),
    "numbers in one-row cells": StationaryDesign(cell_size=1, autocorrelation=0.5, task="regression"),
    "forecasts": StationaryDesign(cell_size=1, autocorrelation=0.5, task="forecast"),
}


class ChangeScore(NamedTuple):
    """Whether a true change was found with the right form and speed, and how far off its severity is."""

    found: bool
    form: bool = False
    speed: bool = False
    severity_error: float | None = None


def as_table(scenario: Scenario, seed: int) -> Stream:
    """Export a scenario and read it back, so that the stream knows nothing of its truth."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "scenario.parquet")
        export_stream(scenario, path, seed, truth=False, overwrite=False)
        return Stream.from_table(pl.read_parquet(path), client="client", time="step", label="label")


def score_change(diagnosis: Diagnosis, number: int, client: str, first: int, last: int) -> ChangeScore:
    """Compare one true change of an impact scenario with the first that was reported near it."""
    form = FORMS.get(number, "real")
    speed = DESIGNS[number - 1].changes[0].speed
    if speed == "abrupt":
        is_near = pl.col("step").is_between(first - ABRUPT_TOLERANCE, first + ABRUPT_TOLERANCE)
    else:
        is_near = pl.col("step").is_between(first - SLOW_TOLERANCE, last)
    matches = diagnosis.changes.filter(is_near, client=client)
    if matches.is_empty():
        return ChangeScore(found=False)
    match = matches.row(0, named=True)
    severity_error = abs(match["severity"] - SEVERITIES[number]) if form == "real" else None
    return ChangeScore(True, match["form"] == form, match["speed"] == speed, severity_error)


def is_synchronism_right(measured: float | None, true: float | None) -> bool:
    if measured is None or true is None:
        return measured is true
    return abs(measured - true) < SYNCHRONISM_TOLERANCE


def impact(seeds: range) -> None:
    """Print how well the changes of the impact scenarios are found and described."""
    scores = []
    spatial_features_right = []
    extra_changes = 0
    for number in range(1, len(DESIGNS) + 1):
        scenario = Scenario.named(f"impact-{number}")
        truth = scenario.true_changes()
        for seed in seeds:
            diagnosis = diagnose(as_table(scenario, seed))
            scores += [score_change(diagnosis, number, *change) for change in truth]
            extra_changes += max(diagnosis.changes.height - len(truth), 0)
            spatial_features_right.append(
                diagnosis.features["coverage"] == len(truth) / len(scenario.schema.clients)
                and is_synchronism_right(diagnosis.features["synchronism"], SYNCHRONISM.get(number, 1))
            )
    table = pl.DataFrame(scores, infer_schema_length=None)
    shares_right = table.drop("severity_error").mean().row(0, named=True)
    print(f"Impact, {table.height} changes: {shares_right} and {extra_changes} more reported")
    print(f"  the largest error in severity is {table['severity_error'].max():.3f}")
    print(
        f"  coverage and synchronism are right in {sum(spatial_features_right)} of {len(spatial_features_right)} runs"
    )


def measure_composed(feature: str, settings: dict[str, float], seed: int) -> float | None:
    """Return one feature as it is measured on drift with these settings."""
    concept = Hyperplane(dimensions=8, label_noise=0.05)
    scenario = Scenario.compose(concept, Drift(start=30, **settings), steps=250, seed=seed)
    return diagnose(as_table(scenario, seed)).features[feature]


def pairs(seeds: range) -> None:
    """Print whether scenarios that differ in one feature are told apart."""
    for feature, (levels, others) in PAIRS.items():
        measured = [[measure_composed(feature, others | {feature: level}, seed) for seed in seeds] for level in levels]
        low, high = np.array(measured, float)
        print(f"{feature} {levels}: {low.mean():.3f} and {high.mean():.3f}; apart in {sum(low < high)} of {len(seeds)}")


def stationary_table(design: StationaryDesign, rng: np.random.Generator) -> Stream:
    """Draw a stream without drift, whose rows follow a first-order autoregression and a noisy linear boundary."""
    clients = 10
    steps = 100
    columns = 4
    burn_in = 1000
    innovations = rng.normal(size=(clients, burn_in + steps * design.cell_size, columns + 1))
    draws = lfilter([np.sqrt(1 - design.autocorrelation**2)], [1, -design.autocorrelation], innovations, axis=1)
    draws = draws[:, burn_in:]
    x = draws[..., :columns] + design.heterogeneity * rng.normal(size=(clients, 1, columns))
    normals = 1 + design.heterogeneity * rng.normal(size=(clients, 1, columns))
    margins = (x * normals).sum(axis=2) + 0.3 * draws[..., columns]
    y = (margins > 0) ^ (rng.random(margins.shape) < design.label_noise)
    client, row = np.indices(y.shape).reshape(2, -1)
    table = pl.DataFrame(x.reshape(-1, columns)).with_columns(
        label=(y if design.task == "classification" else margins).ravel(), client=client, step=row // design.cell_size
    )
    horizon = (1,) if design.task == "forecast" else ()
    return Stream.from_table(table, label="label", client="client", time="step", horizon=horizon)


def stationary(seeds: range) -> None:
    """Print how many streams without drift get a false change."""
    false_alarms = {}
    for name, design in STATIONARY.items():
        streams = (stationary_table(design, np.random.default_rng([seed, len(name)])) for seed in seeds)
        false_alarms[name] = sum(not diagnose(stream).changes.is_empty() for stream in streams)
    print(f"Stationary runs with any change, of {len(seeds)}: {false_alarms}")


def count_forms(diagnosis: Diagnosis) -> dict[str, int]:
    return dict(Counter(diagnosis.changes["form"]))


def swapped_rain(rain: pl.DataFrame, seed: int) -> None:
    """Swap the label at five random locations from a random month on, and print what is missed or added."""
    rng = np.random.default_rng(seed)
    month = f"{rng.integers(2014, 2016)}-{rng.integers(1, 13):02}"
    locations = rng.choice(sorted(rain["Location"].unique()), 5, replace=False).tolist()
    is_swapped = pl.col("Location").is_in(locations) & (pl.col("Date") >= month)
    opposite = pl.col("RainTomorrow").replace({"Yes": "No", "No": "Yes"})
    altered = rain.with_columns(pl.when(is_swapped).then(opposite).otherwise("RainTomorrow"))
    stream = Stream.from_table(altered, label="RainTomorrow", client="Location", time="Date", step="1mo")

    changes = diagnose(stream).changes.filter(form="real")
    true_step = stream.schema.step_names.index(month)
    hits = changes.filter(pl.col("client").is_in(locations), (pl.col("step") - true_step).abs() <= 2)
    missed = sorted(set(locations) - set(hits["client"]))
    print(f"  swapped from {month}: missed {missed}; {changes.height - hits.height} other real changes")


def real(data: Path, seeds: range) -> None:
    """Print what is found in real data, untouched and with a known change."""
    start = time.perf_counter()
    streams = all_streams(data)
    untouched = diagnose(streams["rain"]())
    print(f"Rain, in {time.perf_counter() - start:.0f} s: {count_forms(untouched)}")
    rain = pl.read_csv(data / "rain/weatherAUS.csv.gz", infer_schema=False).drop("RISK_MM")
    for seed in seeds:
        swapped_rain(rain, seed)
    air = diagnose(streams["beijing"]())
    print(f"Beijing: a cycle of {air.cycle:.1f} weeks; {count_forms(air)}")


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
