"""All the runs of a comparison, as tables."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import polars as pl

from driftfed._support.codec import encode
from driftfed.engine.loop import Checkpoint, Run
from driftfed.engine.record import TABLES, frames
from driftfed.errors import InputError
from driftfed.federation.memory import Memory
from driftfed.metrics.by_seed import baseline_by_seed, metrics_by_seed
from driftfed.metrics.truth import score_alarms
from driftfed.store.manifest import Manifest

MEMORY, TAIL = "private/memory.safetensors", "private/tail.safetensors"


def state_file(position: int, seed: int) -> str:
    """Where a run's last state is stored. Strategies go by their position in the manifest."""
    return f"states/strategy-{position}-seed-{seed}.safetensors"


def closed_file(position: int, seed: int) -> str:
    """Where the run is stored as it stood before its open step."""
    return f"private/strategy-{position}-seed-{seed}.safetensors"


@dataclass(frozen=True)
class Outcome:
    """What a run folder holds. ``blobs`` makes or reads each of its safetensors files when it is needed."""

    manifest: Manifest
    tables: Mapping[str, pl.DataFrame]
    blobs: Mapping[str, Callable[[], bytes]]

    @cached_property
    def by_seed(self) -> pl.DataFrame:
        """Every metric, with a row for each run."""
        return metrics_by_seed(self.tables, self.manifest)

    @cached_property
    def baseline(self) -> pl.DataFrame:
        """The metrics of always answering the commonest class, with a row for each seed."""
        return baseline_by_seed(self.tables["labels"], self.tables["scores"], self.manifest.stream)

    @cached_property
    def detection(self) -> pl.DataFrame:
        """The alarms of each run at its clients and at its server, scored if the truth is known."""
        manifest, rows = self.manifest, []
        for run in ({"strategy": e.label, "seed": seed} for e in manifest.strategies for seed in manifest.seeds):
            own = self.tables["alarms"].filter(*(pl.col(name) == value for name, value in run.items()))
            scored = score_alarms(own, self.tables["changes"], manifest.stream, manifest.training.label_delay)
            rows += [run | row for row in scored]
        kinds = {"strategy": pl.String, "seed": pl.Int64, "where": pl.String}
        counts = dict.fromkeys(("alarms", "changes", "misses", "false_alarms"), pl.Int64)
        return pl.DataFrame(rows, schema={**kinds, **counts, "delay": pl.Float64})


def _replayed_memory(run: Run) -> bytes:
    """The clients' memories before the last step."""
    memory, start = Memory(len(run.stream.schema.features), run.training), run.origin[0].steps if run.origin else 0
    if run.origin:
        memory.restore(run.origin[1])
    for step in itertools.islice(run.stream.iter_steps(run.seed, start), run.stream.schema.steps - 1 - start):
        memory.receive(step)
    return encode(memory.snapshot())


def gather(manifest: Manifest, runs: Sequence[Run], checkpoints: Sequence[Checkpoint]) -> Outcome:
    """Put finished runs together, in the manifest's order."""
    positions = {spec.label: position for position, spec in enumerate(manifest.strategies)}
    parts: dict[str, list[pl.DataFrame]] = defaultdict(list)
    blobs: dict[str, Callable[[], bytes]] = {}
    for run, done in sorted(zip(runs, checkpoints, strict=True), key=lambda pair: positions[pair[0].label]):
        keys = [pl.lit(run.label).alias("strategy"), pl.lit(run.seed, pl.Int64).alias("seed")]
        for name, frame in frames(done.record, manifest.stream).items():
            if name != "labels" or not positions[run.label]:
                parts[name].append(frame.with_columns(keys).select("strategy", "seed", *frame.columns))
        last = {name: value for name, value in vars(done).items() if name not in ("record", "closed")}
        blobs[state_file(positions[run.label], run.seed)] = partial(encode, last)
        if done.closed:
            blobs[closed_file(positions[run.label], run.seed)] = partial(encode, done.closed)
    tables = {name: pl.concat(pieces, rechunk=True) for name, pieces in parts.items()}
    tables["changes"] = pl.DataFrame(runs[0].stream.true_changes(), TABLES["changes"], orient="row")
    if not tables["scores"].height:
        raise InputError("No cell was scored: all are train-only, or lie in the warm-up.")
    if tail := runs[0].stream.append_state:
        blobs |= {MEMORY: partial(_replayed_memory, runs[0]), TAIL: lambda: encode(tail.plain())}
    return Outcome(manifest, tables | {"labels": tables["labels"].drop("strategy")}, blobs)
