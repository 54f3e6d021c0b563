"""A network's last linear layer, which strategies call its head."""

import numpy as np

from driftfed._support.arrays import Ints
from driftfed.errors import InputError
from driftfed.federation import Federation


def head_places(federation: Federation) -> Ints:
    """Return where the head lies in a flat vector of weights, with a row for each output. Its bias comes last."""
    layers = [layer for layer in federation.layers if layer.name in federation.head]
    if not layers or layers[0].shape[0] != max(federation.classes, 1):
        raise InputError("This strategy needs a model that ends in a linear layer with a row for each output.")
    return np.hstack([np.arange(layer.start, layer.stop).reshape(layer.shape[0], -1) for layer in layers])
