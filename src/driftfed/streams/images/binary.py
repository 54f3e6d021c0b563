"""The binary formats of MNIST (IDX) and of CIFAR."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from driftfed.errors import InputError
from driftfed.streams.images.sets import Images, Pixels
from driftfed.streams.readers.files import decode, unpacked

IDX_IMAGES = re.compile(r"images[-._]idx[34][-._]ubyte")
CIFAR_FILE = re.compile(r"(data_batch_\d+|test_batch|train|test)\.bin(\.gz)?")
_CIFAR_PIXELS = 3 * 32 * 32


def _bytes(path: Path) -> bytes:
    return unpacked(str(path))[0][1]


def _is_test(path: Path) -> bool:
    return bool(re.search(r"t10k|test", path.name))


def read_idx(path: Path) -> Pixels:
    """An IDX file of unsigned bytes, as an array of its own shape."""
    content = _bytes(path)
    if len(content) < 4 or content[:3] != b"\0\0\x08" or not 1 <= content[3] <= 4 or len(content) < 4 + 4 * content[3]:
        raise InputError(f"{path} is not an IDX file of unsigned bytes.")
    shape, start = np.frombuffer(content, ">u4", content[3], 4).tolist(), 4 + 4 * content[3]
    if len(content) - start != math.prod(shape) or not all(shape):
        raise InputError(f"{path} is cut short or damaged: {len(content) - start:,} bytes follow a header of {shape}.")
    return np.frombuffer(content, np.uint8, offset=start).reshape(shape)


def _idx_pair(path: Path) -> tuple[Pixels, Pixels]:
    stem = re.sub(r"images([-._])idx[34]", r"labels\1idx1", path.name).removesuffix(".gz")
    if (labels := next((p for p in (path.with_name(stem), path.with_name(f"{stem}.gz")) if p.exists()), None)) is None:
        raise InputError(f"{path} needs its labels beside it, in {stem}.")
    pixels, y = read_idx(path), read_idx(labels)
    if pixels.ndim < 3 or y.shape != pixels.shape[:1]:
        raise InputError(f"{path} is shaped {pixels.shape} and {labels} {y.shape}: they are not images and labels.")
    return pixels[:, None] if pixels.ndim == 3 else pixels.transpose(0, 3, 1, 2), y


def _joined(name: str, paths: Sequence[Path], parts: Sequence[tuple[Pixels, Pixels]], names: list[str]) -> Images:
    if len({pixels.shape[1:] for pixels, _ in parts}) > 1:
        raise InputError(f"The images in {paths[0].parent} differ in size from file to file.")
    pixels, y = map(np.concatenate, zip(*parts, strict=True))
    if names and y.max() >= len(names):
        raise InputError(f"{paths[0].parent} names {len(names)} classes, but an image has the class {y.max()}.")
    if not names:
        codes, y = np.unique(y, return_inverse=True)
        names = list(map(str, codes.tolist()))
    train = sum(len(labels) for path, (_, labels) in zip(paths, parts, strict=True) if not _is_test(path))
    return Images.held(name, pixels, tuple(names), y, train or len(y))


def idx_images(name: str, paths: Sequence[Path]) -> Images:
    """IDX files of images, each with its labels beside it."""
    paths = sorted(paths, key=_is_test)
    return _joined(name, paths, [_idx_pair(path) for path in paths], [])


def cifar_images(name: str, paths: Sequence[Path], coarse: bool) -> Images:
    """The binary files of CIFAR-10, with one byte of label, or of CIFAR-100, with a coarse and a fine one."""
    paths, parts = sorted(paths, key=_is_test), []
    labels = 1 if "batch" in paths[0].name else 2
    if coarse and labels == 1:
        raise InputError("Only CIFAR-100 has coarse labels.")
    for path in paths:
        content = np.frombuffer(_bytes(path), np.uint8)
        if not len(content) or len(content) % (labels + _CIFAR_PIXELS):
            raise InputError(f"{path} is cut short, or is not a CIFAR file of {labels + _CIFAR_PIXELS} bytes an image.")
        records = content.reshape(-1, labels + _CIFAR_PIXELS)
        parts.append((records[:, labels:].reshape(-1, 3, 32, 32), records[:, 0 if coarse else labels - 1]))
    listed = paths[0].with_name(
        "batches.meta.txt" if labels == 1 else f"{'coarse' if coarse else 'fine'}_label_names.txt"
    )
    return _joined(name, paths, parts, decode(str(listed), listed.read_bytes()).split() if listed.exists() else [])
