import numba
import numpy as np
import polars as pl
import pytest
from support import QUICK, SITE_OPTIONS, flip, probe, random_steps, site_table, states, unscaled

from driftfed import DataWarning, Stream, compare
from driftfed.streams import Cell

USUAL = ["fedavg", "local", "feddrift", "ifca"]


@pytest.mark.skipif(numba.config.NUMBA_NUM_THREADS < 2, reason="needs two threads")
@pytest.mark.parametrize("model", ["mlp:8", "mlp:40", "mlp:128,128"])
def test_one_thread_gives_the_same_result_as_two(model):
    threads, found = numba.get_num_threads(), []
    try:
        for count in (1, 2):
            numba.set_num_threads(count)
            found.append(compare(flip(), USUAL, seeds=1, workers=1, **QUICK | {"model": model}).scores)
    finally:
        numba.set_num_threads(threads)
    assert found[0].equals(found[1])


def test_a_run_does_not_depend_on_the_others_in_its_comparison():
    together = compare(flip(), USUAL, seeds=3, **QUICK).scores
    assert together.filter(strategy="feddrift", seed=2).equals(compare(flip(), "feddrift", seeds=[2], **QUICK).scores)
    assert together.filter(seed=0)["correct"].to_list() != together.filter(seed=1)["correct"].to_list()


@pytest.mark.parametrize("cut", [False, True])
def test_no_score_depends_on_later_rows(cut):
    table = site_table().with_columns(late=pl.when(pl.col("date").dt.month() > 2).then(pl.col("load") * 7 % 3))
    future = pl.col("date").dt.month() > 4
    altered = table.with_columns(
        *(pl.when(future).then(pl.col(c) * -1000).otherwise(c).alias(c) for c in ("load", "heat", "late")),
        fault=pl.when(future).then(pl.col("fault").reverse()).otherwise("fault"),
    )
    before, after = (
        compare(Stream.from_table(frame, **SITE_OPTIONS), USUAL, seeds=1, class_weight="balanced").scores
        for frame in (table, table.filter(~future) if cut else altered)
    )
    assert before.filter(pl.col("step") < 4).equals(after.filter(pl.col("step") < 4))
    assert not before.equals(after)


def test_a_cell_is_scored_before_it_is_trained_on():
    rng = np.random.default_rng(0)
    steps = [{"a": (rng.normal(size=(20, 40)), rng.integers(0, 2, 20))} for _ in range(30)]  # easily memorised
    assert compare(unscaled(steps), "window", seeds=1, lr=0.1).summary()["accuracy"][0] == pytest.approx(0.5, abs=0.08)


def test_test_only_cells_are_never_remembered_and_train_only_cells_never_scored():
    steps = random_steps([[6, 6, 6]] * 3)
    stream = unscaled(
        [{"c0": s["c0"], "c1": Cell(*s["c1"], only="train"), "c2": Cell(*s["c2"], only="test")} for s in steps]
    )
    assert probe(stream, lambda federation: federation.clients)[-1] == ("c0", "c1")
    scores = compare(stream, "fedavg", seeds=1).scores
    assert scores.select("step", "client").rows() == [(1, "c0"), (1, "c2"), (2, "c0"), (2, "c2")]


def test_delayed_labels_give_the_same_weights_so_many_steps_later():
    prompt, late = (states(flip(), "window", label_delay=delay, **QUICK) for delay in (0, 3))
    assert np.array_equal(late[0].pool[0], late[2].pool[0])
    assert all(np.array_equal(a.pool[0], b.pool[0]) for a, b in zip(prompt, late[3:], strict=False))


def test_updates_and_bytes_follow_from_the_settings():
    row = (
        compare(flip(steps=5), "fedavg", seeds=1, model="linear", rounds=2, local_steps=7).summary().row(0, named=True)
    )
    assert row["updates"] == 5 * 6 * 2 * 7
    assert row["bytes"] == 6 * 4 * 6 * (5 * 2 * 2 + 4)  # down and up in each round, and down for each scoring


def test_confidently_wrong_training_is_warned_of():
    with pytest.warns(DataWarning, match="lower --lr than 30"):
        compare(Stream.from_table(site_table(), **SITE_OPTIONS), "window", seeds=3, lr=30, class_weight="no=0.01")
