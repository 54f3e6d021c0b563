"""`compare`: running several strategies on one stream, over several seeds."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from driftfed._support.files import Place
from driftfed._support.user_code import temporary_search_path
from driftfed.api.backtest import checked_backtest_path, write_backtest
from driftfed.api.planning import DEFAULT_SEEDS, Plan, Strategies, execute_plans, model_as_begun, plan
from driftfed.api.private_comparison import compare_privately
from driftfed.api.results import Results
from driftfed.api.saving import save_with_report, write_report
from driftfed.engine.sweep import Workers, workers_or_ray
from driftfed.errors import InputError, warn
from driftfed.models.architectures import GivenModel
from driftfed.options.privacy import budget_of
from driftfed.privacy import refusals
from driftfed.report.conclusion import unstable_training
from driftfed.store import folder
from driftfed.store.claims import claimed, inherited_training, stored_manifest
from driftfed.store.manifest import Manifest
from driftfed.store.outcome import Outcome
from driftfed.streams import Stream
from driftfed.streams.arrival import arrival_steps
from driftfed.streams.base import BaseStream
from driftfed.streams.tables.format_1 import as_in_format_1


def _execute(planned: Plan, place: Path | None, workers: Workers, progress: bool) -> Outcome:
    (outcome,) = execute_plans([planned], workers, progress, [place])
    for note in unstable_training(outcome):
        warn(note)
    return outcome


def _with_backtest_written(outcome: Outcome, path: Path | None) -> Results:
    """Write the predictions if a path is given, and return the results without them."""
    if path:
        write_backtest(path, outcome)
    return Results(dataclasses.replace(outcome, backtests={}))


def _as_begun(stream: Stream | str, before: Manifest | None) -> BaseStream | str:
    """Return the stream as a run that was begun before has seen it. One that format 1 began knew every name at once."""
    if before is None or not isinstance(stream, BaseStream) or not arrival_steps(stream.schema):
        return stream
    return stream if arrival_steps(before.stream) else as_in_format_1(stream)


@temporary_search_path()
def compare(
    stream: Stream | str,
    strategies: Strategies | None = None,
    *,
    model: GivenModel | None = None,
    seeds: int | Iterable[int] = DEFAULT_SEEDS,
    metric: str = "accuracy",
    detector: Any = None,
    device: str | None = None,
    out: Place | None = None,
    overwrite: bool = False,
    resume: bool = False,
    workers: int | None = None,
    ray: str | None = None,
    progress: bool = False,
    predictions: Place | None = None,
    epsilon: float | None = None,
    delta: float | None = None,
    **training: Any,
) -> Results:
    """Run each strategy on the stream with each seed, testing every cell before training on it.

    Parameters
    ----------
    stream
        A `Stream`, or the name of a scenario. A scenario brings its paper's settings, which those given here
        override.
    strategies
        Instances, or names as ``--strategy`` takes them; in a dict, to label them yourself. A name picks up
        the scenario's settings for it, and an instance is used as it is. By default, a standard set.
    model
        One of `driftfed.models`, a name such as ``"mlp:64,32"``, or a function that returns a PyTorch module.
        For a table the default is ``"mixed"``: ``auto`` mixes networks, trees and linear models, and any other strategy
        uses ``MLP(32)``.
    seeds
        How many, counting from 0, or the seeds themselves.
    metric
        What ranks the strategies. If the label is a number, ``"mae"`` takes the place of ``"accuracy"``.
    detector
        A River drift detector, or its name as in ``"ddm:drift_threshold=1.88"``. Copies of it watch the errors
        at each client and at the server.
    device
        Where PyTorch runs: ``"cpu"`` or ``"cuda"``.
    out
        A run folder to write, with checkpoints as the runs go and a report at the end.
    overwrite, resume
        Replace the run in ``out``, or go on with it.
    workers
        How many processes share the runs. By default, one for each core if the work is long enough.
        Results do not depend on it.
    ray
        The address of a running Ray cluster, over which to spread the runs in place of local processes.
    progress
        Show progress on standard error.
    predictions
        A CSV or Parquet file to write, with a row for each scored row and strategy at the first seed. One that exists
        is replaced only under ``overwrite`` or ``resume``.
    epsilon, delta
        Train with differential privacy for each row of a table. By default ``delta`` is 1e-6, and ``auto`` runs
        alone. ``docs/differential-privacy.md`` says what is covered.
    **training
        Settings that all strategies share, such as ``lr``, ``rounds``, ``memory`` and ``label_delay``.
        ``docs/training.md`` lists them.

    Examples
    --------
    >>> results = compare("sine-2", ["fedavg", "feddrift"], seeds=3, rounds=10)
    >>> results.summary().select("strategy", "verdict").rows()
    [('feddrift', 'best'), ('fedavg', 'behind')]
    """
    sharing = workers_or_ray(workers, ray)
    backtest_path = None if predictions is None else checked_backtest_path(predictions, out, overwrite or resume)
    if budget := budget_of(epsilon, delta):
        if resume or ray:
            raise refusals.uncovered("--resume" if resume else "--ray", "A private run is done here and at once.")
        refusals.check_training(training, detector)
        arguments = {"model": model, "seeds": seeds, "metric": metric}
        outcome = compare_privately(stream, strategies, budget, arguments, out, overwrite, backtest_path is not None)
        return _with_backtest_written(outcome, backtest_path)
    before = stored_manifest(Path(out).expanduser()) if resume and out is not None else None
    planned = plan(
        _as_begun(stream, before),
        strategies,
        model=model_as_begun(model, stream, before),
        seeds=seeds,
        metric=metric,
        detector=detector,
        device=device,
        keeps_predictions=backtest_path is not None,
        **inherited_training(before) | training,
    )
    if out is None:
        if resume or (overwrite and not backtest_path):
            raise InputError("--resume and --overwrite need the folder, as --out.")
        outcome = _execute(planned, None, sharing, progress)
        return _with_backtest_written(outcome, backtest_path)
    target = Path(out).expanduser()
    with claimed(target, planned.manifest, overwrite, resume) as place:
        if place is None:  # all runs are done, and only the metric may have changed
            outcome = dataclasses.replace(folder.load(target), manifest=planned.manifest)
            write_report(target, outcome)
            if backtest_path:  # No folder holds predictions, so the first seed's runs are done again.
                first_seed = Plan(planned.manifest, [run for run in planned.runs if run.is_first_seed])
                (again,) = execute_plans([first_seed], sharing, progress)
                outcome = dataclasses.replace(outcome, backtests=again.backtests)
        else:
            outcome = _execute(planned, place, sharing, progress)
            save_with_report(target, outcome)
    return _with_backtest_written(outcome, backtest_path)
