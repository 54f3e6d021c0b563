"""The statistics that a diagnosis computes from sums, against their definitions on the samples themselves."""

import numpy as np
import pytest
from driftfed.diagnosis.clients.summaries import CellSummaries, summarise_cells
from scipy.linalg import toeplitz
from scipy.signal import lfilter
from sklearn.linear_model import LinearRegression

from driftfed.diagnosis.clients.basis import Basis, TermGroups
from driftfed.diagnosis.clients.samples import CellSamples
from driftfed.diagnosis.noise import NoiseModel, estimate_score_noise
from driftfed.diagnosis.series import ScoreSeries
from driftfed.scenarios import Change, Hyperplane, Scenario, Schedule

CELL_SIZE = 500


@pytest.fixture(scope="module")
def samples():
    """One client whose boundary turns after 5 of its 10 steps."""
    concepts = [Hyperplane(angle, label_noise=0.1) for angle in (0, 40)]
    return CellSamples(Scenario(concepts, Schedule(1, 10, [Change(5, 1)]), samples=CELL_SIZE))


def series_of(samples, autocorrelation):
    basis = Basis(samples)
    width = basis.groups.real.stop
    noise = NoiseModel(np.eye(width), np.full(width, autocorrelation), np.zeros(width))
    return ScoreSeries(summarise_cells(samples, basis, 0), noise, basis.groups)


def test_input_terms_are_uncorrelated_with_unit_variance(samples):
    terms = Basis(samples).input_terms(samples.inputs(slice(None)))
    assert terms.shape[1] > 2
    assert np.cov(terms.T) == pytest.approx(np.eye(terms.shape[1]), abs=1e-3)


def test_the_chow_statistic_is_that_of_three_regressions(samples):
    def squared_error(rows):
        x = Basis(samples).input_terms(samples.inputs(rows))
        y = samples.labels(rows)
        return np.sum((y - LinearRegression().fit(x, y).predict(x)) ** 2)

    separate = squared_error(slice(5 * CELL_SIZE)) + squared_error(slice(5 * CELL_SIZE, None))
    expected = (squared_error(slice(None)) - separate) / (separate / len(samples))
    assert series_of(samples, 0).chow_statistic(0, 5, 10) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("cells", [1, 2, 7])
def test_autocorrelation_inflates_the_variance_of_a_mean(samples, cells):
    inflation = series_of(samples, 0.6).mean(0, cells).variance / series_of(samples, 0).mean(0, cells).variance
    assert inflation == pytest.approx(toeplitz(0.6 ** np.arange(cells)).sum() / cells)


def test_the_noise_of_an_autoregression_is_recovered_despite_jumps():
    steps = 4000
    innovations = np.random.default_rng(0).normal(size=(steps, 3))
    means = 2 * lfilter([np.sqrt(1 - 0.5**2)], [1, -0.5], innovations, axis=0)  # the variance is 4
    means += 50 * (np.arange(steps) // 200 % 2)[:, None]
    cells = CellSummaries(np.arange(steps), np.ones(steps, int), None, means, None, None)
    noise = estimate_score_noise([cells], TermGroups(slice(0, 1), slice(1, 2), slice(2, 3)))
    assert noise.autocorrelation == pytest.approx(0.5, abs=0.08)
    assert 1 + noise.excess_variance == pytest.approx(4, rel=0.2)
