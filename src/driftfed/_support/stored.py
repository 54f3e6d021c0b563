"""The base class of the records in ``run.json``."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict


class Stored(BaseModel):
    """A record that is written to JSON and read back unchanged.

    The names of its fields are the stored keys. To add, rename or remove one takes a migration.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some fields changed."""
        return self.model_copy(update=changes)
