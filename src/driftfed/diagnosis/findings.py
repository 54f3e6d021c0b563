"""What a diagnosis shows, in plain words."""

from collections import Counter, defaultdict

from driftfed.diagnosis.examination import Examination
from driftfed.diagnosis.features import Found
from driftfed.errors import counted, listing
from driftfed.report.decision_log import when, who
from driftfed.streams.schema import Schema

_TOLD = 4
_DAYS = {"months": 30.44, "microseconds": 1 / 86_400e6}
_CYCLES = {"daily": 1, "weekly": 7, "monthly": 30.44, "yearly": 365.25}
_WHAT = {"prior": "their mix of classes", "virtual": "their inputs", "real": "how inputs relate to classes"}


def events(found: Examination) -> list[list[Found]]:
    """The changes that are alike in timing and form, together. Real ones come first, and then the weightiest."""
    together = defaultdict(list)
    for change in found.changes:
        together[change.step, change.last, change.form, change.speed].append(change)
    return sorted(together.values(), key=lambda own: (own[0].form != "real", -sum(change.severity for change in own)))


def columns_of(event: list[Found], schema: Schema) -> str:
    """The features that moved most."""
    counts = Counter(column for change in event for column in change.columns)
    return listing(schema.features[column] for column, _ in counts.most_common(3))


def _told(event: list[Found], schema: Schema) -> str:
    first, severity = event[0], sum(change.severity for change in event) / len(event)
    period = f"From {when(first.step, schema)}"
    if first.last > first.step:
        period += f" to {when(first.last, schema)}"
    what = {
        "real": f"{severity:.0%} of inputs changed class",
        "prior": f"the class mix moved by {100 * severity:.0f} points",
        "virtual": "the inputs moved",
    }[first.form]
    clients = who([schema.clients[change.client] for change in event], schema, "had", "had")
    columns = f" It shows most in {columns_of(event, schema)}." * (first.form != "prior" and bool(first.columns))
    return f"{period}, {clients} {first.speed} {first.form} drift: {what}.{columns}"


def _cycle(steps: float, schema: Schema) -> str:
    clock = schema.table.clock if schema.table else None
    days = steps * clock.length * _DAYS.get(clock.unit, 0) if clock else 0
    name = next((f"{name} " for name, length in _CYCLES.items() if abs(days / length - 1) < 0.06), "")
    return f"The data recurs in a {name}cycle of about {steps:.0f} steps."


def sentences(found: Examination) -> list[str]:
    """A headline, and the sentences that support it."""
    schema, forms = found.schema, Counter(change.form for change in found.changes)
    judged = len(schema.clients) - len(found.thin)
    if not judged:
        return ["Cannot tell: no client has 60 rows over three steps.", "Try another --step, or fewer clients."]
    lines = [f"No {'other ' * bool(found.cycle)}change stands out from the noise."]
    if found.changes:
        clients, kinds = (
            len({change.client for change in found.changes}),
            [f"{n:,} {form}" for form, n in forms.most_common()],
        )
        lines = [
            f"{counted(len(found.changes), 'change')} at {clients:,} of {counted(judged, 'client')}: {listing(kinds)}."
        ]
    lines += [_told(event, schema) for event in sorted(events(found)[:_TOLD], key=lambda event: event[0].step)]
    if found.cycle:
        lines.insert(bool(found.changes), _cycle(found.cycle, schema))
    if found.lasting:
        lines.append(
            f"Apart from any change, the clients differ for good in {listing(_WHAT[form] for form in found.lasting)}."
        )
    if found.thin:
        lines.append(f"Too thin to judge: {listing((schema.clients[client] for client in found.thin), 6)}.")
    return lines


def advice(found: Examination) -> tuple[str, list[str]]:
    """Why, and which strategies to compare next."""
    features, real = found.features, [change for change in found.changes if change.form == "real"]
    if real and (len({(c.step, c.concept) for c in real}) > 1 or features["coverage"] != 1):
        return "Clients follow different boundaries at the same time, which one model cannot serve.", [
            "feddrift",
            "local",
        ]
    if real:
        return "The boundary moves for all clients alike, so old cells mislead.", ["window", "reset"]
    if found.lasting:
        return "No boundary was seen to move, but the clients differ, so their own models may help.", [
            "local",
            "lg-fedavg",
        ]
    if found.changes or found.cycle:
        return "No boundary was seen to move, but recent cells may still be the better guide.", ["decay-exponential"]
    return "One model on all of memory should do.", []
