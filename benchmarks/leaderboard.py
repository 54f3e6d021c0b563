"""Set auto against the best other strategy on each stream, with the same network for all.

Every rival runs on a separate seed, which picks the stream's best. The leading few run on it again with as many
updates as auto spends, which picks the best at equal updates. Then auto, those two and the oracle run on fresh seeds.
Repeat the command to go on where it stopped.
"""

import argparse
import json
import math
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rivals import rivals
from streams import all_streams

from driftfed import Stream
from driftfed.api.planning import DEFAULT_MODEL, Plan, execute_plans, plan
from driftfed.errors import DivergenceError
from driftfed.studies.feddrift.table import SCENARIOS
from driftfed.studies.reading import interval, labels_of, percent, values

PICKING_SEED = 100
FIRST_FRESH_SEED = 400
SHORTLIST = 3  # so many of the best rivals, each of another method, are tried at equal updates
HEADINGS = [
    "stream",
    "`auto`",
    "best rival",
    "lead",
    "best at equal updates",
    "lead",
    "over the oracle",
    "updates",
    "bytes",
]


@dataclass(frozen=True)
class Scores:
    """These are one strategy's figures on one stream: the metric at each seed, and the mean costs."""

    metric: list[float]
    updates: float
    sent: float

    def lead_over(self, other: "Scores") -> str:
        """Return the paired difference in points, with its interval."""
        return interval(np.subtract(self.metric, other.metric), signed=True)


class Contest:
    """A contest runs strategies on one stream, and keeps all their scores in one file."""

    def __init__(self, name: str, stream: Stream, options: argparse.Namespace) -> None:
        self.name = name
        self.stream = stream
        self.options = options
        self.has_images = name.startswith(("mnist", "swap"))
        self.metric = "accuracy_stable" if self.has_images or name in SCENARIOS else "accuracy"
        self.fresh_seeds = list(range(FIRST_FRESH_SEED, FIRST_FRESH_SEED + (3 if self.has_images else 5)))
        self.path = options.out / f"{name}.json"
        self.known = json.loads(self.path.read_text()) if self.path.exists() else {}
        if options.again:
            self.known = {key: scores for key, scores in self.known.items() if not key.startswith("auto")}

    def scores(self, strategy: str, seeds: list[int], work_factor: float = 1) -> Scores:
        """Return a strategy's scores, with so many times the usual local steps. One that diverges scores 0."""
        local_steps = math.ceil(work_factor * self._plan(strategy, seeds).manifest.training.local_steps)
        key = f"{strategy} with {local_steps} local steps at the seeds {seeds}"
        if key not in self.known:
            self.known[key] = vars(self._run(self._plan(strategy, seeds, local_steps=local_steps)))
            self.path.write_text(json.dumps(self.known, indent=1))
        return Scores(**self.known[key])

    def ranking(self) -> list[str]:
        """Return the rivals, best first on the picking seed."""
        entrants = rivals(self.has_images, has_grids=not self.name.startswith("mnist"))  # A run there takes minutes.
        return sorted(entrants, key=lambda rival: -self.scores(rival, [PICKING_SEED]).metric[0])

    def at_equal_updates(self, rival: str, seeds: list[int]) -> Scores:
        """Return a rival's scores when it has at least the updates that auto makes on the picking seed."""
        ratio = self.scores("auto", [PICKING_SEED]).updates / self.scores(rival, [PICKING_SEED]).updates
        return self.scores(rival, seeds, max(ratio, 1))

    def row(self) -> list[str]:
        """Return the cells under the `HEADINGS`."""
        ranking = self.ranking()
        best_by_method = {rival.partition(":")[0]: rival for rival in reversed(ranking)}
        shortlist = [rival for rival in ranking if rival in best_by_method.values()][:SHORTLIST]
        best_matched = max(shortlist, key=lambda rival: self.at_equal_updates(rival, [PICKING_SEED]).metric)

        auto = self.scores("auto", self.fresh_seeds)
        best = self.scores(ranking[0], self.fresh_seeds)
        is_abrupt = all(first == last for _, first, last in self.stream.true_changes())
        has_oracle = self.stream.schema.has_truth and is_abrupt
        return [
            self.name,
            percent(np.array(auto.metric), 2),
            f"`{ranking[0]}`",
            auto.lead_over(best),
            f"`{best_matched}`",
            auto.lead_over(self.at_equal_updates(best_matched, self.fresh_seeds)),
            auto.lead_over(self.scores("oracle", self.fresh_seeds)) if has_oracle else "",
            f"{auto.updates / best.updates:.1f}",
            f"{auto.sent / best.sent:.1f}",
        ]

    def _plan(self, strategy: str, seeds: list[int], **settings: object) -> Plan:
        settings["model"] = self.stream.defaults.get("model", DEFAULT_MODEL)  # auto gets the network, as its rivals do
        if self.name.startswith("mnist"):
            settings |= {"rounds": 2, "device": self.options.device}
        return plan(self.stream, [strategy], seeds=seeds, **settings)

    def _run(self, planned: Plan) -> Scores:
        try:
            (outcome,) = execute_plans([planned], self.options.workers, progress=False)
        except DivergenceError:
            return Scores([0.0] * len(planned.manifest.seeds), math.inf, math.inf)
        (label,) = labels_of(outcome)
        updates, sent = (float(values(outcome, label, cost).mean()) for cost in ("updates", "bytes"))
        return Scores(values(outcome, label, self.metric).tolist(), updates, sent)


def print_row(cells: list[str]) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("streams", nargs="*", help="by default, all")
    parser.add_argument("--data", type=Path, default=os.environ.get("DRIFTFED_DATA", "."))
    parser.add_argument(
        "--out", type=Path, default="runs/leaderboard", help="gets every score, in a file for each stream"
    )
    parser.add_argument("--again", action="store_true", help="run auto again, after a change to it")
    parser.add_argument("--device", help="for MNIST")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    streams = all_streams(options.data)
    print_row(HEADINGS)
    print("|---" * len(HEADINGS) + "|")
    for name in options.streams or streams:
        print_row(Contest(name, streams[name](), options).row())


if __name__ == "__main__":
    main()
