"""Typed state that is kept in `State.notes`, each field under a fixed key.

The keys are part of the run folder's format. They are declared apart from the fields' names, which are free to change.

>>> from dataclasses import dataclass
>>> from typing import Annotated
>>> @dataclass
... class Counts:
...     by_client: Annotated[np.ndarray, StoredAs("own", grows=True)]
>>> notes = to_notes(Counts(np.array([4, 7])))
>>> notes
{'own': array([4, 7])}
>>> restore(Counts(np.zeros(3, int)), notes)
Counts(by_client=array([4, 7, 0]))
"""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray

from driftfed.errors import InputError
from driftfed.strategies.base import State

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

TypedState = TypeVar("TypedState", bound="DataclassInstance")


class StoredAs(NamedTuple):
    """The annotation that gives a dataclass field its key.

    An array that ``grows`` has an axis of clients or of classes, to which a run may append.
    """

    key: str
    grows: bool = False


def has_been_stepped(state: State) -> bool:
    """Return whether the state comes from a step. Before the first, there is no client that it could assign."""
    return bool(state.assignment.clients)


def required(stored: Mapping[Any, Any], key: int | str, place: str = "notes") -> Any:
    """Return what is stored under the key, or raise an `InputError` that names the key and its place."""
    if key not in stored:
        raise InputError(f"The strategy's stored state is damaged: {key!r} is missing from its {place}.")
    return stored[key]


def to_notes(state: "DataclassInstance") -> dict[str, Any]:
    """Return each field's value under its key."""
    return {stored_as.key: getattr(state, name) for name, stored_as in _declared(state).items()}


def restore(initial: TypedState, notes: Mapping[str, Any], place: str = "notes") -> TypedState:
    """Undo `to_notes`, copying each array.

    ``initial`` is the state that a run with today's clients and classes would start from. It gives each array's
    shape, and the values for the clients and classes that have been appended since the notes were made.
    """
    values = {}
    for name, (key, grows) in _declared(initial).items():
        value = required(notes, key, place)
        initial_value = getattr(initial, name)
        if isinstance(initial_value, np.ndarray):
            if not _fits(np.shape(value), initial_value.shape, grows):
                raise InputError(
                    f"The strategy's stored state is damaged: {key!r} in its {place} is shaped {np.shape(value)}, "
                    f"which does not fit {initial_value.shape}."
                )
            value = _padded(value, initial_value)
        values[name] = value
    return dataclasses.replace(initial, **values)


def _declared(state: "DataclassInstance") -> dict[str, StoredAs]:
    """Return each field's `StoredAs`, by the field's name."""
    return {field.name: get_args(field.type)[1] for field in dataclasses.fields(state)}


def _fits(stored: tuple[int, ...], wanted: tuple[int, ...], grows: bool) -> bool:
    """Return whether an array of the stored shape has the wanted one, or may be padded to it."""
    if not grows or len(stored) != len(wanted):
        return stored == wanted
    return all(before <= after for before, after in zip(stored, wanted, strict=True))


def _padded(stored: NDArray[Any], initial: NDArray[Any]) -> NDArray[Any]:
    """Return a copy of the stored array, extended with the initial values along every axis that has grown."""
    padded = initial.copy()
    padded[tuple(slice(length) for length in stored.shape)] = stored
    return padded
