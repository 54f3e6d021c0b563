"""How a whole federation trains."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from driftfed.errors import InputError, unknown
from driftfed.models.settings import LocalTraining
from driftfed.streams.names import name_of
from driftfed.validated import Amount, Count


def _all_is_none(value: Any) -> Any:
    return None if isinstance(value, str) and value == "all" else value


def _by_class(value: Any) -> Any:
    """Read ``Yes=3,No=1``, and write the classes of a mapping as text."""
    if isinstance(value, str) and value != "balanced":
        pairs = [entry.rpartition("=") for entry in value.split(",")]
        if not all(name for name, _, _ in pairs):
            raise InputError("give 'balanced', or a weight for each class, as in Yes=3,No=1")
        return {name.strip(): float(weight) for name, _, weight in pairs}
    if isinstance(value, dict) and not all(isinstance(w, int | float) and w >= 0 for w in value.values()):
        raise InputError("each weight must be a number of 0 or more")
    return {name_of(name): weight for name, weight in value.items()} if isinstance(value, dict) else value


class Training(LocalTraining):
    """The settings that all strategies of a comparison share. ``docs/training.md`` explains each."""

    rounds: Count = 3
    participation: Annotated[float, Field(gt=0, le=1)] = 1.0
    class_weight: Annotated[dict[str, Amount] | Literal["balanced"] | None, BeforeValidator(_by_class)] = None
    memory: Annotated[Count | None, BeforeValidator(_all_is_none)] = 50
    memory_samples: Count | None = None
    memory_rule: Literal["fifo", "newest", "first", "reservoir"] = "fifo"
    label_delay: Annotated[int, Field(ge=0, le=2**31 - 1)] = 0

    @model_validator(mode="after")
    def _have_a_capacity(self) -> Self:
        if self.memory_rule in ("first", "reservoir") and not self.memory_samples:
            raise ValueError(f"--memory-rule {self.memory_rule} needs a capacity, as --memory-samples N.")
        return self

    def changed(self, **changes: Any) -> Self:
        """A rule other than FIFO decides alone what is forgotten, unless a memory in steps is given with it."""
        return super().changed(**({"memory": None} if changes.get("memory_rule", "fifo") != "fifo" else {}) | changes)

    def local(self) -> LocalTraining:
        """The part that a job may override."""
        return LocalTraining(**{name: getattr(self, name) for name in LocalTraining.model_fields})

    def in_effect(self) -> dict[str, Any]:
        """The settings that are switched on, as the user would write them."""
        settings = dict(self) | {"memory": self.memory or "all"} | ({"local_steps": None} if self.epochs else {})
        return {name: value for name, value in settings.items() if value and value != "fifo"}

    def fixed_class_weights(self, classes: tuple[str, ...]) -> list[float]:
        """The weight of each class where the user gave one, and otherwise 1."""
        given = self.class_weight if isinstance(self.class_weight, dict) else {}
        for name in given:
            if name not in classes:
                raise InputError(f"--class-weight: {unknown('class', name, classes)}")
        return [given.get(name, 1.0) for name in classes]
