"""Fitting a table's encoding: its labels and its transforms. The simulator and a server of real sites share this."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import polars as pl

from driftfed._support.limits import MAX_CLASSES, MAX_FEATURES
from driftfed.errors import InputError, counted, listing
from driftfed.streams.schema import Schema, TableLayout
from driftfed.streams.tables.labels import classes_of_comparison
from driftfed.streams.target_fit.fit import TargetFit, summarise_labels
from driftfed.streams.transforms import stage
from driftfed.streams.transforms.base import Period
from driftfed.streams.transforms.stage import Transforms, run_fit
from driftfed.streams.transforms.vocabulary import Arrival, Vocabulary, arrivals, first_occurrences

Ask = Callable[[dict[str, Any]], list[Any]]  # puts a request to every site, and returns what `answer` gives there

_LEAST_CLASSES = 2


class Encoding(NamedTuple):
    """All that is fitted to a table: how its features and its labels become a model's inputs and targets."""

    transforms: Transforms
    classes: Vocabulary  # empty if the label is a number
    target_fit: TargetFit | None = None  # if it is
    is_label_encoded: bool = False  # whether each sample brings its own centre and scale, as a forecast's does

    @staticmethod
    def of(schema: Schema) -> "Encoding":
        """Return the encoding in a table's schema, without the sums behind a numeric label's."""
        assert schema.transforms is not None
        since = schema.class_since or (0,) * len(schema.classes)
        return Encoding(schema.transforms, Vocabulary(names=schema.classes, since=since))

    def schema_fields(self) -> dict[str, Any]:
        """Return the fields of a `Schema` that follow from this encoding."""
        features = self.transforms.features()
        if not features:
            raise InputError("No column is left to predict the label from: all are empty in the labelled rows.")
        if len(features) > MAX_FEATURES:
            raise InputError(
                f"The columns make {len(features):,} features; the limit is {MAX_FEATURES:,}. "
                "Start a run with fewer, using --drop or --features."
            )
        feature_since = tuple(feature.since for feature in features)
        return {
            "transforms": self.transforms,
            "features": tuple(feature.name for feature in features),
            "feature_since": feature_since if any(feature_since) else (),
            "classes": self.classes.names,
            "class_since": self.classes.since if any(self.classes.since) else (),
            "target": self.target_fit.target if self.target_fit else None,
            "sparse": self.transforms.is_sparse,
        }


def answer(rows: pl.DataFrame, request: dict[str, Any], min_rows: int = 1) -> Any:
    """Answer a request of `fit_encoding` from one site's labelled rows, which are in order of step.

    With ``min_rows``, they are those of `without_rare_values`, and no histogram has a bin with fewer.
    """
    if "classes" in request:
        return first_occurrences(rows, "label", request["classes"])
    if "target" in request:
        return summarise_labels(rows, request["target"] | {"min_rows": min_rows})
    if "requests" in request:
        requests = {position: each | {"min_rows": min_rows} for position, each in request["requests"].items()}
        request = request | {"requests": requests}
    return stage.summarise(rows, request)


def fit_encoding(encoding: Encoding, layout: TableLayout, period: Period, ask: Ask) -> Encoding:
    """Go on fitting over a period. Doing so in parts gives the same as doing it at once."""
    if period.start >= period.stop:
        return encoding
    transforms = run_fit(encoding.transforms.fit(period), ask)
    if encoding.is_label_encoded:
        return encoding._replace(transforms=transforms)
    if encoding.target_fit is None:
        return Encoding(transforms, _fit_classes(encoding.classes, layout, period, ask))
    target_fit = run_fit(encoding.target_fit.fit(period, transforms.numbers), lambda request: ask({"target": request}))
    return Encoding(transforms, encoding.classes, target_fit)


def fit_up_to_and_past(
    step: int, encoding: Encoding, layout: TableLayout, period: Period, rows: pl.DataFrame
) -> tuple[Encoding, Encoding]:
    """Fit on rows that are in one place. Return the encoding as it stands before this step, and at the period's end."""
    sites = rows.partition_by("client") if layout.min_rows > 1 and rows.height else [rows]

    def ask(request: dict[str, Any]) -> list[Any]:
        return [answer(of_site, request, layout.min_rows) for of_site in sites]

    before = fit_encoding(encoding, layout, period._replace(stop=step), ask)
    return before, fit_encoding(before, layout, period._replace(start=step), ask)


def fit_in_batches(
    step: int, encoding: Encoding, layout: TableLayout, period: Period, batches: Iterable[pl.DataFrame]
) -> tuple[Encoding, Encoding]:
    """Do as `fit_up_to_and_past` for rows that come in batches of whole steps."""
    before = encoding
    start = period.start
    waiting = []  # The warm-up is fitted at once.
    for rows, following in itertools.pairwise(itertools.chain(batches, [None])):
        assert rows is not None
        waiting.append(rows)
        stop = period.stop if following is None else following["step"][0]
        if stop < period.warm_up:
            continue
        part = period._replace(start=start, stop=stop)
        up_to, encoding = fit_up_to_and_past(min(max(step, start), stop), encoding, layout, part, pl.concat(waiting))
        if start <= step:
            before = up_to
        start = stop
        waiting = []
    return before, encoding


def _fit_classes(classes: Vocabulary, layout: TableLayout, period: Period, ask: Ask) -> Vocabulary:
    label = layout.label
    if label.comparison:
        return Vocabulary(names=classes_of_comparison(label), since=(0, 0))
    answers = ask({"classes": classes.request(period, limit=MAX_CLASSES + 1)})
    new = arrivals(answers, period, as_written=label.column in layout.categorical)
    # A model needs two outputs from the start. Which classes they will stand for tells it nothing.
    lacking = max(_LEAST_CLASSES - len(classes.names), 0)
    classes = classes.extended([Arrival(arrival.name, 0) for arrival in new[:lacking]] + new[lacking:])
    if len(classes.names) > MAX_CLASSES:
        raise InputError(
            f"The label {label.column!r} would have over {MAX_CLASSES:,} classes ({listing(classes.names, 3)}), which "
            "is the limit. Is it the right column?"
        )
    return classes


def check_classes(encoding: Encoding, layout: TableLayout) -> None:
    """Refuse an encoding that has too few classes at the end of its fit."""
    if encoding.target_fit is None and not encoding.is_label_encoded and len(encoding.classes.names) < _LEAST_CLASSES:
        found = counted(len(encoding.classes.names), "class", "classes")
        raise InputError(f"The label {layout.label.column!r} has {found}, so there is nothing to tell apart.")
