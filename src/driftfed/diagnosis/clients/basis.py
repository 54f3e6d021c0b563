"""The maps by which all clients describe their samples alike.

Inputs become their principal components z, followed by random Fourier features cos(w'z + b) with Gaussian w and
uniform b (Rahimi and Recht, 2007, "Random features for large-scale kernel machines"). The means of those features
respond to changes of shape that leave the mean of z alone. Classes become orthonormal contrasts.
"""

from typing import NamedTuple

import numpy as np

from driftfed._support.arrays import Flags, Floats, Ints

FOURIER_TERMS = 8  # whose means are followed. A model uses more.

_COMPONENT_LIMIT = 4  # in standard deviations, so that one outlier cannot move a cell's mean far
_COLUMN_LIMIT = 6  # likewise, for the columns
_COLUMN_DIVISOR = 2  # shrinks the columns, so that a ridge penalty favours the components
_INTERCEPT = 10  # a large constant term, so that a ridge penalty hardly shrinks its weight
_UNFITTED = np.zeros(0, np.float32)


class Basis(NamedTuple):
    """It holds only arrays, so that it can be sent to a site. ``fitting.py`` fills them in, in this order."""

    centres: Floats  # of the columns
    scales: Floats
    is_binary: Flags
    has_gaps: Flags
    modelled: Ints  # the columns that a model sees beside the components
    watched: Ints  # the columns whose own terms are followed
    shown_classes: Ints  # those whose shares are followed; empty for a number
    contrasts: Floats  # with a row for each class, or the single value 1 for a number
    axes: Floats = _UNFITTED
    frequencies: Floats = _UNFITTED
    phases: Floats = _UNFITTED
    term_means: Floats = _UNFITTED
    whitening: Floats = _UNFITTED
    reference: Floats = _UNFITTED  # the weights of one model for all clients and steps

    @property
    def has_classes(self) -> bool:
        return len(self.shown_classes) > 0

    @property
    def design_width(self) -> int:
        """The number of terms in `design`."""
        return self.axes.shape[1] + len(self.phases) + len(self.modelled) + 1

    @property
    def followed_width(self) -> int:
        """The number of the design's first terms that become `input_terms`."""
        return self.axes.shape[1] + FOURIER_TERMS

    def standardised(self, inputs: Floats) -> Floats:
        """Return the columns in standard deviations from their means. A missing value stays NaN."""
        return ((inputs - self.centres) / self.scales).clip(-_COLUMN_LIMIT, _COLUMN_LIMIT)

    def design(self, inputs: Floats) -> Floats:
        """Return what a model sees: components, Fourier features, columns and a constant."""
        columns = np.nan_to_num(self.standardised(inputs), copy=False)
        components = (columns @ self.axes).clip(-_COMPONENT_LIMIT, _COMPONENT_LIMIT)
        waves = np.cos(components @ self.frequencies + self.phases)
        constant = np.full((len(inputs), 1), _INTERCEPT, np.float32)
        return np.hstack([components, waves, columns[:, self.modelled] / _COLUMN_DIVISOR, constant])

    def input_terms(self, design: Floats) -> Floats:
        """Return terms that are uncorrelated, with unit variance, over the whole stream."""
        return (design[:, : self.followed_width] - self.term_means) @ self.whitening

    def targets(self, labels: Ints | Floats) -> Floats:
        """Return what a model is fitted to: a column for each class, or one for a number."""
        if self.has_classes:
            return np.eye(len(self.contrasts), dtype=np.float32)[labels.astype(np.int64)]
        return labels[:, None].astype(np.float32)
