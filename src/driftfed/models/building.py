"""From a model's description to the trainer that runs it."""

from functools import partial
from typing import Any

from driftfed.errors import InputError
from driftfed.models.architectures import CNN, MLP, Factory, Model, ResNet
from driftfed.models.trainer import LocalUpdate, Trainer
from driftfed.streams.base import BaseStream
from driftfed.streams.mapped import MappedStream
from driftfed.streams.schema import Schema


def _image(model: Model, schema: Schema) -> tuple[int, int, int]:
    if schema.image is None or (isinstance(model, ResNet) and schema.image[0] not in (1, 3)):
        raise InputError(f"The model {model} is for images, which {schema.name} does not hold. Try mlp:32.")
    return schema.image


def extractor_of(model: ResNet, shape: tuple[int, ...], device: str | None) -> Any:
    """The function from flat images to a frozen ResNet's features."""
    from driftfed.models.pytorch.extractor import Extractor

    return Extractor(model.depth, model.size, model.weights, shape, device)


def lowered(model: Model, stream: BaseStream, device: str | None) -> tuple[Model, BaseStream, str | None]:
    """What is really trained, on what and where: a frozen ResNet is an MLP on a stream of its features."""
    if not isinstance(model, MLP):
        import driftfed.models.pytorch  # noqa: F401  (says what to install, before any work is done)
    if not (isinstance(model, ResNet) and model.frozen):
        return model, stream, device
    extractor = extractor_of(model, _image(model, stream.schema), device)
    return MLP(*model.head), MappedStream(stream, extractor, extractor.width), None


def build_trainer(
    model: Model, schema: Schema, device: str | None = None, update: LocalUpdate | None = None
) -> Trainer:
    """A new trainer. An MLP gets the compiled one, unless it is to run on a GPU or with a strategy's own update."""
    features, classes, initial = len(schema.features), len(schema.classes), None
    if isinstance(model, MLP):
        from driftfed.models.dense.trainer import DenseTrainer

        dense = DenseTrainer((features, *model.hidden, classes))
        if update is None and device in (None, "cpu"):
            return dense
        initial = dense.initial_weights
    from driftfed.models.pytorch import networks, resnet
    from driftfed.models.pytorch.trainer import TorchTrainer

    make: Any
    shape: tuple[int, ...]
    if isinstance(model, MLP):
        make, shape = partial(networks.mlp, (features, *model.hidden, classes)), (features,)
    elif isinstance(model, Factory):
        make, shape = model.bound(schema.image or (features,), features, classes)
    elif isinstance(model, CNN):
        make = partial(networks.cnn, shape := _image(model, schema), classes, model.kernel, model.dense)
    else:
        make, shape = (
            partial(resnet.whole, model.depth, model.size, model.weights, (*model.head, classes)),
            _image(model, schema),
        )
    return TorchTrainer(make, shape, classes, device, update, initial)
