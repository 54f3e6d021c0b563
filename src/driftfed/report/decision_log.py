"""What ``auto`` decided, in plain words."""

import json
from typing import Any

from driftfed.errors import counted, listing
from driftfed.store.outcome import Outcome
from driftfed.streams.schema import Schema

MOST_SENTENCES = 40
_AUTO = "auto"  # the id under which a manifest names the class


def when(step: int, schema: Schema) -> str:
    """A step by the user's own date, or else by its number."""
    name = schema.step_name(step)
    return name if schema.step_names and not name.isdigit() else f"step {name}"


def who(clients: list[str], schema: Schema, singular: str, plural: str) -> str:
    """These clients as the subject of a verb."""
    if len(clients) == 1:
        return f"the client {clients[0]} {singular}"
    named = f"these {len(clients):,} clients ({listing(clients, 8)})"
    return f"{f'all {len(clients):,} clients' if len(clients) == len(schema.clients) else named} {plural}"


def _sentence(step: int, kind: str, clients: list[str], evidence: dict[str, Any], schema: Schema) -> str:
    start, model = when(evidence.get("since", step), schema), evidence["model"]
    if kind == "switch":
        return f"From {start}, {who(clients, schema, 'follows', 'follow')} concept {model}, which serves better."
    if kind == "merge":
        return (
            f"From {start}, concept {evidence['merged']} is part of concept {model}, which serves its clients no worse."
        )
    why = (
        f"errors rose from {evidence['usual']:.0%} to {evidence['errors']:.0%}"
        if "errors" in evidence
        else f"the samples pull the model another way than the rest of concept {evidence['parent']} do"
    )
    return f"From {start}, {who(clients, schema, 'follows', 'follow')} a different concept, number {model}: {why}."


def decision_log(outcome: Outcome) -> list[str]:
    """The first seed's decisions about the concepts that proved themselves. It is empty if auto did not run."""
    manifest = outcome.manifest
    if (label := next((spec.label for spec in manifest.strategies if spec.kind == _AUTO), None)) is None:
        return []
    rows = outcome.tables["events"].filter(strategy=label, seed=manifest.seeds[0]).drop("strategy", "seed").rows()
    events = [(step, kind, clients, json.loads(evidence)) for step, kind, clients, evidence in rows]
    proven = {0} | {evidence["model"] for _, kind, _, evidence in events if kind == "confirm"}
    told = [e for e in events if e[1] != "confirm" and {e[3]["model"], e[3].get("merged", 0)} <= proven]
    lines = [_sentence(*event, manifest.stream) for event in told] if len(proven) > 1 else []
    if len(lines) > MOST_SENTENCES:
        lines[MOST_SENTENCES:] = [f"{counted(len(lines) - MOST_SENTENCES, 'later decision')} are in events.parquet."]
    doubtful = sum(kind == "split" and evidence["model"] not in proven for _, kind, _, evidence in events)
    lines = lines or ["No client was shown to follow a different concept from the others, or from its own past."]
    return lines + [f"{counted(doubtful, 'tentative split')} did not prove out."] * bool(doubtful)
