"""Each parser of our own, on mangled input: it gives a sound answer or an `InputError`, and never anything else.

Refusing everything would satisfy that. So each test also asks for the right answer on the original input, on every
harmless change to it, and on a share of the random changes.
"""

import json
import struct
import tomllib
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
from driftfed.streams.parsing.dates import read_dates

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
DATE_PATTERNS = ["%Y-%m-%dT%H:%M:%S%z", "%d %B %Y, %I:%M:%S %p", "%a, %b %d %Y %H:%M:%S GMT", "%Y/%m/%d %H:%M:%S"]


@st.composite
def mangled(draw, original, pieces):
    """Replace up to three items of the original by a piece, in one to three places."""
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(original)))
        length = draw(st.integers(0, 3))
        original = original[:start] + draw(pieces) + original[start + length :]
    return original


def share_right(is_right, inputs, examples=40):
    """Return the share of the inputs that are read rightly. One that raises an `InputError` counts as not."""
    verdicts = []

    @settings(max_examples=examples)
    @given(inputs)
    def judge(value):
        try:
            verdicts.append(is_right(value))
        except InputError:
            verdicts.append(False)

    judge()
    return np.mean(verdicts)


@st.composite
def restyled_csv(draw, text):
    """Write the same table with other line ends, another delimiter, and quotes around some of its fields."""
    newline = draw(st.sampled_from(["\n", "\r\n"]))
    delimiter = draw(st.sampled_from(",;\t"))
    rng = draw(st.randoms(use_true_random=False))
    rows = [line.split(",") for line in text.splitlines()]
    lines = [delimiter.join(rng.choice([field, f'"{field}"']) for field in row) for row in rows]
    return newline.join(lines) + newline * draw(st.integers(0, 2))


def test_a_table(tmp_path):
    table = site_table(20)
    expected = {(site, np.float32(load), fault) for site, load, fault in table.select("site", "load", "fault").rows()}

    def rows_read_rightly(text):
        (tmp_path / "t.csv").write_bytes(text.encode())
        scaled = Stream.from_table(tmp_path / "t.csv", **SITE_OPTIONS)
        x = np.concatenate([step.x for step in scaled.iter_steps(0)])
        assert np.isfinite(x).all()
        assert len(x) == scaled.schema.rows - scaled.schema.unlabelled - scaled.schema.unplaced

        stream = Stream.from_table(tmp_path / "t.csv", scale=False, **SITE_OPTIONS)
        if "load" not in stream.schema.features:
            return 0
        rows = set()
        for step in stream.iter_steps(0):
            loads = step.x[:, stream.schema.features.index("load")]
            labels = [stream.schema.classes[code] for code in step.y]
            rows.update(zip(np.repeat(step.clients, step.sizes).tolist(), loads, labels, strict=True))
        return len(rows & expected)

    text = table.write_csv()
    assert rows_read_rightly(text) == 20
    assert share_right(lambda text: rows_read_rightly(text) == 20, restyled_csv(text), 20) == 1
    # Each of three changes can spoil two rows.
    changed = mangled(text, st.text(',;\t"\n\r .-/:e%$(09x\0', max_size=3))
    assert share_right(lambda text: rows_read_rightly(text) >= 14, changed, 150) > 0.05


@st.composite
def commented(draw, text):
    """Add spaces, comments and blank lines to a TOML file."""
    endings = st.sampled_from(["\n", " \n", "\n\n", "\r\n", ' # seeds = "9"\n'])
    return "".join(draw(st.text(" \t", max_size=2)) + line + draw(endings) for line in text.splitlines())


def test_an_experiment_file_with_its_specs(tmp_path):
    def read(text):
        (tmp_path / "e.toml").write_bytes(text.encode())
        stream, options = resolve([str(tmp_path / "e.toml")], {})
        runs = plan(stream, **options).runs
        assert runs
        assert np.isfinite(next(stream.iter_steps(0)).x).all()
        return stream.schema, runs

    def is_the_original(text):
        schema, runs = read(text)
        labels = ["kue:models=3", "window:steps=1", "window:steps=2"]
        planned = sorted((run.label, run.seed) for run in runs)
        return schema.steps == 20 and planned == [(label, seed) for label in labels for seed in (0, 1)]

    def has_the_size_that_it_states(text):
        schema, _ = read(text)
        stated = tomllib.loads(text)["scenario"]
        return (len(schema.clients), schema.steps) == (stated.get("clients"), stated.get("steps"))

    assert is_the_original(EXPERIMENT)
    assert share_right(is_the_original, commented(EXPERIMENT), 20) == 1
    changed = mangled(EXPERIMENT, st.sampled_from(["", *'"[]{},=:.-09e\n', "true", "nan", "1e99", "[]", '""']))
    assert share_right(has_the_size_that_it_states, changed, 300) > 0.01


def test_a_spec_that_is_read_can_be_written_and_read_again():
    tokens = ["ab", ":", "a-b", "=", "-1.5", ",", "b", "=", "true", ",", "c", "=", "a"]

    def is_the_original(text):
        return parse_spec(text) == ("ab", {"a_b": -1.5, "b": True, "c": "a"})

    def round_trips_with_settings(text):
        name, spec_settings = parse_spec(text)
        assert parse_spec(write_spec(name, spec_settings))[1] == spec_settings
        return bool(spec_settings)

    assert is_the_original("".join(tokens))
    spaced = st.tuples(*(st.sampled_from([token, f" {token} "]) for token in tokens[2:]))
    assert share_right(is_the_original, spaced.map(lambda parts: "ab:" + "".join(parts))) == 1
    changed = mangled("".join(tokens), st.text("ab:=,-1. ", max_size=3))
    assert share_right(round_trips_with_settings, changed | st.text("ab:=,-1. ", max_size=12), 300) > 0.05


@pytest.mark.parametrize("pattern", DATE_PATTERNS)
def test_a_date(pattern):
    moments = st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1), timezones=st.just(UTC))
    texts = moments.map(lambda moment: moment.strftime(pattern))

    def agrees_with_strptime(text):
        microseconds = read_dates(pl.Series([text]), str).moments[0]
        assert microseconds is not None
        try:
            moment = datetime.strptime(text, pattern)
        except ValueError:
            return False
        assert microseconds == round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()) * 10**6
        return True

    assert share_right(agrees_with_strptime, texts) == 1
    assert share_right(agrees_with_strptime, texts.map(str.upper) | texts.map(str.lower), 20) == 1
    changed = texts.flatmap(lambda text: mangled(text, st.text("09-/:. T+", max_size=2)))
    assert share_right(agrees_with_strptime, changed, 100) > 0.02


def test_an_idx_file(tmp_path):
    header = b"\0\0\x08\x02\0\0\0\x02\0\0\0\x03"

    def read(content):
        (tmp_path / "idx").write_bytes(content)
        return read_idx(tmp_path / "idx")

    def writes_back_the_same(content):
        array = read(content)
        assert struct.pack(f">xxBB{array.ndim}I", 8, array.ndim, *array.shape) + array.tobytes() == content
        return True

    assert read(header + b"abcdef").tolist() == [list(b"abc"), list(b"def")]
    assert share_right(writes_back_the_same, st.binary(min_size=6, max_size=6).map(header.__add__)) == 1
    assert share_right(writes_back_the_same, mangled(header + b"abcdef", st.binary(max_size=3)), 200) > 0.02


@st.composite
def restyled_safetensors(draw, content):
    """Write the JSON header of a safetensors file in another order, and with other spacing."""
    (length,) = struct.unpack_from("<Q", content)
    entries = list(json.loads(content[8 : 8 + length]).items())
    header = json.dumps(dict(draw(st.permutations(entries))), indent=draw(st.sampled_from([None, 1]))).encode()
    header += b" " * draw(st.integers(0, 8))
    return struct.pack("<Q", len(header)) + header + content[8 + length :]


def test_a_stored_state():
    original = {"a": [np.ones(2), (1, "b")], 3: None}
    content = encode(original)

    def is_the_original(content):
        return repr(decode(content)) == repr(original)

    @settings(max_examples=300)
    @given(mangled(content, st.sampled_from([b"", *map(str.encode, '"[]{}1a,:')])))
    def what_is_accepted_round_trips(content):
        try:
            state = decode(content)
        except InputError:
            return
        assert encode(decode(encode(state))) == encode(state)

    assert is_the_original(content)
    assert share_right(is_the_original, restyled_safetensors(content)) == 1
    what_is_accepted_round_trips()
