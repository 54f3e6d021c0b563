"""The options that say how to read a table. `Stream.from_table` documents them."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from driftfed.errors import invalid
from driftfed.streams.schema import ImageSize


def _several(value: Any) -> Any:
    return (value,) if isinstance(value, str | int | float) else value


def _texts(value: Any) -> Any:
    values = _several(value)
    return [str(item) for item in values] if isinstance(values, list | tuple) else values


Columns = Annotated[tuple[str | int, ...], BeforeValidator(_several)]


class TableOptions(BaseModel):
    """Checked arguments of `Stream.from_table`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    label: str | int
    client: str | int | None = None
    clients: Annotated[int, Field(ge=1)] | None = None
    client_per_file: bool = False
    time: Columns = ()
    step: str | int | None = None
    time_format: str | None = None
    features: Columns = ()
    drop: Columns = ()
    categorical: Columns = ()
    missing: Annotated[tuple[str, ...], BeforeValidator(_texts)] = ()
    decimal: Literal[".", ","] | None = None
    header: bool | None = None
    warm_up: int | None = None
    scale: bool = True
    image: str | int | None = None
    id: str | int | None = None
    image_size: ImageSize | None = None

    @model_validator(mode="after")
    def _name_clients_and_steps(self) -> Self:
        if (self.client is not None) + (self.clients is not None) + self.client_per_file != 1:
            raise ValueError(
                "Say where the clients come from, with one of --client COL, --clients N and --client-per-file."
            )
        if not self.time and self.step is None:
            raise ValueError("Say where the steps come from: --time COL with a --step such as 1mo, or --step ROWS.")
        if self.time_format and not self.time:
            raise ValueError("--time-format needs --time COL.")
        if self.image_size and self.image is None:
            raise ValueError("--image-size needs the column of image paths, as --image COL.")
        if self.image is not None and self.features:
            raise ValueError("With --image the pixels are the features, so leave --features out.")
        return self

    @classmethod
    def checked(cls, options: Mapping[str, Any]) -> Self:
        """Build the options, with a plain message for a wrong one."""
        try:
            return cls(**options)
        except ValidationError as error:
            raise invalid(error, "table option", cls.model_fields) from None
