"""What a strategy asks of the federation, and what it is told."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from driftfed._support.arrays import Flags, Floats, Ints
from driftfed._support.codec import serialisable
from driftfed.errors import InputError
from driftfed.federation.assignment import Key
from driftfed.federation.cells import Cells
from driftfed.models.trainer import Arrays

_LATER_FIELDS = ("frozen", "anchor", "balanced", "sample_weights")


@serialisable(
    "Job",
    "key",
    "weights",
    "cells",
    "cell_weights",
    "client_weights",
    "settings",
    "features",
    "bootstrap",
    "everyone",
    "message",
    *_LATER_FIELDS,
    optional=_LATER_FIELDS,
)
@dataclass(frozen=True, eq=False)
class Job:
    """One model to train. Every client that holds any of the cells takes part.

    Parameters
    ----------
    key
        Names the job within a step. Its rounds are numbered, and its optimiser state is kept, by key.
    weights
        Where training starts.
    cells
        What it trains on.
    cell_weights
        For each cell, how likely each of its samples is to be drawn. By default all are alike.
    client_weights
        For each of `Federation.clients`, its weight in the average. By default that is its number of
        samples, each counted by its cell's weight.
    settings
        Overrides of the clients' training settings, such as ``{"lr": 0.1, "proximal": 0.01}``. Those of the
        whole federation, such as ``rounds``, ``participation`` and ``memory``, cannot be changed.
    features
        For each feature, whether training sees it. The others are 0.
    bootstrap
        Have each client train on a resample, in which each sample occurs a Poisson(1) number of times.
    everyone
        Have every client take part in every round, whatever the ``participation``.
    message
        Arrays for the strategy's own `Strategy.local_update`, by name.
    frozen
        The names of those of `Federation.layers` that stay as they are, such as `Federation.body`.
    anchor
        The weights toward which the setting ``proximal`` pulls. By default, those with which each round starts.
    balanced
        Have each client draw each of its classes equally often.
    sample_weights
        For each sample, how likely it is to be drawn, in the order in which `Federation.evaluate` and
        `Federation.predict` list the samples of these cells. It multiplies ``cell_weights``. Under ``min_rows``, each
        counts as the mean of its cell.
    """

    key: Key
    weights: Floats
    cells: Cells
    cell_weights: Floats | None = None
    client_weights: Floats | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    features: Flags | None = None
    bootstrap: bool = False
    everyone: bool = False
    message: Arrays = field(default_factory=dict)
    frozen: tuple[str, ...] | None = None
    anchor: Floats | None = None
    balanced: bool = False
    sample_weights: Floats | None = None


@serialisable("LocalModels", "clients", "weights", "shares", "updates", "average", "replies")
@dataclass(frozen=True, eq=False)
class LocalModels:
    """What the clients return from one round of a job, with a row for each that took part.

    Attributes
    ----------
    clients
        Positions in `Federation.clients`, in rising order.
    weights
        Each client's weights after its local training.
    shares
        Its weight in the job's average, not normalised.
    updates
        The optimiser steps that it made.
    average
        What `Federation.train` would have returned: the job's own weights if no client took part.
    replies
        What each client's `Strategy.local_update` sent back, if the strategy has one.
    """

    clients: Ints
    weights: Floats
    shares: Floats
    updates: Ints
    average: Floats
    replies: list[Arrays] = field(default_factory=list)


def _absent() -> Any:
    """Return the default of a statistic that only the other task has, which is an empty array."""
    return np.zeros((0, 0))


_OF_TARGETS = ("target_sums", "target_squares")
_OF_RESIDUALS = ("absolute_error", "squared_error", "huber_loss")
_DETAILS = ("hidden_counts", "hidden_sums", "hidden_squares", "losses", "labels")


@serialisable("Summary", "class_counts", "sums", "squares", *_OF_TARGETS, optional=_OF_TARGETS)
@dataclass(frozen=True, eq=False)
class Summary:
    """Sums over the samples of some cells, with a row for each cell.

    Attributes
    ----------
    class_counts
        The samples of each class. It has no columns if the label is a number.
    sums, squares
        The sum of each feature, and that of its square.
    target_sums, target_squares
        If the label is a number, the sum of the encoded target and that of its square.
    """

    class_counts: Ints
    sums: Floats
    squares: Floats
    target_sums: Floats = field(default_factory=_absent)
    target_squares: Floats = field(default_factory=_absent)


@serialisable(
    "Evaluation",
    "samples",
    "correct",
    "log_loss",
    "brier",
    "miss",
    "confusion",
    "wins",
    "errors",
    "products",
    *_OF_RESIDUALS,
    "exceedances",
    "squared_gaps",
    *_DETAILS,
    optional=(*_OF_RESIDUALS, "exceedances", "squared_gaps", *_DETAILS),
)
@dataclass(frozen=True, eq=False)
class Evaluation:
    """Sums over the samples of some cells, shaped (predictors, cells) unless stated.

    If the label is a number, residuals are those of the encoded target, which has a spread of about 1. The statistics
    of the other task are empty.

    Attributes
    ----------
    samples
        How many were scored, shaped (cells,).
    correct
        How many were given the right class.
    log_loss, brier
        Minus the log of the true class's probability; the squared error summed over classes.
    miss
        The square of the probability that was not given to the true class.
    confusion
        If asked for, counts by (predictor, cell, true class, predicted class).
    wins
        If asked for, ``wins[i, j, cell]`` counts the samples that predictor i gets right and j wrong or, for
        numbers, on which i has the smaller absolute error.
    products
        If asked for, ``products[i, j, cell]`` sums the products of the two predictors' residuals, over samples and
        classes. A mixture with the weights w has the Brier score ``w @ products[:, :, cell] @ w``. Under class
        weights, each sample counts by its class's, since the unweighted score would favour mixtures that undo them.
        For numbers, a sample that every predictor misses by more than 1 is shrunk until the nearest misses it by 1.
    errors
        If asked for, whether each sample is got wrong or, for numbers, its absolute error. It is shaped (predictors,
        samples of one cell after another).
    absolute_error, squared_error, huber_loss
        For numbers, the residual's size, its square, and the pseudo-Huber loss that networks and trees minimise.
    exceedances
        For numbers, if asked for, ``exceedances[i, cell, k]`` counts the residuals whose size is above 2^(k / 2 - 10),
        for k from 0 to 32.
    squared_gaps
        For numbers, with ``wins``, ``squared_gaps[i, j, cell]`` sums the squared differences between the two
        predictors' losses, which a paired test needs.
    hidden_counts, hidden_sums, hidden_squares
        For classes, with ``hidden``: the samples by cell and class, and the sums of their hidden features and of the
        squares, shaped (predictors, cells, classes, hidden features). Those are the inputs of the last linear layer of
        each cell's heaviest model. Under ``min_rows``, a cell's smallest classes count as absent.
    losses, labels
        For classes, with ``losses``: each sample's log loss, shaped like ``errors``, and its class. Under ``min_rows``,
        each loss is the mean of its cell, and each cell's classes are sorted.
    """

    samples: Ints
    correct: Ints
    log_loss: Floats
    brier: Floats
    miss: Floats
    confusion: Ints | None = None
    wins: Ints | None = None
    errors: NDArray[Any] | None = None
    products: Floats | None = None
    absolute_error: Floats = field(default_factory=_absent)
    squared_error: Floats = field(default_factory=_absent)
    huber_loss: Floats = field(default_factory=_absent)
    exceedances: Ints | None = None
    squared_gaps: Floats | None = None
    hidden_counts: Ints | None = None
    hidden_sums: Floats | None = None
    hidden_squares: Floats | None = None
    losses: Floats | None = None
    labels: Ints | None = None

    @property
    def loss(self) -> Floats:
        """The loss of training, for either task: ``log_loss`` or ``huber_loss``."""
        return self.huber_loss if len(self.huber_loss) else self.log_loss

    @property
    def accuracy(self) -> Floats:
        """The share of each cell that each predictor gets right."""
        if len(self.huber_loss):
            raise InputError("The label is a number, so there is no accuracy. Use loss or absolute_error.")
        return self.correct / np.maximum(self.samples, 1)
