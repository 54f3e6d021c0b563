"""The clients' side of a diagnosis. Only this file touches samples, and all that it returns are sums over them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftfed._support.arrays import Floats, Ints, bounds_of, rows_of
from driftfed._support.randomness import generator
from driftfed.streams.base import BaseStream

AXES = 12  # principal axes of the inputs
_WAVES, _MODEL_WAVES = 8, 64  # random Fourier features of those: for finding changes, and for small models
_CLASS_AXES = 6
_MODEL_COLUMNS = 100  # with more features than this, small models see only the axes
_MOST_ROWS = 3000  # in one sample for a small model


class Span(NamedTuple):
    """One client's cells from ``start`` up to ``stop``, counted among those that it has."""

    client: int
    start: int
    stop: int


class Cells(NamedTuple):
    """One client's cells: for each, its step, its size and the sums of three groups of terms."""

    steps: Ints
    sizes: Ints
    sums: Floats  # of the classes, the inputs and their products, alike for all clients
    scores: Floats  # the same with residuals in place of classes, in units of this client's own noise
    scatter: Floats  # for each group, the sum of squares of the scores
    products: Floats  # of a constant, the inputs and the classes with each other: all that least squares needs


class Sample(NamedTuple):
    """Names some rows, in two halves that share no cell if that can be helped."""

    rows: Ints
    half: Ints


def whitening(covariance: Floats, ridge: float) -> Floats:
    """The symmetric matrix that gives this covariance unit variance, but for directions with next to none."""
    variances, vectors = np.linalg.eigh(covariance)
    return vectors / np.sqrt(variances.clip(0) + ridge * max(variances.mean(), 1e-12)) @ vectors.T


class Sites:
    """All samples, by client and then by step."""

    def __init__(self, stream: BaseStream) -> None:
        schema, rng = stream.schema, generator("diagnosis")
        position = {name: number for number, name in enumerate(schema.clients)}
        steps = list(stream.iter_steps(0))
        owners = np.array([position[name] for step in steps for name in step.clients])
        sizes, order = np.concatenate([step.sizes for step in steps]), np.argsort(owners, kind="stable")
        rows = rows_of(bounds_of(sizes)[order], sizes[order])
        self._x, self._y = (
            np.concatenate([step.x for step in steps])[rows],
            np.concatenate([step.y for step in steps])[rows],
        )
        self._steps = np.repeat([step.index for step in steps], [len(step.sizes) for step in steps])[order]
        self._bounds, self._first = (
            bounds_of(sizes[order]),
            np.searchsorted(owners[order], np.arange(len(position) + 1)),
        )
        self.classes, some = len(schema.classes), self._x[:: len(rows) // 50_000 + 1].astype(np.float64)

        # A rare 0-or-1 column is not blown up to unit variance, or its few ones would be outliers.
        binary = ((some == 0) | (some == 1)).all(axis=0) | (schema.image is not None)
        self._x -= some.mean(axis=0).astype(np.float32)
        self._x /= np.where(binary, 0.5, np.where(some.std(axis=0) > 0, some.std(axis=0), 1)).astype(np.float32)
        self._axes = _principal_axes(self._x[:: len(rows) // 20_000 + 1])
        self.axes = self._axes.shape[1]
        scales = np.resize([1.0, 2.0], _MODEL_WAVES) / np.sqrt(self.axes)
        self._waves = (rng.normal(size=(self.axes, _MODEL_WAVES)) * scales).astype(np.float32)
        self._phases = rng.uniform(0, 2 * np.pi, _MODEL_WAVES).astype(np.float32)
        contrasts = rng.normal(size=(self.classes, min(self.classes - 1, _CLASS_AXES)))
        self._codes = np.linalg.qr(contrasts - contrasts.mean(axis=0))[0].astype(np.float32)
        self.codes, terms = self._codes.shape[1], self._terms(self._x[:: len(rows) // 20_000 + 1], _WAVES)
        self._centre, self._white = terms.mean(axis=0), _reduced(np.atleast_2d(np.cov(terms.T)))
        self.terms = self._white.shape[1]
        edges = np.cumsum([0, self.codes, self.terms, self.codes * self.terms]).tolist()
        self.groups = {form: slice(*edges[i : i + 2]) for i, form in enumerate(("prior", "virtual", "real"))}

    def _terms(self, x: Floats, waves: int) -> Floats:
        along = (x @ self._axes).clip(-4, 4)
        return np.hstack([along, np.cos(along @ self._waves[:, :waves] + self._phases[:waves])])

    def holds(self, client: int, cells: int, samples: int) -> bool:
        """Whether the client has at least so many of both."""
        first, stop = self._first[client : client + 2]
        return bool(stop - first >= cells and self._bounds[stop] - self._bounds[first] >= samples)

    def cells(self, client: int) -> Cells:
        own = slice(*self._first[client : client + 2])
        bounds = self._bounds[own.start : own.stop + 1]
        rows, starts = slice(bounds[0], bounds[-1]), bounds[:-1] - bounds[0]
        terms, codes = (self._terms(self._x[rows], _WAVES) - self._centre) @ self._white, self._codes[self._y[rows]]
        centred, residuals = terms - terms.mean(axis=0), codes - codes.mean(axis=0)
        plain = [codes, terms, _outer(codes, terms)]
        residuals = residuals - centred @ np.linalg.solve(
            centred.T @ centred + np.eye(self.terms), centred.T @ residuals
        )
        scores = [part - part.mean(axis=0) for part in (codes, terms, _outer(residuals, centred))]
        scores = [part @ whitening(part.T @ part / len(part), 0.05).astype(np.float32) for part in scores]
        squares = np.column_stack([np.square(part).sum(axis=1) for part in scores])
        sums = (
            np.add.reduceat(parts, starts, dtype=np.float64) for parts in (np.hstack(plain), np.hstack(scores), squares)
        )
        table = np.hstack([np.ones((len(terms), 1), np.float32), terms, codes])
        products = np.array([part.T @ part for part in np.split(table, starts[1:])])
        return Cells(self._steps[own], np.diff(bounds), next(sums), next(sums), next(sums), products)

    def sample(self, spans: Sequence[Span], from_end: bool = False) -> Sample:
        """Rows of these cells: all, or an equal share of each client's, taken from the start or from the end."""
        rows, halves, share = [], [], max(_MOST_ROWS // len(spans), 2)
        for client, start, stop in spans:
            bounds = self._bounds[self._first[client] + start : self._first[client] + stop + 1]
            width = min(bounds[-1] - bounds[0], 8 * share)  # spread out, since neighbouring rows may be alike
            own = np.unique(np.linspace(0, width - 1, share).astype(np.int64)) + (
                bounds[-1] - width if from_end else bounds[0]
            )
            cell = np.searchsorted(bounds, own, side="right")
            rows.append(own)
            halves.append(cell % 2 if np.ptp(cell) >= 3 else 2 * np.arange(len(own)) // len(own))
        return Sample(np.concatenate(rows), np.concatenate(halves))

    def _design(self, rows: Ints) -> Floats:
        x = self._x[rows]
        columns = x.clip(-6, 6) / 2 if self.axes < x.shape[1] <= _MODEL_COLUMNS else x[:, :0]
        return np.hstack([self._terms(x, _MODEL_WAVES), columns, np.full((len(x), 1), 10, np.float32)])

    def _weights(self, rows: Ints, balanced: bool) -> Floats:
        counts = np.bincount(self._y[rows], minlength=self.classes) + 5.0
        weights = 1 / counts[self._y[rows]] if balanced else np.ones(len(rows))
        return weights / max(weights.sum(), 1e-12)

    def moments(self, rows: Ints, balanced: bool) -> tuple[Floats, Floats]:
        """The mean products of a small model's terms, with each other and with the classes."""
        design = self._design(rows)
        weighted = design.T * self._weights(rows, balanced).astype(np.float32)
        return (weighted @ design).astype(np.float64), weighted @ np.eye(self.classes)[self._y[rows]]

    def duel(
        self, rows: Ints, models: Floats, balanced: bool, gate: Floats | None = None
    ) -> tuple[Floats, Floats, Floats]:
        """Each model's error rate; the variance of its difference from the first's; and how often the two disagree.

        A ``gate`` adds a model: the second on one side of it, and the third on the other.
        """
        design, weights = self._design(rows), self._weights(rows, balanced)
        answers = (design @ models).argmax(axis=2)
        if gate is not None:
            answers = np.vstack([answers, np.where(design @ gate > 0, answers[2], answers[1])])
        wrong = answers != self._y[rows]
        return (
            wrong @ weights,
            (wrong != wrong[0]) @ weights**2,
            (answers != answers[0]).sum(axis=1) / max(len(rows), 1),
        )

    def above(self, rows: Ints, direction: Floats) -> float:
        """The share of these rows whose terms lie on this side."""
        return float(np.mean(self._design(rows) @ direction > 0))

    def columns(self, rows: Ints) -> tuple[Ints, Floats, Floats]:
        """Each class's count and its sums of the features, and the features' mean squares."""
        members, x = np.eye(self.classes, dtype=np.float32)[self._y[rows]], self._x[rows]
        return np.bincount(self._y[rows], minlength=self.classes), members.T @ x, np.square(x).mean(axis=0)


def _outer(codes: Floats, terms: Floats) -> Floats:
    return (codes[:, :, None] * terms[:, None, :]).reshape(len(codes), -1)


def _principal_axes(x: Floats) -> Floats:
    """Up to `AXES` directions, each scaled to unit variance."""
    from scipy.linalg import eigh

    covariance = (x.T @ x).astype(np.float64) / len(x)
    variances, vectors = eigh(covariance, subset_by_index=(max(len(covariance) - AXES, 0), len(covariance) - 1))
    kept = variances >= 1e-4 * variances[-1]
    return (vectors[:, kept] / np.sqrt(variances[kept].clip(1e-12))).astype(np.float32)


def _reduced(covariance: Floats) -> Floats:
    """Terms of unit variance that are not correlated: the axes first, and then what the waves add to them."""
    kept, factor = [0], np.sqrt(covariance[:1, :1].clip(1e-12))
    for term in range(1, len(covariance)):
        known = np.linalg.solve(factor, covariance[kept, term])
        if (left := covariance[term, term] - known @ known) > 0.02:
            kept.append(term)
            factor = np.block([[factor, np.zeros((len(factor), 1))], [known, np.sqrt(left)]])
    return (np.eye(len(covariance))[:, kept] @ np.linalg.inv(factor).T).astype(np.float32)
