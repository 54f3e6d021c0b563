"""Whether soft clusters help when each client lacks only a few of the classes."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.colors import to_rgb

from driftfed._support.arrays import Floats
from driftfed._support.randomness import generator
from driftfed.api.planning import Plan, plan
from driftfed.errors import counted
from driftfed.models import CNN, MLP
from driftfed.report.drawing import COLOURS, Drawing, new_figure
from driftfed.report.tables import TextTable
from driftfed.store.outcome import Outcome
from driftfed.strategies.kmeans import k_means
from driftfed.streams.partitions import partitioned
from driftfed.studies.cifar import ABOUT_FEATURES, feature_source, read_set
from driftfed.studies.reading import exceeds, first_of, interval, last_notes, percent, values
from driftfed.studies.study import Claim, Measurement, Outcomes, Section, Settings, Study, StudyOptions, StudyPart

CLIENTS = 20
# This is GMCFL's published accuracy, by data set and per cent of classes dropped.
SKEWS: dict[str, dict[int, float | None]] = {
    "mnist": {10: 0.8921, 80: None},
    "cifar100": {2: 0.8524, 5: 0.8015, 10: 0.7889},
}
STRATEGIES = ("gmcfl", "gmcfl-personalised", "fedavg", "k-means", "fl-hc", "lg-fedavg", "fednova")
# Each pair is a reading of the paper, and a rival that it is claimed to beat.
_CONTESTS = (("gmcfl", "fedavg"), ("gmcfl-personalised", "fedavg"), ("gmcfl", "k-means"))
_HARD_CLUSTERS = 4


def _uses_features(name: str, options: StudyOptions) -> bool:
    return name != "mnist" and not options.full


def _plans(name: str, options: StudyOptions) -> dict[str, Plan]:
    """Plan all strategies at each skew of one data set."""
    images = read_set(name, options)
    source = feature_source(images, options) if _uses_features(name, options) else images.source
    rounds = options.size(4, 20, 100)
    settings: Settings = {"optimizer": "sgd", "lr": 0.05, "weight_decay": 0.0, "rounds": rounds, "epochs": 1}
    settings |= {"model": CNN(), "device": options.device} if options.full else {"model": MLP(64)}
    strategies = {label: label for label in STRATEGIES}
    for label in ("fl-hc", "lg-fedavg"):
        strategies[label] = f"{label}:warm_rounds={rounds // 2}"
    plans = {}
    for skew in SKEWS[name]:
        stream = partitioned(source, images.train, f"drop:share={skew / 100}", CLIENTS)
        plans[f"{name}-{skew}"] = plan(stream, strategies, seeds=options.count_seeds(2, 5), **settings)
    return plans


def _draw_clusters(name: str, runs: dict[int, Outcome]) -> Drawing:
    """Draw the first seed's soft clusters beside hard ones, in a row for each skew."""
    figure = new_figure(2.9 * len(runs))
    colours = np.array([to_rgb(colour) for colour in COLOURS])
    for (left, right), (skew, outcome) in zip(figure.subplots(len(runs), 2, squeeze=False), runs.items(), strict=True):
        notes = last_notes(outcome, "gmcfl")[0]
        points = notes["scores"]
        soft = notes["memberships"]
        hard = k_means(points, _HARD_CLUSTERS, generator("figure"))
        left.scatter(*points.T, c=(soft @ colours[: soft.shape[1]]).clip(0, 1), s=50)
        right.scatter(*points.T, c=colours[hard], s=50)
        left.set_title(f"{skew}% dropped, soft: the top membership averages {soft.max(axis=1).mean():.2f}")
        right.set_title("hard, by K-means")
    caption = (
        "Each point is a client's last update, on the first two principal axes. Soft memberships blend the colours."
    )
    return Drawing(f"clusters-{name}", "Soft and hard clusters of the clients' models", caption, figure)


def _table(name: str, scores: dict[tuple[int, str], Floats]) -> TextTable:
    """Tabulate each strategy's accuracy and its lead over FedAvg, above the published accuracy."""

    def cell(skew: int, label: str) -> str:
        lead = scores[skew, label] - scores[skew, "fedavg"]
        return f"{percent(scores[skew, label], 2)} ({interval(lead, signed=True)})"

    cells = [[label, *(cell(skew, label) for skew in SKEWS[name])] for label in STRATEGIES]
    cells.append(["GMCFL, published", *(percent(share, 2) if share else "" for share in SKEWS[name].values())])
    return TextTable(["strategy", *(f"{skew}% dropped" for skew in SKEWS[name])], cells)


def _findings(name: str, outcomes: Outcomes, options: StudyOptions) -> Iterator[Section]:
    runs = dict(zip(SKEWS[name], outcomes.values(), strict=True))
    scores = {(skew, label): values(outcome, label) for skew, outcome in runs.items() for label in STRATEGIES}
    claims = [
        Claim(
            f"On {name} with {skew}% dropped, {reading} beats {rival}.",
            exceeds(scores[skew, reading], scores[skew, rival]),
            f"It leads by {interval(scores[skew, reading] - scores[skew, rival], signed=True)} points",
        )
        for skew in runs
        for reading, rival in _CONTESTS
    ]
    rows = []
    for (skew, label), by_seed in scores.items():
        published = SKEWS[name][skew] if label == "gmcfl" else None
        rows.append(Measurement(f"{name}, {skew}% dropped: {label}", published, by_seed.mean()))
    manifest = first_of(outcomes).manifest
    on_features = f" on {ABOUT_FEATURES}" if _uses_features(name, options) else ""
    yield Section(
        name,
        f"{counted(len(manifest.seeds), 'seed')} of {CLIENTS} clients and {manifest.training.rounds} rounds, "
        f"with the model {manifest.model}{on_features} and {manifest.stream.rows:,} images. "
        "Each client is tested on the classes that it has.",
        claims,
        rows,
        {f"{name}: accuracy (against fedavg)": _table(name, scores)},
        [_draw_clusters(name, runs)],
    )


STUDY = Study(
    "Soft clusters under slight label skew",
    "Pei and Li's paper on GMCFL, ICLR 2023 Tiny Papers. It leaves much open, so this is an interpretation.",
    {name: StudyPart(partial(_plans, name), partial(_findings, name)) for name in SKEWS},
)
