"""A run that is updated night after night: it equals one run, takes new names and corrections, and can be undone."""

import shutil
import warnings
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from driftfed import DataWarning, InputError, Results, Stream, compare, undo, update
from driftfed._support.codec import decode
from driftfed.strategies.catalogue import CATALOGUE

START = date(2024, 3, 1)
DAY = (pl.col("date") - START).dt.total_days()
OPTIONS = {"label": "y", "client": "site", "time": "date", "step": "1d", "id": "key", "warm_up": 1}
SETTINGS = {"strategies": "auto", "seeds": 1, "workers": 1, "model": "mlp:8", "lr": 0.03}
STORED = Path(__file__).parents[1] / "stored"

pytestmark = pytest.mark.usefixtures("blank_figures")


def nights(days=16, rows=30, seed=0):
    """Return so many rows a day at each of four sites, two of which reverse their labels halfway."""
    rng = np.random.default_rng(seed)
    count = days * 4 * rows
    day = np.arange(count) // (4 * rows)
    site = np.resize(["a", "b", "c", "d"], count)
    x, z = rng.normal(size=(2, count)).round(3)
    y = (x + z + rng.normal(0, 0.3, count) > 0) ^ ((day >= days // 2) & (site >= "c"))
    columns = {"key": np.arange(count), "site": site, "date": np.datetime64(START) + day, "x": x, "z": z}
    return pl.DataFrame(columns | {"kind": rng.choice(["p", "r"], count), "y": np.where(y, "yes", "no")})


def with_new_names(table, class_day, category_day):
    return table.with_columns(
        y=pl.when(class_day <= DAY, pl.col("x") > 1).then(pl.lit("maybe")).otherwise("y"),
        kind=pl.when(category_day <= DAY, pl.col("key") % 3 == 0).then(pl.lit("q")).otherwise("kind"),
    )


def run(table, out=None, options=None, **settings):
    return compare(Stream.from_table(table, **OPTIONS | (options or {})), out=out, **SETTINGS | settings)


def assert_same(updated, whole, rows):
    for name in ("scores", "events", "alarms"):
        assert getattr(updated, name).equals(getattr(whole, name)), name
    assert updated.by_seed().equals(whole.by_seed())
    assert updated.classes == whole.classes
    assert np.array_equal(updated.predict_proba(rows), whole.predict_proba(rows))


def memory(folder):
    return decode((folder / "private/memory.safetensors").read_bytes())


def listing(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("seed", range(24))
def test_updates_equal_one_run_whatever_the_cuts_delays_late_rows_and_new_names(tmp_path, seed):
    rng = np.random.default_rng(seed)

    def any_of(*choices):
        return choices[rng.integers(len(choices))]

    days = 14
    table = with_new_names(nights(days, any_of(12, 45), seed), *rng.integers(2, days + 2, 2))
    column_day, client_day = rng.integers(0, days, 2)
    sleeper = any_of(pl.col("x") ** 2, pl.format("s{}", pl.col("key") % 3), pl.col("date") - timedelta(days=400))
    table = table.with_columns(sleeper=pl.when(column_day <= DAY).then(sleeper))
    table = table.with_columns(
        site=pl.when(client_day <= DAY, pl.col("key") % 8 == 0).then(pl.lit("aa")).otherwise("site")
    )
    options = {"step": any_of("1d", "2d"), "warm_up": any_of(1, None)} | any_of({}, {"id": None, "drop": "key"})
    settings = {
        "strategies": [any_of("auto", "feddrift"), any_of("fedadam", "kue:models=2", "local", "reset")],
        "label_delay": any_of(0, 1, 2),
        "detector": any_of(None, "adwin", "ddm:drift_threshold=2"),
        "class_weight": any_of(None, "balanced"),
    } | any_of({}, {"memory": 3}, {"memory_rule": "reservoir", "memory_samples": 60})
    cuts = np.sort(rng.choice(np.arange(table.height // 2, table.height - 1), rng.integers(1, 5), replace=False))
    first, *later = (table[start:stop] for start, stop in zip([0, *cuts], [*cuts, table.height], strict=True))

    # Some rows come late, with the last update. They count in the step that is open then, unless that is the first.
    # A column of dates would show the difference, since its distance from the row's own time is a feature.
    can_be_late = options["warm_up"] and table["sleeper"].dtype != pl.Date
    late = first.filter(pl.col("key") % 50 == 7) if can_be_late else first.clear()
    later[-1] = pl.concat([late, later[-1]])
    step_days = int(options["step"][0])
    open_day = table.select(DAY)[int(cuts[-1]) - 1].item() // step_days * step_days
    as_if_on_time = late.with_columns(date=START + timedelta(days=open_day))
