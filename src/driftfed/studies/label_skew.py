"""Whether soft clusters help when each client lacks only a few of the classes."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.colors import to_rgb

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
from driftfed.studies.reading import exceeds, interval, last_notes, percent, values
from driftfed.studies.study import Claim, Options, Outcomes, Part, Row, Section, Settings, Study

CLIENTS = 20
# By data set and per cent of classes dropped: GMCFL's published accuracy.
SKEWS: dict[str, dict[int, float | None]] = {
    "mnist": {10: 0.8921, 80: None},
    "cifar100": {2: 0.8524, 5: 0.8015, 10: 0.7889},
}
READINGS = ("gmcfl", "gmcfl-personalised")
RIVALS = ("fedavg", "k-means", "fl-hc", "lg-fedavg", "fednova")


def _plans(name: str, options: Options) -> dict[str, Plan]:
    images, rounds = read_set(name, options), options.size(4, 20, 100)
    source = images.source if options.full or name == "mnist" else feature_source(images, options)
    settings: Settings = {"optimizer": "sgd", "lr": 0.05, "weight_decay": 0.0, "rounds": rounds, "epochs": 1}
    settings |= {"model": CNN(), "device": options.device} if options.full else {"model": MLP(64)}
    warm = {label: f"{label}:warm_rounds={rounds // 2}" for label in ("fl-hc", "lg-fedavg")}
    strategies, seeds = {label: label for label in READINGS + RIVALS} | warm, options.count_seeds(2, 5)
    return {
        f"{name}-{skew}": plan(
            partitioned(source, images.train, f"drop:share={skew / 100}", CLIENTS), strategies, seeds=seeds, **settings
        )
        for skew in SKEWS[name]
    }


def _clusters(name: str, runs: dict[int, Outcome]) -> Drawing:
    figure, colours = new_figure(2.9 * len(runs)), np.array([to_rgb(colour) for colour in COLOURS])
    for (left, right), (skew, outcome) in zip(figure.subplots(len(runs), 2, squeeze=False), runs.items(), strict=True):
        notes = last_notes(outcome, "gmcfl")[0]
        soft, hard = notes["memberships"], k_means(notes["scores"], 4, generator("figure"))
        left.scatter(*notes["scores"].T, c=(soft @ colours[: soft.shape[1]]).clip(0, 1), s=50)
        right.scatter(*notes["scores"].T, c=colours[hard], s=50)
        left.set_title(f"{skew}% dropped, soft: the top membership averages {soft.max(axis=1).mean():.2f}")
        right.set_title("hard, by K-means")
    caption = (
        "Each point is a client's last update, on the first two principal axes. Soft memberships blend the colours."
    )
    return Drawing(f"clusters-{name}", "Soft and hard clusters of the clients' models", caption, figure)


def _findings(name: str, outcomes: Outcomes, options: Options) -> Iterator[Section]:
    runs = dict(zip(SKEWS[name], outcomes.values(), strict=True))
    scores = {(skew, label): values(outcome, label) for skew, outcome in runs.items() for label in READINGS + RIVALS}
    claims = [
        Claim(
            f"On {name} with {skew}% dropped, {reading} beats {rival}.",
            exceeds(scores[skew, reading], scores[skew, rival]),
            f"It leads by {interval(scores[skew, reading] - scores[skew, rival], signed=True)} points",
        )
        for skew in runs
        for reading, rival in zip(READINGS * 2, ("fedavg", "fedavg", "k-means"), strict=False)
    ]
    rows = [
        Row(f"{name}, {skew}% dropped: {label}", SKEWS[name][skew] if label == "gmcfl" else None, own.mean())
        for (skew, label), own in scores.items()
    ]
    cells = [
        [
            label,
            *(
                f"{percent(scores[s, label], 2)} ({interval(scores[s, label] - scores[s, 'fedavg'], True)})"
                for s in runs
            ),
        ]
        for label in READINGS + RIVALS
    ]
    cells.append(["GMCFL, published", *(percent(share, 2) if share else "" for share in SKEWS[name].values())])
    manifest = next(iter(runs.values())).manifest
    about = f" on {ABOUT_FEATURES}" * (name != "mnist" and not options.full)
    yield Section(
        name,
        f"{counted(len(manifest.seeds), 'seed')} of {CLIENTS} clients and {manifest.training.rounds} rounds, "
        f"with the model {manifest.model}{about} and {manifest.stream.rows:,} images. "
        "Each client is tested on the classes that it has.",
        claims,
        rows,
        {f"{name}: accuracy (against fedavg)": TextTable(["strategy", *(f"{skew}% dropped" for skew in runs)], cells)},
        [_clusters(name, runs)],
    )


STUDY = Study(
    "Soft clusters under slight label skew",
    "Pei and Li's paper on GMCFL, ICLR 2023 Tiny Papers. It leaves much open, so this is an interpretation.",
    {name: Part(partial(_plans, name), partial(_findings, name)) for name in SKEWS},
)
