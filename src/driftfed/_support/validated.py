"""Frozen dataclasses whose fields are checked against their annotations."""

import dataclasses
from functools import cache
from typing import Annotated, Any, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model

from driftfed.errors import InputError, invalid, unknown

Count = Annotated[int, Field(ge=1, le=2**31 - 1)]
Amount = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, le=1)]


def _settings_of(kind: Any) -> list[str]:
    """Return the names of the fields that a dataclass's constructor takes."""
    return [field.name for field in dataclasses.fields(kind) if field.init]


@cache
def _checker(kind: Any) -> type[BaseModel] | None:
    """Build a pydantic model of a dataclass's fields, or return None if their annotations cannot be looked up."""
    config = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)
    try:
        hints = get_type_hints(kind, include_extras=True)
        # Aliases let a setting have a name that pydantic keeps for itself, such as "copy".
        fields: dict[str, Any] = {
            f"field_{position}": (hints[name], Field(alias=name)) for position, name in enumerate(_settings_of(kind))
        }
        return create_model(kind.__name__, __config__=config, **fields)
    except (NameError, PydanticUserError):
        return None


@dataclasses.dataclass(frozen=True)
class Validated:
    """A dataclass that checks and converts its fields as it is built, and raises an `InputError` for a bad one."""

    def __post_init__(self) -> None:
        kind: type = type(self)
        checker = _checker(kind)
        if checker is None:
            return
        names = _settings_of(kind)
        try:
            checked = checker.model_validate({name: getattr(self, name) for name in names})
        except ValidationError as error:
            raise invalid(error, f"{type(self).__name__} setting", names) from None
        for name, (_, value) in zip(names, checked, strict=True):
            object.__setattr__(self, name, value)


def build(kind: Any, settings: dict[str, Any], name: str) -> Any:
    """Call a class with settings that came from text, naming any that is unknown or missing."""
    if dataclasses.is_dataclass(kind):
        known = _settings_of(kind)
        for key in settings:
            if key not in known:
                raise unknown(f"{name} setting", key, known)
    try:
        return kind(**settings)
    except TypeError as error:
        raise InputError(f"{name} cannot be built: {error}.") from None
