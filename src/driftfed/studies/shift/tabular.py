"""A line that turns after the model has been trained."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from driftfed._support.arrays import Floats
from driftfed._support.randomness import generator
from driftfed.api.planning import Plan
from driftfed.errors import counted
from driftfed.report.tables import TextTable
from driftfed.scenarios import Hyperplane
from driftfed.shift.bench import LEARNERS, Bench, accuracies
from driftfed.studies.reading import beside, curve_panels, exceeds, interval, percent
from driftfed.studies.study import Claim, Options, Outcomes, Part, Row, Section, Settings

ANGLES, SAMPLES, NOISE = range(0, 91, 10), (30, 100, 200), (0, 2, 5)
SETTINGS = list(itertools.product(SAMPLES, NOISE))
OTHERS = ("P(y): 9:1", "P(y): 1:9", "P(x|y): class 1 near the line")
# Read from the author's plots, to about 0.01, by samples and noise features: the three learners before any turn.
_PUBLISHED = {
    **{(30, 0): (0.93, 0.9, 0.86), (30, 2): (0.89, 0.88, 0.85), (30, 5): (0.9, 0.87, 0.79)},
    **{(100, 0): (0.95, 0.97, 0.91), (100, 2): (0.94, 0.94, 0.93), (100, 5): (0.94, 0.94, 0.87)},
    (200, 5): (0.97, 0.96, 0.92),
}


def network(features: int, classes: int) -> Any:
    """The thesis's model. Its one sigmoid output is written as two logits, of which the first stays 0."""
    from torch import nn

    layers = nn.Linear(features, 1000), nn.ReLU(), nn.BatchNorm1d(1000), nn.Linear(1000, classes - 1)
    return nn.Sequential(*layers, nn.ConstantPad1d((1, 0), 0))


def _sample(line: Hyperplane, noise: int, size: int, purpose: str) -> Any:
    """The noise features are Gaussian, with about the spread that scaling them to [0, 1] gives."""
    x, y = line.sample(size, rng := generator(purpose))
    return np.column_stack([x, rng.normal(0.5, 0.125, (size, noise))]), y


def _tests(noise: int, size: int) -> dict[str, Any]:
    def sample(angle: int = 0, **settings: Any) -> Any:
        return _sample(Hyperplane(45 + angle, **settings), noise, size, "test")

    x, y = sample()
    near = x.copy()
    near[y == 1, :2] -= 0.8 * (x[y == 1, :2].sum(axis=1, keepdims=True) - 1) / 2
    others = sample(class_mix=(0.9, 0.1)), sample(class_mix=(0.1, 0.9)), (near, y)
    return {str(angle): sample(angle) for angle in ANGLES} | dict(zip(OTHERS, others, strict=True))


def _plans(options: Options) -> dict[str, Plan]:
    shared: Settings = {"model": network, "lr": 1e-4, "weight_decay": 0.0, "batch": 100, "device": options.device}
    shared["seeds"] = options.count_seeds(2, 10, 5)
    central: Settings = {"rounds": 1, "epochs": 50}
    federated: Settings = {"rounds": 20, "epochs": 5, "participation": 0.2, "restart_optimizer": True}
    plans = {}
    for noise in NOISE:
        pool = _sample(Hyperplane(45), noise, 10_000, "train")
        bench = Bench.of("rotation", ("0", "1"), [pool], _tests(noise, options.size(1000, 5000, 200_000)))
        for samples, learner in itertools.product(SAMPLES, LEARNERS):
            own = central if learner == "centralised" else federated
            plans[f"rotation-{samples}-{noise}-{learner}"] = bench.plan(learner, samples=samples, **shared, **own)
    return plans


def _findings(outcomes: Outcomes, _: Options) -> Iterator[Section]:
    found = {
        (samples, noise, learner): accuracies(outcomes[f"rotation-{samples}-{noise}-{learner}"])
        for samples, noise in SETTINGS
        for learner in LEARNERS
    }

    def mean(
        test: str = "0", samples: int | None = None, noise: int | None = None, learner: str | None = None
    ) -> Floats:
        """For each seed, the mean over the runs with these settings."""
        wanted = samples, noise, learner
        fits = (
            own[test] for key, own in found.items() if all(w in (None, k) for w, k in zip(wanted, key, strict=True))
        )
        return np.mean(list(fits), axis=0)

    def better(claim: str, first: Floats, second: Floats) -> Claim:
        return Claim(claim, exceeds(first, second), f"{percent(first)} against {percent(second)}")

    tests, angles = _tests(0, 200_000), np.array(ANGLES)
    perfect = np.array([np.mean(tests["0"][1] == tests[str(angle)][1]) for angle in ANGLES])
    formula = (3 + np.tan(np.radians(45 - angles))) / 4
    turned = np.array([mean(str(angle)).mean() for angle in ANGLES])
    claims = [
        Claim(
            "A perfect model scores (3 + tan(45 - angle)) / 4.",
            np.abs(perfect - formula).max() < 0.005,
            f"The unturned line is at most {percent(np.abs(perfect - formula).max(), 2)} points from that",
        ),
        Claim(
            "Accuracy falls as the line turns, to about chance at 90 degrees.",
            (np.diff(turned) < 0).all() and abs(turned[-1] - 0.5) < 0.07,
            f"At 0, 30, 60 and 90 degrees: {', '.join(map(percent, turned[::3]))}",
        ),
        better("Before any turn, IID clients beat non-IID ones.", mean(learner="iid"), mean(learner="non-iid")),
        better("The centralised learner beats non-IID clients.", mean(learner="centralised"), mean(learner="non-iid")),
        better("200 samples beat 30.", mean(samples=200), mean(samples=30)),
        better("No noise features beat five.", mean(noise=0), mean(noise=5)),
    ]
    rows = [
        Row(f"rotation {a}: a perfect model", *pair)
        for a, *pair in zip(ANGLES, formula.tolist(), perfect.tolist(), strict=True)
    ]
    cells = []
    for samples, noise in SETTINGS:
        own = [
            Row(
                f"{samples} samples, {noise} noise features: {learner}",
                published,
                mean("0", samples, noise, learner).mean(),
            )
            for learner, published in zip(LEARNERS, _PUBLISHED.get((samples, noise), (None,) * 3), strict=True)
        ]
        rows += own
        cells.append([str(samples), str(noise), *map(beside, own)])
    shifts = [
        [test, *(interval(mean(test, learner=n) - mean(learner=n), signed=True) for n in LEARNERS)] for test in OTHERS
    ]
    panels = {
        f"{samples} samples, {noise} noise features": {
            name: (angles, np.array([mean(str(a), samples, noise, name).mean() for a in ANGLES])) for name in LEARNERS
        }
        | {"a perfect model": (angles, formula)}
        for samples, noise in SETTINGS
    }
    yield Section(
        "A line that turns",
        f"{counted(len(mean()), 'seed')}, each with its own training samples. Accuracy is in per cent.",
        claims,
        rows,
        {
            "Before any turn: measured (published)": TextTable(
                ["samples", "noise features", *LEARNERS], cells, names=2
            ),
            "The shifts left open, in points": TextTable(["shift", *LEARNERS], shifts),
        },
        [curve_panels("rotation", "Accuracy as the line turns", "The models are frozen.", panels, "degrees")],
    )


PART = Part(_plans, _findings)
