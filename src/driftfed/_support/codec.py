"""Plain data to bytes and back, without pickle: arrays as safetensors, and the rest as JSON beside them."""

import dataclasses
import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from driftfed.errors import InputError

Class = TypeVar("Class", bound=type)
Tensors = dict[str, NDArray[Any]]

_TREE = "tree"  # the tensor that holds the JSON text; safetensors' own header is too small for it
_CHECKSUM = "checksum"  # the tensor that holds the SHA-256 of all the others
_CHECKED = "checked"  # the kind of the tree's root in a file that has a checksum; those of format 1 have none
_COLLECTIONS: dict[str, type] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}


class _Registration(NamedTuple):
    """A dataclass that can be stored, with the fixed ids under which it and its fields are."""

    id: str
    kind: type
    fields: dict[str, str]  # the attribute, by its id
    optional: tuple[str, ...]  # the ids of the fields that are left out when they are None


_BY_ID: dict[str, _Registration] = {}
_BY_CLASS: dict[type, _Registration] = {}


def serialisable(class_id: str, *field_ids: str, optional: tuple[str, ...] = ()) -> Callable[[Class], Class]:
    """Let a dataclass be encoded. No other class is ever built from bytes.

    The ids are what files hold, so they never change, whatever the class and its fields come to be called. There is
    one for each field, in the fields' order. An ``optional`` field is stored only if it is not None, its default.
    """

    def register(kind: Class) -> Class:
        attributes = [field.name for field in dataclasses.fields(kind)]
        registration = _Registration(class_id, kind, dict(zip(field_ids, attributes, strict=True)), optional)
        _BY_ID[class_id] = registration
        _BY_CLASS[kind] = registration
        return kind

    return register


def _flatten(value: Any, path: str, tensors: Tensors) -> Any:
    """Return a value as JSON, and move its arrays to ``tensors``. All but a scalar becomes ``[kind, content]``."""
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        name = path if path not in tensors and path.isprintable() else str(len(tensors))
        tensors[name] = np.array(value, order="C", copy=None)
        return ["array" if isinstance(value, np.ndarray) else "scalar", name]
    if kind in _COLLECTIONS.values():
        return [kind.__name__, [_flatten(item, f"{path}/{i}", tensors) for i, item in enumerate(value)]]
    if kind is dict:
        pairs = [
            [_flatten(key, f"{path}/", tensors), _flatten(item, f"{path}/{key}", tensors)]
            for key, item in value.items()
        ]
        return ["dict", pairs]
    if kind in _BY_CLASS:
        registration = _BY_CLASS[kind]
        fields = {
            field_id: _flatten(getattr(value, attribute), f"{path}/{field_id}", tensors)
            for field_id, attribute in registration.fields.items()
            if field_id not in registration.optional or getattr(value, attribute) is not None
        }
        return [registration.id, fields]
    what = f"an array of {value.dtype}" if isinstance(value, np.ndarray) else f"a {kind.__name__}"
    raise InputError(
        f"{path.lstrip('/') or 'The value'} is {what}, which cannot be stored. Use numbers, text, arrays of "
        "numbers, and lists, tuples, sets and dicts of those."
    )


def _rebuild(node: Any, tensors: Tensors) -> Any:
    """Undo `_flatten`. A field that is missing is an error unless it is optional, even if it has a default."""
    if not isinstance(node, list):
        return node
    kind, content = node
    if kind == "array":
        return tensors[content]
    if kind == "scalar":
        return tensors[content][()]
    if kind in _COLLECTIONS:
        return _COLLECTIONS[kind](_rebuild(item, tensors) for item in content)
    if kind == "dict":
        return {_rebuild(key, tensors): _rebuild(item, tensors) for key, item in content}
    registration = _BY_ID[kind]
    if content.keys() | set(registration.optional) != registration.fields.keys():
        raise ValueError(f"its {kind} has the fields {list(content)}, and needs {list(registration.fields)}")
    return registration.kind(**{registration.fields[key]: _rebuild(item, tensors) for key, item in content.items()})


def _checksum(tensors: Tensors) -> NDArray[np.uint8]:
    """Return the SHA-256 of every tensor's name, type, shape and bytes."""
    digest = hashlib.sha256()
    for name in sorted(tensors):
        tensor = tensors[name]
        digest.update(json.dumps([name, tensor.dtype.str, tensor.shape]).encode())
        digest.update(tensor.reshape(-1).view(np.uint8).data)
    return np.frombuffer(digest.digest(), np.uint8)


def encode(value: Any) -> bytes:
    """Write plain data as a safetensors file with a checksum. Each array is named by its path, such as ``/pool/0``.

    >>> decode(encode({1: (np.arange(2), "a")}))
    {1: (array([0, 1]), 'a')}
    """
    return safetensors.numpy.save(_tensors_of(value))


@dataclasses.dataclass(frozen=True)
class LazyFile:
    """A file of plain data that is made only when it is needed. Call it for its bytes."""

    make: Callable[[], Any]

    def __call__(self) -> bytes:
        return encode(self.make())

    def write(self, path: Path) -> None:
        """Write the file, with no copy of it in memory."""
        path.touch()
        mode = path.stat().st_mode  # safetensors replaces the file with one that only its owner can read.
        try:
            safetensors.numpy.save_file(_tensors_of(self.make()), path)
        except safetensors.SafetensorError as error:
            raise OSError(str(error)) from None
        with suppress(OSError):  # Some network drives have no permissions to set.
            path.chmod(mode)


def _tensors_of(value: Any) -> Tensors:
    tensors: Tensors = {}
    tree = json.dumps([_CHECKED, _flatten(value, "", tensors)], separators=(",", ":"))
    tensors[_TREE] = np.frombuffer(tree.encode(), np.uint8)
    tensors[_CHECKSUM] = _checksum(tensors)
    return tensors


def decode(content: bytes, source: str = "The data") -> Any:
    """Undo `encode`, and refuse content that has changed since."""
    try:
        tensors = safetensors.numpy.load(content)
        tree = json.loads(tensors[_TREE].tobytes())
        if _CHECKSUM in tensors or (isinstance(tree, list) and tree[:1] == [_CHECKED]):
            stored = tensors.pop(_CHECKSUM)
            if not np.array_equal(stored, _checksum(tensors)):
                raise ValueError("its checksum does not match")
            _, tree = tree
        return _rebuild(tree, tensors)
    except (safetensors.SafetensorError, AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(f"{source} is damaged, or was not written by driftfed: {reason}.") from None


def required(stored: dict[str, Any], key: str) -> Any:
    """Return what is stored under a key. A missing one is damage, and never stands for a default."""
    if key not in stored:
        raise InputError(f"The stored state is damaged: it lacks {key!r}.")
    return stored[key]
