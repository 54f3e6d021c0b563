"""The noise, the clipping and the accountant, each against something that shares no code with it."""

import math
import sys

import numpy as np
import polars as pl
import pytest
from scipy import stats

from driftfed import InputError, Stream
from driftfed.federation.mixtures import Mixtures, predict_mixtures, stack_used
from driftfed.models.architectures import parse_model
from driftfed.models.building import build_model
from driftfed.options.privacy import Budget
from driftfed.privacy import accounting
from driftfed.privacy.encoding import PrivateEncoding
from driftfed.privacy.histograms import FIRST_EDGES
from driftfed.privacy.learners import learner_of
from driftfed.privacy.noise import with_noise
from driftfed.privacy.releases import VALUES, PrivateRows, SlotQuery
from driftfed.privacy.warm_up import WarmUpLength, private_warm_up
from driftfed.streams.transforms.categories import Categories
from driftfed.streams.transforms.stage import Transforms

BUDGET = Budget(epsilon=1)
MODELS = ("glm", "trees:trees=8", "mlp:4,3")
ENCODING = PrivateEncoding(first_trained_step=0, classes=("a", "b", "c"), centres=(0, 0), spreads=(1, 1))
_TABLE = pl.DataFrame({"site": "s", "day": [0, 1], "u": [0.0, 1], "v": [0.0, 1], "kind": "k", "label": ["a", "b"]})
SCHEMA = Stream.from_table(_TABLE, label="label", client="site", time="day").schema.replace(
    transforms=Transforms.unfitted(["u", "v", "kind"], [Categories(column="kind")], scale=True)
)
FITTED = ENCODING.applied_to(SCHEMA)


def rows_of(u, v, label, kind="k"):
    columns = {"column:u": u, "column:v": v, "column:kind": kind, "label": label, "client": "s", "step": 0, "time": 0}
    return pl.DataFrame(columns).cast({"column:u": pl.Float64, "column:v": pl.Float64, "step": pl.Int64})


def usual_rows(count=30):
    rng = np.random.default_rng(0)
    return rows_of(rng.normal(size=count), rng.normal(size=count), rng.choice(["a", "b", "c"], count))


def queries(size=1.0, models=MODELS):
    """A query for each slot but that of the classes, with parameters of about this size."""
    rng = np.random.default_rng(1)
    weights = [(name, size * rng.normal(size=len(learner_of(name, FITTED, 0).initial()))) for name in models]
    content = {"encoding": ENCODING.model_dump_json(), "seed": 0, "models": weights}
    content |= {"edges": np.tile(FIRST_EDGES, (2, 1)), "mixtures": [[member] for member in range(len(models))]}
    return {slot: SlotQuery(slot, 0, 1, content, None) for slot in accounting.SHARES if slot != accounting.CLASSES}


def gaussian_delta(epsilon, mu):
    """Theorem 8 of Balle and Wang, "Improving the Gaussian Mechanism for Differential Privacy", ICML 2018."""
    return stats.norm.cdf(mu / 2 - epsilon / mu) - math.exp(epsilon + stats.norm.logcdf(-mu / 2 - epsilon / mu))


@pytest.mark.parametrize(("epsilon", "delta"), [(0.01, 1e-12), (1, 1e-6), (8, 1e-3), (1000, 1e-6)])
@pytest.mark.parametrize("phase", [accounting.WARM_UP_SHARES, accounting.TRAINING_SHARES], ids=["warm-up", "training"])
def test_each_phase_spends_the_budget_of_the_closed_form(epsilon, delta, phase):
    budget = Budget(epsilon=epsilon, delta=delta)
    mu = math.sqrt(sum(accounting.noise_of(budget, slot) ** -2 for slot in phase))
    lone_class_is_named = stats.norm.sf(accounting.class_threshold(budget), 1, accounting.noise_of(budget, "classes"))
    assert 0.999 * delta < gaussian_delta(epsilon, mu) + lone_class_is_named <= delta
    assert 0.9999 * epsilon < accounting.epsilon_spent(budget, phase) <= epsilon
    assert accounting.epsilon_spent(budget, list(phase)[1:]) < 0.99 * epsilon


@pytest.mark.parametrize("sites", [1, 49])
def test_the_noise_is_normal_with_the_accountants_spread(sites):
    query = queries(models=["trees:trees=2000"])["gradient1"]
    rows = PrivateRows(usual_rows(), SCHEMA, BUDGET, sites)
    first, second = (rows.release(query)[VALUES] - rows.exact(query) for _ in range(2))
    deviation = math.sqrt(sites) * accounting.noise_of(BUDGET, "gradient1")
    assert first.std() == pytest.approx(deviation, rel=0.02)
    assert stats.kstest(first / deviation, "norm").pvalue > 1e-7
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.03  # The query and its seed were the same.


def test_the_last_bits_of_a_release_tell_nothing():
    for value in (0.0, -1e-9, math.pi):
        released = with_noise(np.full(20_000, value), 1.0)
        assert (256 * released % 1 == 0).all()
        assert not np.signbit(released[released == 0]).any()


@pytest.mark.parametrize("size", [0.0, 1.0, 1e4, 1e200, math.nan])
@pytest.mark.parametrize("base", [0, 30])
def test_no_row_moves_an_answer_by_more_than_one(size, base):
    usual = usual_rows().head(base)
    without = PrivateRows(usual, SCHEMA, BUDGET)
    values = [(1e30, -1e30), (math.inf, 3.0), (math.nan, 0.0), (4.0, 4.0)]
    asked = [queries(size)[slot] for slot in ("count", "histogram1", "scores", "comparison", "gradient1")]
    largest = dict.fromkeys((query.slot for query in asked), 0.0)
    for (u, v), label in zip(values * 2, "abcaczbb", strict=True):
        with_row = PrivateRows(pl.concat([usual, rows_of([u], [v], label, "rare")]), SCHEMA, BUDGET)
        for query in asked:
            moved = np.linalg.norm(with_row.exact(query) - without.exact(query))
            assert moved <= 1 + 1e-9, (query.slot, u, v, label)
            largest[query.slot] = max(largest[query.slot], moved)
    if size == 1:  # The bound is met, so no budget is wasted.
        assert largest == pytest.approx(dict.fromkeys(largest, 1.0))


@pytest.mark.parametrize("model", MODELS)
def test_a_rows_term_points_along_its_gradient_and_the_pool_predicts_the_same(model):
    rng = np.random.default_rng(2)
    learner = learner_of(model, FITTED, 0)
    parameters = 0.5 * rng.normal(size=len(learner.initial()))
    x = rng.normal(size=(5, len(FITTED.features))).astype(np.float32)
    y = np.array([2])

    def loss(point):
        return -math.log(learner.probabilities(point, x[:1])[0, 2])

    gradient = np.array([loss(parameters + step) - loss(parameters - step) for step in 1e-6 * np.eye(len(parameters))])
    term = learner.clipped_sum(parameters, x[:1], y)
    assert term == pytest.approx(gradient / np.linalg.norm(gradient), abs=1e-6)

    built = build_model(parse_model(model), FITTED, None)
    pool, (alone,) = stack_used({0: learner.member(parameters)}, [Mixtures.of_one_model(0, np.array([0]))], built.size)
    served = predict_mixtures(built, pool, alone, x, np.arange(5), np.array([0, 5]))
    assert served == pytest.approx(learner.probabilities(parameters, x), abs=1e-5)


def audited_mu(budget, slots, trials=250):
    """Tell two neighbouring tables apart from all that a row takes part in, and return a lower bound on mu.

    The bound is that of Nasr et al., "Tight Auditing of Differentially Private Machine Learning", 2023. It is wrong
    with a probability under 1e-6.
    """
    usual = usual_rows(5)
    tables = [PrivateRows(rows, SCHEMA, budget) for rows in (usual, pl.concat([usual, rows_of([4.0], [-4.0], "c")]))]
    asked = queries(models=["glm", "mlp:2"])
    evidence = np.zeros((2, trials))
    for slot in slots:
        without, with_row = (table.exact(asked[slot]) for table in tables)
        for sums, table in zip(evidence, tables, strict=True):
            replies = np.array([table.release(asked[slot])[VALUES] - (without + with_row) / 2 for _ in range(trials)])
            sums += accounting.SHARES[slot] * replies.reshape(trials, -1) @ (with_row - without).ravel()
    wrong = np.array([(evidence[0] > 0).sum(), (evidence[1] <= 0).sum()])
    return -stats.norm.ppf(stats.beta.ppf(1 - 5e-7, wrong + 1, trials - wrong)).sum()


@pytest.mark.parametrize("slots", [("count", *accounting.HISTOGRAMS), accounting.TRAINING_SHARES], ids=len)
def test_an_audit_finds_no_more_than_epsilon_and_catches_too_little_noise(slots, monkeypatch):
    budget = Budget(epsilon=8)
    assert gaussian_delta(budget.epsilon, max(audited_mu(budget, slots), 0.01)) <= budget.delta
    monkeypatch.setattr("driftfed.privacy.releases.with_noise", lambda values, noise: with_noise(values, noise / 3))
    assert gaussian_delta(budget.epsilon, audited_mu(budget, slots)) > budget.delta


def test_a_class_is_named_only_if_it_is_common():
    labels = ["common"] * 200 + ["few"] * 4 + [f"lone {number}" for number in range(500)]
    rows = rows_of(np.zeros(len(labels)), 0.0, labels)
    query = SlotQuery("classes", 0, 1, {}, None)
    assert list(PrivateRows(rows, SCHEMA, BUDGET).release(query)) == ["common"]
    assert list(PrivateRows(rows, SCHEMA, Budget(epsilon=1000)).release(query)) == ["common", "few"]
    assert list(PrivateRows(rows, SCHEMA, Budget(epsilon=1000), min_rows=5).release(query)) == ["common"]


@pytest.mark.parametrize(("centre", "spread"), [(0, 1), (1013, 7), (-4e8, 1e8), (0.002, 0.001)])
def test_the_warm_up_finds_a_columns_scale_and_leaves_out_a_constant(centre, spread):
    u = np.random.default_rng(3).normal(centre, spread, 4000)
    u[:3] = 1e12
    rows = PrivateRows(rows_of(u, 5.0, ["No"] * 3999 + ["Yes"]), SCHEMA, Budget(epsilon=4))
    found = private_warm_up(rows.ask, SCHEMA.replace(steps=3), Budget(epsilon=4), WarmUpLength())
    assert found.classes == ("No", "Yes")
    assert found.centres[0] == pytest.approx(centre, abs=0.5 * spread)
    assert 0.7 * spread < found.spreads[0] < 2.5 * spread
    assert found.spreads[1] == 0


def test_without_the_accountant_s_library_the_error_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "dp_accounting", None)
    with pytest.raises(InputError, match="pip install dp-accounting"):
        accounting.epsilon_spent(BUDGET, [accounting.COUNT])
