"""Electricity and CoverType, watched by DDM: the paper's Tables II and III, and Figures 9 and 10."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.stats import spearmanr

from driftfed._support.arrays import Floats
from driftfed.api.planning import Plan, plan
from driftfed.errors import DataWarning, counted
from driftfed.report.drawing import COLOURS, GREY, Drawing, new_figure
from driftfed.report.tables import TextTable
from driftfed.scenarios.impact import CLIENTS, MODEL, TRAINING
from driftfed.store.outcome import Outcome
from driftfed.streams import Stream
from driftfed.streams.public_tables import public_table
from driftfed.studies.reading import curve, draw_curves, percent
from driftfed.studies.study import Claim, Measurement, Outcomes, Section, StudyOptions, StudyPart

# The paper gives the level alone. The rest is the reading that comes nearest to its counts on Electricity.
DETECTOR = "driftfed.studies.impact.hits:DDM:drift_threshold=1.88,warm_start=100,server_share=0.1,server_by_client=true"
WATCHERS = [*(f"client {client}" for client in CLIENTS), "server"]

_ROWS_PER_STEP = 1000
_TURBULENT_PERIODS = (0, 1, 5)  # The paper singles out these periods of CoverType.


class Experiment(NamedTuple):
    """An experiment is one data set, with the paper's table and figure on it.

    The table counts ``alarms`` in periods of ``period`` steps, with a row for each watcher. ``epochs`` and ``seeds``
    are for a quick, a usual and, where that differs, a full study.
    """

    name: str
    table: str
    figure: int
    period: int
    epochs: tuple[int, int]
    seeds: tuple[int, int, int]
    alarms: str

    @property
    def published(self) -> Floats:
        """Return the published alarms by watcher and period."""
        return np.array([row.split() for row in self.alarms.split(",")], float)


_ELECTRICITY = Experiment(
    name="Electricity",
    table="II",
    figure=9,
    period=10,
    epochs=(100, 500),
    seeds=(1, 5, 20),
    alarms="4 2.65 1.95 1.7 1, 3 2.75 .95 0 1.1, 3.7 2.35 1.15 .35 1.75, 3.05 2.8 2.35 .4 1.05, 2.85 2.5 1.95 .65 1,"
    "3.75 1.9 1.15 1.6 1.1, 3 1.65 1.35 1.4 1, 3.05 2.25 1.85 1.55 1.1, 3 3.4 1.3 .55 1.75, 2.85 3.45 1.85 1.65 2,"
    "1.7 1.8 1.7 .4 1.8",
)
_COVERTYPE = Experiment(
    name="CoverType",
    table="III",
    figure=10,
    period=100,
    epochs=(5, 500),
    seeds=(1, 1, 20),
    alarms="12.5 2 2 5.7 6.05 10.2, 11.1 2.25 6.35 4.95 5.5 9.7, 11.7 6.25 7.4 5.1 4.05 10.45, 11.3 3.3 6.5 3 5.6 3.25,"
    "11.8 3.2 4.85 3.15 5.65 4.3, 13.95 3.4 5.25 3.45 6.5 10.2, 11.1 3.35 3.4 4.35 6.05 10.25,"
    "11.95 2.3 2.4 5 6.2 14.05, 10.3 3.2 3.35 5 4.15 11.7, 14.3 2.1 4.45 5.15 3.15 9.3, 16.35 17.8 8.9 3 5.65 12.4",
)
EXPERIMENTS = {"electricity": _ELECTRICITY, "covertype": _COVERTYPE}


def dealt_stream(experiment: Experiment, options: StudyOptions) -> Stream:
    """Deal the rows out in turn, 100 to a cell, with the features as the authors' files have them."""
    x, labels = public_table(options.data, experiment.name.lower())
    if experiment is _COVERTYPE:  # The authors' copy is normalised, as Electricity is, apart from its day.
        x = (x - x.min(axis=0)) / np.maximum(np.ptp(x, axis=0), 1e-12)
    clients = np.resize(CLIENTS, len(labels))
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        stream = Stream.from_arrays(x, labels, client=clients, step=_ROWS_PER_STEP, warm_up=1, scale=False)
    # In the paper, the model has an output for every class from the start.
    stream.schema = stream.schema.model_copy(update={"name": experiment.name, "warnings": (), "class_since": ()})
    return stream


def training_settings(epochs: int) -> dict[str, Any]:
    """Return the scenarios' model and training, with this many epochs a step in place of one update."""
    training = {key: value for key, value in TRAINING.items() if key != "local_steps"}
    return {"model": MODEL, "epochs": epochs, **training}


def _plans(experiment: Experiment, options: StudyOptions) -> dict[str, Plan]:
    stream = dealt_stream(experiment, options)
    settings = training_settings(options.size(*experiment.epochs))
    seeds = options.count_seeds(*experiment.seeds)
    return {experiment.name.lower(): plan(stream, "fedavg", seeds=seeds, detector=DETECTOR, **settings)}


class AlarmRate(NamedTuple):
    """These count an average run's alarms by step or by period. ``clients`` has a row for each client."""

    clients: Floats
    server: Floats


def _alarms_by_step(outcome: Outcome) -> AlarmRate:
    # Clients are named from 1, and the server's alarms have no client.
    watcher = pl.col("client").cast(int).fill_null(len(WATCHERS)) - 1
    watchers, steps = outcome.tables["alarms"].select(watcher, "step").to_numpy().T
    counts = np.zeros((len(WATCHERS), outcome.manifest.stream.steps))
    np.add.at(counts, (watchers, steps), 1)
    counts /= len(outcome.manifest.seeds)
    return AlarmRate(clients=counts[:-1], server=counts[-1])


def _correlates(claim: str, first: Floats, second: Floats) -> Claim:
    """Judge by Spearman's rank correlation whether two series go up and down together."""
    rho, p = spearmanr(first, second) if np.ptp(first) and np.ptp(second) else (0.0, 1.0)
    return Claim(claim, rho > 0 and p < 0.05, f"Spearman's rho over the steps is {rho:.2f} (p = {p:.2g})")


def _falls(accuracy: Floats) -> Floats:
    """Return how far accuracy falls into each step from step 2 on, since step 1 is the first that is scored."""
    return np.maximum(-np.diff(accuracy), 0)


def _variation(rates: Floats) -> float:
    """Return the coefficient of variation."""
    return float(np.std(rates) / max(float(np.mean(rates)), 1e-9))


def _electricity_claims(steps: int, by_period: AlarmRate, accuracy: Floats) -> Iterator[Claim]:
    inside = float(np.mean((accuracy >= 0.6) & (accuracy <= 0.8)))
    yield Claim("Electricity: most steps score between 60% and 80%.", inside > 0.5, f"{percent(inside, 0)}% of them do")
    scored_steps = np.bincount(np.arange(1, steps) // _ELECTRICITY.period)
    at_clients = _variation(by_period.clients.mean(axis=0) / scored_steps)
    at_server = _variation(by_period.server / scored_steps)
    yield Claim(
        "Electricity: alarms come at a steady rate (a coefficient of variation under 0.5 between periods).",
        max(at_clients, at_server) < 0.5,
        f"It is {at_clients:.2f} at the clients and {at_server:.2f} at the server",
    )


def _covertype_claims(steps: int, by_period: AlarmRate, accuracy: Floats) -> Iterator[Claim]:
    server = by_period.server
    is_turbulent = np.isin(np.arange(len(server)), _TURBULENT_PERIODS)
    yield Claim(
        "CoverType: the server raises most alarms in steps 0-199 and from step 500.",
        server[is_turbulent].min() > server[~is_turbulent].max(),
        f"By period: {', '.join(f'{count:g}' for count in server)}",
    )
    falls = _falls(accuracy)
    within = is_turbulent[np.arange(2, steps) // _COVERTYPE.period]
    yield Claim(
        "CoverType: accuracy falls more in those steps.",
        falls[within].mean() > falls[~within].mean(),
        f"The mean fall is {percent(falls[within], 2)} a step there, and {percent(falls[~within], 2)} elsewhere",
    )


def _claims(experiment: Experiment, by_step: AlarmRate, by_period: AlarmRate, accuracy: Floats) -> Iterator[Claim]:
    """Yield the claims on this data set alone, and then those that the paper makes on both."""
    particular = _electricity_claims if experiment is _ELECTRICITY else _covertype_claims
    yield from particular(len(by_step.server), by_period, accuracy)

    name = experiment.name
    local = by_period.clients.mean(axis=0)
    server = by_period.server
    widest = int(np.abs(np.log((local + 1) / (server + 1))).argmax())
    fewer, more = sorted((local[widest], server[widest]))
    yield Claim(
        f"{name}: in some period, the counts of alarms at a client and at the server differ by a factor of two.",
        more >= 2 * fewer and more > 0,
        f"From step {widest * experiment.period}, they are {local[widest]:.1f} and {server[widest]:.1f}",
    )
    all_local = by_step.clients.sum(axis=0)
    falls = _falls(accuracy)
    yield _correlates(f"{name}: local alarms go with the server's.", all_local[1:], by_step.server[1:])
    yield _correlates(f"{name}: local alarms go with falls in global accuracy.", all_local[2:], falls)
    yield _correlates(f"{name}: the server's alarms go with falls in global accuracy.", by_step.server[2:], falls)


def _drawing(experiment: Experiment, outcome: Outcome, by_step: AlarmRate) -> Drawing:
    """Draw the accuracy above the alarms, with the server's pointing down."""
    figure = new_figure(4.2)
    above, below = figure.subplots(2, sharex=True, height_ratios=[2, 1])
    draw_curves(above, {"global": curve(outcome.tables["scores"])})
    steps = np.arange(len(by_step.server))
    below.bar(steps, by_step.clients.mean(axis=0), 1, color=COLOURS[0], label="a client")
    below.bar(steps, -by_step.server, 1, color=COLOURS[1], label="the server")
    below.axhline(0, color=GREY, lw=0.5)
    below.yaxis.set_major_formatter(lambda count, _: f"{abs(count):g}")
    figure.legend(loc="outside lower right", ncols=2)
    above.set_ylabel("accuracy")
    below.set(xlabel="step", ylabel="alarms")
    title = f"Figure {experiment.figure}: {experiment.name}"
    return Drawing(f"figure-{experiment.figure}", title, "The global model's accuracy, and DDM's alarms.", figure)


def _beside_published(experiment: Experiment, steps: int, counts: Floats) -> tuple[TextTable, list[Measurement]]:
    """Return a table of alarms by watcher and period as ``measured (published)``, and the figures in it."""
    periods = [f"{start}-{min(start + experiment.period, steps) - 1}" for start in range(0, steps, experiment.period)]
    rows = []
    cells = []
    for watcher, published, measured in zip(WATCHERS, experiment.published.tolist(), counts.tolist(), strict=True):
        figures = [
            Measurement(f"{experiment.name}: alarms, {watcher}, steps {period}", theirs, ours)
            for period, theirs, ours in zip(periods, published, measured, strict=True)
        ]
        rows += figures
        cells.append([watcher, *(f"{figure.measured:.1f} ({figure.published:g})" for figure in figures)])
    return TextTable(["steps", *periods], cells), rows


def _findings(experiment: Experiment, outcomes: Outcomes, _: StudyOptions) -> Iterator[Section]:
    (outcome,) = outcomes.values()
    manifest = outcome.manifest
    by_step = _alarms_by_step(outcome)
    starts = np.arange(0, manifest.stream.steps, experiment.period)
    by_period = AlarmRate(np.add.reduceat(by_step.clients, starts, axis=1), np.add.reduceat(by_step.server, starts))
    counts = np.vstack(by_period)
    table, rows = _beside_published(experiment, manifest.stream.steps, counts)
    overall = outcome.by_seed["accuracy"].to_numpy().mean()
    accuracy_by_step = curve(outcome.tables["scores"])[1]
    yield Section(
        experiment.name,
        f"{counted(len(manifest.seeds), 'seed')} at {manifest.training.epochs} epochs a step; the paper has 20 at 500. "
        f"Accuracy is {percent(overall)}%. DDM is fed a 1 for each right answer, as the authors' script saves them, "
        "so an alarm marks a rise in accuracy. The server's gets a random tenth of each client's cell in turn.",
        list(_claims(experiment, by_step, by_period, accuracy_by_step)),
        [Measurement(f"{experiment.name}: accuracy", None, overall), *rows],
        {f"Table {experiment.table}: alarms, measured (published)": table},
        [_drawing(experiment, outcome, by_step)],
    )


ELECTRICITY = StudyPart(partial(_plans, _ELECTRICITY), partial(_findings, _ELECTRICITY))
COVERTYPE = StudyPart(partial(_plans, _COVERTYPE), partial(_findings, _COVERTYPE))
