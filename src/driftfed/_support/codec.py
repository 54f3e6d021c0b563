"""Plain data to bytes and back, without pickle: arrays as safetensors, and the rest as JSON beside them."""

import dataclasses
import json
from typing import Any, TypeVar

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from driftfed.errors import InputError

Record = TypeVar("Record", bound=type)

_TREE = "tree"  # the tensor that holds the JSON text; safetensors' own header is too small for it
_RECORDS: dict[str, type] = {}
_COLLECTIONS: dict[str, type] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}


def plain(record: Record) -> Record:
    """Let instances of this dataclass be encoded. No other class is ever built from bytes."""
    _RECORDS[record.__name__] = record
    return record


def _flatten(value: Any, path: str, arrays: dict[str, NDArray[Any]]) -> Any:
    """JSON's own scalars stand for themselves, and anything else becomes ``[kind, content]``."""
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        name = path if path not in arrays and path.isprintable() else f"{len(arrays)}"
        arrays[name] = np.array(value, order="C", copy=None)
        return ["array" if isinstance(value, np.ndarray) else "scalar", name]
    if kind in _COLLECTIONS.values():
        return [kind.__name__, [_flatten(item, f"{path}/{i}", arrays) for i, item in enumerate(value)]]
    if kind is dict:
        items = value.items()
        return ["dict", [[_flatten(k, f"{path}/", arrays), _flatten(v, f"{path}/{k}", arrays)] for k, v in items]]
    if _RECORDS.get(kind.__name__) is kind:
        names = [field.name for field in dataclasses.fields(value)]
        return [kind.__name__, {name: _flatten(getattr(value, name), f"{path}/{name}", arrays) for name in names}]
    what = f"an array of {value.dtype}" if isinstance(value, np.ndarray) else f"a {kind.__name__}"
    raise InputError(
        f"{path.lstrip('/') or 'The value'} is {what}, which cannot be stored. Use numbers, text, arrays of "
        "numbers, and lists, tuples, sets and dicts of those."
    )


def _rebuild(node: Any, arrays: dict[str, NDArray[Any]]) -> Any:
    if not isinstance(node, list):
        return node
    kind, content = node
    if kind in ("array", "scalar"):
        return arrays[content] if kind == "array" else arrays[content][()]
    if kind in _COLLECTIONS:
        return _COLLECTIONS[kind](_rebuild(item, arrays) for item in content)
    if kind == "dict":
        return {_rebuild(key, arrays): _rebuild(item, arrays) for key, item in content}
    return _RECORDS[kind](**{name: _rebuild(item, arrays) for name, item in content.items()})


def encode(value: Any) -> bytes:
    """Write plain data as a safetensors file. Each array is named by its path, such as ``/pool/0``.

    >>> decode(encode({1: (np.arange(2), "a")}))
    {1: (array([0, 1]), 'a')}
    """
    arrays: dict[str, NDArray[Any]] = {}
    tree = json.dumps(_flatten(value, "", arrays), separators=(",", ":"))
    return safetensors.numpy.save(arrays | {_TREE: np.frombuffer(tree.encode(), np.uint8)})


def decode(content: bytes, source: str = "The data") -> Any:
    """Undo `encode`."""
    try:
        arrays = safetensors.numpy.load(content)
        return _rebuild(json.loads(arrays[_TREE].tobytes()), arrays)
    except (safetensors.SafetensorError, AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"{source} is damaged, or was not written by driftfed ({error!r}).") from None
