"""The server and the sites in one process, with only bytes between them."""

from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import SITE_SETTINGS, site_files

from driftfed import InputError, Results, Stream, compare
from driftfed._support.codec import decode, encode
from driftfed.deploy.server import serve
from driftfed.deploy.site import answer

SCAFFOLD = f"{Path(__file__).parents[2]}/examples/scaffold.py:Scaffold"


class Link:
    def __init__(self, files, tamper=lambda name, verb, arguments, reply: reply):
        self.files, self.kept, self.tamper, self.steps, self.sent = dict(enumerate(files)), {}, tamper, [], b""

    def nodes(self):
        return list(self.files)

    def exchange(self, requests):
        replies = {}
        for node, request in reversed(requests.items()):
            file, (verb, _, arguments) = self.files[node], decode(request)
            reply, self.kept[node] = answer(request, str(file), file.stem, self.kept.get(node))
            self.sent += reply
            if (reply := self.tamper(file.stem, verb, arguments, decode(reply))) is not None:
                replies[node] = encode(reply)
        self.steps.append(arguments.get("step"))
        return replies


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.setattr(Results, "export", lambda *_: None)
    return site_files(tmp_path)


def served(link, strategy, **settings):
    config = {"sites": 3, "quorum": 2, "out": str(link.files[0].parent / "out"), "strategy": strategy, "rounds": 2}
    return serve(link, config | SITE_SETTINGS | settings)


@pytest.mark.parametrize(
    ("strategy", "settings"),
    [
        ("auto", {}),
        ("feddrift", {"label_delay": 1}),
        ("kue:models=3", {"memory_samples": 100}),
        ("reset", {"participation": 0.7, "memory": 2}),
        (SCAFFOLD, {"epochs": 1}),
    ],
    ids=lambda value: str(value)[-12:],
)
def test_sites_match_the_simulator_within_three_exchanges_beyond_the_rounds(files, strategy, settings):
    real = served(link := Link(files), strategy, **settings)
    simulated = compare(
        Stream.from_table(files, client_per_file=True, **SITE_SETTINGS), strategy, seeds=1, rounds=2, **settings
    )
    assert real.scores.drop("log_loss").equals(simulated.scores.drop("log_loss"))
    assert_frame_equal(real.by_seed(), simulated.by_seed(), rel_tol=1e-4)
    assert real.predict(files[0]) == simulated.predict(files[0])
    assert max(count for step, count in Counter(link.steps).items() if step is not None) <= 2 + 3
    loads = pl.read_csv(files[0])["load"].to_numpy()[:50]
    assert not any(value.tobytes() in link.sent for value in loads if value != round(value))


FAULTS = {
    "did not answer": lambda reply: None,
    "not finite": lambda reply: {
        "result": {name: np.nan * np.asarray(value) for name, value in reply["result"].items()}
    },
    "wrong shape": lambda reply: {"result": {name: value[:0] for name, value in reply["result"].items()}},
}


@pytest.mark.parametrize(
    ("failing", "fault"), [("score", "did not answer"), ("train", "not finite"), ("evaluate", "wrong shape")]
)
def test_a_faulty_site_is_named_and_left_out_and_then_comes_back(files, failing, fault, caplog):
    def tamper(name, verb, arguments, reply):
        return FAULTS[fault](reply) if (name, verb, arguments.get("step")) == ("south", failing, 3) else reply

    results = served(Link(files, tamper), "feddrift:delta=0.3")
    assert [fault in message and "site south" in message for message in caplog.messages if "left out" in message] == [
        True
    ]
    assert results.scores.filter(client="south", step=7).select(pl.col("correct") / pl.col("samples")).item() > 0.7
    assert "south" not in results.events["clients"].explode(empty_as_null=False)


def test_too_few_sites_stop_the_run_and_a_restarted_server_goes_on(files, tmp_path):
    def tamper(name, verb, arguments, reply):
        return None if name != "west" and arguments.get("step") == 5 else reply

    with pytest.raises(InputError, match="quorum of 2 sites are left, without north, south"):
        served(Link(files, tamper), "auto")
    resumed = served(link := Link(files), "auto")
    assert min(step for step in link.steps if step is not None) == 5
    assert resumed.scores.equals(served(Link(files), "auto", out=str(tmp_path / "whole")).scores)


def test_a_sites_bad_value_stays_at_the_site(files, caplog):
    files[1].write_text(files[1].read_text() + "2021-02-02,secret,1,day,no\n")
    with pytest.raises(InputError, match="but south could not"):
        served(link := Link(files), "fedavg")
    assert b"secret" not in link.sent
    assert "secret" in caplog.text
