"""How much a fixed, historical set should weigh against a stream of fresh samples."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.ticker import PercentFormatter
from scipy.special import expit

from driftfed._support.arrays import Floats, Ints
from driftfed._support.randomness import generator
from driftfed.api.planning import Plan, plan
from driftfed.errors import counted
from driftfed.models import CNN, Linear
from driftfed.report.curves import plot_line
from driftfed.report.drawing import Drawing, new_figure
from driftfed.report.tables import TextTable
from driftfed.strategies import StreamWeights
from driftfed.strategies.parts.bound import best_weights
from driftfed.streams.arranged import ArrangedStream, Arrangement, Chosen, Source
from driftfed.streams.partitions import deal, find_partition
from driftfed.studies.cifar import ABOUT_FEATURES, feature_source, read_set
from driftfed.studies.reading import accuracy, beside, exceeds, interval, last_notes
from driftfed.studies.study import Claim, Options, Outcomes, Part, Row, Section, Settings, Study

SHARES = (0.05, 0.2, 0.5)  # of the data that is historical
RIVALS = ("fresh", "historical", "uniform")
SWEEP = {0.0: "fresh", 0.2: "share 0.2", 0.5: "share 0.5", 0.8: "share 0.8", 1.0: "historical"}
# For each share: the ratio, the historical weight, and the accuracy of the rivals, the optimised and the sweep's best.
PUBLISHED = {
    "synthetic": (
        (0.094, 0.06, 82.4, 68.1, 82.7, 82.7, 82.9),
        (0.092, 0.2, 84.7, 77.3, 85.5, 85.5, 85.5),
        (0.085, 0.5, 84.2, 84.8, 86.5, 86.5, 86.5),
    ),
    "cifar10": (
        (0.15, 0.12, 59.5, 48.2, 60.7, 61, 63.7),
        (0.15, 0.45, 59.6, 59.8, 61.5, 66.9, 67.7),
        (0.15, 0.95, 52.1, 64.1, 65.1, 68.7, 69.4),
    ),
    "cifar100": (
        (0.284, 0.08, 23.5, 13.5, 24.4, 25.2, 27.8),
        (0.284, 0.32, 22.4, 22.6, 25.3, 28.5, 31.5),
        (0.284, 0.69, 17.5, 29.4, 29.7, 34.4, 34.4),
    ),
}
TRAINING: Settings = {"optimizer": "sgd", "weight_decay": 0.0, "rounds": 1, "local_steps": 1, "batch": 32}
TRAINING |= {"memory_rule": "newest"}
_DIMENSIONS, _SYNTHETIC, _HELD_OUT, _CIFAR_CLIENTS = 20, 200, 3000, 25


def _arrangement(historical: list[Ints], fresh: list[Ints], steps: int, held_out: Ints) -> Arrangement:
    """The historical sets, then the fresh samples step by step, then a third of the rest to validate, then the test."""
    pieces = zip(*(np.array_split(rows, steps) for rows in fresh), strict=True)
    return [
        [Chosen(f"historical {number}", rows, "train") for number, rows in enumerate(historical)],
        *([Chosen(f"fresh {number}", rows, "train") for number, rows in enumerate(step)] for step in pieces),
        *([Chosen("test", rows, "test")] for rows in np.split(held_out, [len(held_out) // 3])),
    ]


def _synthetic(share: float, seeds: int) -> tuple[Source, Callable[[int], Arrangement], int]:
    """Ten historical clients and a fresh one, each with its own logistic model. Each seed has a block of the rows."""
    old, block = round(share * _SYNTHETIC), _SYNTHETIC + _HELD_OUT
    owners = np.resize(np.where(np.arange(_SYNTHETIC) < old, np.arange(_SYNTHETIC) % 10, 10), block)

    def draw(seed: int) -> tuple[Floats, Ints]:
        rng = generator(seed, "synthetic")
        models = rng.normal(size=_DIMENSIONS) + 0.1 * rng.normal(size=(11, _DIMENSIONS))
        x = rng.uniform(-1, 1, (block, _DIMENSIONS)).astype(np.float32)
        return x, (rng.random(block) < expit((x * models[owners]).sum(axis=1))).astype(np.int32)

    def cells(seed: int) -> Arrangement:
        rows = seed * block + np.arange(block)
        return _arrangement(
            [rows[client:old:10] for client in range(10)], [rows[old:_SYNTHETIC]], steps, rows[_SYNTHETIC:]
        )

    x, y = map(np.concatenate, zip(*map(draw, range(seeds)), strict=True))
    steps = _SYNTHETIC - old
    return Source("synthetic", (_DIMENSIONS,), ("0", "1"), y, partial(np.take, x, axis=0), str(share)), cells, steps


def _cifar_cells(source: Source, train: int, share: float, steps: int, seed: int) -> Arrangement:
    rng, partition = generator(seed, "pools"), find_partition("dirichlet:alpha=0.4")
    historical, fresh = (
        deal(
            pool,
            source.y,
            partition.shares(np.bincount(source.y[pool], minlength=len(source.classes)), _CIFAR_CLIENTS, rng),
            rng,
        )
        for pool in np.split(rng.permutation(train), [round(share * train)])
    )
    return _arrangement(historical, fresh, steps, train + generator("held out").permutation(len(source.y) - train))


def _rates(name: str, options: Options) -> tuple[float, ...]:
    usual = (0.03, 0.1, 0.3, 1.0) if name == "synthetic" else (0.03, 0.1, 0.3)
    return options.size((0.1,), usual, tuple(round(10 ** (power / 2), 5) for power in range(-7, -1)))


def _plans(name: str, options: Options) -> dict[str, Plan]:
    seeds, plans = options.count_seeds(2, 10 if name == "synthetic" else 5, 3), dict[str, Plan]()
    settings: Settings = TRAINING | {"seeds": seeds, "model": Linear()}
    if name != "synthetic":
        images, steps = read_set(name, options), options.size(50, 200, 800)
        source = images.source if options.full else feature_source(images, options)
        settings |= {"model": CNN(kernel=5, dense=2048), "device": options.device} if options.full else {}
    for share in SHARES:
        if name == "synthetic":
            source, cells, steps = _synthetic(share, seeds)
        else:
            cells = partial(_cifar_cells, source, images.train, share, steps)
        kinds: Any = (*RIVALS, "optimised")
        strategies = {kind: StreamWeights(kind, horizon=steps) for kind in kinds}
        strategies |= {
            label: StreamWeights(historical_share=p, horizon=steps) for p, label in SWEEP.items() if 0 < p < 1
        }
        stream = ArrangedStream(source, cells)
        plans |= {f"{name}-{share}-{lr}": plan(stream, strategies, lr=lr, **settings) for lr in _rates(name, options)}
    return plans


def _trade_off(name: str, found: dict[tuple[float, str], dict[str, Floats]]) -> Drawing:
    figure = new_figure(3.1)
    measures = {"accuracy": "test accuracy", "effective_samples": "effective samples", "noise": "gradient variance"}
    for axes, (measure, title) in zip(figure.subplots(1, 3), measures.items(), strict=True):
        for position, share in enumerate(SHARES):
            points = {
                label: (own["historical_share"].mean(), own[measure].mean())
                for (other, label), own in found.items()
                if other == share
            }
            weights, heights = np.array(sorted(points.values())).T
            line = plot_line(axes, weights, heights, position)
            axes.plot(*points["optimised"], "*", ms=11, color=line.get_color())
            line.set_label(f"{share:.0%} historical data" if measure == "accuracy" else "")
        axes.set(title=title, xlabel="weight of the historical samples")
    figure.axes[0].yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper left", ncols=3)
    caption = "A star is the bound's minimiser. The variance is the fresh samples' part, in units of one sample's."
    return Drawing(f"trade-off-{name}", "The trade-off", caption, figure)


def _findings(name: str, outcomes: Outcomes, options: Options) -> Iterator[Section]:
    found: dict[tuple[float, str], dict[str, Floats]] = {}
    for share, label in itertools.product(SHARES, {*RIVALS, "optimised", *SWEEP.values()}):
        tried = [outcomes[f"{name}-{share}-{lr}"] for lr in _rates(name, options)]
        last = tried[0].manifest.stream.steps - 1
        chosen = max(tried, key=lambda outcome: accuracy(outcome, strategy=label, step=last - 1).mean())
        notes = last_notes(chosen, label)
        keys = ("historical_share", "effective_samples", "noise", "ratio")
        found[share, label] = {key: np.array([own[key] or 0 for own in notes]) for key in keys}
        found[share, label]["accuracy"] = accuracy(chosen, strategy=label, step=last)
    rows, cells, gaps, claims = [], [], [], []
    for share, (ratio, weight, *published) in zip(SHARES, PUBLISHED[name], strict=True):
        scores = {label: found[share, label]["accuracy"] for label in (*RIVALS, "optimised")}
        scores["best of the sweep"] = max((found[share, label]["accuracy"] for label in SWEEP.values()), key=np.mean)
        own = [
            Row(f"{name}, {share:.0%} historical: {label}", round(theirs / 100, 3), ours.mean())
            for (label, ours), theirs in zip(scores.items(), published, strict=True)
        ]
        chosen_by_bound = [found[share, "optimised"][key].mean() for key in ("ratio", "historical_share")]
        rows += own
        cells.append(
            [f"{share:.0%}", *map("{:.2f} ({:.2f})".format, chosen_by_bound, (ratio, weight)), *map(beside, own)]
        )
        leads = {
            label: interval(scores["optimised"] - other, signed=True)
            for label, other in scores.items()
            if label != "optimised"
        }
        gaps.append([f"{share:.0%}", *leads.values()])
        claims.append(
            Claim(
                f"On {name} with {share:.0%} historical data, the optimised weights beat the other three.",
                all(exceeds(scores["optimised"], scores[label]) for label in RIVALS),
                "They lead by " + ", ".join(f"{lead} ({label})" for label, lead in leads.items()),
            )
        )
    peaks = [max(SWEEP, key=lambda p: found[share, SWEEP[p]]["accuracy"].mean()) for share in SHARES]
    claims.append(
        Claim(
            f"On {name}, the best weighting lies between using only fresh and only historical samples.",
            all(0 < peak < 1 for peak in peaks),
            f"The sweep peaks at historical weights of {', '.join(map(str, peaks))}",
        )
    )
    if name != "synthetic":
        fresh = np.arange(2 * _CIFAR_CLIENTS) >= _CIFAR_CLIENTS
        solved = [
            Row(f"{name}, {share:.0%} historical: weight at the published ratio", weight, p[~fresh].sum())
            for share, (ratio, weight, *_) in zip(SHARES, PUBLISHED[name], strict=True)
            for p in [best_weights(np.where(fresh, 1 - share, share), fresh, ratio)]
        ]
        close = all(abs(row.measured - (row.published or 0)) <= 0.01 for row in solved)
        claim = f"Given the published ratio for {name}, the solver finds the published weights to within 0.01."
        rows, claims = rows + solved, [*claims, Claim(claim, close, ", ".join(map(beside, solved)))]
    manifest = chosen.manifest
    about = "" if name == "synthetic" or options.full else f" on {ABOUT_FEATURES}"
    yield Section(
        name,
        f"{counted(len(manifest.seeds), 'seed')} of the model {manifest.model}{about}, "
        f"with {manifest.stream.rows:,} samples in all. "
        "Each weighting has the rate that does best on the validation samples. Accuracy is in per cent.",
        claims,
        rows,
        {
            f"{name}: measured (published)": TextTable(["historical data", "ratio", "weight", *scores], cells),
            f"{name}: the lead of the optimised weights": TextTable(["historical data", *leads], gaps),
        },
        [_trade_off(name, found)],
    )


STUDY = Study(
    "Federated learning for data streams",
    'Marfoq, Neglia, Kameni and Vidal, "Federated Learning for Data Streams", AISTATS 2023.',
    {name: Part(partial(_plans, name), partial(_findings, name)) for name in PUBLISHED},
)
