"""A frozen ResNet's features, each computed once and kept on disk."""

import hashlib
import os
import sqlite3
import warnings
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from driftfed._support.arrays import Floats
from driftfed.errors import DataWarning
from driftfed.models.pytorch import resnet
from driftfed.models.pytorch.flat import built, find_device

_BATCH_PIXELS = {"cpu": 64 * 64 * 64, "cuda": 256 * 224 * 224}
_COMMITTED = 2000  # images between two writes to the cache


def _open_cache(name: str) -> sqlite3.Connection:
    home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "driftfed")
    folder = Path(os.environ.get("DRIFTFED_CACHE") or home).expanduser()
    create = "CREATE TABLE IF NOT EXISTS features (image BLOB PRIMARY KEY, vector BLOB)"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        cache = sqlite3.connect(folder / f"{name}.sqlite", timeout=60)
        cache.execute(create)
    except (OSError, sqlite3.Error) as error:
        warnings.warn(
            f"Features cannot be cached in {folder} ({error}). Set DRIFTFED_CACHE.", DataWarning, stacklevel=1
        )
        cache = sqlite3.connect(":memory:")
        cache.execute(create)
    return cache


class Extractor:
    """Maps flat images of one shape to features. The cache goes by each image's pixels, so any stream shares it."""

    def __init__(self, depth: int, size: int, weights: str | None, shape: tuple[int, ...], device: str | None) -> None:
        self._recipe, self._shape, self._device = (depth, size, weights), shape, find_device(device)
        self.width = resnet.WIDTHS[depth]
        known = hashlib.blake2b(resnet.weights_file(depth, weights).read_bytes() + repr(shape).encode(), digest_size=8)
        self.name = f"resnet{depth}-{size}-{known.hexdigest()}"

    def __call__(self, x: Floats) -> Floats:
        keys = [hashlib.sha256(row.data).digest()[:16] for row in np.ascontiguousarray(x, np.float32)]
        features, missing = np.empty((len(x), self.width), np.float32), []
        with closing(_open_cache(self.name)) as cache:
            for row, key in enumerate(keys):
                if found := cache.execute("SELECT vector FROM features WHERE image = ?", (key,)).fetchone():
                    features[row] = np.frombuffer(found[0], np.float32)
                else:
                    missing.append(row)
            network = self._network() if missing else None
            for rows in (missing[start : start + _COMMITTED] for start in range(0, len(missing), _COMMITTED)):
                features[rows] = self._computed(network, x[rows])
                with cache:
                    pairs = ((keys[row], features[row].tobytes()) for row in rows)
                    cache.executemany("INSERT OR IGNORE INTO features VALUES (?, ?)", pairs)
        return features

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
