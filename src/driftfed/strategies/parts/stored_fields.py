"""Typed state that is kept in `State.notes`, each field under a fixed key.

The keys are part of the run folder's format. They are declared apart from the fields' names, which are free to change.
A missing key is an error, and never a silent fresh start. `read_notes` gives the values as they were stored, and
`restore` also pads the arrays to which clients or classes have been appended.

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
from driftfed.federation import Assignment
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


def required(notes: Mapping[str, Any], key: str, place: str = "notes") -> Any:
    """Return what is noted under the key, or raise an `InputError` that names the key and its place."""
    if key not in notes:
        raise InputError(
            f"The strategy's notes lack {key!r}, so it cannot go on. "
            f"Another strategy wrote this state, or it is damaged: {key!r} is missing from its {place}."
        )
    return notes[key]


def require_model(pool: Mapping[Any, Any], key: int | str) -> None:
    """Raise an `InputError` unless the pool has this model, which the notes refer to."""
    if key not in pool:
        raise InputError(f"The strategy's stored state is damaged: {key!r} is missing from its pool.")


def to_notes(state: "DataclassInstance") -> dict[str, Any]:
    """Return each field's value under its key. Arrays are not copied."""
    return {stored_as.key: getattr(state, name) for name, stored_as in _declared(state).items()}


def read_notes(kind: type[TypedState], state: State) -> TypedState | None:
    """Undo `to_notes`, or return None if the state has neither notes nor an assignment, as before the first step.

    A strategy with only one key must also return an assignment, or the loss of that key would look like a run that
    has not begun.
    """
    if not state.notes and state.assignment == Assignment():
        return None
    return kind(**{name: required(state.notes, stored_as.key) for name, stored_as in _declared(kind).items()})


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


def _declared(state: "DataclassInstance | type[DataclassInstance]") -> dict[str, StoredAs]:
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
