"""Time the tree learner beside LightGBM, as both grow the same number of trees of the same depth on the same rows.

Each time covers binning and boosting, and is the least of several runs. Both use all cores.
"""

import argparse
import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import lightgbm
import numba
import numpy as np
from pooled_models import PooledRows
from tables import present_streams

from driftfed import Stream
from driftfed.federation import Federation, Job
from driftfed.federation.simulator import Simulator
from driftfed.federation.step_log import StepLog
from driftfed.models import Trees
from driftfed.models.building import build_model
from driftfed.options.training import Training
from driftfed.streams.steps import Step

TRAINING = Training(memory=None)
SETTINGS = Trees(trees=100, depth=6, rate=0.1, keep=0, l2=1, min_hessian=1, min_gain=0, bins=63)
SAME_IN_LIGHTGBM = {
    "max_depth": SETTINGS.depth,
    "num_leaves": 2**SETTINGS.depth,
    "learning_rate": SETTINGS.rate,
    "lambda_l2": SETTINGS.l2,
    "min_sum_hessian_in_leaf": SETTINGS.min_hessian,
    "min_data_in_leaf": 0,
    "max_bin": SETTINGS.bins,
    "verbose": -1,
}
MOST_ROWS = 150_000
TESTED_EVERY = 5  # rows

Predict = Callable[[np.ndarray], np.ndarray]


def fit_driftfed(rows: PooledRows, train: np.ndarray) -> Predict:
    model = build_model(SETTINGS, rows.schema, device=None)
    simulator = Simulator(model, TRAINING, seed=0)
    flag = np.ones(1, np.bool_)
    simulator.receive(Step(0, rows.x[train], rows.y[train], ("all",), np.array([len(train)]), flag, flag))
    federation = Federation(simulator, TRAINING, seed=0, log=StepLog())
    forest = federation.train([Job(0, federation.initial_weights(), federation.cells)])[0]
    return lambda test: model.task.link(forest.margins(model.problem, rows.x, test, np.zeros_like(test)))


def fit_lightgbm(rows: PooledRows, train: np.ndarray) -> Predict:
    x, categorical = rows.native
    classes = len(rows.schema.classes)
    objective = {"objective": "binary"} if classes == 2 else {"objective": "multiclass", "num_class": classes}
    settings = SAME_IN_LIGHTGBM | objective | {"num_threads": numba.get_num_threads()}
    booster = lightgbm.train(
        settings, lightgbm.Dataset(x[train], rows.y[train], categorical_feature=categorical), SETTINGS.trees
    )

    def predict(test: np.ndarray) -> np.ndarray:
        probabilities = booster.predict(x[test])
        return np.column_stack([1 - probabilities, probabilities]) if classes == 2 else probabilities

    return predict


def print_times(streams: Iterable[tuple[str, Stream]], repeats: int = 3) -> None:
    """Print a table of both learners' times and log losses, with a row for each stream."""
    print("| table | rows | seconds | LightGBM's | ratio | log loss | LightGBM's |\n" + "|---" * 7 + "|")
    for name, stream in streams:
        rows = PooledRows(stream)
        rows.has_sites = False
        used = np.arange(min(len(rows.y), MOST_ROWS))
        train = used[used % TESTED_EVERY > 0]
        test = used[::TESTED_EVERY]
        seconds = {fit_driftfed: np.inf, fit_lightgbm: np.inf}
        losses = {}
        for _ in range(repeats):
            for fit in seconds:
                start = time.perf_counter()
                predict = fit(rows, train)
                seconds[fit] = min(seconds[fit], time.perf_counter() - start)
                losses[fit] = -np.log(predict(test)[np.arange(len(test)), rows.y[test]]).mean()
        ours, theirs = seconds.values()
        loss_cells = " | ".join(f"{loss:.4f}" for loss in losses.values())
        print(
            f"| {name} | {len(train):,} | {ours:.2f} | {theirs:.2f} | {ours / theirs:.2f} | {loss_cells} |", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("DRIFTFED_DATA", "."))
    parser.add_argument("--tables", nargs="+", default=["electricity", "rain", "beijing", "covertype"])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print_times(present_streams(options.data, options.tables), options.repeats)


if __name__ == "__main__":
    main()
