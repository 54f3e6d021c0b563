"""The paper's table, with the published figures beside the measured ones."""

from collections.abc import Iterator

import numpy as np

from driftfed._support.arrays import Floats
from driftfed.api.planning import Plan, plan
from driftfed.errors import counted, listing
from driftfed.metrics.catalogue import COST_METRICS
from driftfed.report.numbers import written
from driftfed.report.tables import TextTable
from driftfed.scenarios import Scenario
from driftfed.scenarios.feddrift import sea_4
from driftfed.store.outcome import Outcome
from driftfed.studies.feddrift import figures
from driftfed.studies.feddrift.published import NAMES, PUBLISHED
from driftfed.studies.reading import beside, exceeds, first_of, labels_of, mean_over_scenarios, percent, values
from driftfed.studies.study import Claim, Measurement, Outcomes, Section, Settings, StudyOptions, StudyPart

SCENARIOS = ("sine-2", "circle-2", "sea-2", "sea-4")
MAIN = ("fedavg", "window", "feddrift-eager", "feddrift", "oracle")
STABLE = "accuracy_stable"

# The authors' data files for SEA-4 have these thresholds, on which these strategies are run again.
_FILE_THRESHOLDS = (8.0, 9.0, 7.0, 9.0)
_RUN_ON_THE_FILES = ("fedavg", "aue-pc", "window:steps=2", "decay-linear", "decay-exponential")
# The names of the strategies that give clients different models begin with these.
_CLUSTERING_PREFIXES = ("feddrift", "oracle", "ifca", "cfl")


def _stable(outcome: Outcome, label: str) -> Floats:
    """Return each seed's accuracy without the cells of drift, which is the paper's metric."""
    return values(outcome, label, STABLE)


def beside_published(outcomes: Outcomes, metric: str = STABLE) -> tuple[TextTable, list[Measurement]]:
    """Return a table of ``measured (published)``, and the figures in it."""
    labels = labels_of(first_of(outcomes))
    rows = {}
    for name, outcome in outcomes.items():
        for label in labels:
            measured = values(outcome, label, metric).mean()
            rows[label, name] = Measurement(f"{name}: {NAMES[label]}", PUBLISHED[label, name].mean, measured)
    cells = [[NAMES[label], label, *(beside(rows[label, name]) for name in outcomes)] for label in labels]
    return TextTable(["in the paper", "strategy", *outcomes], cells, names=2), list(rows.values())


def _with_drift(outcomes: Outcomes) -> tuple[TextTable, list[Measurement]]:
    """Return a table of the accuracy over all cells, and the figures in it."""
    labels = labels_of(first_of(outcomes))
    means = {(label, name): values(outcome, label).mean() for name, outcome in outcomes.items() for label in labels}
    cells = [[label, *(percent(means[label, name]) for name in outcomes)] for label in labels]
    rows = [
        Measurement(f"{name}: {NAMES[label]}, with the cells of drift", None, mean)
        for (label, name), mean in means.items()
    ]
    return TextTable(["strategy", *outcomes], cells), rows


def _costs(outcomes: Outcomes) -> TextTable:
    """Tabulate each strategy's models, and its updates and bytes as multiples of FedAvg's."""

    def against_fedavg(label: str, metric: str) -> str:
        ratio = mean_over_scenarios(outcomes, label, metric) / mean_over_scenarios(outcomes, "fedavg", metric)
        return f"{ratio:.2f}"

    cells = []
    for label in labels_of(first_of(outcomes)):
        models = written(mean_over_scenarios(outcomes, label, "models"), COST_METRICS["models"])
        cells.append([label, models, against_fedavg(label, "updates"), against_fedavg(label, "bytes")])
    return TextTable(["strategy", "models at the end", "updates, against fedavg", "bytes, against fedavg"], cells)


def _near_published(outcomes: Outcomes) -> Claim:
    misses = []
    for name, outcome in outcomes.items():
        for label in NAMES:
            measured = _stable(outcome, label).mean()
            published = PUBLISHED[label, name]
            if abs(measured - published.mean) > max(0.02, 2 * published.deviation):
                misses.append(f"{label} on {name} ({percent(measured)} against {percent(published.mean)})")
    total = len(NAMES) * len(outcomes)
    evidence = f"{total - len(misses)} of the {total} are"
    if misses:
        evidence += f". Not so: {listing(misses, 8)}"
    return Claim("Every figure is within 2 points or 2 published deviations of the paper's.", not misses, evidence)


def _near_oracle(outcomes: Outcomes, points: float) -> Claim:
    gaps = {
        name: (_stable(outcome, "oracle") - _stable(outcome, "feddrift")).mean() for name, outcome in outcomes.items()
    }
    behind = ", ".join(f"{name} {percent(gap)}" for name, gap in gaps.items())
    claim = f"FedDrift is within {points} points of the oracle on {listing(outcomes)}."
    return Claim(claim, max(gaps.values()) <= points / 100, f"It is behind by: {behind}")


def _beats_one_model(name: str, outcome: Outcome) -> Claim:
    rivals = [label for label in labels_of(outcome) if label in NAMES and not label.startswith(_CLUSTERING_PREFIXES)]
    best_rival = max(rivals, key=lambda label: _stable(outcome, label).mean())
    feddrift = _stable(outcome, "feddrift")
    rival = _stable(outcome, best_rival)
    evidence = f"{percent(feddrift)}, against {percent(rival)} for {best_rival}"
    return Claim(f"On {name}, FedDrift beats every single model and ensemble.", exceeds(feddrift, rival), evidence)


def _needs_merging(outcomes: Outcomes, name: str) -> Claim:
    feddrift = _stable(outcomes[name], "feddrift")
    eager = _stable(outcomes[name], "feddrift-eager")
    claim = f"On {name}, where two concepts appear at once, FedDrift beats FedDrift-Eager."
    return Claim(claim, exceeds(feddrift, eager), f"{percent(feddrift)}, against {percent(eager)}")


def _section(title: str, outcomes: Outcomes, claims: list[Claim], suffix: str, drawn: list[str]) -> Section:
    """Report on some scenarios. ``suffix`` goes in the tables' titles, and the ``drawn`` get a map of their models."""
    manifest = first_of(outcomes).manifest
    stable_table, stable_rows = beside_published(outcomes)
    overall_table, overall_rows = _with_drift(outcomes)
    return Section(
        title,
        f"{counted(len(manifest.seeds), 'seed')}, with {counted(manifest.training.rounds, 'round')} a step. "
        "The paper has 5 trials with 100 rounds. Accuracy is in per cent.",
        claims,
        stable_rows + overall_rows,
        {
            f"Without the cells of drift{suffix}: measured (published)": stable_table,
            f"With the cells of drift{suffix}": overall_table,
            f"Costs{suffix}": _costs(outcomes),
        },
        [figures.over_time(outcomes, MAIN), *(figures.clustering(outcomes[name]) for name in drawn)],
    )


def _small_settings(options: StudyOptions) -> Settings:
    return {"seeds": options.count_seeds(2, 5), "rounds": options.size(10, 100)}


def _small_plans(options: StudyOptions) -> dict[str, Plan]:
    return {name: plan(name, list(NAMES), **_small_settings(options)) for name in SCENARIOS}


def _small_findings(outcomes: Outcomes, _: StudyOptions) -> Iterator[Section]:
    claims = [
        _near_published(outcomes),
        _near_oracle(outcomes, points=1.2),
        *(_beats_one_model(name, outcome) for name, outcome in outcomes.items()),
        _needs_merging(outcomes, "sea-4"),
    ]
    yield _section("The four small scenarios", outcomes, claims, suffix="", drawn=["sine-2", "sea-4"])
    yield Section(
        "Views and costs",
        "Why a server that watches only the mean is slow to see a staggered drift, and what accuracy costs.",
        drawings=[figures.views(outcomes["sine-2"]), figures.against_bytes(outcomes)],
    )


def _sea_plans(options: StudyOptions) -> dict[str, Plan]:
    scenario = Scenario(**sea_4(_FILE_THRESHOLDS)._asdict())
    return {"sea-4-files": plan(scenario, _RUN_ON_THE_FILES, **_small_settings(options))}


def _sea_findings(outcomes: Outcomes, _: StudyOptions) -> Iterator[Section]:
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


def _mnist_plans(options: StudyOptions) -> dict[str, Plan]:
    settings: Settings = options.size({"rounds": 1, "local_steps": 10}, {"rounds": 2}, {})
    strategies = list(NAMES) if options.full else MAIN
    seeds = options.count_seeds(1, 3, 5)
    scenarios = [Scenario.named(name, options.data) for name in ("mnist-2", "mnist-4")]
    return {
        scenario.schema.name: plan(scenario, strategies, seeds=seeds, device=options.device, **settings)
        for scenario in scenarios
    }


def _mnist_findings(outcomes: Outcomes, _: StudyOptions) -> Iterator[Section]:
    models = values(outcomes["mnist-4"], "feddrift", "models")
    claims = [
        _near_oracle(outcomes, points=1.5),
        Claim(
            "FedDrift ends mnist-4 with one model for each concept in most seeds.",
            bool(np.mean(models == 4) > 0.5),
            f"Its models, by seed: {listing(models.astype(int))}",
        ),
        *(_beats_one_model(name, outcome) for name, outcome in outcomes.items()),
        _needs_merging(outcomes, "mnist-4"),
    ]
    yield _section("MNIST", outcomes, claims, suffix=" on MNIST", drawn=["mnist-4"])


SEA_FILES = StudyPart(_sea_plans, _sea_findings)
SMALL = StudyPart(_small_plans, _small_findings)
MNIST = StudyPart(_mnist_plans, _mnist_findings)
