"""Adding to a table's outcome how its inputs have moved, and what its unlabelled rows are expected to score."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from driftfed._support.activity import report_activity
from driftfed._support.arrays import bounds_of, sums_by_cell
from driftfed._support.codec import encode
from driftfed.api.prediction import Predictor
from driftfed.engine.run import Run
from driftfed.models.architectures import GivenModel
from driftfed.monitoring.estimates import QUANTILE_LEVELS, Calibration
from driftfed.monitoring.watching import (
    InputHistory,
    UnlabelledStep,
    unlabelled_steps,
    waiting_rows,
    watch_inputs,
    watch_unlabelled,
)
from driftfed.store.monitoring_tables import ESTIMATE_COLUMNS, ESTIMATES, INPUTS
from driftfed.store.outcome import Outcome
from driftfed.store.state_files import INPUT_HISTORY, read_state_file
from driftfed.streams.base import BaseStream


def stored_history(outcome: Outcome) -> InputHistory | None:
    """Return the history of a run's inputs, if its folder has one."""
    return read_state_file(outcome.state_files, INPUT_HISTORY) if INPUT_HISTORY in outcome.state_files else None


def watched(
    outcome: Outcome, stream: BaseStream, run: Run, earlier: InputHistory | None, unkept: pl.DataFrame | None = None
) -> Outcome:
    """Return the outcome with its tables of inputs and estimates. ``unkept`` are unlabelled rows that have no id."""
    report_activity("Testing whether the inputs have moved")
    inputs, history = watch_inputs(stream, earlier)
    outcome = replace(
        outcome,
        tables={**outcome.tables, INPUTS: inputs},
        state_files={**outcome.state_files, INPUT_HISTORY: partial(encode, history)},
    )
    rows = waiting_rows(stream) if unkept is None or unkept.is_empty() else unkept
    steps = list(unlabelled_steps(rows, stream.schema))
    if not steps:
        return outcome
    return with_unlabelled(outcome, steps, history, model=run.architecture, device=run.device)


def with_unlabelled(
    outcome: Outcome,
    steps: list[UnlabelledStep],
    history: InputHistory | None,
    strategy: str | None = None,
    model: GivenModel | None = None,
    device: str | None = None,
) -> Outcome:
    """Return the outcome with these unlabelled cells in its tables of inputs and estimates, in the place of any."""
    inputs = watch_unlabelled(steps, outcome.manifest.stream, history)
    if INPUTS in outcome.tables:
        inputs = pl.concat([outcome.tables[INPUTS].filter("is_labelled"), inputs])
    tables = {name: table for name, table in outcome.tables.items() if name != ESTIMATES} | {INPUTS: inputs}
    if not outcome.tables["scores"].is_empty():
        predictor = Predictor(outcome, strategy, model=model, device=device)
        tables[ESTIMATES] = _estimates(outcome, predictor, steps)
    return replace(outcome, tables=tables)


def _estimates(outcome: Outcome, predictor: Predictor, steps: list[UnlabelledStep]) -> pl.DataFrame:
    """Return the sums, over each cell, of the score that each row is expected to get and of its variance."""
    schema = outcome.manifest.stream
    calibration = None if schema.target else Calibration(outcome, predictor.label)
    parts = []
    for step in steps:
        clients = np.repeat(np.array(step.clients, object), step.sizes).tolist()
        answers = predictor.answer(step.x.__getitem__, clients, warns=False)
        if calibration:
            assert answers.chosen is not None
            expected = calibration.chances(answers.predictions, answers.chosen, clients)
            variance = expected * (1 - expected)
        else:
            assert schema.target is not None
            standards = schema.target.standards(step.clients, step.sizes, schema.steps)
            bands = predictor.bands(answers, *standards, clients, QUANTILE_LEVELS)
            errors = np.abs(bands.quantiles - bands.prediction[:, None])
            expected = errors.mean(axis=1)
            variance = errors.var(axis=1)
        sums = sums_by_cell(np.array([expected, variance]), bounds_of(step.sizes))
        cells = {"strategy": predictor.label, "step": step.step, "client": step.clients, "samples": step.sizes}
        parts.append(pl.DataFrame(cells | {"expected": sums[0], "variance": sums[1]}))
    return pl.concat(parts).cast(pl.Schema(ESTIMATE_COLUMNS))
