"""A line that turns after the model has been trained."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from driftfed._support.arrays import Floats
from driftfed._support.randomness import generator
from driftfed.api.planning import Plan
from driftfed.errors import counted
from driftfed.report.drawing import Drawing
from driftfed.report.tables import TextTable
from driftfed.scenarios import Hyperplane
from driftfed.scenarios.selection import Samples
from driftfed.shift.bench import LEARNERS, Bench, accuracies
from driftfed.studies.reading import beside, curve_panels, exceeds, first_of, interval, percent
from driftfed.studies.study import Claim, Measurement, Outcomes, Section, Settings, StudyOptions, StudyPart

ANGLES = range(0, 91, 10)
SAMPLES = (30, 100, 200)
NOISE = (0, 2, 5)  # So many noise features are added.
SETTINGS = list(itertools.product(SAMPLES, NOISE))
OTHER_SHIFTS = ("P(y): 9:1", "P(y): 1:9", "P(x|y): class 1 near the line")

_START_ANGLE = 45  # The line is x1 + x2 = 1.
_PULL = 0.8  # The last shift moves class 1 this share of the way to the line.
# These are the three learners' accuracies before any turn, by samples and noise features. They were read from the
# author's plots, to about 0.01.
_PUBLISHED = {
    (30, 0): (0.93, 0.9, 0.86),
    (30, 2): (0.89, 0.88, 0.85),
    (30, 5): (0.9, 0.87, 0.79),
    (100, 0): (0.95, 0.97, 0.91),
    (100, 2): (0.94, 0.94, 0.93),
    (100, 5): (0.94, 0.94, 0.87),
    (200, 5): (0.97, 0.96, 0.92),
}

# This maps the samples, the noise features and the learner to each test set's accuracy by seed.
RotationScores = dict[tuple[int, int, str], dict[str, Floats]]


def network(features: int, classes: int) -> Any:
    """Build the thesis's model. Its one sigmoid output is written as two logits, of which the first stays 0."""
    from torch import nn

    layers = nn.Linear(features, 1000), nn.ReLU(), nn.BatchNorm1d(1000), nn.Linear(1000, classes - 1)
    return nn.Sequential(*layers, nn.ConstantPad1d((1, 0), 0))


def _sample(line: Hyperplane, noise: int, size: int, purpose: str) -> Samples:
    """Draw samples and add Gaussian noise features, with about the spread that scaling them to [0, 1] gives."""
    rng = generator(purpose)
    x, y = line.sample(size, rng)
    return np.column_stack([x, rng.normal(0.5, 0.125, (size, noise))]), y


def _test_sets(noise: int, size: int) -> dict[str, Samples]:
    """Return a test set for each angle, all with the same inputs, and one for each of the other shifts."""

    def sample(angle: int = 0, **settings: Any) -> Samples:
        return _sample(Hyperplane(_START_ANGLE + angle, **settings), noise, size, "test")

    x, y = sample()
    above_line = x[y == 1, :2].sum(axis=1, keepdims=True) - 1
    x[y == 1, :2] -= _PULL * above_line / 2
    others = [sample(class_mix=(0.9, 0.1)), sample(class_mix=(0.1, 0.9)), (x, y)]
    return {str(angle): sample(angle) for angle in ANGLES} | dict(zip(OTHER_SHIFTS, others, strict=True))


def _plans(options: StudyOptions) -> dict[str, Plan]:
    """Plan each learner with each number of samples and of noise features."""
    shared: Settings = {"model": network, "lr": 1e-4, "weight_decay": 0.0, "batch": 100, "device": options.device}
    shared["seeds"] = options.count_seeds(2, 10, 5)
    central = shared | {"rounds": 1, "epochs": 50}
    federated = shared | {"rounds": 20, "epochs": 5, "participation": 0.2, "restart_optimizer": True}
    plans = {}
    for noise in NOISE:
        train = _sample(Hyperplane(_START_ANGLE), noise, 10_000, "train")
        bench = Bench.of("rotation", ("0", "1"), [train], _test_sets(noise, options.size(1000, 5000, 200_000)))
        for samples, learner in itertools.product(SAMPLES, LEARNERS):
            settings = central if learner == "centralised" else federated
            plans[f"rotation-{samples}-{noise}-{learner}"] = bench.plan(learner, samples=samples, **settings)
    return plans


def _mean_accuracy(
    scores: RotationScores,
    test: str = "0",
    samples: int | None = None,
    noise: int | None = None,
    learner: str | None = None,
) -> Floats:
    """Return each seed's mean accuracy on a test set, over the runs with these settings. None admits any."""
    matching = [
        by_test[test]
        for (run_samples, run_noise, run_learner), by_test in scores.items()
        if samples in (None, run_samples) and noise in (None, run_noise) and learner in (None, run_learner)
    ]
    return np.mean(matching, axis=0)


def _by_angle(scores: RotationScores, **settings: Any) -> Floats:
    return np.array([_mean_accuracy(scores, str(angle), **settings).mean() for angle in ANGLES])


def _perfect_by_formula() -> Floats:
    """Return the share of the square that keeps its class at each angle."""
    return (3 + np.tan(np.radians(45 - np.array(ANGLES)))) / 4


def _perfect_by_sampling() -> Floats:
    """Return the accuracy of the unturned line at each angle."""
    labels = {test: y for test, (_, y) in _test_sets(noise=0, size=200_000).items()}
    return np.array([np.mean(labels["0"] == labels[str(angle)]) for angle in ANGLES])


def _claims(scores: RotationScores, formula_gap: float) -> list[Claim]:
    """Judge what the thesis says of the angle, the learners, the samples and the noise features."""

    def better(claim: str, setting: str, first: Any, second: Any) -> Claim:
        winner = _mean_accuracy(scores, **{setting: first})
        loser = _mean_accuracy(scores, **{setting: second})
        return Claim(claim, exceeds(winner, loser), f"{percent(winner)} against {percent(loser)}")

    by_angle = _by_angle(scores)
    return [
        Claim(
            "A perfect model scores (3 + tan(45 - angle)) / 4.",
            formula_gap < 0.005,
            f"The unturned line is at most {percent(formula_gap, 2)} points from that",
        ),
        Claim(
            "Accuracy falls as the line turns, to about chance at 90 degrees.",
            (np.diff(by_angle) < 0).all() and abs(by_angle[-1] - 0.5) < 0.07,
            f"At 0, 30, 60 and 90 degrees: {', '.join(map(percent, by_angle[::3]))}",
        ),
        better("Before any turn, IID clients beat non-IID ones.", "learner", "iid", "non-iid"),
        better("The centralised learner beats non-IID clients.", "learner", "centralised", "non-iid"),
        better("200 samples beat 30.", "samples", 200, 30),
        better("No noise features beat five.", "noise", 0, 5),
    ]


def _beside_published(scores: RotationScores) -> tuple[TextTable, list[Measurement]]:
    """Return a table of the accuracies before any turn as ``measured (published)``, and the figures in it."""
    rows = []
    cells = []
    for samples, noise in SETTINGS:
        published = _PUBLISHED.get((samples, noise), [None] * len(LEARNERS))
        setting = f"{samples} samples, {noise} noise features"
        figures = [
            Measurement(f"{setting}: {learner}", theirs, scores[samples, noise, learner]["0"].mean())
            for learner, theirs in zip(LEARNERS, published, strict=True)
        ]
        rows += figures
        cells.append([str(samples), str(noise), *map(beside, figures)])
    return TextTable(["samples", "noise features", *LEARNERS], cells, names=2), rows


def _other_shifts(scores: RotationScores) -> TextTable:
    """Tabulate how each of the other shifts changes each learner's accuracy."""

    def change(test: str, learner: str) -> str:
        shifted = _mean_accuracy(scores, test, learner=learner)
        return interval(shifted - _mean_accuracy(scores, learner=learner), signed=True)

    cells = [[test, *(change(test, learner) for learner in LEARNERS)] for test in OTHER_SHIFTS]
    return TextTable(["shift", *LEARNERS], cells)


def _draw_rotation(scores: RotationScores) -> Drawing:
    """Draw each learner's accuracy by angle beside a perfect model's, in a panel for each setting."""
    angles = np.array(ANGLES)
    panels = {}
    for samples, noise in SETTINGS:
        lines = {learner: _by_angle(scores, samples=samples, noise=noise, learner=learner) for learner in LEARNERS}
        lines["a perfect model"] = _perfect_by_formula()
        panels[f"{samples} samples, {noise} noise features"] = {name: (angles, line) for name, line in lines.items()}
    return curve_panels("rotation", "Accuracy as the line turns", "The models are frozen.", panels, "degrees")


def _findings(outcomes: Outcomes, _: StudyOptions) -> Iterator[Section]:
    scores = {
        (samples, noise, learner): accuracies(outcomes[f"rotation-{samples}-{noise}-{learner}"])
        for samples, noise in SETTINGS
        for learner in LEARNERS
    }
    formula = _perfect_by_formula()
    sampled = _perfect_by_sampling()
    perfect_rows = [
        Measurement(f"rotation {angle}: a perfect model", expected, measured)
        for angle, expected, measured in zip(ANGLES, formula.tolist(), sampled.tolist(), strict=True)
    ]
    table, rows = _beside_published(scores)
    seeds = len(first_of(outcomes).manifest.seeds)
    yield Section(
        "A line that turns",
        f"{counted(seeds, 'seed')}, each with its own training samples. Accuracy is in per cent.",
        _claims(scores, formula_gap=np.abs(sampled - formula).max()),
        perfect_rows + rows,
        {"Before any turn: measured (published)": table, "The shifts left open, in points": _other_shifts(scores)},
        [_draw_rotation(scores)],
    )


PART = StudyPart(_plans, _findings)
