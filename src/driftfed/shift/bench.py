"""A test bench, on which centralised and federated learners train once and are then scored on several test sets."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from driftfed._support.arrays import Floats, Ints, bounds_of
from driftfed._support.randomness import generator
from driftfed.api.planning import Plan, plan
from driftfed.scenarios.selection import Samples
from driftfed.store.outcome import Outcome
from driftfed.streams.arranged import ArrangedStream, Arrangement, Chosen, Source
from driftfed.streams.partitions import deal, find_partition
from driftfed.tasks.classification.metrics import share_correct

CLEAN = "none"  # This names the test set that is not shifted.
# Each learner's samples are dealt out by this partition. The centralised one then pools them again.
LEARNERS = {"centralised": "iid", "iid": "iid", "non-iid": "dirichlet:alpha=0.5"}

_FINGERPRINT_ROWS = 2000


@dataclass(frozen=True)
class Bench:
    """One source holds the training samples, perhaps a transformed copy of them, and the test sets, back to back."""

    source: Source
    training_size: int
    test_rows: Mapping[str, Ints]

    @staticmethod
    def of(name: str, classes: tuple[str, ...], train: Sequence[Samples], tests: Mapping[str, Samples]) -> Bench:
        """Build a bench. ``train`` is the training samples, and then their transformed copy if there is one."""
        sets = [*train, *tests.values()]
        x = np.concatenate([inputs for inputs, _ in sets], dtype=np.float32)
        y = np.concatenate([labels for _, labels in sets])
        some_inputs = x[:: len(x) // _FINGERPRINT_ROWS + 1].round(2)
        fingerprint = hashlib.sha256(some_inputs.tobytes() + y.tobytes()).hexdigest()
        take = partial(np.take, x.reshape(len(x), -1), axis=0)
        source = Source(name, x.shape[1:], classes, y, take, fingerprint)

        bounds = bounds_of(np.array([len(labels) for _, labels in sets]))
        rows_by_set = np.split(np.arange(len(y)), bounds[1:-1])
        test_rows = dict(zip(tests, rows_by_set[len(train) :], strict=True))
        return Bench(source, len(rows_by_set[0]), test_rows)

    def _arrange(self, learner: str, clients: int, samples: int, altered: float, seed: int) -> Arrangement:
        """Return one step of training cells, and then a step for each test set."""
        rng = generator(seed, "stress")
        y = self.source.y
        rows = rng.permutation(self.training_size)[:samples]
        class_counts = np.bincount(y[rows], minlength=len(self.source.classes))
        shares = find_partition(LEARNERS[learner]).shares(class_counts, clients, rng)
        rows_by_client = deal(rows, y, shares, rng)
        for client in rng.permutation(clients)[: round(altered * clients)]:
            rows_by_client[client] += self.training_size
        if learner == "centralised":
            rows_by_client = [np.concatenate(rows_by_client)]
        training_step = [Chosen(str(client), rows, "train") for client, rows in enumerate(rows_by_client)]
        test_steps = [[Chosen("test", rows, "test")] for rows in self.test_rows.values()]
        return [training_step, *test_steps]

    def plan(
        self, learner: str, clients: int = 10, samples: int | None = None, altered: float = 0, **settings: Any
    ) -> Plan:
        """Plan one learner's runs on so many ``samples``. The share ``altered`` of its clients gets the copy."""
        cells = partial(self._arrange, learner, clients, samples or self.training_size, altered)
        stream = ArrangedStream(self.source, cells, step_names=("training", *self.test_rows))
        return plan(stream, "fedavg", **settings)


def accuracies(outcome: Outcome) -> dict[str, Floats]:
    """Return the accuracy on each test set, for each seed."""
    scores = outcome.tables["scores"].group_by("step", "seed").agg(accuracy=share_correct()).sort("step", "seed")
    return {
        outcome.manifest.stream.step_name(step): step_scores["accuracy"].to_numpy()
        for (step,), step_scores in scores.partition_by("step", as_dict=True).items()
    }
