"""A stored key that is renamed or lost, and bytes that have changed, are errors and never a silent fresh start."""

import json
import shutil

import numpy as np
import pytest
import safetensors.numpy
from support import QUICK, SITE_OPTIONS, first_and_later_rows

from driftfed import InputError, Results, Stream, compare, update
from driftfed._support.codec import decode, encode

FIRST, LATER = first_and_later_rows()
LAST_STATE = "states/strategy-0-seed-0.safetensors"
ORIGIN = "private/strategy-0-seed-0.safetensors"
MEMORY = "private/memory.safetensors"
STATE_FILES = [LAST_STATE, ORIGIN, MEMORY, "private/tail.safetensors"]

FIELDS = {
    "Checkpoint": (ORIGIN, ["steps", "clients", "state", "record", "watches", "kept", "closed"]),
    "State": (ORIGIN, ["pool", "assignment", "notes"]),
    "Assignment": (ORIGIN, ["clients", "default", "vote", "groups"]),
    "Cells": (MEMORY, ["step", "client", "samples"]),
}
# The file that holds each dict, and the way to it.
DICTS = {
    "memory": (MEMORY, lambda snapshot: snapshot),
    "waiting step": (MEMORY, lambda snapshot: snapshot["waiting"][0]),
    "record": (ORIGIN, lambda checkpoint: checkpoint.record),
}

either_way = pytest.mark.parametrize("is_renamed", [False, True], ids=["dropped", "renamed"])
pytestmark = pytest.mark.usefixtures("blank_figures")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    stream = Stream.from_table(FIRST, **SITE_OPTIONS)
    compare(stream, "feddrift:delta=0.3", seeds=1, label_delay=1, detector="ddm", out=folder, **QUICK)
    return folder


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run")


def lose(stored, key, is_renamed):
    value = stored.pop(key)
    if is_renamed:
        stored[f"new_{key}"] = value


def fields_of(node, class_id):
    """Return the stored fields of the first instance of a class in a state file's tree."""
    if isinstance(node, list) and len(node) == 2 and node[0] == class_id:
        return node[1]
    children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    return next(filter(None, (fields_of(child, class_id) for child in children)), None)


def rewrite_tree(path, change):
    """Change a state file's tree, and leave out the checksum as format 1 does, so that it cannot be what objects."""
    tensors = safetensors.numpy.load(path.read_bytes())
    _, tree = json.loads(tensors["tree"].tobytes())
    change(tree)
    del tensors["checksum"]
    path.write_bytes(safetensors.numpy.save(tensors | {"tree": np.frombuffer(json.dumps(tree).encode(), np.uint8)}))


def test_files_that_are_rewritten_without_a_change_take_an_update(run):
    rewrite_tree(run / ORIGIN, lambda tree: None)
    (run / MEMORY).write_bytes(encode(decode((run / MEMORY).read_bytes())))
    assert update(run, LATER).scores["step"].max() == 5


@either_way
@pytest.mark.parametrize(("class_id", "key"), [(name, key) for name, (_, keys) in FIELDS.items() for key in keys])
def test_a_lost_field_is_named(run, class_id, key, is_renamed):
    file, keys = FIELDS[class_id]

    def change(tree):
        assert list(fields_of(tree, class_id)) == keys
        lose(fields_of(tree, class_id), key, is_renamed)

    rewrite_tree(run / file, change)
    with pytest.raises(InputError, match=f"damaged.* its {class_id} .* needs .*'{key}'"):
        update(run, LATER)


@either_way
@pytest.mark.parametrize("name", DICTS)
def test_each_lost_key_of_a_dict_is_named(run, name, is_renamed):
    file, find = DICTS[name]
    content = (run / file).read_bytes()
    keys = list(find(decode(content)))
    assert len(keys) >= 3
    for key in keys:
        stored = decode(content)
        lose(find(stored), key, is_renamed)
        (run / file).write_bytes(encode(stored))
        with pytest.raises(InputError, match=f"damaged: it lacks '{key}'"):
            update(run, LATER)


def key_paths(node, path=()):
    """Yield the way to every key in some JSON."""
    children = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
    for key, child in children:
        if isinstance(node, dict):
            yield (*path, key)
        yield from key_paths(child, (*path, key))


@either_way
def test_each_lost_key_of_the_manifest_is_named(run, is_renamed):
    content = (run / "run.json").read_text()
    # The keys under "categories" are the names of the user's columns.
    paths = [path for path in key_paths(json.loads(content)) if "categories" not in path[:-1]]
    assert {("format",), ("training", "lr"), ("strategies", 0, "settings", "delta")} < set(paths)
    for *parents, key in paths:
        manifest = holder = json.loads(content)
        for parent in parents:
            holder = holder[parent]
        lose(holder, key, is_renamed)
        (run / "run.json").write_text(json.dumps(manifest))
        with pytest.raises(InputError, match=f"damaged.*{key}"):
            update(run, LATER)


def zeroed(content, start):
    return content[:start] + bytes(len(content[start : start + 200])) + content[start + 200 :]


@pytest.mark.parametrize("file", STATE_FILES)
def test_two_hundred_zeros_anywhere_in_a_state_file_are_found(original, file):
    content = (original / file).read_bytes()
    for start in [*range(0, len(content), 7), len(content) - 1]:
        if zeroed(content, start) != content:
            with pytest.raises(InputError, match="damaged"):
                decode(zeroed(content, start))


@pytest.mark.parametrize("file", STATE_FILES)
def test_the_command_that_needs_a_damaged_file_names_it(run, file):
    content = (run / file).read_bytes()
    tensors = safetensors.numpy.load(content)
    numbers = max((tensor for name, tensor in tensors.items() if name != "tree"), key=np.count_nonzero).tobytes()
    damaged = zeroed(content, content.index(numbers) + len(numbers) - len(numbers.lstrip(b"\0")))
    assert damaged != content
    (run / file).write_bytes(damaged)
    with pytest.raises(InputError, match=f"{file} is damaged"):
        Results.load(run).predict(LATER) if file == LAST_STATE else update(run, LATER)
