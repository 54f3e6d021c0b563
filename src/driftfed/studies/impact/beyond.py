"""One experiment for each of the five features that the paper leaves to future work."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from driftfed._support.arrays import Floats
from driftfed.api.planning import Plan, plan
from driftfed.report.tables import TextTable
from driftfed.scenarios import Drift, Hyperplane, Scenario
from driftfed.studies.reading import accuracy, curve, curve_panels, exceeds, interval, percent
from driftfed.studies.study import Claim, Measurement, Outcomes, Section, StudyOptions, StudyPart

START = 40
STEPS = 200
STRATEGIES = ("window", "feddrift")


class Factor(NamedTuple):
    """A feature is tried at these levels, from low to high, with these settings of other features."""

    levels: tuple[float, ...]
    others: dict[str, Any]


FEATURES = {
    "recurrence": Factor((0, 0.5, 1), {"frequency": 0.1}),
    "frequency": Factor((0.025, 0.05, 0.1), {}),
    "predictability": Factor((0.2, 0.6, 1), {"frequency": 0.1}),
    "direction": Factor((0, 0.6, 1), {}),
    "correlation": Factor((0, 0.5, 1), {}),
}
_SETTINGS = [(feature, level) for feature, factor in FEATURES.items() for level in factor.levels]


def scenario(feature: str, level: float) -> Scenario:
    """Return a drifting plane in twelve dimensions, each change of which relabels 30% of the inputs."""
    features: dict[str, Any] = {**FEATURES[feature].others, feature: level}
    drift = Drift(severity=0.3, start=START, **features)
    return Scenario.compose(Hyperplane(dimensions=12, label_noise=0.05), drift, steps=STEPS, name=f"{feature}-{level}")


def _plans(options: StudyOptions) -> dict[str, Plan]:
    seeds = options.count_seeds(3, 10)
    return {
        f"{feature}-{level}": plan(scenario(feature, level), STRATEGIES, seeds=seeds) for feature, level in _SETTINGS
    }


def _extremes(feature: str) -> tuple[float, float]:
    levels = FEATURES[feature].levels
    return levels[0], levels[-1]


def _claims(scores: dict[tuple[str, float, str], Floats]) -> list[Claim]:
    """Judge each feature by what the strategies gain from its lowest level to its highest."""

    def gain(feature: str, strategy: str) -> Floats:
        low, high = _extremes(feature)
        return scores[feature, high, strategy] - scores[feature, low, strategy]

    def claim(text: str, feature: str, holds: bool) -> Claim:
        low, high = _extremes(feature)
        gains = ", ".join(f"{strategy} {interval(gain(feature, strategy), signed=True)}" for strategy in STRATEGIES)
        return Claim(text, holds, f"From {feature} {low} to {high}, in points: {gains}")

    def spares_a_pool(feature: str) -> bool:
        one_model = gain(feature, "window")
        return exceeds(one_model, 0) and exceeds(one_model, np.abs(gain(feature, "feddrift")))

    return [
        claim(
            "Recurrence helps a pool of models more than it helps one model.",
            "recurrence",
            exceeds(gain("recurrence", "feddrift"), gain("recurrence", "window")),
        ),
        claim(
            "More frequent drift costs more.",
            "frequency",
            all(exceeds(-gain("frequency", strategy), 0) for strategy in STRATEGIES),
        ),
        claim(
            "Predictability makes under a point of difference, since neither strategy looks ahead.",
            "predictability",
            all(abs(gain("predictability", strategy).mean()) < 0.01 for strategy in STRATEGIES),
        ),
        claim("Opposite directions cost one model more than a pool.", "direction", spares_a_pool("direction")),
        claim("Uncorrelated drift costs one model more than a pool.", "correlation", spares_a_pool("correlation")),
    ]


def _findings(outcomes: Outcomes, _: StudyOptions) -> Iterator[Section]:
    after_start = pl.col("step") >= START
    scores = {
        (feature, level, strategy): accuracy(outcomes[f"{feature}-{level}"], after_start, strategy=strategy)
        for feature, level in _SETTINGS
        for strategy in STRATEGIES
    }
    rows = [
        Measurement(f"{feature} {level}: accuracy of {strategy}", None, by_seed.mean())
        for (feature, level, strategy), by_seed in scores.items()
    ]
    cells = [
        [feature, str(level), *(percent(scores[feature, level, strategy]) for strategy in STRATEGIES)]
        for feature, level in _SETTINGS
    ]
    panels = {
        feature: {
            str(level): curve(outcomes[f"{feature}-{level}"].tables["scores"].filter(strategy="window"))
            for level in _extremes(feature)
        }
        for feature in FEATURES
    }
    yield Section(
        "Beyond the paper: the other five features",
        "These claims are driftfed's own. A plane in 12 dimensions with 5% label noise drifts from step 40, and each "
        "change relabels 30% of the inputs. One model on the newest step (window) and a pool of models (feddrift) "
        "train with the defaults for tables.",
        _claims(scores),
        rows,
        {"Accuracy from step 40": TextTable(["feature", "level", *STRATEGIES], cells, names=2)},
        [curve_panels("five-features", "One model under each feature", "At its lowest and highest level.", panels)],
    )


PART = StudyPart(_plans, _findings)
