"""The paper's table, with the published figures beside the measured ones."""

from collections.abc import Iterator

import numpy as np

from driftfed.api.planning import Plan, plan
from driftfed.errors import counted, listing
from driftfed.metrics.by_seed import METRICS
from driftfed.report.numbers import written
from driftfed.report.tables import TextTable
from driftfed.scenarios import Scenario
from driftfed.scenarios.feddrift import sea_4
from driftfed.studies.feddrift import figures
from driftfed.studies.feddrift.published import NAMES, PUBLISHED
from driftfed.studies.reading import beside, exceeds, percent, values
from driftfed.studies.study import Claim, Options, Outcomes, Part, Row, Section, Settings

SCENARIOS = ("sine-2", "circle-2", "sea-2", "sea-4")
MAIN = ("fedavg", "window", "feddrift-eager", "feddrift", "oracle")
_ON_THE_FILES = ("fedavg", "aue-pc", "window:steps=2", "decay-linear", "decay-exponential")
STABLE = "accuracy_stable"
_MULTIPLE = ("feddrift", "oracle", "ifca", "cfl")  # how the names begin of those that give clients different models


def labels_of(outcomes: Outcomes) -> list[str]:
    return [spec.label for spec in next(iter(outcomes.values())).manifest.strategies]


def beside_published(outcomes: Outcomes, metric: str = STABLE) -> tuple[TextTable, list[Row]]:
    """A table of ``measured (published)``, and its rows."""
    rows = {
        (label, name): Row(f"{name}: {NAMES[label]}", PUBLISHED[label, name][0], values(outcome, label, metric).mean())
        for name, outcome in outcomes.items()
        for label in labels_of(outcomes)
    }
    cells = [[NAMES[label], label, *(beside(rows[label, name]) for name in outcomes)] for label in labels_of(outcomes)]
    return TextTable(["in the paper", "strategy", *outcomes], cells, names=2), list(rows.values())


def _with_drift(outcomes: Outcomes) -> tuple[TextTable, list[Row]]:
    labels = labels_of(outcomes)
    means = {(label, name): values(outcome, label).mean() for name, outcome in outcomes.items() for label in labels}
    cells = [[label, *(percent(means[label, name]) for name in outcomes)] for label in labels]
    rows = [
        Row(f"{name}: {NAMES[label]}, with the cells of drift", None, mean) for (label, name), mean in means.items()
    ]
    return TextTable(["strategy", *outcomes], cells), rows


def _costs(outcomes: Outcomes) -> TextTable:
    def mean(label: str, metric: str) -> float:
        return float(np.mean([values(outcome, label, metric) for outcome in outcomes.values()]))

    cells = [
        [label, written(mean(label, "models"), METRICS["models"])]
        + [f"{mean(label, metric) / mean('fedavg', metric):.2f}" for metric in ("updates", "bytes")]
        for label in labels_of(outcomes)
    ]
    return TextTable(["strategy", "models at the end", "updates, against fedavg", "bytes, against fedavg"], cells)


def _near_oracle(outcomes: Outcomes, points: float) -> Claim:
    gaps = {name: (values(o, "oracle", STABLE) - values(o, "feddrift", STABLE)).mean() for name, o in outcomes.items()}
    behind = ", ".join(f"{name} {percent(gap)}" for name, gap in gaps.items())
    claim = f"FedDrift is within {points} points of the oracle on {listing(outcomes)}."
    return Claim(claim, max(gaps.values()) <= points / 100, f"It is behind by: {behind}")


def _beats_one_model(outcomes: Outcomes) -> Iterator[Claim]:
    rivals = [label for label in labels_of(outcomes) if not label.startswith(_MULTIPLE) and label in NAMES]
    for name, outcome in outcomes.items():
        own, rival = values(outcome, "feddrift", STABLE), max(rivals, key=lambda r: values(outcome, r, STABLE).mean())
        theirs = values(outcome, rival, STABLE)
        evidence = f"{percent(own)}, against {percent(theirs)} for {rival}"
        yield Claim(f"On {name}, FedDrift beats every single model and ensemble.", exceeds(own, theirs), evidence)


def _needs_merging(outcomes: Outcomes, name: str) -> Claim:
    own, eager = (values(outcomes[name], label, STABLE) for label in ("feddrift", "feddrift-eager"))
    claim = f"On {name}, where two concepts appear at once, FedDrift beats FedDrift-Eager."
    return Claim(claim, exceeds(own, eager), f"{percent(own)}, against {percent(eager)}")


def _section(title: str, outcomes: Outcomes, claims: list[Claim], suffix: str, drawn: list[str]) -> Section:
    manifest = next(iter(outcomes.values())).manifest
    (stable, rows), (overall, more) = beside_published(outcomes), _with_drift(outcomes)
    text = f"{counted(len(manifest.seeds), 'seed')}, with {counted(manifest.training.rounds, 'round')} a step. "
    tables = {"Without the cells of drift{}: measured (published)": stable, "With the cells of drift{}": overall}
    return Section(
        title,
        text + "The paper has 5 trials with 100 rounds. Accuracy is in per cent.",
        claims,
        rows + more,
        {name.format(suffix): table for name, table in (tables | {"Costs{}": _costs(outcomes)}).items()},
        [figures.over_time(outcomes, MAIN), *(figures.clustering(outcomes[name]) for name in drawn)],
    )


def _small_plans(options: Options) -> dict[str, Plan]:
    settings: Settings = {"seeds": options.count_seeds(2, 5), "rounds": options.size(10, 100)}
    return {name: plan(name, list(NAMES), **settings) for name in SCENARIOS}


def _small_findings(outcomes: Outcomes, _: Options) -> Iterator[Section]:
    apart = [
        f"{label} on {name} ({percent(own)} against {percent(mean)})"
        for name, outcome in outcomes.items()
        for label in NAMES
        for own, (mean, deviation) in [(values(outcome, label, STABLE).mean(), PUBLISHED[label, name])]
        if abs(own - mean) > max(0.02, 2 * deviation)
    ]
    total = len(NAMES) * len(outcomes)
    claims = [
        Claim(
            "Every figure is within 2 points or 2 published deviations of the paper's.",
            not apart,
            f"{total - len(apart)} of the {total} are" + f". Not so: {listing(apart, 8)}" * bool(apart),
        ),
        _near_oracle(outcomes, 1.2),
        *_beats_one_model(outcomes),
        _needs_merging(outcomes, "sea-4"),
    ]
    yield _section("The four small scenarios", outcomes, claims, "", ["sine-2", "sea-4"])
    text = "Why a server that watches only the mean is slow to see a staggered drift, and what accuracy costs."
    yield Section(
        "Views and costs", text, drawings=[figures.views(outcomes["sine-2"]), figures.against_bytes(outcomes)]
    )


def _sea_plans(options: Options) -> dict[str, Plan]:
    settings: Settings = {"seeds": options.count_seeds(2, 5), "rounds": options.size(10, 100)}
    return {"sea-4-files": plan(Scenario(**sea_4((8.0, 9.0, 7.0, 9.0))._asdict()), _ON_THE_FILES, **settings)}


def _sea_findings(outcomes: Outcomes, _: Options) -> Iterator[Section]:
    table, rows = beside_published({"sea-4": outcomes["sea-4-files"]})
    widest = max(abs(row.measured - (row.published or 0)) for row in rows)
    yield Section(
        "SEA-4 as the authors' files have it",
        "Their thresholds are 8, 9, 7 and 9, where the paper says 9, 8, 7 and 9.5.",
        [
            Claim(
                "With those, these rows are within 2 points of the paper's.",
                widest <= 0.02,
                f"At most {percent(widest)} off",
            )
        ],
        [row._replace(name=f"{row.name}, on the authors' thresholds") for row in rows],
        {"On the authors' thresholds: measured (published)": table},
    )


def _mnist_plans(options: Options) -> dict[str, Plan]:
    settings: Settings = options.size({"rounds": 1, "local_steps": 10}, {"rounds": 2}, {})
    strategies, seeds = list(NAMES) if options.full else MAIN, options.count_seeds(1, 3, 5)
    scenarios = [Scenario.named(name, options.data) for name in ("mnist-2", "mnist-4")]
    return {
        each.schema.name: plan(each, strategies, seeds=seeds, device=options.device, **settings) for each in scenarios
    }


def _mnist_findings(outcomes: Outcomes, _: Options) -> Iterator[Section]:
    models = values(outcomes["mnist-4"], "feddrift", "models")
    claims = [
        _near_oracle(outcomes, 1.5),
        Claim(
            "FedDrift ends mnist-4 with one model for each concept in most seeds.",
            bool(np.mean(models == 4) > 0.5),
            f"Its models, by seed: {listing(models.astype(int))}",
        ),
        *_beats_one_model(outcomes),
        _needs_merging(outcomes, "mnist-4"),
    ]
    yield _section("MNIST", outcomes, claims, " on MNIST", ["mnist-4"])


SEA_FILES = Part(_sea_plans, _sea_findings)
SMALL, MNIST = Part(_small_plans, _small_findings), Part(_mnist_plans, _mnist_findings)
