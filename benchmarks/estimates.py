"""How near the scores that `status` estimates without labels come to the true ones, beside NannyML's.

    python benchmarks/estimates.py DATA [TABLE]... [--nannyml PYTHON]

`auto` runs on the first steps of a table, and is then frozen. Each later step is estimated from its inputs alone.
NannyML is fitted to that run's last scored predictions. PYTHON is an interpreter that has it.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from planted_changes import CASES, Case
from tables import read

from driftfed import compare, status

RUN_SHARE = 0.75  # of the steps
REFERENCE_SHARE = 0.25  # of the run's scored rows, as driftfed's calibration has it
MOST_STEPS = 26  # that are estimated


def steps_of(case: Case, folder: Path) -> pl.DataFrame:
    """Return the true and the estimated score of each later step, and write NannyML's two tables."""
    rows = case.rows.with_columns(pl.col("client").cast(pl.String), start=pl.col("date").dt.truncate(case.step))
    rows = rows.with_columns(pl.selectors.boolean().cast(pl.Int8)).with_row_index("key")
    starts = rows["start"].unique().sort()
    later = starts[int(RUN_SHARE * len(starts)) :].head(MOST_STEPS)
    task = "regression" if case.is_number else "classification"
    options = {"label": "label", "client": "client", "time": "date", "step": case.step, "id": "key", "task": task}
    stream = read(rows.filter(pl.col("start") < later[0]).drop("start"), **options)
    results = compare(stream, "auto", seeds=1, out=folder / "run", predictions=folder / "scored.parquet")

    scored = pl.read_parquet(folder / "scored.parquet")
    scored = scored.tail(int(REFERENCE_SHARE * scored.height))
    reference = scored.select(
        pl.col("key").cast(pl.UInt32),
        pl.col("prediction").cast(pl.Float64),
        score=scored.columns[-1] if case.is_number else "p(1)",
    )
    reference.join(rows, "key").write_parquet(folder / "reference.parquet")
    found = []
    parts = []
    for start in later:
        step = rows.filter(start=start)
        inputs = step.drop("label", "start")
        prediction = np.array(results.predict(inputs), np.float64)
        errors = np.abs(prediction - step["label"].to_numpy())
        estimate = status(folder / "run", inputs).as_dict()["estimate"]
        found.append(estimate | {"true": errors.mean() if case.is_number else 1 - errors.mean()})
        score = prediction if case.is_number else results.predict_proba(inputs)[:, 1]
        parts.append(step.with_columns(prediction=prediction, score=score))
    pl.concat(parts).write_parquet(folder / "later.parquet")
    errors = reference.join(rows, "key").select((pl.col("prediction") - pl.col("label")).abs().mean()).item()
    return pl.DataFrame(found).with_columns(unchanged=errors if case.is_number else 1 - errors)


def summary(name: str, case: Case, nannyml: str | None) -> dict[str, object]:
    """Return each estimate's mean absolute error: in points for classes, and in per cent for numbers."""
    with tempfile.TemporaryDirectory() as folder:
        steps = steps_of(case, Path(folder)).rename({"score": "driftfed"})
        if nannyml:
            peer = Path(__file__).parent / "peers/nannyml_estimates.py"
            subprocess.run([nannyml, peer, folder, str(int(case.is_number))], check=True, stdout=subprocess.DEVNULL)
            steps = steps.with_columns(NannyML=np.array(Path(folder, "nannyml.txt").read_text().split(), float))
    errors = (pl.col("^(driftfed|NannyML|unchanged)$") - pl.col("true")).abs() / (
        pl.col("true") if case.is_number else 1
    )
    covered = pl.col("true").is_between("low", "high").mean()
    return {
        "table": name,
        "steps": steps.height,
        **steps.select(errors.mean() * 100, covered=covered).row(0, named=True),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "tables", nargs="*", default=["rain", "air", "electricity", "bikes", "air-number", "bikes-number"]
    )
    parser.add_argument("--nannyml")
    options = parser.parse_args()
    for name in options.tables:
        print(summary(name, CASES[name](options.data), options.nannyml), flush=True)


if __name__ == "__main__":
    main()
