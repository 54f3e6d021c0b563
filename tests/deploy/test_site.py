"""What leaves a site."""

import re

import numpy as np
import polars as pl
import pytest
from deploy.link import Link, served
from support import SITE_SETTINGS, site_files

from driftfed import InputError, Stream
from driftfed.deploy.replay.site import VERBS

# It asks for all that a strategy can, but for each sample's error, and its requests do not depend on the data.
INQUISITIVE = """
from dataclasses import dataclass
from driftfed.federation import Job
from driftfed.strategies import FedAvg

@dataclass(frozen=True)
class Inquisitive(FedAvg):
    def step(self, state, federation):
        federation.summarise(federation.cells)
        federation.predict({0: state.pool[0]}, federation.cells)
        pool = {0: state.pool[0], 1: federation.initial_weights(1)}
        federation.evaluate(pool, federation.cells, confusion=True, wins=True, products=True)
        models = ("trees:trees=1,depth=1,keep=0,bins=2,min_gain=1000", "glm:by_client=true")
        federation.train([Job(model, federation.untrained(model), federation.cells) for model in models], rounds=2)
        return super().step(state, federation)
"""
CHANCE_MATCHES = 5  # A weight may happen to equal a value. The smallest cell has over 100 values.
HEADER_SLACK = 32  # bytes; a longer array has more digits in its shape and its offsets

pytestmark = pytest.mark.usefixtures("blank_figures")


@pytest.fixture
def files(tmp_path):
    return site_files(tmp_path, months=4)


@pytest.fixture
def ask_everything(own_module):
    strategy = f"{own_module('inquisitive.py', INQUISITIVE)}:Inquisitive"

    def ask_everything(files, **settings):
        link = Link(files)
        served(link, strategy, model="mixed", class_weight="balanced", recall=0.8, **settings)
        assert {request.verb for request, _ in link.replies} == set(VERBS)
        return link

    return ask_everything


def numbers_in(content):
    """Return, as float32, all that the bytes could hold: floats of both widths at any offset, and decimal text."""
    readings = [np.array(re.findall(rb"-?\d+\.\d+(?:e-\d+)?", content), float)]
    for kind in map(np.dtype, ("float32", "float64")):
        for offset in range(kind.itemsize):
            readings.append(np.frombuffer(content, kind, (len(content) - offset) // kind.itemsize, offset))
    with np.errstate(all="ignore"):
        return np.concatenate([reading.astype(np.float32) for reading in readings])


def test_no_reply_holds_the_values_of_rows_whether_raw_or_scaled(files, ask_everything):
    raw = pl.concat(map(pl.read_csv, files)).select("load", "heat").drop_nulls().to_numpy()
    stream = Stream.from_table(files, client_per_file=True, **SITE_SETTINGS)
    scaled = np.concatenate([step.x for step in stream.iter_steps(0)])
    sent = numbers_in(ask_everything(files, detector="ddm").sent())
    for values in (raw, scaled):
        telling = np.unique(values[values * 8 % 1 != 0].astype(np.float32))  # round numbers occur anywhere
        assert len(telling) > 1000
        assert np.isin(telling, sent).sum() <= CHANCE_MATCHES


@pytest.mark.parametrize(("detector", "bytes_per_scored_row"), [("", 0), ("ddm", 1)])
def test_replies_do_not_grow_with_the_rows_but_for_a_detectors_errors(
    files, tmp_path, ask_everything, detector, bytes_per_scored_row
):
    (tmp_path / "larger").mkdir()
    larger_files = [tmp_path / "larger" / file.name for file in files]
    added_rows = {}
    for file, larger_file in zip(files, larger_files, strict=True):
        table = pl.read_csv(file, try_parse_dates=True)
        copies = [table.with_columns(pl.col("load", "heat") + copy / 7) for copy in range(10)]
        pl.concat(copies).write_csv(larger_file)
        added_rows[file.stem] = 9 * np.bincount(table["date"].dt.month() - 1)

    small = ask_everything(files, detector=detector).replies
    large = ask_everything(larger_files, detector=detector).replies
    for (request, reply), (same_request, larger_reply) in zip(small, large, strict=True):
        assert request == same_request
        errors = bytes_per_scored_row * added_rows[request.site][request.step] if request.verb == "score" else 0
        more_bins = len(reply) if request.verb == "fit" else 0  # more rows fill more of a histogram's fixed bins
        assert len(larger_reply) <= len(reply) + errors + more_bins + HEADER_SLACK, request


def test_a_sites_bad_value_stays_at_the_site(files, caplog):
    files[1].write_text(files[1].read_text() + "2021-02-02,secret,1,day,no\n")
    link = Link(files)
    with pytest.raises(InputError, match="but south could not"):
        served(link, "fedavg")
    assert b"secret" not in link.sent()
    assert "secret" in caplog.text
