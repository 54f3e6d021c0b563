"""Set auto against the best other strategy on each stream.

Every strategy runs on a separate seed, which picks the stream's best rival. Then auto, that rival, the rival with as
many updates as auto spends, and the oracle run on fresh seeds. Repeat the command to go on where it stopped.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import polars as pl
from streams import all_streams

from driftfed import Stream
from driftfed.api.planning import plan
from driftfed.store.outcome import Outcome
from driftfed.strategies.catalogue import CATALOGUE
from driftfed.studies.feddrift.table import SCENARIOS
from driftfed.studies.reading import interval, percent, values
from driftfed.studies.reproduction import stored_outcomes

RIVALS = [name for name in CATALOGUE if not name.startswith(("auto", "oracle"))]
PICKING_SEED, FIRST_FRESH_SEED = 100, 400
ON_MNIST = ["fedavg", "window", "feddrift-eager", "feddrift"]  # the others would take hours, and trail in the paper


def row_of(name: str, stream: Stream, options: argparse.Namespace) -> list[str] | None:
    mnist = name.startswith("mnist")
    metric = "accuracy_stable" if mnist or name in SCENARIOS else "accuracy"
    shared = {"rounds": 2, "device": options.device} if mnist else {}
    fresh = range(FIRST_FRESH_SEED, FIRST_FRESH_SEED + (2 if mnist else 5))

    def run(stage: str, strategies: list[str], seeds: object = fresh, **settings: object) -> Outcome:
        plans = {stage: plan(stream, strategies, seeds=seeds, **shared, **settings)}
        return stored_outcomes(
            plans, options.out / name, options.again and stage in ("auto", "matched"), options.workers
        )[stage]

    swept = [f"feddrift:delta={step / 50}" for step in range(1, 11)] * (name in SCENARIOS)
    everyone = run("all", ON_MNIST if mnist else RIVALS + swept, [PICKING_SEED])
    ranking = everyone.by_seed.sort(metric, descending=True).select("strategy", metric, "updates", "bytes")
    ranking.write_csv(options.out / f"{name}.csv")
    best = ranking["strategy"][0]
    abrupt = stream.schema.has_truth and all(first == last for _, first, last in stream.true_changes())
    rival = run("rival", [best] + ["oracle"] * abrupt)
    if options.rivals_only:
        print(name, ranking.head(4).select("strategy", pl.col(metric).round(4)).rows(), flush=True)
        return None
    auto = run("auto", ["auto"])
    costs = [values(auto, "auto", cost).mean() / values(rival, best, cost).mean() for cost in ("updates", "bytes")]
    steps = int(np.ceil(costs[0] * auto.manifest.training.local_steps))
    matched = run("matched", [best], local_steps=steps) if costs[0] > 1 else rival
    own = values(auto, "auto", metric)
    leads = [interval(own - values(outcome, best, metric), signed=True) for outcome in (rival, matched)]
    oracle = interval(own - values(rival, "oracle", metric), signed=True) if abrupt else ""
    return [name, percent(own, 2), f"`{best}`", *leads, oracle, *(f"{cost:.1f}" for cost in costs)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("streams", nargs="*", help="by default, all")
    parser.add_argument("--data", type=Path, default=os.environ.get("DRIFTFED_DATA", "."))
    parser.add_argument("--out", type=Path, default="runs/leaderboard", help="also gets each stream's whole ranking")
    parser.add_argument("--rivals-only", action="store_true")
    parser.add_argument("--again", action="store_true", help="run auto again, after a change to it")
    parser.add_argument("--device", help="for MNIST")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    streams = all_streams(options.data)
    print("| stream | `auto` | best rival | lead | at equal updates | against the oracle | updates | bytes |")
    print("|---" * 8 + "|")
    for name in options.streams or streams:
        if row := row_of(name, streams[name](), options):
            print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
