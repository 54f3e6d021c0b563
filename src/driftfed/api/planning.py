"""Checking the arguments of a comparison, listing its runs, and executing them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from numbers import Integral
from pathlib import Path
from typing import Any

from driftfed._support.limits import check_fits
from driftfed.detectors import find_detector
from driftfed.engine.loop import Run
from driftfed.engine.sweep import Workers, sweep
from driftfed.errors import InputError
from driftfed.metrics.by_seed import find_metric
from driftfed.models.architectures import GivenModel, parse_model
from driftfed.models.building import lowered
from driftfed.options.training import Training
from driftfed.report.progress import showing_progress
from driftfed.scenarios import Scenario
from driftfed.store.manifest import Manifest, StrategySpec
from driftfed.store.outcome import Outcome, gather
from driftfed.strategies import Oracle, Strategy
from driftfed.strategies.catalogue import (
    check_defaults,
    checked,
    default_strategies,
    from_spec,
    kind_of,
    label_of,
    settings_of,
)
from driftfed.streams.base import BaseStream

Strategies = Iterable[Strategy | str] | Mapping[str, Strategy | str]

DEFAULT_MODEL, DEFAULT_SEEDS = "mlp:32", 3
MAX_SEEDS = 10_000
_SCORE_BYTES = 150  # that one cell of one run takes, with its counts of classes


@dataclass(frozen=True)
class Plan:
    """A comparison whose settings have been checked, and that has yet to run."""

    manifest: Manifest
    runs: list[Run]

    def checkpoints(self, place: Path | None) -> list[Path | None]:
        """Where each run keeps its checkpoint."""
        return [place and place / f"run-{position}.safetensors" for position in range(len(self.runs))]


def _labelled(strategies: Strategies | None, stream: BaseStream) -> dict[str, Strategy]:
    if strategies is None:
        strategies = default_strategies(stream)
    if isinstance(strategies, str) or not isinstance(strategies, Iterable):
        strategies = [strategies]
    named = strategies.items() if isinstance(strategies, Mapping) else ((None, given) for given in strategies)
    labelled: dict[str, Strategy] = {}
    for name, given in named:
        strategy = from_spec(given, stream) if isinstance(given, str) else checked(given)
        label = str(name) if name is not None else given if isinstance(given, str) else label_of(strategy, stream)
        if label in labelled:
            raise InputError(
                f"The strategy {label!r} is given twice. To compare two that look alike, name them in a dict."
            )
        labelled[label] = strategy
    if not labelled:
        raise InputError("The list of strategies is empty. Leave it out to compare the usual ones.")
    return labelled


def _seeds(given: int | Iterable[int]) -> tuple[int, ...]:
    seeds: Sequence[Any] = (
        range(given) if isinstance(given, Integral) else list(given) if isinstance(given, Iterable) else []
    )
    whole = 1 <= len(seeds) <= MAX_SEEDS and all(
        isinstance(seed, Integral) and 0 <= int(seed) < 2**63 for seed in seeds
    )
    if not whole or len(set(seeds)) < len(seeds):
        raise InputError(
            f"--seeds must be a count from 1 to {MAX_SEEDS:,}, or a list of different seeds, not {given!r}."
        )
    return tuple(map(int, seeds))


def plan(
    stream: BaseStream | str,
    strategies: Strategies | None = None,
    *,
    model: GivenModel | None = None,
    seeds: int | Iterable[int] = DEFAULT_SEEDS,
    metric: str = "accuracy",
    detector: Any = None,
    device: str | None = None,
    **training: Any,
) -> Plan:
    """Check the arguments of `compare`, and list its runs."""
    source = Scenario.named(stream) if isinstance(stream, str) else stream
    if not isinstance(source, BaseStream):
        raise InputError(
            f"Expected a Stream or a scenario's name, not a {type(source).__name__}. See Stream.from_table."
        )
    check_defaults(source)
    schema, labelled = source.schema, _labelled(strategies, source)
    architecture = parse_model(source.defaults.get("model", DEFAULT_MODEL) if model is None else model)
    settings = Training().changed(**source.defaults.get("training", {})).changed(**training)
    settings.fixed_class_weights(schema.classes)
    if settings.label_delay >= schema.steps - 1:
        raise InputError(
            f"With --label-delay {settings.label_delay}, no label arrives before the last of the {schema.steps} steps."
        )
    watcher = None if detector is None else find_detector(detector)
    specs = tuple(
        StrategySpec(
            label=label,
            kind=kind_of(type(s)),
            settings=settings_of(s),
            knows_truth=isinstance(s, Oracle),
        )
        for label, s in labelled.items()
    )
    manifest = Manifest(
        driftfed=version("driftfed"),
        stream=schema,
        model=str(architecture),
        training=settings,
        strategies=specs,
        seeds=_seeds(seeds),
        metric=find_metric(metric, schema),
        detector=watcher.spec if watcher else None,
    )
    cells = min(schema.rows, schema.steps * len(schema.clients)) * len(labelled) * len(manifest.seeds)
    check_fits(_SCORE_BYTES * cells, "The scores", "Use longer steps, or fewer clients, seeds or strategies.")
    trained, source, device = lowered(architecture, source, device)
    runs = [
        Run(source, s, label, trained, settings, seed, watcher, device)
        for seed in manifest.seeds
        for label, s in labelled.items()
    ]
    return Plan(manifest, runs)


def execute_plans(
    plans: Sequence[Plan], workers: Workers, progress: bool, places: Sequence[Path | None] | None = None
) -> list[Outcome]:
    """Do the runs of these plans in one sweep, with each plan's checkpoints in its place, if it has one."""
    runs = [run for each in plans for run in each.runs]
    paths = [
        p for each, place in zip(plans, places or [None] * len(plans), strict=True) for p in each.checkpoints(place)
    ]
    with showing_progress(runs, progress) as show:
        done = iter(sweep(runs, paths, workers, show))
    return [gather(each.manifest, each.runs, [next(done) for _ in each.runs]) for each in plans]
