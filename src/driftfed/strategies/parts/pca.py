"""Principal component analysis of the clients' models, which are few and long."""

import numpy as np

from driftfed._support.arrays import Floats

_LEAST_VARIANCE = 1e-6  # An axis with less than this share of the first one's variance holds only rounding errors.


def principal_scores(updates: Floats, components: int) -> Floats:
    """Return each row's coordinates on at most so many principal axes. Identical rows give no axes.

    The axes come from the Gram matrix of the rows. All are divided by one common scale, since whitening would
    inflate the noise.
    """
    centred = updates - updates.mean(axis=0)
    variances, vectors = np.linalg.eigh((centred @ centred.T).astype(np.float64))  # in rising order
    largest_first = np.flatnonzero(variances > _LEAST_VARIANCE * variances[-1])[::-1]
    kept = largest_first[:components]
    scores = vectors[:, kept] * np.sqrt(variances[kept])
    if not len(kept):
        return scores
    return scores / np.sqrt(np.mean(scores**2))
