"""Prequential baselines that have all clients' rows in one place: LightGBM and logistic regression.

Each model is fitted to the rows of the latest steps, and scored on the next step's. It has the features that driftfed
has, and also the client, where clients are real sites.
"""

import json
import math
import time
import warnings
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import lightgbm
import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from driftfed import Stream
from driftfed._support.files import write_file
from driftfed.streams.matrices import Matrix
from driftfed.streams.variables import variables_of
from driftfed.tasks.classification.statistics import LEAST_PROBABILITY

ALL_STEPS = math.inf
REGULARISED = {
    "n_estimators": 150,
    "learning_rate": 0.05,
    "num_leaves": 15,
    "reg_lambda": 5.0,
    "colsample_bytree": 0.7,
}


class Sums(NamedTuple):
    """A model's scores and processor time, summed over one step or several."""

    rows: int
    correct: int
    total_log_loss: float
    seconds: float

    @property
    def accuracy(self) -> float:
        return self.correct / self.rows

    @property
    def log_loss(self) -> float:
        return self.total_log_loss / self.rows

    @staticmethod
    def total(parts: Sequence["Sums"]) -> "Sums":
        """Add up the sums of several steps."""
        return Sums(*map(sum, zip(*parts, strict=True)))


class PooledRows:
    """All of a stream's rows, in order of their steps."""

    def __init__(self, stream: Stream) -> None:
        self.schema = stream.schema
        steps = [step for step in stream.iter_steps(seed=0) if len(step.y)]
        stack = sparse.vstack if self.schema.sparse else np.vstack
        self.x = stack([step.x for step in steps])
        self.y = np.concatenate([step.y for step in steps])
        self.step = np.concatenate([np.full(len(step.y), step.index) for step in steps])
        self.filled_steps = [step.index for step in steps]
        self.scored_steps = [step.index for step in steps if step.scored.any()]
        client_names = np.concatenate([np.repeat(step.clients, step.sizes) for step in steps])
        self.client = np.unique(client_names, return_inverse=True)[1]
        self.has_sites = self.schema.table.dealt_to is None

    def between(self, first: int, stop: int) -> slice:
        """Return the rows from step ``first`` up to, but not including, step ``stop``."""
        return slice(*np.searchsorted(self.step, [first, stop]))

    def oldest_step(self, step: int, memory: float) -> int:
        """Return the first of the ``memory`` steps before this one. Steps with no rows do not count."""
        return self.filled_steps[max(self.filled_steps.index(step) - memory, 0)]

    @cached_property
    def one_hot(self) -> Matrix:
        """The features, and an indicator of each site. Hashed features that never occur are left out."""
        indicators = np.eye(self.client.max() + 1)[self.client] if self.has_sites else np.empty((len(self.y), 0))
        if self.schema.sparse:
            return sparse.hstack([self.x[:, np.unique(self.x.indices)], sparse.csr_array(indicators)], format="csr")
        return np.hstack([self.x, indicators])

    @cached_property
    def native(self) -> tuple[np.ndarray, list[int]]:
        """A column for each variable and for the site, with NaN where missing, and the positions of the categorical."""
        variables = variables_of(self.schema)
        x = np.full((len(self.y), len(variables)), np.nan, np.float32)
        for feature, variable in enumerate(variables.variable):
            values = self.x[:, feature]
            if variables.is_categorical[variable]:
                x[values == 1, variable] = variables.level[feature]
            else:
                x[:, variable] = np.where(values == variables.imputed[feature], np.nan, values)
        categorical = np.flatnonzero(variables.is_categorical).tolist()
        if self.has_sites:
            return np.column_stack([x, self.client.astype(np.float32)]), [*categorical, len(variables)]
        return x, categorical


class Boosting:
    """LightGBM, with these settings in place of its defaults."""

    def __init__(self, **settings: float) -> None:
        self._model = lightgbm.LGBMClassifier(**{"verbose": -1, "n_jobs": 1, "force_col_wise": True} | settings)

    def fit_predict(self, rows: PooledRows, train: slice, test: slice) -> np.ndarray:
        """Return each test row's probability of each class that the training rows have."""
        x, categorical = rows.native
        self._model.fit(x[train], rows.y[train], categorical_feature=categorical)
        return self._model.predict_proba(x[test])


class Logistic:
    """scikit-learn's logistic regression, which starts from its last fit as long as the classes stay the same."""

    def __init__(self, inverse_penalty: float) -> None:
        self._model = LogisticRegression(C=inverse_penalty, max_iter=300)
        self._classes = np.empty(0)

    def fit_predict(self, rows: PooledRows, train: slice, test: slice) -> np.ndarray:
        """Return each test row's probability of each class that the training rows have."""
        classes = np.unique(rows.y[train])
        is_narrow = len(classes) == 2 and not rows.schema.sparse
        solver = "newton-cholesky" if is_narrow else "lbfgs"
        self._model.set_params(solver=solver, warm_start=np.array_equal(classes, self._classes))
        self._classes = classes
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self._model.fit(rows.one_hot[train], rows.y[train])
        return self._model.predict_proba(rows.one_hot[test])


Learner = Boosting | Logistic


def learners_for(rows: PooledRows) -> dict[str, Learner]:
    """Return new learners, by name. Hashed text needs a weaker penalty, and LightGBM is behind on it."""
    if rows.schema.sparse:
        return {f"logistic C={inverse_penalty}": Logistic(inverse_penalty) for inverse_penalty in (1, 3, 10, 100)}
    return {"LightGBM": Boosting(), "LightGBM regularised": Boosting(**REGULARISED), "logistic C=1": Logistic(1)}


def refit_and_score(learner: Learner, rows: PooledRows, oldest: int, step: int) -> Sums:
    """Fit a learner to the steps from ``oldest`` on, and score it on ``step``.

    A class that has occurred, but is not among the n training rows, gets the weight 1 / n. Otherwise a short memory
    would be charged the greatest log loss whenever a class came back.
    """
    start = time.process_time()
    train = rows.between(oldest, step)
    test = rows.between(step, step + 1)
    y = rows.y[test]
    probabilities = np.zeros((len(y), len(rows.schema.classes)))
    probabilities[:, np.unique(rows.y[: train.stop])] = 1 / (train.stop - train.start)
    classes = np.unique(rows.y[train])
    probabilities[:, classes] = learner.fit_predict(rows, train, test) if len(classes) > 1 else 1
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    of_true_class = np.maximum(probabilities[np.arange(len(y)), y], LEAST_PROBABILITY)
    return Sums(
        rows=len(y),
        correct=int(np.sum(probabilities.argmax(axis=1) == y)),
        total_log_loss=float(-np.log(of_true_class).sum()),
        seconds=time.process_time() - start,
    )


def pooled_scores(stream: Stream, memories: Sequence[float], every: int, cache: Path) -> dict[str, dict[int, Sums]]:
    """Return the sums of each learner at each memory, for ``every``-th of the steps that driftfed scores.

    Each fit's sums are kept in the folder ``cache``, in a JSON file that is named by the stream's fingerprint.
    """
    rows = PooledRows(stream)
    path = cache / f"{stream.schema.fingerprint}.json"
    fits = json.loads(path.read_text()) if path.exists() else {}
    scores = {}
    for memory in memories:
        span = "all steps" if memory == ALL_STEPS else f"last {memory}"
        for name, learner in learners_for(rows).items():
            by_step = scores[f"{name}, {span}"] = {}
            fits_before = len(fits)
            for step in rows.scored_steps[::every]:
                oldest = rows.oldest_step(step, memory)
                key = f"{name}, from step {oldest}, for step {step}"
                if key not in fits:
                    fits[key] = refit_and_score(learner, rows, oldest, step)._asdict()
                by_step[step] = Sums(**fits[key])
            if len(fits) > fits_before:
                write_file(path, json.dumps(fits).encode())
    return scores
