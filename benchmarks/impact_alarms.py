"""How near each reading of the impact study's DDM comes to the counts of alarms in its Tables II and III.

    python benchmarks/impact_alarms.py DATA {electricity,covertype} [--seeds N...] [--epochs N] [--cache DIR]

Each seed is trained once. Its errors are kept in the cache, and every reading is replayed on them.
"""

import argparse
import math
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from driftfed import compare
from driftfed._support.randomness import generator
from driftfed.detectors import server_order
from driftfed.scenarios.impact import CLIENTS
from driftfed.studies.impact.real import EXPERIMENTS, Experiment, dealt_stream, training_settings
from driftfed.studies.study import StudyOptions

LEVEL = 1.88
SERVER_SHARE = 0.1
CELL_SIZE = 100
ABSENT = -1


class Reading(NamedTuple):
    """A reading says what DDM is fed and how it runs. The defaults are River's, on the errors."""

    hits: bool = False  # whether a 1 stands for a right answer
    by_client: bool = True  # whether the server gets one client's sample after another's
    warm_up: int = 30
    fires_at_level: bool = False  # whether reaching the level is enough, without passing it
    restart: str | None = None  # besides after an alarm: at each "step" or "period"
    once_a_step: bool = False  # whether the alarms of one step count as one


VARIANTS = {
    "River": Reading(),
    "interleaved at the server": Reading(by_client=False),
    "MOA": Reading(warm_up=29),
    "scikit-multiflow": Reading(warm_up=29, fires_at_level=True),
    "warm-up of 100": Reading(warm_up=100),
    "warm-up of 300": Reading(warm_up=300),
    "restarted each step": Reading(restart="step"),
    "restarted each period": Reading(restart="period"),
    "one alarm a step at most": Reading(once_a_step=True),
}
READINGS = {
    f"{fed}, {name}": reading._replace(hits=fed == "hits")
    for fed in ("errors", "hits")
    for name, reading in VARIANTS.items()
}


def recorded_errors(experiment: Experiment, data: str, epochs: int, seed: int, cache: Path) -> np.ndarray:
    """Return a run's errors by step, client and place in the cell. A place with no scored sample is `ABSENT`."""
    path = cache / f"{experiment.name.lower()}-{epochs}-{seed}.npy"
    if path.exists():
        return np.load(path)
    stream = dealt_stream(experiment, StudyOptions(data=data))
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "predictions.parquet")
        compare(stream, "fedavg", seeds=[seed], predictions=file, **training_settings(epochs))
        rows = pl.read_parquet(file)
    steps, clients, places, wrong = rows.select(
        pl.col("time").cast(int),
        pl.col("client").cast(int) - 1,
        place=pl.int_range(pl.len()).over("time", "client"),
        wrong=pl.col("actual") != pl.col("prediction"),
    )
    errors = np.full((stream.schema.steps, len(CLIENTS), CELL_SIZE), ABSENT, np.int8)
    errors[steps.to_numpy(), clients.to_numpy(), places.to_numpy()] = wrong.to_numpy()
    cache.mkdir(parents=True, exist_ok=True)
    np.save(path, errors)
    return errors


def watched(errors: np.ndarray, seed: int, by_client: bool) -> list[list[np.ndarray]]:
    """Return the errors that each client gets at each step, and last those that the server gets."""
    by_watcher: list[list[np.ndarray]] = [[] for _ in range(len(CLIENTS) + 1)]
    for step, padded in enumerate(errors):
        cells = [cell[cell != ABSENT] for cell in padded]
        sizes = np.array([len(cell) for cell in cells if len(cell)], np.int64)
        order = server_order(sizes, SERVER_SHARE, generator(seed, "server", step), by_client)
        for seen, new in zip(by_watcher, [*cells, np.concatenate(cells)[order]], strict=True):
            seen.append(new)
    return by_watcher


def alarm_steps(by_step: list[np.ndarray], reading: Reading, period: int) -> Iterator[int]:
    """Yield the step of each alarm of DDM (Gama et al., 2004). It is written out, since the libraries differ."""
    restart_every = {"step": 1, "period": period, None: len(by_step)}[reading.restart]
    count = 0
    for step, errors in enumerate(by_step):
        if step % restart_every == 0:
            count = 0
        for value in (1 - errors if reading.hits else errors).tolist():
            if count == 0:
                rate = 0.0
                least_rate = least_deviation = math.inf
            count += 1
            rate += (value - rate) / count
            if count <= reading.warm_up:
                continue
            deviation = math.sqrt(rate * (1 - rate) / count)
            if rate + deviation <= least_rate + least_deviation:
                least_rate = rate
                least_deviation = deviation
            excess = rate + deviation - (least_rate + LEVEL * least_deviation)
            if excess > 0 or (excess == 0 and reading.fires_at_level):
                yield step
                count = 0


def alarm_counts(by_watcher: list[list[np.ndarray]], reading: Reading, experiment: Experiment) -> np.ndarray:
    """Return the alarms by watcher and period."""
    counts = np.zeros_like(experiment.published)
    for watcher, by_step in enumerate(by_watcher):
        steps = list(alarm_steps(by_step, reading, experiment.period))
        for step in set(steps) if reading.once_a_step else steps:
            counts[watcher, step // experiment.period] += 1
    return counts


def table_row(name: str, counts: np.ndarray, published: np.ndarray) -> str:
    """Write how counts compare with the published ones, as a row of a Markdown table."""
    at_clients = counts[:-1].sum() / published[:-1].sum()
    at_server = counts[-1].sum() / published[-1].sum()
    distance = np.abs(np.log((counts + 1) / (published + 1))).mean()
    correlation = np.corrcoef(counts.ravel(), published.ravel())[0, 1]
    figures = [f"{figure:.2f}" for figure in (at_clients, at_server, distance, correlation)]
    by_period = [", ".join(f"{count:.1f}" for count in row) for row in (counts[:-1].mean(axis=0), counts[-1])]
    return f"| {' | '.join([name, *figures, *by_period])} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("experiment", choices=EXPERIMENTS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--epochs", type=int, default=500)
    parser.add_argument("--cache", type=Path, default=Path("runs/impact-errors"))
    given = parser.parse_args()
    experiment = EXPERIMENTS[given.experiment]
    runs = {seed: recorded_errors(experiment, given.data, given.epochs, seed, given.cache) for seed in given.seeds}
    seen = {
        by_client: [watched(errors, seed, by_client) for seed, errors in runs.items()] for by_client in (False, True)
    }
    print("| reading | clients | server | distance | correlation | a client, by period | the server, by period |")
    print("|---|---|---|---|---|---|---|")
    print(table_row("published", experiment.published, experiment.published))
    for name, reading in READINGS.items():
        counts = np.mean([alarm_counts(run, reading, experiment) for run in seen[reading.by_client]], axis=0)
        print(table_row(name, counts, experiment.published), flush=True)


if __name__ == "__main__":
    main()
