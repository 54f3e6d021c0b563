"""Strategies at real sites that miss steps. The server and the sites are in one process."""

from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
from deploy.link import Link, served
from support import site_table

from driftfed import Results
from driftfed._support.codec import decode
from driftfed.strategies import State

# The site, the verb and the step of each request that gets no answer. North has no rows at the steps 0 and 2.
UNANSWERED = {
    ("south", "train", 0),  # At the first step, no client returns a model.
    ("west", "train", 0),
    ("north", "score", 1),  # One client is out of reach when it joins, and another drops out of training.
    ("west", "train", 1),
    ("south", "score", 2),  # All the new cells are out of reach.
    ("west", "score", 2),
    ("west", "score", 5),  # A client that took part in the two steps before misses the last.
}
SHARED = ["aue-pc:models=2", "driftsurf", "fednova", "flash:server_lr=0.1", "gmcfl", "kue:models=3"]
BY_CLIENT = ["local", "lg-fedavg:warm_rounds=1", "gmcfl-personalised", "k-means", "fl-hc:warm_rounds=1"]
SHARED += ["cda-fedavg", "fedcond:share=1", "isolate:calm_steps=2", "feddc"]
BY_CLIENT += ["fedccfa", "fedrc", "feroma:warm_rounds=1"]


class Finished(NamedTuple):
    results: Results
    state: State
    clients: list[str]


@pytest.fixture
def table():
    rows = site_table(600)
    return rows.filter((pl.col("site") != "north") | ~pl.col("date").dt.month().is_in([1, 3]))


@pytest.fixture
def run(table, tmp_path, blank_figures):
    for (site,), rows in table.partition_by("site", as_dict=True, include_key=False).items():
        rows.write_csv(tmp_path / f"{site}.csv")

    def run(strategy):
        files = sorted(tmp_path.glob("*.csv"))
        link = Link(files, tamper=lambda request, reply: None if request in UNANSWERED else reply)
        results = served(link, strategy, quorum=1, model="mlp:8", lr=0.05, epochs=3, batch=8)
        assert set(link.requests) >= UNANSWERED
        stored = decode((tmp_path / "out/states/strategy-0-seed-0.safetensors").read_bytes())
        return Finished(results, stored["state"], stored["clients"])

    return run


def last_accuracy(results):
    scores = results.scores.filter(step=5)
    return scores["correct"].sum() / scores["samples"].sum()


@pytest.mark.parametrize("strategy", SHARED)
def test_a_shared_model_learns_from_the_sites_that_answer(run, strategy):
    assert last_accuracy(run(strategy).results) > 0.7


@pytest.mark.parametrize("strategy", BY_CLIENT)
def test_a_client_that_is_out_of_reach_keeps_its_model(run, strategy):
    finished = run(strategy)
    assert sorted(finished.clients[client] for client in finished.state.assignment.clients) == [
        "north",
        "south",
        "west",
    ]
    assert last_accuracy(finished.results) > 0.7


def test_stream_weights_probes_once_a_site_answers_and_counts_the_samples_of_missed_steps(run, table):
    finished = run("stream-weights:probe_steps=2")
    assert finished.results.events.select("step", "kind").rows() == [(1, "probe")]
    assert min(finished.state.notes["constants"].values()) > 0
    by_site = [table.filter(site=site) for site in finished.clients]
    expected = [[rows["date"].dt.month().n_unique() for rows in by_site], [len(rows) for rows in by_site]]
    assert np.array_equal(finished.state.notes["received"], expected)
