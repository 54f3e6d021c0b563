"""The transforms of a column of free text. Neither has anything to fit, so sites share no vocabulary."""

from abc import ABC
from typing import Any, Literal, Self

import polars as pl

from driftfed.errors import InputError
from driftfed.streams.parsing.values import Values
from driftfed.streams.transforms.base import ColumnTransform, Encoder, Feature, Fit, Period, field_of
from driftfed.streams.transforms.ngrams import hashed_ngrams
from driftfed.streams.transforms.sentences import sentence_encoder

BUCKETS = 8192


class _Text(ColumnTransform, ABC):
    """What the transforms of text share."""

    since: int | None = 0
    width: int

    def read(self, values: Values, column: str) -> pl.Series:
        return values.text(column)

    def summarise(self, rows: pl.DataFrame, request: Any) -> Any:
        raise InputError("Nothing about a column of text is ever sent.")

    def fit(self, period: Period) -> Fit[Self]:
        yield from ()
        return self

    def features(self) -> list[Feature]:
        return [Feature(f"{self.column}#{position}") for position in range(self.width)]


class HashedText(_Text):
    """Words and pairs of words are hashed into a fixed number of features, which are held as a sparse matrix."""

    kind: Literal["hashed text"] = "hashed text"
    width: int = BUCKETS

    @property
    def is_sparse(self) -> bool:
        return True

    def encoder(self, rows: pl.DataFrame) -> Encoder:
        features = hashed_ngrams(rows[field_of(self.column)].to_list(), self.width)
        return lambda chosen, step: features[chosen]


class EmbeddedText(_Text):
    """A text becomes the vector that a frozen sentence encoder gives it."""

    kind: Literal["embedded text"] = "embedded text"
    model: str  # its name on the Hugging Face hub, or its folder
    weights_digest: str

    @staticmethod
    def of(column: str, model: str) -> "EmbeddedText":
        """Load the encoder of this name, and return its transform for a column."""
        encoder = sentence_encoder(model)
        return EmbeddedText(column=column, width=encoder.width, model=model, weights_digest=encoder.digest)

    def encoder(self, rows: pl.DataFrame) -> Encoder:
        encoder = sentence_encoder(self.model)
        if encoder.digest != self.weights_digest:
            raise InputError(f"The text encoder {self.model} has other weights than when the run was made.")
        vectors = encoder(rows[field_of(self.column)].to_list())
        return lambda chosen, step: vectors[chosen]
