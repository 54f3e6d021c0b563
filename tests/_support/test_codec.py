import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

from driftfed import InputError
from driftfed._support.codec import decode, encode
from driftfed.strategies import State

SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.sets(SCALARS) | st.dictionaries(SCALARS, inner),
)


@given(VALUES)
def test_plain_values_come_back_equal(value):
    assert decode(encode(value)) == value


def test_arrays_keep_their_type_and_shape_even_where_their_paths_collide():
    value = {1: np.arange(6, dtype=np.int16).reshape(2, 3).T, "1": np.zeros((0, 2)), np.int64(2): np.float32(0.1)}
    back = decode(encode(value))
    assert list(back) == list(value)
    for key, array in value.items():
        assert (type(back[key]), back[key].dtype, back[key].shape) == (type(array), array.dtype, array.shape)
        assert np.array_equal(back[key], array)
    back[1][0, 0] = 5  # a strategy may change what it is handed


def test_weights_are_readable_by_any_safetensors_reader():
    tensors = safetensors.numpy.load(encode(State({"main": np.ones(3, np.float32)})))
    assert tensors["/pool/main"].tolist() == [1, 1, 1]


def test_an_object_is_refused_by_its_path():
    with pytest.raises(InputError, match="notes/rng is a Generator"):
        encode(State({}, notes={"rng": np.random.default_rng()}))


@pytest.mark.parametrize("tree", [b'["os.system", {"command": "ls"}]', b"[", b'["array", "absent"]'])
def test_no_unknown_class_is_built_from_bytes(tree):
    with pytest.raises(InputError, match="damaged"):
        decode(safetensors.numpy.save({"tree": np.frombuffer(tree, np.uint8)}))
