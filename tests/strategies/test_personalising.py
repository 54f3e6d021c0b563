"""Strategies whose own models stay at the clients: a site on its own must get what the simulator gives it."""

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import Ridge
from support import flip, probe, states

from driftfed import InputError, Stream, compare
from driftfed._support.codec import decode, encode
from driftfed.api.planning import plan
from driftfed.engine.growth import grown_state
from driftfed.engine.loop import Loop
from driftfed.federation import Federation, Job
from driftfed.federation.mixtures import answer_with, mixtures_for, stack_used
from driftfed.federation.simulator import Simulator
from driftfed.federation.step_log import StepLog
from driftfed.models.glm.offset_fit import OffsetFit
from driftfed.strategies import Auto, Ditto, Local
from driftfed.streams.matrices import with_width

ONCE = {"seeds": 1, "workers": 1}
SUMS_ONLY = Auto(sums_only=True, exchanges=12)


def table(kind, steps=7, rows_in_cell=30):
    """Three sites with slopes of their own. One joins late, one misses a step, and a class and a category come late."""
    rng = np.random.default_rng(0)
    rows_in_cell = 1 if kind == "forecast" else rows_in_cell
    step, site, _ = np.indices((steps, 3, rows_in_cell)).reshape(3, -1)
    x = rng.normal(size=(len(step), 2))
    y = x[:, 0] + 2 * (site - 1) * x[:, 1] + 0.3 * rng.normal(size=len(step))
    if kind == "classes":
        y = np.where((step >= 4) & (y > 2), "high", np.where(y > 0.5, "yes", "no"))
    shift = np.where((step >= 3) & (rng.random(len(step)) < 0.5), "late", rng.choice(["day", "night"], len(step)))
    frame = pl.DataFrame(x).with_columns(step=step, site=site, shift=shift, y=y)
    frame = frame.filter(~(((site == 0) & (step < 3)) | ((site == 1) & (step == 4))))
    if kind == "forecast":
        return Stream.from_table(frame["step", "site", "y"], label="y", time="step", client="site", horizon="2")
    return Stream.from_table(frame, label="y", time="step", client="site", warm_up=1)


def predictions(model, state, x, position):
    mixtures = mixtures_for(state.assignment, state.pool, np.array([position]))
    stack, (in_stack,) = stack_used(state.pool, [mixtures], model.size)
    return answer_with(model, stack, in_stack, with_width(x, model.features), np.array([0, len(x)])).predictions


def federation_of(run, backend, exchanges=0):
    forecasting = run.stream.schema.forecasting
    return Federation(
        backend, run.training, run.seed, StepLog(exchanges=exchanges), forecasting.lag if forecasting else 0
    )


def grown(run, backend, state, step):
    """Grow a backend and its state by the step's new features and classes."""
    for growth in run.growths(step, step + 1):
        before = federation_of(run, backend).initial_weights()
        backend.use_model(growth.after)
        state = state and grown_state(state, growth, before, federation_of(run, backend).initial_weights())
    return state


@pytest.mark.parametrize(
    ("strategy", "kind", "settings"),
    [
        (Local(), "classes", {"model": "mlp:4", "class_weight": "balanced"}),
        (Ditto(window=1), "classes", {"model": "mlp:4", "class_weight": "balanced"}),
        (Ditto(), "numbers", {"model": "mlp:4", "memory": 1}),
        (Local(), "numbers", {"model": "trees:trees=1"}),
        (SUMS_ONLY, "classes", {"class_weight": "balanced", "label_delay": 1}),
        (SUMS_ONLY, "classes", {"model": "mlp:4", "participation": 0.5}),
        (SUMS_ONLY, "classes", {"model": "trees"}),
        (SUMS_ONLY, "numbers", {}),
        (SUMS_ONLY, "forecast", {"model": "glm"}),
    ],
)
def test_a_site_on_its_own_gets_what_the_simulator_gives_it(strategy, kind, settings):
    stream = table(kind, steps=30 if kind == "forecast" else 7)
    (run,) = plan(stream, [strategy], seeds=[0], **settings).runs
    spent = []  # the exchanges that scoring has taken

    def note_exchanges(federation):
        spent.append(federation.exchanges)
        return federation

    simulated = Loop(run, run.simulator(), note_exchanges)
    server = run.simulator()
    shared = strategy.init_shared(federation_of(run, server))
    sites = {name: run.simulator() for name in run.stream.schema.clients}
    own = dict.fromkeys(sites)
    for step in run.stream.iter_steps(run.seed):
        simulated.advance(step)
        shared = grown(run, server, shared, step.index)
        for name, site in sites.items():
            own[name] = grown(run, site, own[name], step.index)
            site.receive(step.only(np.array(step.clients) == name))
        if not server.receive(step):
            continue
        shared = strategy.share(shared, federation_of(run, server, spent[-1]))
        sums = 0
        for name, site in sites.items():
            position = server.memory.positions.get(name, -1)
            state, of_site = strategy.personalise(own[name], decode(encode(shared)), federation_of(run, site), position)
            site.reset_optimizers()
            own[name] = decode(encode(state))
            sums += of_site
            expected = predictions(server.model, simulated.state, step.x, position)
            np.testing.assert_allclose(predictions(site.model, own[name], step.x, 0), expected, atol=1e-4)
        shared = strategy.with_sums(shared, sums)
        server.reset_optimizers()
    assert all(state.assignment.clients for state in own.values())


@pytest.mark.parametrize(("kind", "column"), [("classes", "log_loss"), ("numbers", "absolute_error")])
def test_own_models_learn_what_the_shared_ones_cannot(kind, column):
    results = compare(table(kind, rows_in_cell=100), [SUMS_ONLY], model="glm", **ONCE)
    last = results.scores.filter(step=6)
    shared = compare(table(kind, rows_in_cell=100), ["fedavg"], model="glm", **ONCE).scores.filter(step=6)
    assert last[column].sum() < 0.7 * shared[column].sum()
    assert "pooled" in results.baselines()["name"].to_list()


def test_a_deviation_is_the_ridge_regression_of_the_clients_residuals():
    def look(federation):
        cells = federation.cells
        base = federation.train([Job(0, federation.untrained("glm"), cells)])[0]
        untrained = OffsetFit(base, federation.untrained("glm:by_client=true,client_l2=20"))
        memory = federation._backend.memory
        rows, _ = memory.rows(cells[cells.client == 1], 0)
        return federation.train([Job(1, untrained, cells)])[1], memory.x[rows], memory.y[rows]

    fitted, x, y = probe(table("numbers", steps=3), look, model="mixed")[-1]
    design = np.column_stack([np.ones(len(x)), x])
    scales = np.append(10**0.5, np.ones(x.shape[1]))  # the intercept has a tenth of the penalty
    ridge = Ridge(alpha=20, fit_intercept=False).fit(design * scales, y - design @ fitted.base.shared[:, 0])
    np.testing.assert_allclose(fitted.linear.deviations[1, :, 0], ridge.coef_ * scales, atol=1e-4)


def test_own_networks_follow_clients_that_flip():
    scores = compare(flip(steps=9), [Auto(sums_only=True)], **ONCE).scores.filter(step=8)
    assert scores["correct"].sum() > 0.85 * scores["samples"].sum()


@pytest.mark.parametrize(("model", "exchanges"), [("mixed", 32), ("glm:by_client=true", 8), ("mlp:4", 9)])
def test_the_server_asks_only_for_sums_over_whole_cells_within_its_exchanges(model, exchanges):
    asked = []

    class Server(Simulator):
        def count_targets(self, cells):
            asked.append([cells])
            return super().count_targets(cells)

        def sums(self, queries):
            assert not any(
                query.request.by_client or 0 in query.request.content.get("columns", ()) for query in queries
            )
            asked.append([query.job.cells for query in queries])
            return super().sums(queries)

        def train(self, rounds):
            assert not rounds.wants_local_weights
            assert not any(job.bootstrap for job in rounds.jobs)
            asked.extend([[job.cells for job in rounds.jobs]] * len(rounds.active))
            return super().train(rounds)

    strategy = Auto(sums_only=True, exchanges=exchanges)
    settings = {} if model.startswith("glm") else {"rounds": 50}
    (run,) = plan(
        table("classes", steps=4), [strategy], seeds=[0], model=model, class_weight="balanced", **settings
    ).runs
    server = Server(run.model(4), run.training, run.seed)
    shared = strategy.init_shared(federation_of(run, server))
    for step in run.stream.iter_steps(run.seed):
        asked.clear()
        server.receive(step)
        shared = strategy.share(shared, federation_of(run, server))
        assert 1 < len(asked) <= exchanges - 1  # the clients' half takes one
        held = server.memory.cells
        for cells in (cells for of_exchange in asked for cells in of_exchange):
            assert np.array_equal(cells.samples, held.samples[np.isin(held.step, cells.step)])


@pytest.mark.parametrize("sums_only", [False, True])
def test_without_trees_there_are_none(sums_only):
    strategy = Auto(sums_only=sums_only, trees=False, exchanges=8)
    pool = states(table("classes", steps=3), strategy)[-1].pool
    assert {str(key).partition(",")[0] for key in pool} & {"trees", "glm"} == {"glm"}
    with pytest.raises(InputError, match="trees=false"):
        states(table("classes", steps=3), strategy, model="trees")
