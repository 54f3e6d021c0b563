"""CIFAR-10 under ever stronger transforms."""

from collections.abc import Iterator

import numpy as np

from driftfed._support.arrays import Floats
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
from driftfed.studies.reading import beside, curve_panels, exceeds, interval, percent
from driftfed.studies.study import Claim, Options, Outcomes, Part, Row, Section, Settings

TESTS = [CLEAN, *(f"P(x): {level}" for level in LEVELS[1:])]
SHARES = (0, 20)  # of transformed training data, in per cent
# By learner and clients in a round: accuracy in per cent at each level, for each of those shares.
PUBLISHED = {
    ("centralised", 10): ((84.02, 69.94, 44.57, 28.58, 18.94), (83.8, 72.79, 51, 30.16, 19.4)),
    ("iid", 10): ((82.2, 67.49, 42.89, 26.47, 17.16), (82.05, 69.61, 46.74, 29.09, 16.94)),
    ("non-iid", 10): ((79.81, 66.05, 43.18, 26.51, 16.3), (81.33, 69.02, 45.31, 28.39, 16.76)),
    ("iid", 2): ((81.7, 66.5, 41.76, 25.38, 16.55), (81.59, 67.43, 44.25, 26.96, 16.68)),
    ("non-iid", 2): ((74.24, 57.83, 34.51, 21.85, 15.14), (73.81, 58.91, 37.88, 22.61, 15.38)),
}
MEASURES = ("JS", "C1", "C2", "C3", "C10", "C100")
SEVERITY = (
    (0, 0.29, 0.4, 0.47, 0.65, 0.9),
    (0.06, 0.42, 0.52, 0.58, 0.73, 0.92),
    (0.14, 0.65, 0.71, 0.75, 0.84, 0.95),
    (0.17, 0.7, 0.76, 0.8, 0.88, 0.98),
    (0.19, 0.6, 0.66, 0.7, 0.78, 0.91),
)


def _name(learner: str, clients: int) -> str:
    return learner if learner == "centralised" else f"{learner}, {clients} a round"


def _backbone(options: Options) -> ResNet:
    return options.size(BACKBONE, BACKBONE, ResNet(50, frozen=True))


def _samples(options: Options) -> tuple[tuple[str, ...], Samples, dict[str, Samples]]:
    images = read_set("cifar10", options)
    both = np.split(np.arange(len(images.y)), [images.train])
    limits = options.size((2000, 500), (20_000, 5000), (50_000, 10_000))
    train, test = (
        (images.take(rows).reshape(-1, *images.shape), images.y[rows])
        for rows in (generator("subset").permutation(own)[:limit] for own, limit in zip(both, limits, strict=True))
    )
    shifted = {name: shift(*test, generator("shift", name)) for name, shift in usual_shifts(images=True).items()}
    return images.classes, train, {CLEAN: test} | shifted


def _plans(options: Options) -> dict[str, Plan]:
    classes, train, tests = _samples(options)
    copies = [train, transformed("train", *train, generator("training"))]
    bench = Bench.of(
        "cifar10",
        classes,
        [(features_of(x, options, _backbone(options)), y) for x, y in copies],
        {name: (features_of(x, options, _backbone(options)), y) for name, (x, y) in tests.items()},
    )
    head: Settings = {"model": MLP(1024, 512), "lr": 2e-5} if options.full else {"model": MLP(128), "lr": 2e-4}
    shared: Settings = head | {"weight_decay": 0.0, "batch": 64, "seeds": options.count_seeds(2, 3)}
    plans = {}
    for learner, clients in PUBLISHED:
        federated = {"rounds": 20, "epochs": 5, "participation": clients / 10, "restart_optimizer": True}
        own: Settings = {"rounds": 1, "epochs": 40} if learner == "centralised" else federated
        for share in SHARES:
            plans[f"cifar10-{learner}-{clients}-{share}"] = bench.plan(learner, altered=share / 100, **shared, **own)
    return plans


def _gallery(tests: dict[str, Samples]) -> Drawing:
    figure = new_figure(3.4)
    for axes, level, test in zip(figure.subplots(len(LEVELS)), LEVELS, TESTS, strict=True):
        axes.imshow(np.hstack(list(tests[test][0][:12].transpose(0, 2, 3, 1))))
        axes.set(xticks=[], yticks=[])
        axes.set_ylabel(level, rotation=0, ha="right", va="center")
    return Drawing("levels", "The five levels", "The same twelve test images (Krizhevsky 2009).", figure)


def _severity(options: Options) -> Section:
    _, train, tests = _samples(options)
    features = [features_of(tests[test][0], options, _backbone(options)) for test in TESTS]
    measured = np.array(
        [
            [jensen_shannon_distance(features[0], own), *cumulative_variance(x).values()]
            for level, own in zip(LEVELS, features, strict=True)
            for x, _ in [transformed(level, *train, generator("severity"))]
        ]
    )
    rows = [
        [Row(f"{level}: {name}", *pair) for name, *pair in zip(MEASURES, theirs, ours, strict=True)]
        for level, theirs, ours in zip(LEVELS, SEVERITY, measured.tolist(), strict=True)
    ]
    gaps = np.abs(measured - SEVERITY)[:, 1:].max(axis=1)
    claims = [
        Claim(
            "On clean images, C1 to C100 are within 0.02 of the poster's.",
            gaps[0] <= 0.02,
            f"At most {gaps[0]:.3f} off",
        ),
        Claim(
            "The Jensen-Shannon distance rises from level to level.",
            (np.diff(measured[:, 0]) > 0).all(),
            ", ".join(f"{distance:.3f}" for distance in measured[:, 0]),
        ),
    ]
    cells = [
        [level, *(f"{row.measured:.2f} ({row.published:.2f})" for row in own)]
        for level, own in zip(LEVELS, rows, strict=True)
    ]
    return Section(
        "CIFAR-10: how severe the transforms are",
        "JS is on the test images' features, with shared bins. Cn is the share of the training pixels' variance in n "
        "principal components.",
        claims,
        [row for own in rows for row in own],
        {"Severity: measured (published)": TextTable(["level", *MEASURES], cells)},
        [_gallery(tests)],
    )


def _findings(outcomes: Outcomes, options: Options) -> Iterator[Section]:
    yield _severity(options)
    found = {
        (*key, share): accuracies(outcomes["cifar10-{}-{}-{}".format(*key, share)])
        for key in PUBLISHED
        for share in SHARES
    }
    table = {key: np.array([own[test] for test in TESTS]) for key, own in found.items()}  # levels by seeds

    def better(claim: str, first: Floats, second: Floats) -> Claim:
        return Claim(claim, exceeds(first, second), f"By {interval(first - second, signed=True)} points")

    def overall(learner: str, clients: int = 10) -> Floats:
        return table[learner, clients, 0].mean(axis=0)

    plain, mixed = (np.mean([table[*key, share] for key in PUBLISHED], axis=0) for share in SHARES)
    claims = [
        Claim(
            "Every learner's accuracy falls from level to level.",
            all((np.diff(own.mean(axis=1)) < 0).all() for own in table.values()),
            f"On average: {', '.join(map(percent, plain))}",
        ),
        better("Over all levels, the centralised learner beats IID clients.", overall("centralised"), overall("iid")),
        better("IID clients beat non-IID ones.", overall("iid"), overall("non-iid")),
        better(
            "Two clients a round cost non-IID clients more than IID ones.",
            overall("non-iid") - overall("non-iid", 2),
            overall("iid") - overall("iid", 2),
        ),
        better(
            "20% of transformed training data helps on transformed images.",
            mixed[1:].mean(axis=0),
            plain[1:].mean(axis=0),
        ),
    ]
    rows = {
        (_name(*key), f"{share}%"): [
            Row(f"{_name(*key)}, {share}% transformed: {level}", round(theirs / 100, 4), ours.mean())
            for level, theirs, ours in zip(LEVELS, published, table[*key, share], strict=True)
        ]
        for key in PUBLISHED
        for share, published in zip(SHARES, PUBLISHED[key], strict=True)
    }
    clean = {_name(*key): found[*key, 0] for key in PUBLISHED}
    drops = [[test, *(percent(own[CLEAN] - own[test]) for own in clean.values())] for test in usual_shifts(images=True)]
    panels = {
        f"{share}% transformed training data": {
            _name(*key): (np.array(LEVELS), table[*key, share].mean(axis=1)) for key in PUBLISHED
        }
        for share in SHARES
    }
    features = "frozen features of a pretrained ResNet-50" if options.full else ABOUT_FEATURES
    yield Section(
        "CIFAR-10: accuracy under shift",
        f"{counted(plain.shape[1], 'seed')}, on {features}. Accuracy is in per cent.",
        claims,
        [row for own in rows.values() for row in own],
        {
            "Accuracy: measured (published)": TextTable(
                ["learner", "transformed", *LEVELS], [[*key, *map(beside, own)] for key, own in rows.items()], names=2
            ),
            "Each learner's drop from its own clean score": TextTable(["shift", *clean], drops),
        },
        [curve_panels("cifar10", "Accuracy by level", "The models are frozen.", panels, "level")],
    )


PART = Part(_plans, _findings)
