"""A whole diagnosis, stage by stage. The package's docstring lists the stages."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from driftfed._support.activity import report_activity
from driftfed._support.arrays import Floats
from driftfed.diagnosis.changes import DetectedChange, describe_changes
from driftfed.diagnosis.chosen_cells import AFTER, BEFORE, choose_cells
from driftfed.diagnosis.clients.asking import Clients
from driftfed.diagnosis.clients.basis import Basis
from driftfed.diagnosis.clients.columns import Columns
from driftfed.diagnosis.clients.responder import PART
from driftfed.diagnosis.clients.terms import term_list
from driftfed.diagnosis.concepts import ConceptSegment, find_concepts
from driftfed.diagnosis.criteria import Criteria
from driftfed.diagnosis.detection import Detection, detect
from driftfed.diagnosis.events import DriftEvent, count_findings, find_events
from driftfed.diagnosis.evidence import Evidence
from driftfed.diagnosis.fitting import fit_basis
from driftfed.diagnosis.forms import Judgement, judge
from driftfed.diagnosis.heterogeneity import lasting_differences
from driftfed.diagnosis.measures import DEFINITIONS, DriftFeatures, measure_features
from driftfed.diagnosis.model_tests import compare_models
from driftfed.diagnosis.noise import concept_variances
from driftfed.diagnosis.patterns import Patterns, find_patterns
from driftfed.diagnosis.peers import peer_groups
from driftfed.diagnosis.summaries import CellSummaries, ConceptGroups
from driftfed.diagnosis.timing import Transition
from driftfed.diagnosis.traces import Trace, Tracer
from driftfed.streams.schema import Schema

# A client with less is too thin to judge.
LEAST_CELLS = 3
LEAST_ROWS = 20

_LEAST_ROWS_FOR_MODELS = 200  # on each side of a change
_MOST_MODEL_TESTS = 300  # Further changes are judged by their terms alone.


@dataclass(frozen=True)
class Examination:
    """All that a diagnosis found. Clients are positions in the schema."""

    schema: Schema
    thin_clients: list[int]  # those with too few samples to judge
    features: DriftFeatures
    patterns: Patterns = field(default_factory=lambda: Patterns([], [], None))
    changes: list[DetectedChange] = field(default_factory=list)
    events: list[DriftEvent] = field(default_factory=list)  # the most important first
    traces: list[Trace] = field(default_factory=list)  # of the first events, which are the findings
    segments: list[ConceptSegment] = field(default_factory=list)
    lasting_differences: list[str] = field(default_factory=list)  # the forms in which clients differ for good

    @property
    def cycle(self) -> float | None:
        """The length in steps of the strongest cycle."""
        return self.patterns.seasons[0].period if self.patterns.seasons else None

    @property
    def findings(self) -> list[tuple[DriftEvent, Trace]]:
        return list(zip(self.events, self.traces, strict=False))


def examine(clients: Clients) -> Examination:
    """Find the clients' changes, judge each, and measure their drift."""
    schema = clients.schema
    basis = fit_basis(clients)
    summaries = {
        client: CellSummaries.of(steps, sums)
        for client, steps, sums in clients.cells(basis)
        if len(steps) >= LEAST_CELLS and sums["sizes"].sum() >= LEAST_ROWS
    }
    thin_clients = [client for client in range(len(schema.clients)) if client not in summaries]
    if not summaries:
        return Examination(schema, thin_clients, features=dict.fromkeys(DEFINITIONS))

    report_activity("Looking for changes")
    criteria = Criteria.of(term_list(basis), is_forecast=schema.forecasting is not None)
    detection = detect(summaries, criteria, schema)
    patterns = find_patterns(detection, summaries, criteria, schema)
    variances = concept_variances(list(summaries.values()))
    period = max((season.period for season in patterns.seasons), default=0)
    report_activity("Judging the changes")
    judgements = dict(_judgements(clients, basis, criteria, detection, variances, period))
    segments = find_concepts(detection.timelines, summaries, variances)
    names = Columns.of(schema).names
    changes = []
    for client, timeline in detection.timelines.items():
        own = [judgements[client, transition] for transition in timeline.transitions]
        concepts = [segment.concept for segment in segments[client]]
        changes += describe_changes(client, timeline, own, concepts, summaries[client], basis, variances, names)

    events = find_events(changes, schema)
    tracer = Tracer(schema, basis, criteria, summaries, detection.seasons)
    return Examination(
        schema,
        thin_clients,
        features=measure_features(changes, len(summaries), schema.steps, patterns),
        patterns=patterns,
        changes=changes,
        events=events,
        traces=[tracer.trace(event) for event in events[: count_findings(events, schema)]],
        segments=[segment for history in segments.values() for segment in history],
        lasting_differences=lasting_differences(
            list(summaries.values()), ConceptGroups.of(basis), variances, schema.steps
        ),
    )


def _judgements(
    clients: Clients, basis: Basis, criteria: Criteria, detection: Detection, variances: Floats, period: float
) -> Iterator[tuple[tuple[int, Transition], Judgement]]:
    """Yield each client and each of its transitions with a judgement. Clients that change alike share one."""
    adjusted: Mapping[int, CellSummaries] = detection.adjusted
    groups = sorted(peer_groups(detection.timelines, adjusted, variances), key=len, reverse=True)
    for number, peers in enumerate(groups):
        evidence = Evidence.of(peers, [adjusted[peer.client] for peer in peers], criteria)
        cells, rows = choose_cells(peers, adjusted, period, clients.can_halve_cells)
        has_all_folds = np.isin(range(2 * AFTER + 2), cells[:, PART]).all()
        can_test = (
            number < _MOST_MODEL_TESTS and has_all_folds and rows[[BEFORE, AFTER]].min() >= _LEAST_ROWS_FOR_MODELS
        )
        test = compare_models(clients, basis, cells) if can_test and clients.can_fit_models(cells) else None
        is_peak = 2 * sum((peer.client, peer.transition) in detection.peaks for peer in peers) > len(peers)
        judgement = judge(evidence, test, clients.schema, is_peak)
        for peer in peers:
            yield (peer.client, peer.transition), judgement
