"""The features as a diagnosis sees them. They follow from the schema, so the server and the sites agree on them."""

from typing import NamedTuple

import numpy as np

from driftfed._support.arrays import Flags, Floats, Ints
from driftfed.diagnosis.clients.folding import folding
from driftfed.monitoring.columns import WatchedFeatures
from driftfed.streams.schema import Schema
from driftfed.streams.transforms.calendar import Calendar


class Columns(NamedTuple):
    """Each array has a value for each dense feature."""

    names: tuple[str, ...]
    is_calendar: Flags  # whether it follows from a date, and so changes all the time
    is_own: Flags  # whether it is one of the table's own, and neither a pixel nor derived for a forecast
    imputed: Floats  # what stands for a missing value, or NaN
    since: Ints  # the first step at which it has values

    @staticmethod
    def of(schema: Schema) -> "Columns":
        """Return the columns of a stream, with any hashed ones folded."""
        names = folding(schema.features).names if schema.sparse else schema.features
        imputed = np.full(len(names), np.nan, np.float32)
        since = np.zeros(len(names), np.int64)
        if schema.transforms is None or schema.image is not None:
            return Columns(names, since > 0, np.full(len(names), schema.image is None), imputed, since)

        watched = WatchedFeatures.of(schema)
        position_of = {name: position for position, name in enumerate(names)}
        for name, value, first_step in zip(watched.names, watched.imputed, watched.since, strict=True):
            if name in position_of and not np.isnan(value):
                imputed[position_of[name]] = value
                since[position_of[name]] = first_step
        # A column is 0 until its scaling has been fitted.
        numbers = schema.transforms.numbers
        for name, moments in zip(numbers.columns, numbers.scaling.columns, strict=True):
            if name in position_of and moments.since:
                since[position_of[name]] = moments.since
        dates = [each.column for each in schema.transforms.others if isinstance(each, Calendar)]
        dates += ["target", "holiday", "horizon"] if schema.forecasting else []
        prefixes = tuple(f"{column}: " for column in dates)
        is_calendar = np.array([name.startswith(prefixes) for name in names], np.bool_)
        is_own = np.isin(names, watched.names) if schema.forecasting else ~is_calendar
        return Columns(names, is_calendar, is_own, imputed, since)
