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


@cache
def _checker(kind: Any) -> type[BaseModel] | None:
    config = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)
    try:
        hints = get_type_hints(kind, include_extras=True)
        names = [field.name for field in dataclasses.fields(kind) if field.init]
        fields: dict[str, Any] = {f"field_{i}": (hints[name], Field(alias=name)) for i, name in enumerate(names)}
        return create_model(kind.__name__, __config__=config, **fields)
    except (NameError, PydanticUserError):  # a user's class, with annotations that cannot be looked up
        return None


@dataclasses.dataclass(frozen=True)
class Validated:
    """Checks and converts its fields as it is built, and complains in plain words."""

    def __post_init__(self) -> None:
        kind: type = type(self)
        if (checker := _checker(kind)) is None:
            return
        names = [field.name for field in dataclasses.fields(self) if field.init]
        try:
            checked = checker.model_validate({name: getattr(self, name) for name in names})
        except ValidationError as error:
            raise invalid(error, f"{type(self).__name__} setting", names) from None
        for name, (_, value) in zip(names, checked, strict=True):
            object.__setattr__(self, name, value)


def build(kind: Any, settings: dict[str, Any], name: str) -> Any:
    """Call a class with settings that came from text, naming any that is unknown or missing."""
    if dataclasses.is_dataclass(kind):
        fields = {field.name: field for field in dataclasses.fields(kind) if field.init}
        for key in settings:
            if key not in fields:
                raise unknown(f"{name} setting", key, fields)
    try:
        return kind(**settings)
    except TypeError as error:
        raise InputError(f"{name} cannot be built: {error}.") from None
