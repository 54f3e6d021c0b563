"""What a diagnosis shows, in plain words."""

from collections.abc import Iterable, Iterator

import numpy as np

from driftfed.diagnosis.clients.columns import Columns
from driftfed.diagnosis.clients.terms import Term
from driftfed.diagnosis.cycles import CALENDAR_DAYS, days_in_step
from driftfed.diagnosis.events import DriftEvent, least_harm
from driftfed.diagnosis.examination import LEAST_CELLS, LEAST_ROWS, Examination
from driftfed.diagnosis.forms import COLUMN_KINDS
from driftfed.diagnosis.measures import DEFINITIONS
from driftfed.diagnosis.patterns import Patterns, Season
from driftfed.diagnosis.traces import Trace
from driftfed.errors import counted, joined, listing
from driftfed.report.decision_log import when
from driftfed.report.numbers import sentence_case
from driftfed.streams.schema import Schema

_CLIENTS_NAMED = 6
_TERMS_NAMED = 3
_CYCLE_DAYS = CALENDAR_DAYS | {"monthly": 30.44}
_CYCLE_TOLERANCE = 0.06  # the relative error within which a cycle gets one of those names
_ROUNDING_ERROR = 1e-5  # of one value, as a share of the other that it is printed beside
_MANY_TIMES = 1  # A cost from here on is given as a multiple.
_DIFFERENCES = {"prior": "their labels", "virtual": "their inputs", "real": "how the label follows from the inputs"}
_NUMBER_DEFINITIONS = {
    "form": "The commonest form: real if the relation between inputs and label moved, else prior if the label's level "
    "did, else virtual.",
    "severity": "The median move of the predictions or of the level, in standard deviations of the label. For virtual "
    "drift, total variation distance.",
}


def definitions(schema: Schema) -> dict[str, str]:
    """Return the definition of each of the ten features, in words that fit the label."""
    return DEFINITIONS if schema.classes else DEFINITIONS | _NUMBER_DEFINITIONS


def sentences(examination: Examination) -> list[str]:
    """Return a headline, the findings, and the remarks."""
    findings = [describe_event(*finding, examination.schema) for finding in examination.findings]
    return [headline(examination), *findings, *remarks(examination)]


def headline(examination: Examination) -> str:
    """Say how many events there are, and how many of them matter."""
    schema = examination.schema
    events = examination.events
    if len(examination.thin_clients) == len(schema.clients):
        return f"Cannot tell: no client has {LEAST_ROWS} rows over {LEAST_CELLS} steps."
    if not events:
        background = "the seasons and the noise" if examination.cycle else "the noise"
        return f"No change stands out from {background}."
    changed = len({change.client for change in examination.changes})
    clients = len(schema.clients)
    found = counted(len(events), "event") + (f" at {changed:,} of {clients:,} clients" if clients > 1 else "")
    weighty = sum(event.weight >= least_harm(schema) for event in events)
    if weighty == len(events):
        return f"{found}."
    if not weighty:
        return f"{found}, of little harm to a model."
    return f"{found}. {weighty:,} of them {'matters' if weighty == 1 else 'matter'} to a model."


def remarks(examination: Examination) -> Iterator[str]:
    """Yield sentences on the lesser events, on what is expected, and on the clients."""
    schema = examination.schema
    if len(examination.thin_clients) == len(schema.clients):
        yield "Try another --step, or fewer clients."
        return
    if lesser := len(examination.events) - len(examination.traces):
        yield f"The table of events lists {counted(lesser, 'lesser one')}."
    yield from _describe_patterns(examination.patterns, schema)
    move = examination.patterns.share_move
    if move and all(event.form == "virtual" for event in examination.events):
        yield (
            f"Over all clients, {term_title(move.term, schema)} goes from {move.early:.0%} in the first fifth of the "
            f"steps to {move.late:.0%} in the last."
        )
    if examination.lasting_differences:
        differences = joined([_DIFFERENCES[form] for form in examination.lasting_differences])
        yield f"Apart from any change, the clients have lasting differences in {differences}."
    if examination.thin_clients:
        names = [schema.clients[client] for client in examination.thin_clients]
        yield f"These clients have too few rows to be judged: {listing(map(repr, names), _CLIENTS_NAMED)}."


def describe_event(event: DriftEvent, trace: Trace, schema: Schema) -> str:
    """Say when and where an event happened, what it did, and what it costs."""
    first, last = event.timing
    span = f"From {when(first, schema)}" if last == first else f"Between {when(first, schema)} and {when(last, schema)}"
    kind = "" if event.is_peak else f" ({event.speed} {event.form} drift)"
    parts = [f"{span}, {_what(event, trace, schema)} at {_where(event, schema)}{kind}."]
    if trace.term.kind == "label" or (trace.term.kind in COLUMN_KINDS and not _is_hashed(trace.term, schema)):
        values = np.array([trace.observed_after, trace.expected_after])
        values[np.abs(values) < _ROUNDING_ERROR * np.abs(values).max()] = 0
        observed, expected = (_value(each, trace.term, schema) for each in values)
        place = f" at {trace.clients:,} of them" if trace.clients < len(event.changes) else ""
        parts.append(
            f"{sentence_case(term_title(trace.term, schema))}{place} was {observed}, where {expected} was expected."
        )
    if event.columns:
        parts.append(f"It shows most in {joined(event.columns)}.")
    parts.append(_describe_cost(event, schema))
    if event.until is not None:
        parts.append(f"It was over by {when(event.until, schema)}.")
    return " ".join(parts)


def cost_in_words(cost: float, schema: Schema) -> str:
    """Write a cost with its sign and its unit."""
    return f"{100 * cost:+z.0f} points" if schema.classes else f"{cost:+z.0%}"


def term_title(term: Term, schema: Schema) -> str:
    """Say what the mean of a term is."""
    label = schema.table.label.column if schema.table else "the label"
    if term.kind == "label":
        return f"the share of the class {schema.classes[term.position]}" if schema.classes else f"the mean of {label}"
    if term.kind == "loss":
        if term.position:
            return (
                "the log loss of a small model, beyond what it expected"
                if schema.classes
                else "the log error of a small model"
            )
        return "the error rate of a small model" if schema.classes else "the relative error of a small model"
    column = Columns.of(schema).names[term.position] if schema.features else ""
    column = f"some hashed features of {column}" if _is_hashed(term, schema) else column
    return {
        "mean": f"the mean of {column}",
        "spread": f"the spread of {column}",
        "stuck": f"the share of cells in which {column} stands still",
        "missing": f"the share of rows that lack {column}",
        "slope": f"the effect of {column} that a small model misses",
        "prediction": "the mean prediction of a small model",
        "input": "a combination of the inputs",
        "boundary": "the bias of a small model",
        "product": "the effect of the inputs that a small model misses",
    }[term.kind]


def is_share(term: Term, schema: Schema) -> bool:
    """Say whether a term's mean is a share of rows or of cells."""
    return term.kind in ("stuck", "missing") or (
        bool(schema.classes) and (term.kind == "label" or term == Term("loss"))
    )


def _is_hashed(term: Term, schema: Schema) -> bool:
    """Say whether a column's term is that of one among several sums of its hashed features."""
    names = Columns.of(schema).names
    return schema.sparse and names.count(names[term.position]) > 1


def _value(value: float, term: Term, schema: Schema) -> str:
    if is_share(term, schema):
        return f"{value:.0%}"
    return f"{value:,.0f}" if abs(value) >= 100 else np.format_float_positional(value, 3, fractional=False, trim="-")


def _what(event: DriftEvent, trace: Trace, schema: Schema) -> str:
    if event.is_peak:
        return "the season's peak was far higher than usual"
    if event.form == "virtual":
        return "the inputs moved"
    if event.form == "prior":
        return "the mix of classes moved" if schema.classes else "the label's level moved"
    if schema.forecasting:
        return "the series began to move in another way"
    if trace.term.kind == "label":
        return "the label moved in a way that the inputs do not explain"
    return "the same inputs came to have other labels"


def _where(event: DriftEvent, schema: Schema) -> str:
    names = event.client_names(schema)
    if len(names) == 1:
        return f"the client {names[0]}"
    if len(names) == len(schema.clients):
        return f"all {len(names):,} clients"
    return f"{len(names):,} of {len(schema.clients):,} clients" + (
        f": {joined(names)}" if len(names) <= _CLIENTS_NAMED else ""
    )


def _describe_cost(event: DriftEvent, schema: Schema) -> str:
    if event.cost < least_harm(schema):
        if event.harm < least_harm(schema):
            return "A model from before hardly suffers."
        saving = cost_in_words(event.harm, schema).removeprefix("+")
        return f"A model from before does no worse than it did, but refitting cuts its error by {saving}."
    if schema.classes:
        return f"A model from before loses {100 * event.cost:.0f} points of accuracy there."
    if event.cost >= _MANY_TIMES:
        return f"The error of a model from before is {1 + event.cost:.1f} times as large there."
    return f"The error of a model from before is {event.cost:.0%} larger there."


def _describe_patterns(patterns: Patterns, schema: Schema) -> Iterator[str]:
    for season in patterns.seasons:
        names = _names(season.terms, schema)
        shown = f", which shows most in {names}" if names else ""
        yield f"The data recurs in {_cycle(season, schema)}{shown}. That is expected, and counts as no change."
    for is_rising, noun in ((True, "rise"), (False, "fall")):
        trends = [trend.term for trend in patterns.trends if trend.is_rising == is_rising]
        if names := _names(trends, schema, by_class=True):
            yield f"There is a steady {noun} in {names} at most clients. That trend counts as no change."


def _names(terms: Iterable[Term], schema: Schema, by_class: bool = False) -> str:
    columns = Columns.of(schema).names
    names = [
        columns[term.position] if term.kind == "mean" else term_title(term, schema) if by_class else "the label"
        for term in terms
    ]
    return joined(list(dict.fromkeys(names))[:_TERMS_NAMED]) if names else ""


def _cycle(season: Season, schema: Schema) -> str:
    """Say how long a cycle is, and name it if the steps are times and it matches the calendar."""
    days = season.period * days_in_step(schema)
    names = [f"{name} " for name, length in _CYCLE_DAYS.items() if abs(days / length - 1) < _CYCLE_TOLERANCE]
    return f"a {''.join(names)}cycle of about {season.period:.0f} steps"
