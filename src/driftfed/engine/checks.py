"""The checks that every strategy must pass."""

import copy
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from driftfed._support.codec import decode, encode
from driftfed._support.user_code import temporary_search_path
from driftfed.engine.loop import Loop
from driftfed.engine.needs import Watching
from driftfed.engine.record import tables_of
from driftfed.engine.run import Checkpoint, Run
from driftfed.errors import InputError, listing, unknown
from driftfed.federation import Federation
from driftfed.models import MLP
from driftfed.options.training import DEFAULT_COVERAGE, Training
from driftfed.scenarios import Absence, Change, Concept, Hyperplane, Plane, Scenario, Schedule
from driftfed.strategies import Strategy
from driftfed.strategies.base import ALL_BY_CLIENT
from driftfed.strategies.catalogue import checked, from_spec, label_of
from driftfed.streams.base import BaseStream
from driftfed.tasks import task_of

_STEPS = 9
_TRAINING = Training(lr=0.05, rounds=3, local_steps=8, batch=16, memory=4)
_CONCEPTS = {"classification": (Hyperplane(0), Hyperplane(170)), "regression": (Plane(0), Plane(170))}


class _Trial(NamedTuple):
    """How to make the strategy for a stream, and the two concepts on which it is checked."""

    make: Callable[[BaseStream], Strategy]
    concepts: tuple[Concept, Concept]


class _ThroughBytes:
    """A federation whose every argument, result and array is encoded and decoded on its way."""

    def __init__(self, federation: Federation) -> None:
        self.__federation = federation

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AssertionError(f"it reads federation.{name}, which is private and does not exist at real sites")
        member = getattr(self.__federation, name)
        if name in ("training", "layers", "rng", "at_clients"):  # these are the server's own
            return member
        if not callable(member):
            return _copied(member)

        def call(*arguments: Any, **keywords: Any) -> Any:
            listed = [list(a) if isinstance(a, Iterator | range) else a for a in arguments]
            return _copied(member(*_copied(listed), **_copied(keywords)))

        return call


def _copied(value: Any) -> Any:
    return decode(encode(value))


def _run(trial: _Trial, absences: Iterable[Absence] = (), samples: Any = 60) -> Run:
    """Return a run with four clients, of which two drift, one of them there and back."""
    changes = [Change(3, 1, ("0", "1")), Change(7, 0, ("0",))]
    stream = Scenario(trial.concepts, Schedule(4, _STEPS, changes, list(absences)), samples=samples)
    strategy = trial.make(stream)
    training = _TRAINING.changed(coverage=DEFAULT_COVERAGE) if stream.schema.target else _TRAINING
    return Run(stream, strategy, label_of(strategy, stream), MLP(4), training, seed=0)


def _finished(run: Run, wrap: Callable[[Federation], Any] = lambda federation: federation) -> Checkpoint:
    loop = Loop(run, run.simulator(), wrap)
    for step in run.stream.iter_steps(run.seed):
        loop.advance(step)
    return loop.checkpoint()


def _require_same(first: Checkpoint, second: Checkpoint, cause: str) -> None:
    pool = first.state.pool
    other_pool = second.state.pool
    same_pool = list(pool) == list(other_pool) and all(np.array_equal(pool[key], other_pool[key]) for key in pool)
    scores = (first.record["rows"]["scores"], second.record["rows"]["scores"])
    if not same_pool or not np.array_equal(*scores):
        raise AssertionError(cause)


def _require_served(run: Run, client: str) -> None:
    scores = tables_of(_finished(run).record, run.stream.schema)["scores"].filter(client=client)
    if not np.isfinite(scores.select(*task_of(run.stream.schema).score_columns).to_numpy()).all():
        raise AssertionError(f"the client {client!r} was given predictions that are not finite")


def _determinism(trial: _Trial) -> None:
    run = _run(trial)
    cause = "two runs with one seed differ. Keep nothing on the strategy, and draw only from federation.rng"
    _require_same(_finished(run), _finished(run), cause)


def _saving(trial: _Trial) -> None:
    run = _run(trial)

    def new_loop() -> Loop:
        fresh = replace(run, strategy=trial.make(run.stream))
        return Loop(fresh, fresh.simulator())

    loop = new_loop()
    for step in run.stream.iter_steps(run.seed):
        loop.advance(step)
        checkpoint = _copied(loop.checkpoint())
        memory = _copied(loop.backend.memory.snapshot())
        loop = new_loop()
        loop.restore(checkpoint)
        loop.backend.memory.restore(memory)
    cause = "a run that is saved and loaded at every step ends differently. Keep all that it remembers in the State"
    _require_same(_finished(run), loop.checkpoint(), cause)


def _empty_cells(trial: _Trial) -> None:
    # A step with no cell at all, a client that leaves for longer than its memory, and one with single samples.
    absences = [Absence(("0", "1", "2", "3"), 4, 5), Absence(("1",), 2, 8), Absence(("2",), 6)]
    _require_served(_run(trial, absences, samples=[60, 60, 60, 1]), "1")


def _late_joiner(trial: _Trial) -> None:
    _require_served(_run(trial, [Absence(("0",), 0, 5), Absence(("2", "3"), 0, 2)]), "0")


def _partial_participation(trial: _Trial) -> None:
    run = _run(trial)
    _require_served(replace(run, training=run.training.changed(participation=0.5, label_delay=1)), "0")


def _through_bytes(trial: _Trial) -> None:
    run = _run(trial)
    cause = "its results change when calls to the federation are copied. Do not rely on shared arrays or identity"
    _require_same(_finished(run), _finished(run, _ThroughBytes), cause)


def _needs_by_client(trial: _Trial) -> None:
    run = _run(trial)
    declared = run.strategy.needs_by_client
    if not isinstance(declared, frozenset | set) or not declared <= ALL_BY_CLIENT:
        raise AssertionError(f"it must be a frozenset of some of {sorted(ALL_BY_CLIENT)}, and not {declared!r}")
    watching = Watching(run.strategy)
    loop = Loop(replace(run, strategy=watching), run.simulator())
    for step in run.stream.iter_steps(run.seed):
        loop.advance(step)
    if undeclared := sorted(watching.used - declared):
        raise AssertionError(f"its server learns single clients' {listing(undeclared)}, which it does not declare")


CHECKS = {
    "determinism": _determinism,
    "saving": _saving,
    "empty_cells": _empty_cells,
    "late_joiner": _late_joiner,
    "partial_participation": _partial_participation,
    "through_bytes": _through_bytes,
    "needs_by_client": _needs_by_client,
}


@temporary_search_path()
def check_strategy(
    strategy: Strategy | str,
    checks: Iterable[str] | None = None,
    *,
    task: Literal["classification", "regression"] = "classification",
) -> list[str]:
    """Try a strategy on what real runs bring, and return the names of the checks that it passed.

    Parameters
    ----------
    strategy
        An instance, or a name as ``--strategy`` takes it.
    checks
        By default, all of these:

        - ``determinism``: the same seed gives the same scores and weights.
        - ``saving``: so does a run whose state is saved and loaded at every step.
        - ``empty_cells``: it copes with empty steps, absent clients and cells of one sample.
        - ``late_joiner``: it copes with clients that join late.
        - ``partial_participation``: it copes when half of the clients take part in a round, and labels come late.
        - ``through_bytes``: nothing changes when every call to the federation passes through bytes.
        - ``needs_by_client``: its server learns nothing of single clients but what `Strategy.needs_by_client` names.
    task
        Whether the label on which it is checked is a class or a number.

    Raises
    ------
    AssertionError
        Naming each check that failed, and why.

    Examples
    --------
    >>> check_strategy("window:steps=2")[:4]
    ['determinism', 'saving', 'empty_cells', 'late_joiner']
    """
    pristine = strategy if isinstance(strategy, str) else checked(strategy)

    def make(stream: BaseStream) -> Strategy:
        return from_spec(pristine, stream) if isinstance(pristine, str) else copy.deepcopy(pristine)

    if task not in _CONCEPTS:
        raise unknown("task", task, _CONCEPTS)
    trial = _Trial(make, _CONCEPTS[task])
    run = _run(trial)
    if run.strategy.needs_classes and task == "regression":
        raise InputError(f"The strategy {run.label} needs classes, so it cannot be checked on numbers.")
    if checks is None:
        checks = CHECKS
    names = [checks] if isinstance(checks, str) else list(checks)
    failures: dict[str, Exception] = {}
    for name in names:
        if name not in CHECKS:
            raise unknown("check", name, CHECKS)
        try:
            CHECKS[name](trial)
        except Exception as error:
            failures[name] = error
    if failures:
        reasons = (f"\n- {name}: {e if isinstance(e, AssertionError) else repr(e)}" for name, e in failures.items())
        hint = "\nIf it is only for classes, set needs_classes = True on it." if task == "regression" else ""
        message = f"{run.label} fails these checks:{''.join(reasons)}{hint}"
        raise AssertionError(message) from next(iter(failures.values()))
    return names
