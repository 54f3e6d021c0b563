"""A site's look at its own data, with no server: the checks of the simulator's first table, and its `Profile`."""

import time
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from driftfed.deploy.policy import Policy
from driftfed.deploy.profile import Level, Profile
from driftfed.deploy.settings import table_options
from driftfed.deploy.site.guard import allows_column, check_use, columns_of
from driftfed.errors import counted
from driftfed.streams.forecasts.history import refuse_doubles
from driftfed.streams.forecasts.reading import first_rows
from driftfed.streams.parsing.zones import DAY, SECOND
from driftfed.streams.readers.table import Table
from driftfed.streams.tables.data_checks import leak_notes_of_rows
from driftfed.streams.tables.first import FirstTable, read_first
from driftfed.streams.tables.parsed import labelled_in_order, parsed_rows
from driftfed.streams.tables.strays import find_strays
from driftfed.streams.transforms.base import field_of

_FEWEST_VALUES = 20  # from which a column's level is told
_SPREADS_BETWEEN_QUARTILES = 1.35  # of a normal distribution


class Examined(NamedTuple):
    """A site's data as its first night would read it."""

    profile: Profile
    first: FirstTable
    notes: list[str]  # They may quote values, so they stay at the site.


def examine(table: Table, given: dict[str, Any], policy: Policy) -> Examined:
    """Read a site's table by the consortium's options. A column that is only to be left out may be absent."""
    options = table_options(given)
    unwanted = [part for entry in (*options.drop, given.get("client")) for part in _columns_named(table, entry)]
    unwanted += [column for column in table.columns if not allows_column(policy, column)]
    first = read_first(table, options.model_copy(update={"drop": tuple(unwanted)}), least_classes=1)
    check_use(policy, columns_of(first.layout, first.series_column))
    transforms, features = first.parse_features()
    rows = parsed_rows(first, features, labelled_in_order(first))
    if options.horizon:  # The present of a series tells much of its future, and that is no leak.
        refuse_doubles(first_rows(first, features), None, table, has_series=bool(first.series_column))
        leak_notes = []
    else:
        leak_notes = leak_notes_of_rows(rows, transforms)

    present = {column: _present(rows[field_of(column)]) for column in transforms.columns}
    told = [column for column in transforms.numbers.columns if len(present[column]) >= policy.min_rows]
    levels = {column: _level(present[column]) for column in told if "summaries" in policy.by_site}
    profile = Profile(
        layout=first.layout,
        columns=tuple(column for column in table.columns if allows_column(policy, column)),
        transforms=transforms,
        empty=tuple(column for column, values in present.items() if values.is_empty()),
        levels={column: level for column, level in levels.items() if level},
        classes=None if first.classes is None else _common_classes(first.classes.names, rows["label"], policy.min_rows),
        series=first.series_column,
        known_ahead=tuple(first.known_ahead),
        leaks=tuple(
            column for column in transforms.columns if any(note.startswith(f"{column!r} gives") for note in leak_notes)
        ),
    )
    return Examined(profile, first, list(dict.fromkeys([*table.notes, *leak_notes, *_notes_on_dates(first)])))


def _columns_named(table: Table, entry: str | int | None) -> list[str]:
    """Return the table's columns among those that an option names."""
    if entry is None:
        return []
    names = [entry] if table.lookup(entry) else str(entry).split(",")
    return [column for name in names if (column := table.lookup(name))]


def _common_classes(names: tuple[str, ...], labels: pl.Series, min_rows: int) -> tuple[str, ...]:
    counts = dict(labels.value_counts().rows())
    return tuple(name for name in names if counts.get(name, 0) >= min_rows)


def _present(values: pl.Series) -> pl.Series:
    return (values.fill_nan(None) if values.dtype.is_float() else values).drop_nulls()


def _level(values: pl.Series) -> Level | None:
    if len(values) < _FEWEST_VALUES:
        return None
    low, median, high = np.quantile(values.to_numpy().astype(np.float64), [0.25, 0.5, 0.75])
    spread = (high - low) / _SPREADS_BETWEEN_QUARTILES
    if not spread:
        return None
    digits = -int(np.floor(np.log10(spread)))
    return Level(round(float(median), digits), round(float(spread), digits + 1))


def _notes_on_dates(first: FirstTable) -> list[str]:
    """Name the labelled rows that are dated in the future, or else those that come well after all the others."""
    timeline = first.timeline
    is_labelled = first.labels.is_not_null().to_numpy()[timeline.rows]
    rows = pl.DataFrame({"row": timeline.rows, "step": timeline.steps, "time": timeline.times}).filter(is_labelled)
    suspects = {
        "in the future": rows.filter(pl.col("time") > time.time() * SECOND + DAY),
        "well after all the others": rows.filter(find_strays(rows, timeline.clock)),
    }
    for when, dated in suspects.items():
        if dated.height:
            where = first.values.table.where(dated["row"][0])
            return [f"Dated {when}: {counted(dated.height, 'row')}, the first at {where}. Is the date mistyped?"]
    return []
