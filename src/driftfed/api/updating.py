"""Adding new rows to a stored run."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from driftfed._support import files
from driftfed._support.codec import decode
from driftfed._support.files import Place
from driftfed.api.planning import Plan, execute_plans
from driftfed.api.results import Results
from driftfed.engine.loop import Run
from driftfed.errors import InputError
from driftfed.models.architectures import GivenModel
from driftfed.options.declaration import keywords_from
from driftfed.options.table import ReadingOptions
from driftfed.store import folder
from driftfed.store.outcome import MEMORY, TAIL, closed_file
from driftfed.store.restore import stored_detector, stored_model, stored_strategy
from driftfed.strategies import Strategy
from driftfed.streams.tables.append import continued
from driftfed.streams.tables.append_state import AppendState
from driftfed.streams.tables.build import open_later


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
    **options: Any,
) -> Results:
    """Score new rows, train on them, and write the run folder and its report again: all of that, or none.

    The last step stays open, and is done again with each update until a row of a later step closes it. Rows for a
    step that has closed join the open one.

    Parameters
    ----------
    run
        A run folder that was made from a table.
    table
        Files or a frame, with the columns that the run uses.
    id
        The column that tells rows apart, if the run has none yet. With one, a repeated row is left out, and a row
        with no label waits for a later one with its id and a label.
    allow_gap
        Take rows that come after a long pause. Otherwise they are refused, since a mistyped year would close every
        step before it.
    strategies, model, detector
        Those of the run that are your own code, which a folder never runs unasked.
    **options
    """
    return update_counted(**{k: v for k, v in locals().items() if k != "options"}, **options)[0]


def update_counted(run: Place, table: Any, *, id: str | None = None, **given: Any) -> tuple[Results, dict[str, int]]:
    """As `update`, and also say what became of the rows."""
    target = Path(run).expanduser()
    folder.load(target)
    with files.locked(target):
        stored = folder.load(target)
        manifest, layout = stored.manifest, stored.manifest.stream.table
        if (target / folder.PROGRESS / folder.MANIFEST).exists():
            raise InputError(f"{target} is being replaced by an unfinished run. Finish that with --resume.")
        if layout is None or layout.image or manifest.stream.has_truth:
            raise InputError(f"{target} was not made from a table of numbers and text, so no rows can be added to it.")
        if TAIL not in stored.blobs or MEMORY not in stored.blobs:
            raise InputError(
                f"{target} lacks private/, which holds the clients' memories, so it cannot go on training."
            )
        later = open_later(
            table,
            manifest.stream,
            ReadingOptions.checked({k: v for k, v in given.items() if k in ReadingOptions.model_fields}),
        )
        if id is not None and layout.id and later.column(id) != later.column(layout.id):
            raise InputError(f"The run tells its rows apart by {layout.id!r}, and not by {id!r}.")
        later = replace(later, layout=layout.model_copy(update={"id": layout.id or id}))
        tail = AppendState.from_plain(decode(stored.blobs[TAIL](), TAIL))
        stream, counts = continued(later, tail, given.get("time_format"), given.get("allow_gap", False))

        own, memory = list(given.get("strategies", ())), decode(stored.blobs[MEMORY](), MEMORY)
        model, detector = stored_model(manifest, given.get("model")), stored_detector(manifest, given.get("detector"))
        runs = [
            Run(
                stream,
                strategy,
                spec.label,
                model,
                manifest.training,
                seed,
                detector,
                given.get("device"),
                (closed, memory),
            )
            for position, spec in enumerate(manifest.strategies)
            for strategy in [stored_strategy(spec, own)]
            for seed in manifest.seeds
            for closed in [decode(stored.blobs[closed_file(position, seed)](), closed_file(position, seed))]
        ]
        planned = Plan(manifest.model_copy(update={"stream": stream.schema}), runs)
        (outcome,) = execute_plans([planned], given.get("workers"), given.get("progress", False))
        folder.save(target, outcome)
        (results := Results(outcome)).export(target)
    return results, counts
