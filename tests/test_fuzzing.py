"""Each parser of our own, on mangled input: it gives a sound answer or an `InputError`, and never anything else."""

import contextlib
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import SITE_OPTIONS, site_table

from driftfed import InputError, Stream
from driftfed._support.codec import decode, encode
from driftfed._support.specs import parse_spec, write_spec
from driftfed.api.experiment import resolve
from driftfed.api.planning import plan
from driftfed.streams.images.binary import read_idx
from driftfed.streams.tables.dates import read_dates

EXPERIMENT = """seeds = 2
model = "mlp:8,4"
detector = "ddm:warm_start=5"
class_weight = "0=1,1=2"
strategies = ["kue:models=3", { name = "window", steps = [1, 2] }]
[scenario]
clients = 4
steps = 20
samples = 10
concepts = [{ kind = "sea", threshold = 9 }, { kind = "sea", threshold = 7, swap = [[0, 1]] }]
changes = [{ step = 5, concept = 1, clients = [0], speed = "gradual", duration = 3 }]
absences = [{ clients = [1], stop = 10 }]
"""


@st.composite
def mangled(draw, original, pieces):
    for _ in range(draw(st.integers(1, 3))):
        at, cut = draw(st.integers(0, len(original))), draw(st.integers(0, 3))
        original = original[:at] + draw(pieces) + original[at + cut :]
    return original


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzzing")


@settings(max_examples=150)
@given(mangled(site_table(20).write_csv(), st.text(',;\t"\n\r .-/:e%$(09x\0', max_size=3)))
def test_a_table(folder, text):
    (folder / "t.csv").write_text(text)
    with contextlib.suppress(InputError):
        stream = Stream.from_table(folder / "t.csv", **SITE_OPTIONS)
        x = np.concatenate([step.x for step in stream.iter_steps(0)])
        assert np.isfinite(x).all()
        assert len(x) == stream.schema.rows - stream.schema.unlabelled - stream.schema.unplaced


@settings(max_examples=300)
@given(mangled(EXPERIMENT, st.sampled_from(["", *'"[]{},=:.-09e\n', "true", "nan", "1e99", "[]", '""'])))
def test_an_experiment_file_with_its_specs(folder, text):
    (folder / "e.toml").write_text(text)
    with contextlib.suppress(InputError):
        stream, options = resolve([str(folder / "e.toml")], {})
        assert plan(stream, **options).runs
        assert np.isfinite(next(stream.iter_steps(0)).x).all()


@settings(max_examples=200)
@given(st.text("ab:=,-1. ", max_size=12))
def test_a_spec_that_is_read_can_be_written_and_read_again(text):
    with contextlib.suppress(InputError):
        name, found = parse_spec(text)
        assert parse_spec(write_spec(name, found))[1] == found


PATTERNS = ["%Y-%m-%dT%H:%M:%S%z", "%d %B %Y, %I:%M:%S %p", "%a, %b %d %Y %H:%M:%S GMT", "%Y/%m/%d %H:%M:%S"]


@given(st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1)), st.sampled_from(PATTERNS), st.data())
def test_a_date(moment, pattern, data):
    moment = moment.replace(microsecond=0, tzinfo=UTC)
    text = moment.strftime(pattern)
    assert read_dates(pl.Series([text]), str).moments[0] == moment.timestamp() * 10**6
    with contextlib.suppress(InputError):
        other = data.draw(mangled(text, st.text("09-/:. T+", min_size=1, max_size=2)))
        assert read_dates(pl.Series([other]), str).moments[0] is not None


@settings(max_examples=200)
@given(mangled(b"\0\0\x08\x02\0\0\0\x02\0\0\0\x03abcdef", st.binary(max_size=3)))
def test_an_idx_file(folder, content):
    (folder / "idx").write_bytes(content)
    with contextlib.suppress(InputError):
        array = read_idx(folder / "idx")
        assert 4 + 4 * array.ndim + array.nbytes == len(content)


@settings(max_examples=300)
@given(mangled(encode({"a": [np.ones(2), (1, "b")], 3: None}), st.sampled_from([b"", *map(str.encode, '"[]{}1a,:')])))
def test_a_stored_state(content):
    with contextlib.suppress(InputError):
        state = decode(content)
        assert encode(decode(encode(state))) == encode(state)
