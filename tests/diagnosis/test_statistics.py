"""The statistics that a diagnosis computes from sums, against their definitions on the samples themselves."""

import numpy as np
import pytest
from scipy.linalg import toeplitz
from scipy.signal import lfilter
from sklearn.linear_model import Ridge

from driftfed.diagnosis.clients.asking import StreamClients
from driftfed.diagnosis.clients.responder import WHOLE
from driftfed.diagnosis.clients.samples import read_samples
from driftfed.diagnosis.clients.terms import Term, cell_shapes, term_list
from driftfed.diagnosis.fitting import fit_basis
from driftfed.diagnosis.model_tests import compare_models
from driftfed.diagnosis.noise import estimate_noise
from driftfed.diagnosis.seasons import Cycle, fit_seasons
from driftfed.diagnosis.summaries import CellSummaries
from driftfed.diagnosis.timing import Transition
from driftfed.scenarios import Change, Hyperplane, Scenario, Schedule

CELL_SIZE = 500
# One client whose boundary turns after 4 of its 8 steps
STREAM = Scenario(
    [Hyperplane(angle, label_noise=0.1) for angle in (0, 40)], Schedule(1, 8, [Change(4, 1)]), samples=CELL_SIZE
)


@pytest.fixture(scope="module")
def basis():
    return fit_basis(StreamClients(STREAM))


def one_row_cells(values):
    ones = np.ones_like(values)
    sums = {"sizes": ones[:, 0], "actual": values[:, 0], "counts": ones, "sums": values, "squares": values**2}
    return CellSummaries.of(np.arange(len(values)), sums | {"concept_sums": values})


def test_input_terms_are_uncorrelated_with_unit_variance(basis):
    terms = basis.input_terms(basis.design(next(read_samples(STREAM)[0].pieces()).inputs))
    assert terms.shape[1] > 2
    assert np.cov(terms.T) == pytest.approx(np.eye(terms.shape[1]), abs=2e-3)


def test_the_sums_of_a_cell_are_in_the_order_of_the_terms(basis):
    ((_, _, sums),) = StreamClients(STREAM).cells(basis)
    assert {name: array.shape for name, array in sums.items()} == cell_shapes(basis, 8)
    samples = next(read_samples(STREAM)[0].pieces())
    column = basis.standardised(samples.inputs)[:, 1].reshape(8, -1)
    wrong = (basis.design(samples.inputs) @ basis.reference)[:, 1]
    wrong = (wrong - wrong.mean() + samples.labels.mean() > 0.5) != samples.labels
    expected = {
        Term("label", 1): samples.labels.reshape(8, -1).sum(axis=1),
        Term("mean", 1): column.sum(axis=1),
        Term("spread", 1): np.abs(column - column.mean(axis=1, keepdims=True)).sum(axis=1),
        Term("loss"): wrong.reshape(8, -1).sum(axis=1),
    }
    for term, values in expected.items():
        assert sums["sums"][:, term_list(basis).index(term)] == pytest.approx(values, rel=2e-3, abs=1e-3)


def test_the_models_from_sums_are_ridge_regressions_on_the_rows(basis):
    samples = next(read_samples(STREAM)[0].pieces())
    design = basis.design(samples.inputs).astype(np.float64)
    step = np.arange(len(design)) // CELL_SIZE
    parts = 2 * (step >= 4) + step % 2

    def error(fitted, tested):
        model = Ridge(10, fit_intercept=False).fit(design[parts == fitted], np.eye(2)[samples.labels[parts == fitted]])
        return (model.predict(design[parts == tested]).argmax(axis=1) != samples.labels[parts == tested]).mean()

    cells = np.array([(0, step, 2 * (step >= 4) + step % 2, WHOLE) for step in range(8)])
    found = compare_models(StreamClients(STREAM), basis, cells)
    assert found.error_before == pytest.approx((error(0, 1) + error(1, 0)) / 2, abs=2e-3)
    assert found.error_after == pytest.approx((error(0, 3) + error(1, 2)) / 2, abs=2e-3)
    assert found.disagreement == pytest.approx(40 / 180, abs=0.04)
    assert found.is_conflict


def test_the_noise_of_an_autoregression_is_recovered_despite_jumps():
    steps = 4000
    innovations = np.random.default_rng(0).normal(size=(steps, 3))
    values = (
        lfilter([np.sqrt(1 - 0.5**2)], [1, -0.5], innovations, axis=0) + 50 * (np.arange(steps) // 500 % 2)[:, None]
    )
    (noise,) = estimate_noise([one_row_cells(values)], may_change=True)
    for doublings in range(5):
        width = 2**doublings
        contrast = np.repeat([-1, 1], width) / width
        allan_variance = contrast @ toeplitz(0.5 ** np.arange(2 * width)) @ contrast * width / 2
        ratios = noise.unit * noise.inflation[doublings] / allan_variance
        assert ((ratios > 0.9) & (ratios < 1.45)).all()  # The estimate errs toward caution.


def test_a_season_is_told_apart_from_a_step_and_a_trend():
    steps = np.arange(200)
    season = np.sin(2 * np.pi * steps / 50) + 0.5 * np.cos(4 * np.pi * steps / 50)
    trend = (steps - steps.mean()) / 60
    values = season + trend + 2 * (steps >= 120) + np.random.default_rng(0).normal(0, 0.1, 200)
    fit = fit_seasons({0: one_row_cells(values[:, None])}, [Cycle(50, 8)], {0: [Transition(120, 120)]})
    assert fit.expected[0].season[:, 0] == pytest.approx(season, abs=0.15)
    assert fit.expected[0].trend[:, 0] == pytest.approx(trend, abs=0.15)


@pytest.mark.parametrize(("name", "samples"), [("sine-2", 100), ("plane-sudden", 100), ("plane-sudden", 3)])
def test_samples_that_lie_on_disk_in_pieces_give_the_same_basis_and_sums(monkeypatch, name, samples):
    named = Scenario.named(name)
    stream = Scenario(named.concepts, Schedule(2, 40, [Change(20, 1)]), samples=samples)
    whole = StreamClients(stream)
    monkeypatch.setattr("driftfed.diagnosis.clients.samples.HELD_VALUES", 60 * samples)
    monkeypatch.setattr("driftfed.diagnosis.clients.samples.PIECE_ROWS", 4 * samples)
    assert len(read_samples(stream)[0]) > 5
    in_pieces = StreamClients(stream)
    basis = fit_basis(whole)
    assert fit_basis(in_pieces).reference == pytest.approx(basis.reference, abs=1e-3)
    for (_, _, found), (_, _, expected) in zip(in_pieces.cells(basis), whole.cells(basis), strict=True):
        for key, sums in expected.items():
            assert found[key] == pytest.approx(sums, rel=1e-3, abs=1e-3)
    cells = np.array([(0, step, 2 * (step >= 20) + step % 2, WHOLE) for step in range(40)])
    assert np.hstack(compare_models(in_pieces, basis, cells)) == pytest.approx(
        np.hstack(compare_models(whole, basis, cells))
    )
