"""CIFAR-10 under ever stronger transforms."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from driftfed._support.arrays import Floats, Ints
from driftfed._support.randomness import generator
from driftfed.api.planning import Plan
from driftfed.errors import counted
from driftfed.models import MLP, ResNet
from driftfed.report.drawing import Drawing, new_figure
from driftfed.report.tables import TextTable
from driftfed.scenarios.selection import Samples
from driftfed.shift import cumulative_variance, jensen_shannon_distance
from driftfed.shift.bench import CLEAN, Bench, accuracies
from driftfed.shift.images import LEVELS
from driftfed.shift.shifts import transformed, usual_shifts
from driftfed.studies.cifar import ABOUT_FEATURES, BACKBONE, features_of, read_set
from driftfed.studies.reading import beside, curve_panels, exceeds, first_of, interval, percent
from driftfed.studies.study import Claim, Measurement, Outcomes, Section, Settings, StudyOptions, StudyPart

TESTS = [CLEAN, *(f"P(x): {level}" for level in LEVELS[1:])]
SHARES = (0, 20)  # So many per cent of the training data are transformed.
# By learner and clients in a round, this gives the accuracy in per cent at each level, for each of those shares.
PUBLISHED = {
    ("centralised", 10): ((84.02, 69.94, 44.57, 28.58, 18.94), (83.8, 72.79, 51, 30.16, 19.4)),
    ("iid", 10): ((82.2, 67.49, 42.89, 26.47, 17.16), (82.05, 69.61, 46.74, 29.09, 16.94)),
    ("non-iid", 10): ((79.81, 66.05, 43.18, 26.51, 16.3), (81.33, 69.02, 45.31, 28.39, 16.76)),
    ("iid", 2): ((81.7, 66.5, 41.76, 25.38, 16.55), (81.59, 67.43, 44.25, 26.96, 16.68)),
    ("non-iid", 2): ((74.24, 57.83, 34.51, 21.85, 15.14), (73.81, 58.91, 37.88, 22.61, 15.38)),
}
MEASURES = ("JS", "C1", "C2", "C3", "C10", "C100")
# The published severity has a row for each level, and a column for each of those measures.
SEVERITY = (
    (0, 0.29, 0.4, 0.47, 0.65, 0.9),
    (0.06, 0.42, 0.52, 0.58, 0.73, 0.92),
    (0.14, 0.65, 0.71, 0.75, 0.84, 0.95),
    (0.17, 0.7, 0.76, 0.8, 0.88, 0.98),
    (0.19, 0.6, 0.66, 0.7, 0.78, 0.91),
)


class ImageSets(NamedTuple):
    """These are the names of the classes, the training images, and the test images under each shift."""

    classes: tuple[str, ...]
    train: Samples
    tests: dict[str, Samples]


# This maps a learner, its clients in a round and its share of transformed data to each test set's accuracy by seed.
LearnerScores = dict[tuple[str, int, int], dict[str, Floats]]


def _name(learner: str, clients: int) -> str:
    return learner if learner == "centralised" else f"{learner}, {clients} a round"


def _features(x: Floats, options: StudyOptions) -> Floats:
    return features_of(x, options, ResNet(50, frozen=True) if options.full else BACKBONE)


def _image_sets(options: StudyOptions) -> ImageSets:
    """Take random subsets of the training and the test images, and shift the latter in each of the usual ways."""
    images = read_set("cifar10", options)

    def subset(rows: Ints, limit: int) -> Samples:
        chosen = generator("subset").permutation(rows)[:limit]
        return images.take(chosen).reshape(-1, *images.shape), images.y[chosen]

    train = subset(np.arange(images.train), options.size(2000, 20_000, 50_000))
    test = subset(np.arange(images.train, len(images.y)), options.size(500, 5000, 10_000))
    shifted = {name: shift(*test, generator("shift", name)) for name, shift in usual_shifts(images=True).items()}
    return ImageSets(images.classes, train, {CLEAN: test} | shifted)


def _plans(options: StudyOptions) -> dict[str, Plan]:
    """Plan each learner with each share of transformed training data, on the features of a frozen backbone."""
    classes, train, tests = _image_sets(options)
    copies = [train, transformed("train", *train, generator("training"))]
    bench = Bench.of(
        "cifar10",
        classes,
        [(_features(x, options), y) for x, y in copies],
        {name: (_features(x, options), y) for name, (x, y) in tests.items()},
    )
    head: Settings = {"model": MLP(1024, 512), "lr": 2e-5} if options.full else {"model": MLP(128), "lr": 2e-4}
    shared: Settings = head | {"weight_decay": 0.0, "batch": 64, "seeds": options.count_seeds(2, 3)}
    plans = {}
    for learner, clients in PUBLISHED:
        if learner == "centralised":
            settings = shared | {"rounds": 1, "epochs": 40}
        else:
            settings = shared | {"rounds": 20, "epochs": 5, "participation": clients / 10, "restart_optimizer": True}
        for share in SHARES:
            plans[f"cifar10-{learner}-{clients}-{share}"] = bench.plan(learner, altered=share / 100, **settings)
    return plans


def _gallery(tests: dict[str, Samples]) -> Drawing:
    """Draw the first test images at each level."""
    figure = new_figure(3.4)
    for axes, level, test in zip(figure.subplots(len(LEVELS)), LEVELS, TESTS, strict=True):
        images, _ = tests[test]
        channels_last = images[:12].transpose(0, 2, 3, 1)
        axes.imshow(np.hstack(list(channels_last)))
        axes.set(xticks=[], yticks=[])
        axes.set_ylabel(level, rotation=0, ha="right", va="center")
    return Drawing("levels", "The five levels", "The same twelve test images (Krizhevsky 2009).", figure)


def _measure_severity(sets: ImageSets, options: StudyOptions) -> Floats:
    """Return the `MEASURES` at each level, shaped like `SEVERITY`."""
    features = {test: _features(x, options) for test, (x, _) in sets.tests.items() if test in TESTS}
    measured = []
    for level, test in zip(LEVELS, TESTS, strict=True):
        pixels, _ = transformed(level, *sets.train, generator("severity"))
        distance = jensen_shannon_distance(features[CLEAN], features[test])
        measured.append([distance, *cumulative_variance(pixels).values()])
    return np.array(measured)


def _severity(options: StudyOptions) -> Section:
    """Report how far each level moves the images. This needs no runs."""
    sets = _image_sets(options)
    measured = _measure_severity(sets, options)
    rows = []
    cells = []
    for level, published, at_level in zip(LEVELS, SEVERITY, measured.tolist(), strict=True):
        figures = [
            Measurement(f"{level}: {measure}", theirs, ours)
            for measure, theirs, ours in zip(MEASURES, published, at_level, strict=True)
        ]
        rows += figures
        cells.append([level, *(f"{figure.measured:.2f} ({figure.published:.2f})" for figure in figures)])
    distances = measured[:, 0]
    clean_variance_gap = np.abs(measured - SEVERITY)[0, 1:].max()
    claims = [
        Claim(
            "On clean images, C1 to C100 are within 0.02 of the poster's.",
            clean_variance_gap <= 0.02,
            f"At most {clean_variance_gap:.3f} off",
        ),
        Claim(
            "The Jensen-Shannon distance rises from level to level.",
            (np.diff(distances) > 0).all(),
            ", ".join(f"{distance:.3f}" for distance in distances),
        ),
    ]
    return Section(
        "CIFAR-10: how severe the transforms are",
        "JS is on the test images' features, with shared bins. Cn is the share of the training pixels' variance in n "
        "principal components.",
        claims,
        rows,
        {"Severity: measured (published)": TextTable(["level", *MEASURES], cells)},
        [_gallery(sets.tests)],
    )


def _by_level(by_test: dict[str, Floats]) -> Floats:
    """Return the accuracies under the transforms, shaped (levels, seeds)."""
    return np.array([by_test[test] for test in TESTS])


def _claims(scores: LearnerScores) -> list[Claim]:
    """Judge what the thesis says of the levels, the learners and the transformed training data."""

    def better(claim: str, first: Floats, second: Floats) -> Claim:
        return Claim(claim, exceeds(first, second), f"By {interval(first - second, signed=True)} points")

    def over_levels(learner: str, clients: int = 10) -> Floats:
        return _by_level(scores[learner, clients, 0]).mean(axis=0)

    def over_learners(share: int) -> Floats:
        return np.mean([_by_level(scores[learner, clients, share]) for learner, clients in PUBLISHED], axis=0)

    plain, augmented = map(over_learners, SHARES)
    return [
        Claim(
            "Every learner's accuracy falls from level to level.",
            all((np.diff(_by_level(by_test).mean(axis=1)) < 0).all() for by_test in scores.values()),
            f"On average: {', '.join(map(percent, plain))}",
        ),
        better(
            "Over all levels, the centralised learner beats IID clients.",
            over_levels("centralised"),
            over_levels("iid"),
        ),
        better("IID clients beat non-IID ones.", over_levels("iid"), over_levels("non-iid")),
        better(
            "Two clients a round cost non-IID clients more than IID ones.",
            over_levels("non-iid") - over_levels("non-iid", clients=2),
            over_levels("iid") - over_levels("iid", clients=2),
        ),
        better(
            "20% of transformed training data helps on transformed images.",
            augmented[1:].mean(axis=0),
            plain[1:].mean(axis=0),
        ),
    ]


def _beside_published(scores: LearnerScores) -> tuple[TextTable, list[Measurement]]:
    """Return a table of accuracies as ``measured (published)``, and the figures in it."""
    rows = []
    cells = []
    for (learner, clients, share), by_test in scores.items():
        name = _name(learner, clients)
        published = PUBLISHED[learner, clients][SHARES.index(share)]
        figures = [
            Measurement(f"{name}, {share}% transformed: {level}", round(theirs / 100, 4), ours.mean())
            for level, theirs, ours in zip(LEVELS, published, _by_level(by_test), strict=True)
        ]
        rows += figures
        cells.append([name, f"{share}%", *map(beside, figures)])
    return TextTable(["learner", "transformed", *LEVELS], cells, names=2), rows


def _drops(scores: LearnerScores) -> TextTable:
    """Tabulate what each shift costs the learners that saw no transformed training data."""
    by_learner = {_name(learner, clients): scores[learner, clients, 0] for learner, clients in PUBLISHED}
    cells = [
        [test, *(percent(by_test[CLEAN] - by_test[test]) for by_test in by_learner.values())]
        for test in usual_shifts(images=True)
    ]
    return TextTable(["shift", *by_learner], cells)


def _findings(outcomes: Outcomes, options: StudyOptions) -> Iterator[Section]:
    yield _severity(options)
    scores = {
        (learner, clients, share): accuracies(outcomes[f"cifar10-{learner}-{clients}-{share}"])
        for learner, clients in PUBLISHED
        for share in SHARES
    }
    table, rows = _beside_published(scores)
    panels = {
        f"{share}% transformed training data": {
            _name(learner, clients): (np.array(LEVELS), _by_level(scores[learner, clients, share]).mean(axis=1))
            for learner, clients in PUBLISHED
        }
        for share in SHARES
    }
    seeds = len(first_of(outcomes).manifest.seeds)
    features = "frozen features of a pretrained ResNet-50" if options.full else ABOUT_FEATURES
    yield Section(
        "CIFAR-10: accuracy under shift",
        f"{counted(seeds, 'seed')}, on {features}. Accuracy is in per cent.",
        _claims(scores),
        rows,
        {"Accuracy: measured (published)": table, "Each learner's drop from its own clean score": _drops(scores)},
        [curve_panels("cifar10", "Accuracy by level", "The models are frozen.", panels, "level")],
    )


PART = StudyPart(_plans, _findings)
