"""driftfed. The whole call of `compare` is timed, with its checks and metrics."""

import time

import polars as pl
from workloads import Workload, report

from driftfed import Stream, compare


def measure(work: Workload) -> dict[str, object]:
    x, y = work.data()
    steps = [{str(c): (x[s, c], y[s, c]) for c in range(work.clients)} for s in range(work.steps)]
    stream = Stream.from_steps(steps, warm_up=1, scale=False)
    settings = {name: getattr(work, name) for name in ("batch", "local_steps", "optimizer", "lr", "rounds")}
    settings |= {
        "model": f"mlp:{work.widths[1]}",
        "memory": 1,
        "restart_optimizer": True,
        "weight_decay": 0,
        "seeds": 1,
    }
    compare(stream, "fedavg", **settings)
    start = time.perf_counter()
    results = compare(stream, "fedavg", **settings)
    seconds = time.perf_counter() - start
    assert results.summary()["updates"][0] == work.updates * work.steps
    accuracy = results.scores.group_by("step").agg(pl.sum("correct") / pl.sum("samples")).sort("step")["correct"]
    return {"microseconds": 1e6 * seconds / work.steps / work.updates, "accuracy": [None, *accuracy]}


if __name__ == "__main__":
    report(measure)
