"""A frozen ResNet's features, each computed once and kept on disk."""

import hashlib
from functools import cache, partial
from typing import Any

import numpy as np
import torch

from driftfed._support.arrays import Floats
from driftfed._support.vector_cache import cached_vectors, key_of
from driftfed.models.pytorch import resnet
from driftfed.models.pytorch.flat import built, find_device

_BATCH_PIXELS = {"cpu": 64 * 64 * 64, "cuda": 256 * 224 * 224}


class Extractor:
    """Maps flat images of one shape to features. The cache goes by each image's pixels, so any stream shares it."""

    def __init__(self, depth: int, size: int, weights: str | None, shape: tuple[int, ...], device: str | None) -> None:
        self._recipe, self._shape, self._device = (depth, size, weights), shape, find_device(device)
        self.width = resnet.WIDTHS[depth]
        known = hashlib.blake2b(resnet.weights_file(depth, weights).read_bytes() + repr(shape).encode(), digest_size=8)
        self.name = f"resnet{depth}-{size}-{known.hexdigest()}"

    def __call__(self, x: Floats) -> Floats:
        keys = [key_of(row.data) for row in np.ascontiguousarray(x, np.float32)]
        network = cache(self._network)  # It is built only if some image is new, and then once.
        return cached_vectors(self.name, keys, self.width, lambda rows: self._computed(network(), x[rows]))

    def _network(self) -> Any:
        network: Any = built(partial(resnet.body, *self._recipe), 0).eval()
        return network.to(self._device, memory_format=torch.channels_last)

    @torch.inference_mode()
    def _computed(self, network: Any, x: Floats) -> Floats:
        length = max(1, _BATCH_PIXELS[self._device.type] // self._recipe[1] ** 2)
        batches = torch.tensor(x, dtype=torch.float32).view(-1, *self._shape).split(length)
        return torch.cat(
            [network(b.to(self._device, memory_format=torch.channels_last)).cpu() for b in batches]
        ).numpy()
