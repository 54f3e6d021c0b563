"""Adding new rows to a stored run, and taking them back."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from driftfed._support import files
from driftfed._support.files import Place
from driftfed._support.user_code import temporary_search_path
from driftfed.api.backtest import checked_backtest_path, write_backtest
from driftfed.api.planning import Plan, execute_plans
from driftfed.api.results import Results
from driftfed.api.saving import report_paths, save_with_report
from driftfed.api.watching import stored_history, watched
from driftfed.engine.run import Origin, Run
from driftfed.errors import InputError
from driftfed.models.architectures import GivenModel
from driftfed.monitoring.last_update import with_last_update
from driftfed.options.declaration import keywords_from
from driftfed.options.table import ReadingOptions
from driftfed.store import folder
from driftfed.store.claims import is_begun
from driftfed.store.outcome import Outcome
from driftfed.store.restore import stored_detector, stored_model, stored_strategy
from driftfed.store.state_files import APPEND_STATE, MEMORY, origin_file, read_state_file
from driftfed.store.undo import present_version, previous_version, undo_file
from driftfed.strategies import Strategy
from driftfed.streams.forecasts.appending import append_forecasts
from driftfed.streams.forecasts.history import History
from driftfed.streams.tables.append import Appended, append, read_append_state
from driftfed.streams.tables.later import LaterTable, open_later


@keywords_from(ReadingOptions)
def update(
    run: Place,
    table: Any,
    *,
    id: str | None = None,
    allow_gap: bool = False,
    strategies: Iterable[Strategy | str] = (),
    model: GivenModel | None = None,
    detector: Any = None,
    device: str | None = None,
    workers: int | None = None,
    progress: bool = False,
    predictions: Place | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Results:
    """Score new rows, train on them, and write the run folder and its report again: all of that, or none.

    The last step stays open, and is done again with each update until a row of a later step closes it. Rows for a
    step that has closed join the open one. New clients, classes and categories are taken in. `undo` takes the
    last update back.

    Parameters
    ----------
    run
        A run folder that was made from a table.
    table
        Files or a frame, with the columns that the run uses.
    id
        The column that tells rows apart, if the run has none yet. With one, a repeated row is left out, a row
        that comes again with other values is a correction, and a row with no label waits for one.
    allow_gap
        Take rows that come after a long pause. Otherwise a few such rows wait, and more are refused, since a
        mistyped date would close every step before it.
    strategies, model, detector
        Those of the run that are your own code, which a folder never runs unasked.
    predictions, overwrite
        A file to write as in `compare`, with the rows of the steps that this update scores; and whether to replace it.
    **options
    """
    outcome, _ = update_folder(
        run,
        table,
        id=id,
        allow_gap=allow_gap,
        strategies=strategies,
        model=model,
        detector=detector,
        device=device,
        workers=workers,
        progress=progress,
        predictions=predictions,
        overwrite=overwrite,
        **options,
    )
    return Results(outcome)


@temporary_search_path()
def update_folder(
    run: Place,
    table: Any,
    *,
    id: str | None = None,
    allow_gap: bool = False,
    strategies: Iterable[Strategy | str] = (),
    model: GivenModel | None = None,
    detector: Any = None,
    device: str | None = None,
    workers: int | None = None,
    progress: bool = False,
    predictions: Place | None = None,
    overwrite: bool = False,
    **options: Any,
) -> tuple[Outcome, dict[str, int]]:
    """Do an `update`, and return the new outcome with the counts of what became of the rows."""
    target = Path(run).expanduser()
    reading = ReadingOptions.checked(options)
    inputs = [each for each in (table if isinstance(table, list | tuple) else [table]) if isinstance(each, str | Path)]
    backtest_path = None if predictions is None else checked_backtest_path(predictions, target, overwrite, inputs)
    folder.check_finished(target)
    with files.locked(target):
        stored = folder.load(target)
        _check_appendable(target, stored)
        manifest = stored.manifest
        later = open_later(table, manifest.stream, reading, has_ids=True)
        layout = later.layout
        if id is not None and layout.id and later.column(id) != later.column(layout.id):
            raise InputError(f"The run tells its rows apart by {layout.id!r}, and not by {id!r}.")
        later = replace(later, layout=layout.model_copy(update={"id": layout.id or id}))
        append_state = read_state_file(stored.state_files, APPEND_STATE)
        stream, first_step, counts, unkept = _appended(later, append_state, allow_gap)

        architecture = stored_model(manifest, model)
        found_detector = stored_detector(manifest, detector)
        own_strategies = list(strategies)
        memory = read_state_file(stored.state_files, MEMORY)
        runs = []
        for position, spec in enumerate(manifest.strategies):
            strategy = stored_strategy(spec, own_strategies)
            for seed in manifest.seeds:
                origin = (
                    Origin(read_state_file(stored.state_files, origin_file(position, seed)), memory)
                    if first_step
                    else None
                )
                runs.append(
                    Run(
                        stream,
                        strategy,
                        spec.label,
                        architecture,
                        manifest.training,
                        seed,
                        found_detector,
                        device,
                        origin,
                        is_first_seed=seed == manifest.seeds[0],
                        keeps_predictions=backtest_path is not None and seed == manifest.seeds[0],
                    )
                )
        planned = Plan(manifest.model_copy(update={"stream": stream.schema}), runs)
        (outcome,) = execute_plans([planned], workers, progress)
        outcome = with_last_update(watched(outcome, stream, runs[0], stored_history(stored), unkept), stored)
        if backtest_path:  # before the update is committed, since it cannot be repeated
            write_backtest(backtest_path, outcome)

        # An update that changed nothing, as a repeated one does, leaves the one before it open to `undo`.
        has_changed = any(counts[kind] for kind in ("new", "corrected", "labelled", "unplaced")) or allow_gap
        kept = None
        if has_changed:
            kept = undo_file(lambda: present_version(target, stored, report_paths(target)), outcome)
        elif previous := previous_version(target, stored):
            kept = undo_file(lambda: previous, outcome)
        save_with_report(target, outcome, others=kept)
    return outcome, counts


def _appended(later: LaterTable, append_state: dict[str, Any], allow_gap: bool) -> Appended:
    if later.schema.forecasting:
        return append_forecasts(later, History.from_state_dict(append_state), allow_gap)
    return append(later, read_append_state(append_state, later.schema), allow_gap)


def undo(run: Place) -> Results:
    """Take back a run's last `update`: its rows, scores, models and report. Only the last one can be undone."""
    target = Path(run).expanduser()
    folder.check_finished(target)
    with files.locked(target):
        stored = folder.load(target)
        _check_appendable(target, stored)
        previous = previous_version(target, stored)
        if previous is None:
            raise InputError(f"{target} has no update to undo. Only the last one is kept, until it is undone.")
        folder.replace_run(target, previous)
        return Results.load(target)


def _check_appendable(target: Path, stored: Outcome) -> None:
    schema = stored.manifest.stream
    if is_begun(target):
        raise InputError(f"{target} is being replaced by an unfinished run. Finish that with --resume.")
    if schema.table is None or schema.table.image or schema.has_truth:
        raise InputError(f"{target} was not made from a table of numbers and text, so no rows can be added to it.")
    if schema.table.site is not None:
        raise InputError(f"{target} belongs to a consortium, which takes in new rows with driftfed server update.")
    if stored.manifest.privacy:
        raise InputError(f"{target} was run with --epsilon, which covers no update here. Run it again on all rows.")
    if APPEND_STATE not in stored.state_files:
        raise InputError(f"{target} lacks private/, which holds the clients' memories, so it cannot go on training.")
