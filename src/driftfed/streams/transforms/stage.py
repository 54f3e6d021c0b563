"""All the transforms of a stream as one stage, which fits them together and joins their features."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Annotated, Any

import numpy as np
import polars as pl
from pydantic import Field
from scipy import sparse

from driftfed._support.limits import check_fits
from driftfed._support.stored import Stored
from driftfed.errors import listing
from driftfed.streams.transforms.base import Block, Chosen, Encoder, Feature, Fit, Period, Transform, field_of, rows_in
from driftfed.streams.transforms.calendar import Calendar
from driftfed.streams.transforms.categories import Categories
from driftfed.streams.transforms.numbers import Numbers
from driftfed.streams.transforms.scaling import Moments, Scaling
from driftfed.streams.transforms.text import EmbeddedText, HashedText
from driftfed.streams.transforms.unscaled import Unscaled

# A new type of column is added here. Its ``kind`` is the id under which it is stored.
AnyColumnTransform = Annotated[
    Categories | Calendar | HashedText | EmbeddedText | Unscaled, Field(discriminator="kind")
]

Requests = dict[int, Any]  # by the position of the transform that makes each


class Transforms(Stored):
    """How a table's feature columns become the model's inputs: first all the numbers, and then each other column.

    A column that is empty in the warm-up has a place among the numbers, since nothing shows yet what it will hold. If
    it turns out to hold something else, that feature stays 0. So the early steps are the same whatever comes later.
    """

    columns: tuple[str, ...]  # in the table's order
    numbers: Numbers
    others: tuple[AnyColumnTransform, ...] = ()

    @staticmethod
    def unfitted(columns: Sequence[str], others: Sequence[AnyColumnTransform], scale: bool) -> "Transforms":
        """Return the stage for these columns, of which those without a transform in ``others`` hold numbers."""
        not_numeric = {transform.column for transform in others}
        numbers = Numbers.unfitted([column for column in columns if column not in not_numeric], scale)
        in_order = sorted(others, key=lambda transform: columns.index(transform.column))
        return Transforms(columns=tuple(columns), numbers=numbers, others=tuple(in_order))

    @staticmethod
    def identity(columns: Sequence[str]) -> "Transforms":
        """Return the stage that passes numbers on as they are, missing ones included."""
        moments = Moments(count=1, mean=np.nan, binary=False, since=0)
        scaling = Scaling(scale=False, columns=(moments,) * len(columns))
        return Transforms(columns=tuple(columns), numbers=Numbers(columns=tuple(columns), scaling=scaling))

    def with_others(self, new: Sequence[AnyColumnTransform]) -> "Transforms":
        """Return the stage with transforms for some columns that have been empty so far."""
        in_order = sorted([*self.others, *new], key=lambda transform: self.columns.index(transform.column))
        return self.replace(others=tuple(in_order))

    def transform_of(self, column: str) -> AnyColumnTransform | None:
        """Return a column's transform, or None if it holds numbers."""
        return next((transform for transform in self.others if transform.column == column), None)

    def used_columns(self) -> list[str]:
        """Return the columns that have any effect on the features yet."""
        others = {transform.column: transform.since is not None for transform in self.others}
        return [
            column for column in self.columns if (others[column] if column in others else self.numbers.is_used(column))
        ]

    @property
    def is_sparse(self) -> bool:
        return any(transform.is_sparse for transform in self.others)

    def features(self) -> list[Feature]:
        """Return every feature, in the order of the encoder's columns."""
        return [feature for transform in self._active() for feature in transform.features()]

    def fit(self, period: Period) -> Fit["Transforms"]:
        """Go on fitting over some more steps. The transforms' requests travel together, to save exchanges."""
        stage = yield from self._with_first_steps(period)
        if period.start == 0:
            others = {transform.column: transform for transform in stage.others}
            numeric = [column for column in stage.columns if column not in others or others[column].since != 0]
            stage = stage.replace(numbers=Numbers.unfitted(numeric, stage.numbers.scaling.scale))

        fits = dict(enumerate(transform.fit(period) for transform in stage._active()))
        fitted: dict[int, Any] = {}
        answers: Mapping[int, Any] = dict.fromkeys(fits)
        description = stage.model_dump()
        while requests := _advance(fits, answers, fitted):
            by_site = yield {"stage": description, "requests": requests}
            answers = {position: [answer[position] for answer in by_site] for position in requests}
        numbers, *active = (fitted[position] for position in fits)
        by_column = {transform.column: transform for transform in (*stage.others, *active)}
        return stage.replace(numbers=numbers, others=tuple(by_column.values()))

    def encoder(self, rows: pl.DataFrame) -> Encoder:
        """Return the function from any of these rows to their features."""
        rows = self._with_absent_columns(rows)
        encoders = [transform.encoder(rows) for transform in self._active()]
        is_sparse = self.is_sparse
        height = rows.height
        dense_width = sum(len(each.features()) for each in self._active() if not each.is_sparse)

        def encode(chosen: Chosen, step: int) -> Block:
            count = len(range(height)[chosen]) if isinstance(chosen, slice) else len(chosen)
            check_fits(4 * count * dense_width, "One step's features", "Shorten --step, or --drop columns.")
            blocks = [encode_part(chosen, step) for encode_part in encoders]
            if is_sparse:
                return sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr", dtype=np.float32)
            return np.ascontiguousarray(np.hstack(blocks))

        return encode

    def names_beyond(self, earlier: "Transforms") -> dict[str, list[str]]:
        """Return the one-hot names that an earlier state of this stage lacked, by column."""
        known = {feature.name for feature in earlier.features()}
        new = {
            transform.column: [name for name in transform.vocabulary.names if f"{transform.column}={name}" not in known]
            for transform in self.others
            if isinstance(transform, Categories)
        }
        return {column: names for column, names in new.items() if names}

    def notes_on_fit(self) -> Iterator[str]:
        """Say what a user should know of how the columns are encoded."""
        return self.numbers.notes_on_fit(skipped=[transform.column for transform in self.others])

    def notes_on_new_names(self, rows: pl.DataFrame) -> Iterator[str]:
        """Say which names are unknown in some rows that are to be predicted."""
        for transform in self._active():
            if isinstance(transform, Categories) and (names := transform.unknown_names(rows)):
                yield f"New in {transform.column!r}, and taken as missing: {listing(map(repr, names), 5)}."

    def _with_absent_columns(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Add, as missing values, any column that the rows lack."""
        absent = {field_of(transform.column) for transform in self.others} - set(rows.columns)
        return rows.with_columns(pl.lit(None).alias(field) for field in absent)

    def _active(self) -> list[Transform]:
        """Return the transforms whose columns have held values."""
        return [self.numbers, *(transform for transform in self.others if transform.since is not None)]

    def _with_first_steps(self, period: Period) -> Fit["Transforms"]:
        """Find the step at which each column that has been empty so far first holds a value."""
        empty = [transform.column for transform in self.others if transform.since is None]
        if not empty:
            return self
        answers = yield {"first steps": empty, "span": (period.start, period.stop)}
        since = {}
        for column, at_sites in zip(empty, zip(*answers, strict=True), strict=True):
            if steps := [step for step in at_sites if step is not None]:
                since[column] = period.known_from(min(steps))
        others = [each.replace(since=since[each.column]) if each.column in since else each for each in self.others]
        return self.replace(others=tuple(others))


def summarise(rows: pl.DataFrame, request: dict[str, Any]) -> Any:
    """Answer a request of `Transforms.fit` from one site's labelled rows."""
    if "first steps" in request:
        rows = rows_in(rows, *request["span"])
        return [rows["step"].filter(rows[field_of(column)].is_not_null()).min() for column in request["first steps"]]
    transforms = Transforms.model_validate(request["stage"])._active()
    return {position: transforms[position].summarise(rows, each) for position, each in request["requests"].items()}


def _advance(fits: Mapping[int, Fit[Any]], answers: Mapping[int, Any], fitted: dict[int, Any]) -> Requests:
    """Send some fits their answers, and return their next requests. Put the result of any that ends in ``fitted``."""
    requests = {}
    for position, answer in answers.items():
        try:
            requests[position] = fits[position].send(answer)
        except StopIteration as end:
            fitted[position] = end.value
    return requests


def run_fit(fit: Fit[Any], ask: Callable[[Any], list[Any]]) -> Any:
    """Return the result of a fit, given the function that puts a request to every site."""
    try:
        request = next(fit)
        while True:
            request = fit.send(ask(request))
    except StopIteration as end:
        return end.value
