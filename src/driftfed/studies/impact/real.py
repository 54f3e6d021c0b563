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
from driftfed.errors import DataWarning, InputError, counted
from driftfed.report.curves import curve
from driftfed.report.drawing import COLOURS, GREY, Drawing, new_figure
from driftfed.report.tables import TextTable
from driftfed.scenarios.impact import CLIENTS, MODEL, TRAINING
from driftfed.store.outcome import Outcome
from driftfed.streams import Stream
from driftfed.streams.public import public_file
from driftfed.studies.reading import draw_curves, percent
from driftfed.studies.study import Claim, Options, Outcomes, Part, Row, Section

DETECTOR = "ddm:drift_threshold=1.88,server_share=0.1"
WATCHERS = [*(f"client {client}" for client in CLIENTS), "server"]


class Experiment(NamedTuple):
    """A data set, its quick, usual and full sizes, and its published alarms by watcher and period."""

    name: str
    file: str
    table: str
    figure: int
    period: int
    epochs: tuple[int, int]
    seeds: tuple[int, int, int]
    alarms: str

    @property
    def published(self) -> Floats:
        return np.array([row.split() for row in self.alarms.split(",")], float)


_ELECTRICITY = Experiment(
    *("Electricity", "electricity/elecNormNew.arff", "II", 9),
    period=10,
    epochs=(100, 500),
    seeds=(1, 5, 20),
    alarms="4 2.65 1.95 1.7 1, 3 2.75 .95 0 1.1, 3.7 2.35 1.15 .35 1.75, 3.05 2.8 2.35 .4 1.05, 2.85 2.5 1.95 .65 1,"
    "3.75 1.9 1.15 1.6 1.1, 3 1.65 1.35 1.4 1, 3.05 2.25 1.85 1.55 1.1, 3 3.4 1.3 .55 1.75, 2.85 3.45 1.85 1.65 2,"
    "1.7 1.8 1.7 .4 1.8",
)
_COVERTYPE = Experiment(
    *("CoverType", "covertype/covtype.data", "III", 10),
    period=100,
    epochs=(5, 500),
    seeds=(1, 1, 20),
    alarms="12.5 2 2 5.7 6.05 10.2, 11.1 2.25 6.35 4.95 5.5 9.7, 11.7 6.25 7.4 5.1 4.05 10.45, 11.3 3.3 6.5 3 5.6 3.25,"
    "11.8 3.2 4.85 3.15 5.65 4.3, 13.95 3.4 5.25 3.45 6.5 10.2, 11.1 3.35 3.4 4.35 6.05 10.25,"
    "11.95 2.3 2.4 5 6.2 14.05, 10.3 3.2 3.35 5 4.15 11.7, 14.3 2.1 4.45 5.15 3.15 9.3, 16.35 17.8 8.9 3 5.65 12.4",
)


def _stream(experiment: Experiment, options: Options) -> Stream:
    """The rows dealt out in turn, 100 to a cell, with each feature scaled to [0, 1] over the whole file."""
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        path = public_file(options.data, experiment.file)
        read = Stream.from_table(path, label=-1, clients=1, step=1000, warm_up=1, scale=False)
    x, y = map(np.concatenate, zip(*((step.x, step.y) for step in read.iter_steps(0)), strict=True))
    x = (x - x.min(axis=0)) / np.maximum(np.ptp(x, axis=0), 1e-12)
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        clients = np.resize(CLIENTS, len(y))
        stream = Stream.from_arrays(
            x, np.array(read.schema.classes)[y], client=clients, step=1000, warm_up=1, scale=False
        )
    stream.schema = stream.schema.model_copy(update={"name": experiment.name, "warnings": ()})
    return stream


def _plans(experiment: Experiment, options: Options) -> dict[str, Plan]:
    training = {key: value for key, value in TRAINING.items() if key != "local_steps"}
    settings: dict[str, Any] = {
        "model": MODEL,
        "detector": DETECTOR,
        "epochs": options.size(*experiment.epochs),
        **training,
    }
    seeds = options.count_seeds(*experiment.seeds)
    return {experiment.name.lower(): plan(_stream(experiment, options), "fedavg", seeds=seeds, **settings)}


def _alarms_by_step(outcome: Outcome) -> Floats:
    """Alarms in an average run, by watcher and step."""
    watcher = pl.col("client").cast(int).fill_null(len(WATCHERS)) - 1
    counts = np.zeros((len(WATCHERS), outcome.manifest.stream.steps))
    np.add.at(counts, tuple(outcome.tables["alarms"].select(watcher, "step").to_numpy().T), 1)
    return counts / len(outcome.manifest.seeds)


def _rise(claim: str, first: Floats, second: Floats) -> Claim:
    """Whether two series by step go up and down together."""
    rho, p = spearmanr(first, second) if np.ptp(first) and np.ptp(second) else (0.0, 1.0)
    return Claim(claim, rho > 0 and p < 0.05, f"Spearman's rho over the steps is {rho:.2f} (p = {p:.2g})")


def _claims(experiment: Experiment, by_step: Floats, counts: Floats, accuracy: Floats) -> Iterator[Claim]:
    name, local, server = experiment.name, counts[:-1].mean(axis=0), counts[-1]
    falls = np.maximum(-np.diff(accuracy), 0)  # into steps 2, 3 and so on
    if experiment is _ELECTRICITY:
        inside = float(np.mean((accuracy >= 0.6) & (accuracy <= 0.8)))
        yield Claim(f"{name}: most steps score between 60% and 80%.", inside > 0.5, f"{percent(inside, 0)}% of them do")
        lengths = np.bincount(np.arange(1, by_step.shape[1]) // experiment.period)
        spread = [np.std(own / lengths) / max(np.mean(own / lengths), 1e-9) for own in (local, server)]
        yield Claim(
            f"{name}: alarms come at a steady rate (a coefficient of variation under 0.5 between periods).",
            max(spread) < 0.5,
            "It is {:.2f} at the clients and {:.2f} at the server".format(*spread),
        )
    else:
        stormy = np.isin(np.arange(len(server)), [0, 1, 5])
        yield Claim(
            f"{name}: the server raises most alarms in steps 0-199 and from step 500.",
            server[stormy].min() > server[~stormy].max(),
            f"By period: {', '.join(f'{count:g}' for count in server)}",
        )
        within = stormy[np.arange(2, by_step.shape[1]) // experiment.period]
        yield Claim(
            f"{name}: accuracy falls more in those steps.",
            falls[within].mean() > falls[~within].mean(),
            f"The mean fall is {percent(falls[within], 2)} a step there, and {percent(falls[~within], 2)} elsewhere",
        )
    period = int(np.abs(np.log((local + 1) / (server + 1))).argmax())
    fewer, more = sorted((local[period], server[period]))
    yield Claim(
        f"{name}: in some period, the counts of alarms at a client and at the server differ by a factor of two.",
        more >= 2 * fewer and more > 0,
        f"From step {period * experiment.period}, they are {local[period]:.1f} and {server[period]:.1f}",
    )
    yield _rise(f"{name}: local alarms go with the server's.", by_step[:-1, 1:].sum(axis=0), by_step[-1, 1:])
    yield _rise(f"{name}: local alarms go with falls in global accuracy.", by_step[:-1, 2:].sum(axis=0), falls)
    yield _rise(f"{name}: the server's alarms go with falls in global accuracy.", by_step[-1, 2:], falls)


def _drawing(experiment: Experiment, outcome: Outcome, by_step: Floats) -> Drawing:
    figure = new_figure(4.2)
    above, below = figure.subplots(2, sharex=True, height_ratios=[2, 1])
    draw_curves(above, {"global": curve(outcome.tables["scores"])})
    steps = np.arange(by_step.shape[1])
    below.bar(steps, by_step[:-1].mean(axis=0), 1, color=COLOURS[0], label="a client")
    below.bar(steps, -by_step[-1], 1, color=COLOURS[1], label="the server")
    below.axhline(0, color=GREY, lw=0.5)
    below.yaxis.set_major_formatter(lambda count, _: f"{abs(count):g}")
    figure.legend(loc="outside lower right", ncols=2)
    above.set_ylabel("accuracy")
    below.set(xlabel="step", ylabel="alarms")
    title = f"Figure {experiment.figure}: {experiment.name}"
    return Drawing(f"figure-{experiment.figure}", title, "The global model's accuracy, and DDM's alarms.", figure)


def _findings(experiment: Experiment, outcomes: Outcomes, _: Options) -> Iterator[Section]:
    (outcome,) = outcomes.values()
    manifest, by_step = outcome.manifest, _alarms_by_step(outcome)
    starts = list(range(0, manifest.stream.steps, experiment.period))
    counts = np.add.reduceat(by_step, starts, axis=1)
    if counts.shape != experiment.published.shape:
        raise InputError(f"{experiment.file} has {manifest.stream.rows:,} rows, so it is not the whole data set.")
    periods = [f"{start}-{min(start + experiment.period, manifest.stream.steps) - 1}" for start in starts]
    rows = [
        [
            Row(f"{experiment.name}: alarms, {watcher}, steps {period}", *pair)
            for period, *pair in zip(periods, *both, strict=True)
        ]
        for watcher, *both in zip(WATCHERS, experiment.published.tolist(), counts.tolist(), strict=True)
    ]
    cells = [
        [watcher, *(f"{r.measured:.1f} ({r.published:g})" for r in own)]
        for watcher, own in zip(WATCHERS, rows, strict=True)
    ]
    overall = outcome.by_seed["accuracy"].to_numpy().mean()
    yield Section(
        experiment.name,
        f"{counted(len(manifest.seeds), 'seed')} at {manifest.training.epochs} epochs a step; the paper has 20 at 500. "
        f"Accuracy is {percent(overall)}%. The server's detector sees a random tenth of the errors.",
        list(_claims(experiment, by_step, counts, curve(outcome.tables["scores"])[1])),
        [Row(f"{experiment.name}: accuracy", None, overall), *(row for own in rows for row in own)],
        {f"Table {experiment.table}: alarms, measured (published)": TextTable(["steps", *periods], cells)},
        [_drawing(experiment, outcome, by_step)],
    )


ELECTRICITY, COVERTYPE = (Part(partial(_plans, e), partial(_findings, e)) for e in (_ELECTRICITY, _COVERTYPE))
