"""Fitting the `Basis` to all clients, from three sums over them."""

import numpy as np

from driftfed._support.arrays import Flags, Floats, Ints
from driftfed._support.randomness import generator
from driftfed.diagnosis.clients.asking import Clients
from driftfed.diagnosis.clients.basis import Basis
from driftfed.diagnosis.clients.columns import Columns
from driftfed.diagnosis.numerics import TINY

_MOST_COMPONENTS = 12
_MOST_CONTRASTS = 6
_MOST_CLASSES = 10  # the commonest, whose shares are followed
_MOST_COLUMNS = 256
_FOURIER_FEATURES = 64
_FREQUENCY_SCALES = (1.0, 2.0)  # The Fourier features alternate between a broad and a narrow Gaussian kernel.
_ROWS_FOR_AXES = 20_000
_ROWS_FOR_REFERENCE = 200_000
_FEWEST_STEPS = 12  # from which those rows come
_BOUNDED_SCALE = 0.5  # the largest standard deviation that values from 0 to 1 can have
_MOST_MISSING = 0.05  # of a column in the components, which would otherwise move with every gap in it
_LEAST_COMPONENT_VARIANCE = 1e-4  # as a share of the largest; scaling up a smaller one would magnify rounding errors
_LEAST_NEW_VARIANCE = 0.02  # A term that adds less to the terms before it is redundant.
_RIDGE = 30.0


def fit_basis(clients: Clients) -> Basis:
    """Return the maps from samples to terms, and the reference model."""
    schema = clients.schema
    columns = Columns.of(schema)
    width = len(columns.names)
    rng = generator("diagnosis")
    moments = clients.sums("moments", {"rows": (1,), "columns": (4, width), "classes": (len(schema.classes),)})
    rows = max(float(moments["rows"][0]), 1)
    counts, sums, squares, other_than_binary = moments["columns"]
    centres = sums / np.maximum(counts, 1)
    deviations = np.sqrt((squares / np.maximum(counts, 1) - centres**2).clip(0))
    varies = deviations > 1e-6 * np.abs(centres) + TINY
    # At unit variance, a rare column's few ones would be outliers.
    is_binary = (other_than_binary == 0) | (schema.image is not None)
    scales = np.where(is_binary | ~varies, _BOUNDED_SCALE, deviations)
    basis = Basis(
        centres=centres.astype(np.float32),
        scales=scales.astype(np.float32),
        is_binary=is_binary,
        has_gaps=counts < rows,
        modelled=_widest(varies & (schema.image is None), deviations / scales),
        watched=_widest(varies & columns.is_own, deviations / scales),
        shown_classes=np.sort(np.argsort(-moments["classes"], kind="stable")[:_MOST_CLASSES]),
        contrasts=_random_contrasts(rng, len(schema.classes)) if schema.classes else np.ones((1, 1), np.float32),
    )

    def share_for(wanted: int) -> float:
        return max(wanted / rows, _FEWEST_STEPS / schema.steps)

    found = clients.sums("products", {"rows": (1,), "products": (width, width)}, basis, share=share_for(_ROWS_FOR_AXES))
    is_steady = varies & ~columns.is_calendar & (counts >= (1 - _MOST_MISSING) * rows)
    axes = _principal_axes(found["products"] / max(found["rows"][0], 1), is_steady if is_steady.any() else varies)
    phases = rng.uniform(0, 2 * np.pi, _FOURIER_FEATURES).astype(np.float32)
    basis = basis._replace(axes=axes, frequencies=_random_frequencies(rng, axes.shape[1]), phases=phases)
    return _with_reference(clients, basis, share_for(_ROWS_FOR_REFERENCE))


def _with_reference(clients: Clients, basis: Basis, share: float) -> Basis:
    """Fit the reference by ridge regression, and the whitening of the input terms."""
    width = basis.design_width
    followed = basis.followed_width + 1
    shapes = {"gram": (width, width), "cross": (width, len(basis.contrasts)), "moments": (followed, followed)}
    found = clients.sums("reference", shapes, basis, share=share)
    moments = found["moments"] / max(found["moments"][0, 0], 1)
    means = moments[0, 1:]
    return basis._replace(
        term_means=means.astype(np.float32),
        whitening=_cholesky_whitening(moments[1:, 1:] - np.outer(means, means)),
        reference=np.linalg.solve(found["gram"] + _RIDGE * np.eye(width), found["cross"]).astype(np.float32),
    )


def _widest(is_allowed: Flags, deviations: Floats) -> Ints:
    """Return the allowed columns or, if they are too many, all but the rarest names."""
    allowed = np.flatnonzero(is_allowed)
    return np.sort(allowed[np.argsort(-deviations[allowed].round(3), kind="stable")[:_MOST_COLUMNS]])


def _principal_axes(covariance: Floats, is_used: Flags) -> Floats:
    """Return the leading principal axes of some columns, scaled so that each component has unit variance."""
    from scipy.linalg import eigh

    used = int(is_used.sum())
    if not used:
        return np.zeros((len(is_used), 1), np.float32)
    leading = (max(used - _MOST_COMPONENTS, 0), used - 1)
    variances, of_used = eigh(covariance[np.ix_(is_used, is_used)], subset_by_index=leading)
    of_used *= np.sign(of_used[np.abs(of_used).round(4).argmax(axis=0), np.arange(len(variances))])  # Signs are free.
    kept = variances >= _LEAST_COMPONENT_VARIANCE * variances[-1]
    axes = np.zeros((len(is_used), kept.sum()), np.float32)
    axes[is_used] = of_used[:, kept] / np.sqrt(variances[kept].clip(1e-6))
    return axes


def _random_frequencies(rng: np.random.Generator, components: int) -> Floats:
    """Draw each Fourier feature's w, scaled so that the variance of w'z does not grow with the number of components."""
    scales = np.resize(_FREQUENCY_SCALES, _FOURIER_FEATURES) / np.sqrt(components)
    return (rng.normal(size=(components, _FOURIER_FEATURES)) * scales).astype(np.float32)


def _random_contrasts(rng: np.random.Generator, classes: int) -> Floats:
    """Draw orthonormal columns that each sum to zero, with a row for each class."""
    draws = rng.normal(size=(classes, min(classes - 1, _MOST_CONTRASTS)))
    return np.linalg.qr(draws - draws.mean(axis=0)).Q.astype(np.float32)


def _cholesky_whitening(covariance: Floats) -> Floats:
    """Return the matrix that makes terms uncorrelated with unit variance, and drops the redundant ones.

    The Cholesky factor grows by one term at a time, as in Gram-Schmidt. So the order is kept: the principal components
    come first, and then what each Fourier feature adds to them.
    """
    kept = [0]
    factor = np.sqrt(covariance[:1, :1].clip(_LEAST_NEW_VARIANCE))
    for term in range(1, len(covariance)):
        loadings = np.linalg.solve(factor, covariance[kept, term])
        new_variance = covariance[term, term] - loadings @ loadings
        if new_variance > _LEAST_NEW_VARIANCE:
            kept.append(term)
            factor = np.block([[factor, np.zeros((len(factor), 1))], [loadings, np.sqrt(new_variance)]])
    selection = np.eye(len(covariance))[:, kept]
    return (selection @ np.linalg.inv(factor).T).astype(np.float32)
