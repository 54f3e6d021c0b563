"""A private comparison in the simulator. Its models see only noisy releases, and its scores are exact."""

import numpy as np

from driftfed.engine.backtest import Backtest, rows_of_step
from driftfed.engine.record import Record
from driftfed.engine.run import Checkpoint
from driftfed.errors import warn
from driftfed.federation.mixtures import UNSEEN_CLIENT, mixtures_for, stack_used
from driftfed.federation.simulator import Simulator
from driftfed.models.architectures import parse_model
from driftfed.models.building import build_model
from driftfed.options.privacy import Budget
from driftfed.options.training import Training
from driftfed.privacy.encoding import notes_on_encoding
from driftfed.privacy.outcomes import last_checkpoint, private_manifest, private_outcome
from driftfed.privacy.releases import PrivateRows, Released, SlotQuery
from driftfed.privacy.training import PrivateTraining
from driftfed.privacy.warm_up import SHARE_OF_HISTORY, WarmUpLength, private_warm_up
from driftfed.store.manifest import Manifest
from driftfed.store.outcome import Outcome
from driftfed.streams.tables.first import FirstTable
from driftfed.streams.tables.parsed import labelled_in_order, parsed_rows
from driftfed.streams.tables.table_stream import TableStream


def simulate_privately(first: FirstTable, planned: Manifest, budget: Budget, keeps_predictions: bool) -> Outcome:
    """Do the runs of a manifest. They share one warm-up, and each has the whole budget, as if it were the only one."""
    transforms, features = first.parse_features()
    rows = parsed_rows(first, features, labelled_in_order(first))
    unfitted = planned.stream.replace(transforms=transforms)
    sites = PrivateRows(rows, unfitted, budget, sites=len(unfitted.clients))
    slots = set()

    def ask(query: SlotQuery) -> Released:
        slots.add(query.slot)
        return sites.ask(query)

    length = WarmUpLength(first.options.warm_up, int(SHARE_OF_HISTORY * unfitted.steps), unfitted.steps // 2)
    encoding = private_warm_up(ask, unfitted, budget, length)
    schema = encoding.applied_to(unfitted)
    notes = list(notes_on_encoding(rows, encoding, schema))
    for note in notes:
        warn(note)
    schema = schema.replace(warnings=(*schema.warnings, *notes))
    stream = TableStream(schema, [encoding.with_known_classes(rows)])

    kinds = {spec.label: spec.kind for spec in planned.strategies}
    checkpoints = []
    for label, seed in planned.runs():
        training = PrivateTraining(ask, schema, budget, encoding, planned.model, seed, auto=kinds[label] == "auto")
        backtest = Backtest() if keeps_predictions and seed == planned.seeds[0] else None
        checkpoints.append(_run(training, stream, planned.model, encoding.first_trained_step, backtest))
    return private_outcome(private_manifest(planned, schema, budget, slots, "exact"), checkpoints)


def _run(training: PrivateTraining, stream: TableStream, model: str, start: int, rows: Backtest | None) -> Checkpoint:
    schema = stream.schema
    scorer = Simulator(build_model(parse_model(model), schema, device=None), Training(memory=1), seed=0)
    record = Record(schema)
    for step in stream.iter_steps(0, start):
        state = training.state()
        if step.scored.any():
            mixtures = mixtures_for(state.assignment, state.pool, np.full(len(step.clients), UNSEEN_CLIENT))
            pool, in_pool = stack_used(state.pool, [mixtures], scorer.model.size)
            scored = scorer.score(step, pool, in_pool, errors=False)
            served = " and ".join(map(str, state.pool))
            record.add_scores(step, scored.statistics[0] | scored.last, [served] * len(step.clients))
            if rows and scored.rows:
                rows.add(rows_of_step(step, scored.rows, scorer.model.task, schema.classes))
        scorer.receive(step)
        record.add_costs(step.index, len(state.pool), training.advance(step.index), 0)
    return last_checkpoint(schema, training.state(), record, rows.content() if rows else None)
