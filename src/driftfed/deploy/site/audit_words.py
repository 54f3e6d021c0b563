"""A site's audit log in plain words."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from driftfed.deploy.settings import SiteSettings
from driftfed.deploy.site.audit import AUDIT, read_entries
from driftfed.errors import counted, joined, listing

Entry = dict[str, Any]

_HOUSEKEEPING = "Keys, seeds of masks, the policy and acknowledgements, with nothing about any row"
# What leaves the site with each verb's reply
_CONTENTS = {
    **dict.fromkeys(("begin", "begin_diagnosis", "meet", "unmask", "respell", "start_run", "commit"), _HOUSEKEEPING),
    "describe": "The names and kinds of the columns, their rounded medians and spreads, and the names of classes",
    **dict.fromkeys(("take_in", "settle"), "How many rows there are at each step"),
    **dict.fromkeys(("fit", "squares"), "Counts, sums and histograms of the columns, and names of categories"),
    **dict.fromkeys(("link_evidence", "shared_sums"), "Sums of the series' recent changes"),
    "make_samples": "The names of the forecast's features",
    **dict.fromkeys(("count_classes", "count_targets"), "Counts of the classes"),
    "score": "Scores of the new rows",
    "evaluate": "Scores of models that the server compares",
    "predict": "Sums of the predictions and, if asked for, of the features, with no label",
    "summarise": "Sums of the features, and counts of the classes",
    "train": "A network's weights after training here",
    "gradients": "Sums of gradients and Hessians, for linear models",
    "histograms": "Histograms of values and of gradients, for trees",
    "sums": "Histograms for trees, and sums of gradients and Hessians for linear models",
    "prepare": "Which columns have moved and how far, if the policy allows summaries by site",
    "personalise": "Sums of the experts' errors. The site's own models stayed here",
    "diagnosis_sums": "Sums and products of the columns, and errors of small models, for a diagnosis",
    "diagnosis_cells": "Each step's sums of the labels, the columns and a small model's errors, for a diagnosis",
    "private_begin": "The names and kinds of the columns, how the files write them, and the first row's step",
    "private_open": "The last row's step",
    "private_release": "Counts, histograms, scores, gradients and names of classes, all under differential privacy",
    "private_deliver": _HOUSEKEEPING,
}


def nights_of(kit: Path) -> tuple[list[list[Entry]], int]:
    """Return the entries of each attempt at a night from the oldest, and the number of damaged lines."""
    SiteSettings.read(kit)
    by_night = defaultdict(list)
    damaged = 0
    for entry in read_entries(kit):
        if entry is None:
            damaged += 1
        else:
            by_night[entry["night"]].append(entry)
    return list(by_night.values()), damaged


def audit_in_words(kit: Path, last: int) -> Iterator[str]:
    """Yield lines on the policy, on the whole log, and on each of the last so many updates."""
    yield from policy_in_words(SiteSettings.read(kit))
    nights, damaged = nights_of(kit)
    entries = [entry for night in nights for entry in night]
    if not entries:
        yield "Nothing has left this site yet."
        return
    sent = _size(sum(entry["sent"] for entry in entries))
    messages = counted(len(entries), "message")
    yield f"\nSince {entries[0]['time']}, {sent} have left in {messages}. {kit / AUDIT} lists each."
    if damaged:
        yield f"{counted(damaged, 'line')} of the log cannot be read, as a crash may leave one."
    if names := sorted({name for entry in entries for name in entry["names"]}):
        yield f"The names that have left are {listing(map(repr, names), len(names))}."
    for night in nights[-last:]:
        work = "diagnosis" if night[0]["verb"] == "begin_diagnosis" else "update"
        yield f"\nThe {work} of {night[0]['time']}:"
        yield from _night_in_words(night)


def policy_in_words(settings: SiteSettings) -> Iterator[str]:
    """Yield what a site's policy and its privacy budget allow."""
    policy = settings.policy
    if budget := settings.budget():
        yield (
            f"Every reply about rows has noise. Over its whole life, a row spends at most epsilon {budget.epsilon:g} "
            f"and delta {budget.delta:g}."
        )
    elif policy.min_rows > 1:
        yield f"Rows are used in blocks of {policy.min_rows} or more, and a name leaves only once so many rows have it."
    else:
        yield "A reply may rest on a single row, and any name may leave."
    yield "Any column may be used." if policy.columns is None else f"Only {listing(policy.columns, 100)} may be used."
    yield f"The site answers requests for {joined(['scores', *policy.requests])}."
    kinds = ["sums over fewer than three sites" if kind == "sums" else kind for kind in policy.by_site]
    yield f"The policy lets the server see, of this site alone: {joined(kinds) if kinds else 'only its row counts'}."


def _night_in_words(entries: list[Entry]) -> Iterator[str]:
    groups = defaultdict(list)
    for entry in entries:
        if entry["refusal"]:
            yield f"  The site refused to go on, and told the server only that {entry['refusal']}."
        else:
            key = entry["kinds"][0] if entry["verb"] == "sums" and len(entry["kinds"]) == 1 else entry["verb"]
            groups[_CONTENTS.get(key, f"Replies to {entry['verb']!r}")].append(entry)
    for contents, group in groups.items():
        amount = f"{counted(len(group), 'message')}, {_size(sum(entry['sent'] for entry in group))}"
        yield " ".join([f"  {contents}: {amount}.", *(() if contents == _HOUSEKEEPING else _protection(group))])


def _protection(entries: list[Entry]) -> Iterator[str]:
    if rows := [entry["rows"] for entry in entries if entry["rows"]]:
        yield f"Each rests on at least {counted(min(rows), 'row')}."
    masked = [entry["masked_among"] for entry in entries if entry["masked_among"]]
    readable = sum(bool(entry["by_site"] or entry["names"]) or not entry["masked_among"] for entry in entries)
    if masked and not readable:
        yield f"All were masked, so the server learnt only sums over {min(masked)} or more sites."
    elif masked:
        yield f"{len(masked):,} had masked parts, and in {readable:,} the server could read a part as this site's."
    else:
        yield "The server could read them as this site's."


def _size(count: int) -> str:
    return f"{count / 1e6:,.1f} MB" if count >= 1e5 else f"{count / 1e3:.1f} kB"
