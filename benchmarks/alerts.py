"""How often `driftfed status` alerts on nights that were left alone, and how often it finds a planted fault.

    python benchmarks/alerts.py DATA [TABLE]...

Each step is one night. A model scores a night before it trains on it, so a fault is planted in that night alone.
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from tables import TABLES, present_streams, read

from driftfed import Stream, compare
from driftfed.api.results import outcome_of
from driftfed.monitoring.columns import WatchedFeatures
from driftfed.monitoring.inputs import InputMonitor
from driftfed.monitoring.period import NewestPeriod, newest_period
from driftfed.store.outcome import Outcome
from driftfed.streams.forecasts.forecast_stream import each_sample_once
from driftfed.streams.steps import Step

FIRST_NIGHT = 6  # scored steps that come before it
MOST_NIGHTS = 150
FAULTY_CLIENTS = 2
SHIFT = 2.0  # standard deviations of the warm-up
WEATHER = "hour,TEMP,PRES,DEWP,RAIN,wd,WSPM"


def steady(clients: int, rows: int, label: str, seed: int) -> Stream:
    """Return 60 days in which nothing changes. Some columns are skewed, rare or partly missing."""
    rng = np.random.default_rng(seed)
    sizes = rng.poisson(rows, 60 * clients) + 1
    day, client = np.divmod(np.repeat(np.arange(len(sizes)), sizes), clients)
    normal = rng.normal(size=(4, len(day)))
    amount = normal[0] + normal[1] + 0.5 * rng.standard_t(5, len(day))
    columns = {
        "day": day,
        "client": client,
        "a": normal[0],
        "b": normal[1],
        "skewed": np.exp(normal[2]),
        "gappy": np.where(rng.random(len(day)) < 0.1, np.nan, normal[3]),
        "name": rng.choice(list("wxyz"), len(day), p=[0.7, 0.2, 0.09, 0.01]),
        "amount": amount,
    }
    return read(pl.DataFrame(columns), label=label, client="client", time="day", warm_up=2)


def other_streams(data: Path) -> dict[str, Callable[[], Stream]]:
    """Return real tables with daily steps, with numbers for labels, and as forecasts."""
    air = {"client": "station", "time": "year,month,day,hour", "features": WEATHER}
    rain = {"label": "RainTomorrow", "client": "Location", "time": "Date", "drop": "RISK_MM"}
    flu = {"label": "rate", "client": "state", "time": "date", "step": "1w", "horizon": "1w"}
    return {
        "rain by week": lambda: read(data / TABLES["rain"].path, step="1w", **rain),
        "beijing by day": lambda: read(data / "beijing-air", label="PM2.5>75", step="1d", **air),
        "beijing, PM2.5": lambda: read(data / "beijing-air", label="PM2.5", step="1w", **air),
        "flu, forecast": lambda: read(data / TABLES["flu"].path, **flu),
    }


def period_at(outcome: Outcome, night: int, scores: pl.DataFrame, inputs: pl.DataFrame) -> NewestPeriod:
    """Return what `status` finds if these tables end with this night."""
    tables = {"scores": scores.filter(pl.col("step") <= night), "inputs": inputs}
    return newest_period(replace(outcome, tables={**outcome.tables, **tables}), outcome.manifest.strategies[0].label)


def with_worse_scores(scores: pl.DataFrame, night: int, clients: list[str]) -> pl.DataFrame:
    """Flip these clients' labels for one night or, for numbers, triple their errors."""
    is_faulty = (pl.col("step") == night) & pl.col("client").is_in(clients)
    if "correct" in scores.columns:
        return scores.with_columns(
            correct=pl.when(is_faulty).then(pl.col("samples") - pl.col("correct")).otherwise("correct")
        )
    return scores.with_columns(pl.col("absolute_error") * pl.when(is_faulty).then(3).otherwise(1))


def shifted_inputs(
    stream: Stream, monitor: InputMonitor, step: Step, clients: list[str], rng: np.random.Generator
) -> pl.DataFrame:
    """Return the movements of a night on which one numeric column is shifted at these clients."""
    features = WatchedFeatures.of(stream.schema)
    x = step.x.copy()
    x[np.repeat(np.isin(step.clients, clients), step.sizes), rng.choice(features.positions[~features.is_share])] += (
        SHIFT
    )
    trial = InputMonitor(stream.schema, monitor.state_dict())
    trial.add(step.index, step.clients, x, step.sizes)
    return trial.table()


def nights(stream: Stream) -> Iterator[dict[str, float]]:
    """Yield, for each night, whether it has alerts as it is, and the share of the planted faults that are found."""
    schema = stream.schema
    outcome = outcome_of(compare(stream, "fedavg", model="glm", seeds=1, workers=1))
    scores = outcome.tables["scores"]
    chosen = scores["step"].unique().sort()[FIRST_NIGHT:].tail(MOST_NIGHTS)
    has_numbers = not schema.sparse and not WatchedFeatures.of(schema).is_share.all()
    monitor = InputMonitor(schema)
    rng = np.random.default_rng(0)
    for step in each_sample_once(stream).iter_steps(0):
        is_chosen = step.index in chosen and step.clients
        faulty = rng.permutation(step.clients)[:FAULTY_CLIENTS].tolist()
        shifted = shifted_inputs(stream, monitor, step, faulty, rng) if is_chosen and has_numbers else None
        monitor.add(step.index, step.clients, step.x, step.sizes)
        if not is_chosen:
            continue
        inputs = monitor.table().filter(pl.col("step") > step.index - 128)
        quiet = period_at(outcome, step.index, scores, inputs)
        if shifted is not None:
            inputs = pl.concat([inputs.filter(pl.col("step") < step.index), shifted])
        planted = period_at(outcome, step.index, with_worse_scores(scores, step.index, faulty), inputs)
        yield {
            "rows in a cell": float(np.median(step.sizes)),
            "performance": bool(quiet.drops),
            "inputs": bool(quiet.movements["is_alert"].any()),
            "either": bool(quiet.drops or quiet.movements["is_alert"].any()),
            "worse found": np.isin(faulty, [drop.client for drop in planted.drops]).mean()
            if len(schema.classes) < 3
            else None,
            "shift found": np.isin(faulty, planted.movements.filter("is_alert")["client"]).mean()
            if has_numbers
            else None,
        }


def summary(name: str, streams: list[Stream]) -> dict[str, object]:
    """Return the means over all nights of these streams."""
    rows = pl.DataFrame([night for stream in streams for night in nights(stream)], infer_schema_length=None)
    return {
        "table": name,
        "clients": len(streams[0].schema.clients),
        "nights": rows.height,
        **rows.mean().row(0, named=True),
    }


def main() -> None:
    """Print a row for each steady design and each real table."""
    warnings.simplefilter("ignore")
    data = Path(sys.argv[1])
    others = other_streams(data)
    names = sys.argv[2:] or ["steady", "rain", "beijing", "electricity", "reuters", "flu", "walmart", "bikes", *others]
    rows = []
    if "steady" in names:
        for label in ("amount>0", "amount"):
            for clients, cell_rows in ((5, 10), (5, 200), (100, 30)):
                rows.append(summary(f"steady, {label}", [steady(clients, cell_rows, label, seed) for seed in range(6)]))
    rows += [summary(name, [stream]) for name, stream in present_streams(data, [n for n in names if n in TABLES])]
    rows += [summary(name, [others[name]()]) for name in names if name in others]
    with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_formatting="MARKDOWN", float_precision=3, tbl_width_chars=200):
        print(pl.DataFrame(rows))


if __name__ == "__main__":
    main()
