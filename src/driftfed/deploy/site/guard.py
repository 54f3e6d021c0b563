"""Enforcing a site's policy on each request, and on each reply before it leaves."""

from collections.abc import Collection, Iterable
from typing import Any

from driftfed._support.names import normalised
from driftfed.deploy.policy import Policy
from driftfed.deploy.profile import Profile
from driftfed.deploy.site.refusal import RefusalError
from driftfed.deploy.site.store import STORE
from driftfed.errors import listing
from driftfed.options.training import Training
from driftfed.streams.schema import Schema, TableLayout

# The kind of each verb's reply, and what it tells of the site alone wherever it is not summed.
_KINDS = {"evaluate": "evaluations", "summarise": "summaries", "train": "weights", "diagnosis_cells": "summaries"}
_BY_SITE = _KINDS | {"score": "scores", "sums": "models"}
_LABELS_BY_SITE = ("clients", "cells", "errors")  # the requests for a numeric label's moments at each client
_SUMMED_VERBS = (
    "fit",
    "squares",
    "link_evidence",
    "shared_sums",
    "count_classes",
    "count_targets",
    "personalise",
    "diagnosis_sums",
)
# The kind of each of a diagnosis's questions that is no summary
_QUESTION_KINDS = {"reference": "gradients", "normal_equations": "gradients", "tests": "evaluations"}
_BOOKKEEPING = ("updates", "rest")


def _forbidden(what: str, setting: str, value: str) -> RefusalError:
    return RefusalError(
        f"its policy forbids {what}", f"The server has asked for {what}. To allow that, add {value!r} to {setting}."
    )


def kinds_of(verb: str, arguments: dict[str, Any]) -> set[str]:
    """Return the kinds of request, as a policy names them, that one message holds."""
    if verb == "sums":
        return {"gradients" if "points" in content else "histograms" for _, _, content in arguments["queries"].values()}
    if verb == "evaluate" and (arguments["extras"].hidden or arguments["extras"].losses):
        return {"evaluations", "summaries"}
    if verb == "diagnosis_sums":
        return {_QUESTION_KINDS.get(arguments["question"], "summaries")}
    if verb == "predict":
        extras = arguments["extras"]
        asked = {"evaluations": arguments["predictors"], "summaries": extras.features or extras.hidden}
        return {kind for kind, is_asked in asked.items() if is_asked}
    return {_KINDS[verb]} if verb in _KINDS else set()


def check_kinds(policy: Policy, kinds: Iterable[str]) -> None:
    """Refuse requests of these kinds, unless the policy lists them."""
    for kind in sorted(set(kinds) - set(policy.requests)):
        raise _forbidden(kind, "requests in [policy]", kind)


def check_request(policy: Policy, verb: str, arguments: dict[str, Any]) -> None:
    """Refuse a request of a kind that the policy does not list, or for updates on too few rows."""
    check_kinds(policy, kinds_of(verb, arguments))
    if verb == "train" and any(each["batch"] < policy.min_rows for each in arguments["settings"]):
        raise RefusalError(
            f"its policy forbids batches of fewer than {policy.min_rows} rows",
            "The server has asked for updates on smaller batches than min_rows in [policy].",
        )


def told_alone(
    verb: str, arguments: dict[str, Any], result: Any, summed: Collection[str], masked: Collection[str]
) -> set[str]:
    """Return what a reply tells of this site alone, as ``by_site`` names it."""
    kinds = {"sums"} if set(summed) - set(masked) else set()
    if verb in _BY_SITE and any(len(result[name]) for name in result.keys() - {*summed, *_BOOKKEEPING}):
        kinds.add(_BY_SITE[verb])
    if verb == "prepare" and result:
        kinds.add("summaries")
    if verb in ("predict", "evaluate"):
        kinds |= kinds_of(verb, arguments)
    if verb == "fit" and arguments["request"].get("target", {}).get("kind") in _LABELS_BY_SITE:
        kinds.add("summaries")
    elif verb not in _BY_SITE and verb in _SUMMED_VERBS and result.keys() - {*summed, *_BOOKKEEPING}:
        kinds.add("sums")
    return kinds


def names_in(verb: str, arguments: dict[str, Any], result: Any) -> list[str]:
    """Return the names of the classes and categories that a reply holds."""
    if verb == "describe":
        return list(Profile.model_validate_json(result).classes or ())
    if verb != "fit" or "rest" not in result:
        return []
    if "classes" in arguments["request"]:
        return [name for name, _ in result["rest"]]
    answers = result["rest"].values() if "requests" in arguments["request"] else ()
    return [name for answer in answers for name, _ in answer["names"]]


def check_by_site(policy: Policy, kinds: Iterable[str], needed_by: str = "") -> None:
    """Refuse to tell the server these things of this site alone, unless the policy allows them."""
    for kind in sorted(set(kinds) - set(policy.by_site)):
        what = "sums over fewer than three sites" if kind == "sums" else f"{kind} by site"
        raise _forbidden(f"{what}, which {needed_by} needs" if needed_by else what, "by_site in [policy]", kind)


def check_rows(min_rows: int, sizes: Iterable[int | None]) -> None:
    """Refuse a reply of which some part has too few rows, as it may once a site has raised its ``min_rows``."""
    if any(size and size < min_rows for size in sizes):
        raise RefusalError(
            "its earlier blocks are smaller than its policy now allows",
            f"Some of this site's rows were used in blocks of fewer than {min_rows}. Put min_rows in [policy] back "
            f"or, to start again in larger blocks, delete the kit's folder {STORE}.",
        )


def check_columns(policy: Policy, schema: Schema) -> None:
    """Refuse a run that reads a column which the policy does not list."""
    layout = schema.table
    transforms = schema.forecasting.columns if schema.forecasting else schema.transforms
    assert layout is not None
    assert transforms is not None
    series = schema.forecasting.series if schema.forecasting else None
    check_use(policy, [*transforms.columns, *columns_of(layout, series)])


def columns_of(layout: TableLayout, series: str | None) -> list[str]:
    """Return the columns that a run reads besides its features."""
    return [layout.label.column, *layout.clock.columns, *filter(None, [series])]


def check_use(policy: Policy, used: Iterable[str]) -> None:
    """Refuse to use a column that the policy does not list."""
    if forbidden := [column for column in used if not allows_column(policy, column)]:
        names = listing(map(repr, forbidden))
        raise RefusalError(f"its policy forbids the use of {names}", f"To allow {names}, add to columns in [policy].")


def allows_column(policy: Policy, column: str) -> bool:
    """Return whether a column may be used."""
    return policy.columns is None or normalised(column) in map(normalised, policy.columns)


def check_forecast(policy: Policy, is_forecast: bool) -> None:
    """Refuse to forecast under a rule of fewest rows, which a series cannot keep."""
    if is_forecast and policy.min_rows > 1:
        raise RefusalError(
            "its policy forbids replies that rest on single rows, as a forecast's do",
            "Each new row of a series changes the replies by itself. If this site's rows are totals that it may tell, "
            "set min_rows = 1 in [policy].",
        )


def check_memory(policy: Policy, training: Training) -> None:
    """Refuse a memory that would forget parts of cells."""
    if policy.min_rows > 1 and training.memory_samples:
        raise RefusalError(
            "its policy forbids --memory-samples, which forgets single rows",
            "The run has --memory-samples. To allow that, set min_rows = 1 in [policy].",
        )
