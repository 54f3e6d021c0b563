"""What a client does with the weights that it is sent."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from driftfed.errors import InputError, invalid
from driftfed.validated import Amount, Count, Positive


class LocalTraining(BaseModel):
    """The settings of one client's work in one round. ``docs/training.md`` explains each."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    optimizer: Literal["sgd", "adam"] = "adam"
    lr: Positive = 0.005
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.0
    amsgrad: bool = False
    weight_decay: Amount = 0.001
    proximal: Amount = 0.0
    restart_optimizer: bool = False
    batch: Count = 32
    local_steps: Count = 10
    epochs: Count | None = None

    @model_validator(mode="after")
    def _suit_the_optimizer(self) -> Self:
        if self.momentum and self.optimizer != "sgd":
            raise ValueError("--momentum is a setting of SGD. Add --optimizer sgd, or leave it out.")
        if self.amsgrad and self.optimizer != "adam":
            raise ValueError("--amsgrad is a setting of Adam. Add --optimizer adam, or leave it out.")
        return self

    def changed(self, **changes: Any) -> Self:
        """Return these settings with some replaced. Those that a change makes meaningless are reset."""
        kept = dict(self)
        if changes.get("optimizer", self.optimizer) != self.optimizer:
            kept.update(momentum=0.0, amsgrad=False)
        if "local_steps" in changes:
            if changes.get("epochs") is not None:
                raise InputError("Give --local-steps or --epochs, not both.")
            kept.update(epochs=None)
        try:
            return type(self)(**kept | changes)
        except ValidationError as error:
            raise invalid(error, "training setting", type(self).model_fields) from None
