"""The models that a comparison can train."""

import re
from dataclasses import dataclass
from numbers import Integral

from driftfed.errors import InputError, unknown
from driftfed.models.trainer import Trainer


@dataclass(frozen=True, init=False)
class MLP:
    """A network of fully connected layers with ReLU between them, trained on cross-entropy.

    Parameters
    ----------
    *hidden
        The width of each hidden layer.

    Examples
    --------
    >>> str(MLP(64, 32))
    'mlp:64,32'
    """

    hidden: tuple[int, ...]

    def __init__(self, *hidden: int) -> None:
        if not all(isinstance(width, Integral) and width >= 1 for width in hidden):
            raise InputError(f"A layer's width must be a whole number of 1 or more, as in MLP(64, 32): {hidden}.")
        object.__setattr__(self, "hidden", tuple(map(int, hidden)))

    def __str__(self) -> str:
        return "mlp:" + ",".join(map(str, self.hidden)) if self.hidden else "linear"


class Linear(MLP):
    """Multinomial logistic regression: a network with no hidden layer."""

    def __init__(self) -> None:
        super().__init__()


def parse_model(model: MLP | str) -> MLP:
    """Read a model as the command line writes it: ``linear`` or ``mlp:64,32``."""
    if isinstance(model, MLP):
        return model
    if not isinstance(model, str):
        raise InputError(f"The model must be MLP(...), Linear() or a name such as 'mlp:32', not {model!r}.")
    text = model.replace(" ", "").lower()
    if text == "linear":
        return Linear()
    if re.fullmatch(r"mlp:[0-9]{1,9}(,[0-9]{1,9})*", text):
        return MLP(*map(int, text[4:].split(",")))
    if text.startswith("mlp"):
        raise InputError(f"The model {model!r} needs the widths of its layers, as in mlp:32 or mlp:64,32.")
    raise unknown("model", model, ["linear", "mlp:32"])


def build_trainer(model: MLP, features: int, classes: int) -> Trainer:
    """Return a new trainer for this model on data of this shape."""
    from driftfed.models.dense.trainer import DenseTrainer

    return DenseTrainer((features, *model.hidden, classes))
