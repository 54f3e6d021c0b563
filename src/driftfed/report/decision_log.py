"""What ``auto`` decided, in plain words."""

import json
from typing import Any, NamedTuple

from driftfed.errors import counted, listing
from driftfed.report.federating import auto_has_networks
from driftfed.store.outcome import Outcome
from driftfed.streams.schema import Schema

_MOST_NAMES = 8  # of clients, in one sentence
_FIRST_CONCEPT = 0  # it needs no confirmation
MOST_SENTENCES = 40
_AUTO = "auto"  # the id under which a manifest names the class


class _Decision(NamedTuple):
    """One of auto's events. Its evidence names the concept that it concerns as ``model``."""

    step: int
    kind: str
    clients: list[str]
    evidence: dict[str, Any]

    def concepts(self) -> set[int]:
        """Return the concept that it concerns and, for a merge, the one that was merged into that."""
        return {self.evidence[key] for key in ("model", "merged") if key in self.evidence}


def when(step: int, schema: Schema) -> str:
    """Name a step by the user's own date, or else by its number."""
    name = schema.step_name(step)
    return name if schema.step_names and not name.isdigit() else f"step {name}"


def who(clients: list[str], schema: Schema, singular: str, plural: str) -> str:
    """Name these clients, followed by the form of a verb that agrees with them."""
    if len(clients) == 1:
        return f"the client {clients[0]} {singular}"
    if len(clients) == len(schema.clients):
        return f"all {len(clients):,} clients {plural}"
    return f"these {len(clients):,} clients ({listing(clients, _MOST_NAMES)}) {plural}"


def decision_log(outcome: Outcome) -> list[str]:
    """Return the first seed's decisions about confirmed concepts, as sentences.

    There are none if auto did not run, or if it had no networks and so looked for no concepts.
    """
    manifest = outcome.manifest
    labels = [spec.label for spec in manifest.strategies if spec.kind == _AUTO]
    if not labels or manifest.privacy or not auto_has_networks(manifest):
        return []
    events = outcome.tables["events"].filter(strategy=labels[0], seed=manifest.seeds[0])
    decisions = [
        _Decision(step, kind, clients, json.loads(evidence))
        for step, kind, clients, evidence in events.select("step", "kind", "clients", "evidence").rows()
    ]
    confirmed = {_FIRST_CONCEPT} | {decision.evidence["model"] for decision in decisions if decision.kind == "confirm"}

    sentences = _sentences(decisions, confirmed, manifest.stream)
    unconfirmed = sum(decision.kind == "split" and not decision.concepts() <= confirmed for decision in decisions)
    if unconfirmed:
        sentences.append(
            f"{counted(unconfirmed, 'tentative split')} {'has' if unconfirmed == 1 else 'have'} not been confirmed."
        )
    return sentences


def _sentences(decisions: list[_Decision], confirmed: set[int], schema: Schema) -> list[str]:
    """Return a sentence for each switch, split and merge among the confirmed concepts, up to `MOST_SENTENCES`."""
    shown = [decision for decision in decisions if decision.kind != "confirm" and decision.concepts() <= confirmed]
    if not shown or confirmed == {_FIRST_CONCEPT}:
        return ["No client was shown to follow a different concept from the others, or from its own past."]
    sentences = [_sentence(decision, schema) for decision in shown[:MOST_SENTENCES]]
    hidden = len(shown) - MOST_SENTENCES
    if hidden > 0:
        verb = "is" if hidden == 1 else "are"
        sentences.append(f"{counted(hidden, 'later decision')} {verb} in events.parquet.")
    return sentences


def _sentence(decision: _Decision, schema: Schema) -> str:
    """Return one switch, merge or split in words."""
    evidence = decision.evidence
    start = when(evidence.get("since", decision.step), schema)
    concept = evidence["model"]
    if decision.kind == "merge":
        merged = evidence["merged"]
        return f"From {start}, concept {merged} is part of concept {concept}, which serves its clients no worse."
    clients_follow = who(decision.clients, schema, "follows", "follow")
    if decision.kind == "switch":
        return f"From {start}, {clients_follow} concept {concept}, which serves better."
    if "errors" in evidence:
        errors = "errors" if schema.target is None else "large errors"
        reason = f"{errors} rose from {evidence['usual']:.0%} to {evidence['errors']:.0%}"
    else:
        reason = f"the samples pull the model another way than the rest of concept {evidence['parent']} do"
    return f"From {start}, {clients_follow} a different concept, number {concept}: {reason}."
