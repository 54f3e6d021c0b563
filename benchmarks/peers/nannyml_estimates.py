"""Write NannyML's estimate for each later step that ``estimates.py`` has written: CBPE for classes, DLE for numbers."""

import sys
import warnings
from pathlib import Path

import nannyml
import pandas as pd

NOT_FEATURES = ("key", "label", "prediction", "score", "date", "start")


def main(folder: Path, is_number: bool) -> None:
    nannyml.disable_usage_logging()  # Otherwise it reports each call to its makers.
    warnings.simplefilter("ignore")
    pd.set_option("future.infer_string", False)  # NannyML cannot read Arrow's strings.
    reference = pd.read_parquet(folder / "reference.parquet")
    later = pd.read_parquet(folder / "later.parquet")
    common = {"y_pred": "prediction", "y_true": "label", "chunk_number": 1}
    if is_number:
        features = [name for name in reference.columns if name not in NOT_FEATURES]
        metric = "mae"
        estimator = nannyml.DLE(features, metrics=[metric], **common)
    else:
        metric = "accuracy"
        estimator = nannyml.CBPE([metric], y_pred_proba="score", problem_type="classification_binary", **common)
    estimator.fit(reference)
    estimates = []
    for _, step in later.groupby("start"):
        result = estimator.estimate(step.drop(columns="label").reset_index(drop=True))
        estimates.append(result.filter(period="analysis").to_df()[metric, "value"].iloc[-1])
    (folder / "nannyml.txt").write_text(" ".join(map(str, estimates)))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2] == "1")
