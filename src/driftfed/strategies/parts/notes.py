"""A typed form of `State.notes`, in which a missing key is an error and never a silent fresh start."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

from driftfed.errors import InputError, listing
from driftfed.federation import Assignment
from driftfed.strategies.base import State


@dataclass(frozen=True)
class Notes:
    """What a strategy remembers between steps, besides its pool and its assignment.

    A subclass is a frozen dataclass. The names of its fields are the keys that run folders store, so a field
    cannot be renamed, and a new one needs a migration. A strategy with only one key must also return an
    assignment, or the loss of that key would look like a run that has not begun.
    """

    @classmethod
    def read(cls, state: State) -> Self | None:
        """Return the state's notes, or None if it has neither notes nor an assignment, as before the first step."""
        if not state.notes and state.assignment == Assignment():
            return None
        keys = [field.name for field in dataclasses.fields(cls)]
        missing = [key for key in keys if key not in state.notes]
        if missing:
            raise InputError(
                f"The strategy's notes lack {listing(map(repr, missing))}, so it cannot go on from this state. "
                "The state is damaged, or another strategy wrote it."
            )
        return cls(**{key: state.notes[key] for key in keys})

    def as_dict(self) -> dict[str, Any]:
        """Return the notes as `State` takes them. Arrays are not copied."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
