"""How many of the changes that are planted in real tables `diagnose` finds within two steps.

    python benchmarks/planted_changes.py DATA [TABLE]... [--trials 24] [--seed 0]

A change counts if it costs a frozen LightGBM 5 points of accuracy, or a tenth more error, on the rows that it touches.
It is found if `diagnose` lists it at one of its clients, and the untouched table has no change there.
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import lightgbm
import numpy as np
import polars as pl
from tables import TABLES, read, read_csv

from driftfed import diagnose

TOLERANCE = 2  # steps
FROZEN_SHARE = 0.3  # of the steps, on which the frozen model is trained
CHANGE_SHARES = (0.35, 0.85)  # of the steps, between which a change begins
KINDS = ("label noise", "label bias", "shifted column", "stuck column", "scaled column")
MOST_DRAWS = 20  # for each trial that is wanted


class Case(NamedTuple):
    """A table with the columns ``client``, ``date`` and ``label``, and the length of its steps."""

    rows: pl.DataFrame
    step: str
    is_number: bool = False


def rain(data: Path) -> Case:
    rows = read_csv(data / TABLES["rain"].path).drop_nulls("RainTomorrow").filter(pl.col("Date") >= "2009")
    rows = rows.with_columns(date=pl.col("Date").str.to_date(), label=pl.col("RainTomorrow") == "Yes")
    return Case(rows.rename({"Location": "client"}).drop("Date", "RainTomorrow", "RISK_MM"), "1mo")


def air(data: Path, label: pl.Expr, is_number: bool) -> Case:
    rows = pl.concat((read_csv(path) for path in sorted((data / "beijing-air").glob("*.gz"))), how="vertical_relaxed")
    weather = ("hour", "TEMP", "PRES", "DEWP", "RAIN", "wd", "WSPM")
    rows = rows.select(*weather, client="station", date=pl.date("year", "month", "day"), label=label)
    return Case(rows.drop_nulls("label"), "1w", is_number)


def bikes(data: Path, label: pl.Expr, is_number: bool) -> Case:
    columns = ("yr", "hr", "holiday", "workingday", "weathersit", "temp", "hum", "windspeed")
    rows = read_csv(data / TABLES["bikes"].path).drop_nulls()
    rows = rows.select(*columns, client=pl.col("instant") % 5, date=pl.col("dteday").str.to_date(), label=label)
    return Case(rows, "1w", is_number)


def electricity(data: Path) -> Case:
    text = (data / TABLES["electricity"].path).read_text().partition("@data")[2].strip()
    names = ["date", "day", "period", "nswprice", "nswdemand", "vicprice", "vicdemand", "transfer", "label"]
    rows = pl.read_csv(text.encode(), has_header=False, new_columns=names, infer_schema_length=None).with_row_index()
    date = pl.date(1996, 5, 7) + pl.duration(days=pl.col("index") // 48)
    rows = rows.with_columns(client=pl.col("index") % 7, date=date, label=pl.col("label") == "UP")
    return Case(rows.drop("index"), "1w")


def walmart(data: Path) -> Case:
    context = ("Holiday_Flag", "Temperature", "Fuel_Price", "CPI", "Unemployment")
    date = pl.col("Date").str.to_date("%d-%m-%Y")
    rows = read_csv(data / TABLES["walmart"].path).select(*context, client="Store", date=date, label="Weekly_Sales")
    return Case(rows, "1w", is_number=True)


def trains(data: Path) -> Case:
    rows = read_csv(data / "chicago/Chicago.csv").with_columns(pl.col("date").str.to_date())
    rows = rows.filter(pl.col("date").dt.year() >= 2011).with_columns(weekday=pl.col("date").dt.weekday())
    rows = rows.unpivot(rows.columns[2:22], index=["date", "weekday", "temp", "percip"], value_name="label")
    return Case(rows.rename({"variable": "client"}), "1w", is_number=True)


CASES: dict[str, Callable[[Path], Case]] = {
    "rain": rain,
    "air": lambda data: air(data, pl.col("PM2.5") > 75, is_number=False),
    "air-number": lambda data: air(data, pl.col("PM2.5"), is_number=True),
    "bikes": lambda data: bikes(data, pl.col("cnt") > 200, is_number=False),
    "bikes-number": lambda data: bikes(data, pl.col("cnt"), is_number=True),
    "electricity": electricity,
    "walmart": walmart,
    "trains": trains,
}


class FrozenModel:
    """LightGBM on the rows before a date. It knows each row's client."""

    def __init__(self, case: Case, until: object) -> None:
        self._is_number = case.is_number
        self._columns = case.rows.drop("date", "label").columns
        names = case.rows.select(pl.selectors.string())
        self._names = {column.name: pl.Enum(column.drop_nulls().unique().sort()) for column in names}
        early = case.rows.filter(pl.col("date") < until)
        settings = {"objective": "l1" if case.is_number else "binary", "verbose": -1, "num_threads": 1}
        self._model = lightgbm.train(settings, lightgbm.Dataset(self._matrix(early), early["label"].to_numpy()))
        gains = dict(zip(self._columns, self._model.feature_importance("gain"), strict=True))
        numbers = [name for name in self._columns if name not in (*self._names, "client")]
        self.leading_columns = sorted(numbers, key=lambda name: -gains[name])[:3]

    def error(self, rows: pl.DataFrame) -> float:
        """Return the error rate or the MAE."""
        predictions = self._model.predict(self._matrix(rows))
        return float(
            np.abs((predictions if self._is_number else predictions.round()) - rows["label"].to_numpy()).mean()
        )

    def _matrix(self, rows: pl.DataFrame) -> np.ndarray:
        return rows.select(self._columns).cast(self._names).select(pl.all().to_physical()).to_numpy()


def changed(rows: pl.DataFrame, case: Case, kind: str, column: str, rng: np.random.Generator) -> pl.DataFrame:
    """Return the rows with a change of this kind, and of a random size."""
    size = float(np.exp(rng.uniform(np.log(0.1), 0)))
    sign = int(rng.choice([-1, 1]))
    label = pl.col("label")
    values = pl.col(column)
    is_drawn = pl.Series(rng.random(rows.height) < size)
    of_kind = {
        "label noise": label * pl.Series(np.exp(rng.normal(0, size, rows.height)))
        if case.is_number
        else label ^ is_drawn,
        "label bias": label * (1 + size) ** sign
        if case.is_number
        else pl.when(is_drawn).then(sign > 0).otherwise(label),
        "shifted column": values + 3 * size * sign * values.std(),
        "stuck column": values * 0 + values.quantile(rng.random()),
        "scaled column": values * (1 + 2 * size) ** sign,
    }
    return rows.with_columns(of_kind[kind].alias("label" if kind.startswith("label") else column))


def changes_in(rows: pl.DataFrame, case: Case) -> pl.DataFrame:
    task = "regression" if case.is_number else "classification"
    return diagnose(read(rows, label="label", client="client", time="date", step=case.step, task=task)).changes


def trials(case: Case, wanted: int, rng: np.random.Generator) -> Iterator[dict[str, object]]:
    """Yield what became of so many planted changes that cost enough."""
    rows = case.rows.with_columns(pl.col("client").cast(pl.String))
    case = case._replace(rows=rows)
    starts = pl.date_range(
        *rows.select(pl.col("date").dt.truncate(case.step).min(), last=pl.max("date")).row(0), case.step, eager=True
    )
    model = FrozenModel(case, starts[int(FROZEN_SHARE * len(starts))])
    untouched = changes_in(rows, case)
    everyone = rows["client"].unique().sort().to_list()
    for draw in range(MOST_DRAWS * wanted):
        step = int(rng.uniform(*CHANGE_SHARES) * len(starts))
        clients = rng.choice(
            everyone, rng.choice([1, max(len(everyone) // 5, 2), len(everyone)]), replace=False
        ).tolist()
        is_touched = pl.col("client").is_in(clients) & (pl.col("date") >= starts[step])
        is_hit = pl.col("client").is_in(clients) & ((pl.col("step") - step).abs() <= TOLERANCE)
        kind = KINDS[draw % len(KINDS)]
        before = rows.filter(is_touched)
        after = changed(before, case, kind, str(rng.choice(model.leading_columns)), rng)
        cost = (
            model.error(after) / model.error(before) - 1 if case.is_number else model.error(after) - model.error(before)
        )
        if cost < (0.1 if case.is_number else 0.05) or untouched.filter(is_hit).height:
            continue
        found = changes_in(pl.concat([rows.filter(~is_touched), after], how="vertical_relaxed"), case)
        hits = found.filter(is_hit)["client"].n_unique()
        yield {
            "kind": kind,
            "clients": len(clients),
            "step": step,
            "cost": cost,
            "found": hits > 0,
            "clients found": hits / len(clients),
            "other changes": found.height - hits - untouched.height,
        }
        wanted -= 1
        if not wanted:
            return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("tables", nargs="*", default=list(CASES))
    parser.add_argument("--trials", type=int, default=24)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    found = pl.DataFrame(
        {"table": name, **trial}
        for name in options.tables
        for trial in trials(CASES[name](options.data), options.trials, np.random.default_rng([options.seed, len(name)]))
    )
    means = [pl.len(), pl.mean("found", "clients found"), pl.median("cost", "other changes")]
    with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_formatting="MARKDOWN", float_precision=2, tbl_width_chars=200):
        print("Missed:", found.filter(~pl.col("found")).drop("found", "clients found"))
        for key in ("table", "kind", pl.lit("all")):
            print(found.group_by(key, maintain_order=True).agg(means))


if __name__ == "__main__":
    main()
