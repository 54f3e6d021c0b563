"""One experiment for each of the five features that the paper leaves to future work."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from driftfed._support.arrays import Floats
from driftfed.api.planning import Plan, plan
from driftfed.report.curves import curve
from driftfed.report.tables import TextTable
from driftfed.scenarios import Drift, Hyperplane, Scenario
from driftfed.studies.reading import accuracy, curve_panels, exceeds, interval, percent
from driftfed.studies.study import Claim, Options, Outcomes, Part, Row, Section

START, STEPS = 40, 200
STRATEGIES = ("window", "feddrift")
# For each feature: its levels, and the other features that it is tried under.
FEATURES: dict[str, tuple[tuple[float, ...], dict[str, Any]]] = {
    "recurrence": ((0, 0.5, 1), {"frequency": 0.1}),
    "frequency": ((0.025, 0.05, 0.1), {}),
    "predictability": ((0.2, 0.6, 1), {"frequency": 0.1}),
    "direction": ((0, 0.6, 1), {}),
    "correlation": ((0, 0.5, 1), {}),
}


def scenario(feature: str, level: float) -> Scenario:
    """A plane in twelve dimensions, each change of which relabels 30% of the inputs."""
    features: dict[str, Any] = {**FEATURES[feature][1], feature: level}
    drift = Drift(severity=0.3, start=START, **features)
    return Scenario.compose(Hyperplane(dimensions=12, label_noise=0.05), drift, steps=STEPS, name=f"{feature}-{level}")


def _plans(options: Options) -> dict[str, Plan]:
    scenarios = [scenario(feature, level) for feature, (levels, _) in FEATURES.items() for level in levels]
    return {each.schema.name: plan(each, STRATEGIES, seeds=options.count_seeds(3, 10)) for each in scenarios}


def _findings(outcomes: Outcomes, _: Options) -> Iterator[Section]:
    settings = [(feature, level) for feature, (levels, _) in FEATURES.items() for level in levels]
    scores = {
        (feature, level, name): accuracy(outcomes[f"{feature}-{level}"], pl.col("step") >= START, strategy=name)
        for feature, level in settings
        for name in STRATEGIES
    }

    def gain(feature: str, name: str) -> Floats:
        levels = FEATURES[feature][0]
        return scores[feature, levels[-1], name] - scores[feature, levels[0], name]

    def claim(text: str, feature: str, holds: bool) -> Claim:
        low, *_, high = FEATURES[feature][0]
        gains = ", ".join(f"{name} {interval(gain(feature, name), signed=True)}" for name in STRATEGIES)
        return Claim(text, holds, f"From {feature} {low} to {high}, in points: {gains}")

    def spares_a_pool(feature: str) -> bool:
        return exceeds(gain(feature, "window"), 0) and exceeds(
            gain(feature, "window"), np.abs(gain(feature, "feddrift"))
        )

    claims = [
        claim(
            "Recurrence helps a pool of models more than it helps one model.",
            "recurrence",
            exceeds(gain("recurrence", "feddrift"), gain("recurrence", "window")),
        ),
        claim(
            "More frequent drift costs more.", "frequency", all(exceeds(-gain("frequency", s), 0) for s in STRATEGIES)
        ),
        claim(
            "Predictability makes under a point of difference, since neither strategy looks ahead.",
            "predictability",
            all(abs(gain("predictability", name).mean()) < 0.01 for name in STRATEGIES),
        ),
        claim("Opposite directions cost one model more than a pool.", "direction", spares_a_pool("direction")),
        claim("Uncorrelated drift costs one model more than a pool.", "correlation", spares_a_pool("correlation")),
    ]
    cells = [[f, str(level), *(percent(scores[f, level, name]) for name in STRATEGIES)] for f, level in settings]
    panels = {
        feature: {
            str(level): curve(outcomes[f"{feature}-{level}"].tables["scores"].filter(strategy="window"))
            for level in levels[::2]
        }
        for feature, (levels, _) in FEATURES.items()
    }
    yield Section(
        "Beyond the paper: the other five features",
        "These claims are driftfed's own. A plane in 12 dimensions with 5% label noise drifts from step 40, and each "
        "change relabels 30% of the inputs. One model on the newest step (window) and a pool of models (feddrift) "
        "train with the defaults for tables.",
        claims,
        [
            Row(f"{feature} {level}: accuracy of {name}", None, own.mean())
            for (feature, level, name), own in scores.items()
        ],
        {"Accuracy from step 40": TextTable(["feature", "level", *STRATEGIES], cells, names=2)},
        [curve_panels("five-features", "One model under each feature", "At its lowest and highest level.", panels)],
    )


PART = Part(_plans, _findings)
