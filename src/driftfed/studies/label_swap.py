"""Whether clients that swap some labels are grouped rightly, class by class, and what that gains."""

import json
from collections.abc import Iterator
from functools import partial

import numpy as np

from driftfed._support.arrays import Floats, Ints
from driftfed.api.planning import Plan, plan
from driftfed.errors import counted
from driftfed.report.tables import TextTable
from driftfed.scenarios import Scenario
from driftfed.scenarios.label_swaps import FORMS
from driftfed.store.outcome import Outcome
from driftfed.studies.reading import curve, curve_panels, exceeds, first_of, interval, labels_of, percent, values
from driftfed.studies.study import Claim, Measurement, Outcomes, Section, Settings, Study, StudyOptions, StudyPart

RIVALS = ("window", "ditto:window=1", "ifca-w", "fedrc:window=1", "feroma", "feddrift-w")
_DRAWN = ("fedccfa", "window", "auto", "oracle")
_METRIC = "accuracy_stable"
_LEAST_AGREEMENT = 0.95


def _plans(form: str, options: StudyOptions) -> dict[str, Plan]:
    scenario = Scenario.named(f"swap-{form}", options.data)
    strategies = options.size(["fedccfa", "window"], ["fedccfa", *RIVALS, "auto", "oracle"])
    settings: Settings = {"rounds": options.size(1, 3, 10), "model": options.size("mlp:16", "mlp:64", "cnn")}
    settings |= {"device": options.device} if options.full else {}
    return {form: plan(scenario, strategies, seeds=options.count_seeds(1, 3), **settings)}


def true_groups(scenario: Scenario) -> Ints:
    """Return, by step, client and label, the class of the images that have that label."""
    classes = scenario.schema.classes
    sources = np.tile(np.arange(len(classes)), (len(scenario.concepts), 1))
    for row, concept in zip(sources, scenario.concepts, strict=True):
        for pair in concept.swap:
            places = [classes.index(str(name)) for name in pair]
            row[places] = row[places[::-1]]
    return sources[scenario.schedule.matrix()]


def found_groups(outcome: Outcome, seed: int, shape: tuple[int, ...]) -> Ints:
    """Return FedCCFA's group at the end of each step, by client and label."""
    groups = np.zeros(shape, np.int64)
    events = outcome.tables["events"].filter(strategy="fedccfa", seed=seed, kind="cluster").sort("step")
    for step, evidence in events.select("step", "evidence").iter_rows():
        found = json.loads(evidence)
        groups[step:, :, found["label"]] = found["groups"]
    return groups


def pair_agreement(found: Ints, true: Ints) -> Floats:
    """Return, by step and label, the share of the pairs of clients that are rightly together or apart (Rand index)."""
    first, second = np.triu_indices(true.shape[1], 1)
    return ((found[:, first] == found[:, second]) == (true[:, first] == true[:, second])).mean(axis=1)


def _findings(form: str, outcomes: Outcomes, options: StudyOptions) -> Iterator[Section]:
    outcome = first_of(outcomes)
    manifest = outcome.manifest
    true = true_groups(Scenario.named(f"swap-{form}", options.data))[:-1]  # The last step is only scored.
    agreement = np.array([pair_agreement(found_groups(outcome, seed, true.shape), true) for seed in manifest.seeds])
    is_split = np.ptp(true, axis=1) > 0
    when_split = agreement[:, is_split].mean()
    when_whole = agreement[:, ~is_split].mean()
    scores = {label: values(outcome, label, _METRIC) for label in labels_of(outcome)}
    claims = [
        Claim(
            f"Under {form} swaps, FedCCFA groups the clients rightly for each class.",
            min(when_split, when_whole) >= _LEAST_AGREEMENT,
            f"It is right on {percent(when_split)}% of the pairs of clients where a class has two meanings, and on "
            f"{percent(when_whole)}% where it has one",
        ),
        *(
            Claim(
                f"Under {form} swaps, FedCCFA beats {rival}.",
                exceeds(scores["fedccfa"], scores[rival]),
                f"It leads by {interval(scores['fedccfa'] - scores[rival], signed=True)} points",
            )
            for rival in RIVALS
            if rival in scores
        ),
    ]
    rows = [Measurement(f"{form}: {label}", None, by_seed.mean()) for label, by_seed in scores.items()]
    rows.append(Measurement(f"{form}: pairs right where a class has two meanings", None, when_split))
    rows.append(Measurement(f"{form}: pairs right where it has one", None, when_whole))
    cells = [
        [
            label,
            interval(by_seed),
            f"{values(outcome, label, 'updates').mean() / values(outcome, 'window', 'updates').mean():.1f}",
        ]
        for label, by_seed in scores.items()
    ]
    curves = {label: curve(outcome.tables["scores"].filter(strategy=label)) for label in _DRAWN if label in scores}
    yield Section(
        form,
        f"{FORMS[form]}. There are {counted(len(manifest.seeds), 'seed')}, with the model {manifest.model} and "
        f"{counted(manifest.training.rounds, 'round')} in a step. The accuracy leaves out the steps of change.",
        claims,
        rows,
        {
            f"{form}: accuracy and cost": TextTable(
                ["strategy", "accuracy", "updates, as a multiple of window's"], cells
            )
        },
        [curve_panels(f"accuracy-{form}", "Accuracy at each step", "Each is the mean over the seeds.", {form: curves})],
    )


STUDY = Study(
    "Swapped labels under label skew",
    "The benchmark of Chen et al.'s paper on FedCCFA, NeurIPS 2024, on MNIST in the place of Fashion-MNIST.",
    {form: StudyPart(partial(_plans, form), partial(_findings, form)) for form in FORMS},
)
