"""Time what users wait for: the first run after installing, everyday commands, and one row's prediction.

It also sets ``auto`` on the rain data beside refitting LightGBM to the pooled rows before every step. Both have all
cores, and neither time includes reading the table.
"""

import argparse
import os
import statistics
import tempfile
import time
import timeit
from pathlib import Path

import polars as pl
import tables
from pooled_models import Boosting, PooledRows, Sums, refit_and_score
from scale import measure

from driftfed import Results, compare

RAIN = "rain/weatherAUS.csv.gz"
RAIN_OPTIONS = "--client Location --time Date --step 1mo --label RainTomorrow --drop RISK_MM"
FLU = "flu/admissions.csv.gz"
FLU_OPTIONS = "--client state --time date --step 1w --label admissions --horizon 2w"
LAST_MONTH = "2017-06"


def print_time(work: str, *arguments: object, **environment: str) -> None:
    """Print the wall time of one command, in a process of its own."""
    print(f"| {work} | {measure('-m', 'driftfed', *arguments, **environment).seconds:.1f} s |", flush=True)


def start_up(folder: Path, data: Path) -> None:
    print_time("`driftfed --help`", "--help")
    for work in ("`driftfed demo`, the first time", "`driftfed demo`, after that"):
        print_time(work, "demo", "--overwrite", "--out", folder / "demo", NUMBA_CACHE_DIR=str(folder / "cache"))


def commands(folder: Path, data: Path) -> None:
    compare("sine-2", "auto", model="mixed", seeds=1, rounds=1)  # This fills the cache of compiled code.
    print_time("The README's run on rain", "run", data / RAIN, *RAIN_OPTIONS.split(), "--out", folder / "rain")
    print_time("The README's forecast", "run", data / FLU, *FLU_OPTIONS.split(), "--out", folder / "flu")
    print_time("Its next forecasts", "predict", folder / "flu", "--out", folder / "next.csv")


def serving(folder: Path, data: Path) -> None:
    rows = tables.read_csv(data / RAIN)
    is_new = pl.col("Date") >= LAST_MONTH
    rows.filter(~is_new).write_csv(folder / "old.csv")
    rows.filter(is_new).write_csv(folder / "new.csv")
    run = folder / "served"
    choices = ("--strategy", "auto", "--seeds", 1, "--out", run)
    print_time("`auto` alone on rain, at one seed", "run", folder / "old.csv", *RAIN_OPTIONS.split(), *choices)
    print_time("Its update with a month's rows", "update", run, folder / "new.csv")
    print_time("Its status", "status", run)

    results = Results.load(run)
    row = rows.tail(1)
    seconds = timeit.repeat(lambda: results.predict(row), number=1, repeat=200)
    print(f"| One row's prediction from that run, once loaded | {1000 * statistics.median(seconds):.1f} ms |")


def beside_lightgbm(folder: Path, data: Path) -> None:
    stream = tables.rain(data / RAIN)
    compare("sine-2", "auto", model="mixed", seeds=1, rounds=1)
    start = time.perf_counter()
    accuracy = compare(stream, "auto", seeds=1).summary()["accuracy"][0]
    ours = time.perf_counter() - start

    rows = PooledRows(stream)
    learner = Boosting(n_jobs=os.cpu_count())
    start = time.perf_counter()
    pooled = Sums.total([refit_and_score(learner, rows, 0, step) for step in rows.scored_steps])
    theirs = time.perf_counter() - start
    print(f"auto: {ours:.1f} s, {accuracy:.2%} right. LightGBM: {theirs:.1f} s, {pooled.accuracy:.2%} right.")
    print(f"auto takes {ours / theirs:.2f} of LightGBM's time.")


def main() -> None:
    parts = {part.__name__: part for part in (start_up, commands, serving, beside_lightgbm)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--data", type=Path, default=os.environ.get("DRIFTFED_DATA", "."))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in options.only:
            parts[name](Path(folder), options.data)


if __name__ == "__main__":
    main()
