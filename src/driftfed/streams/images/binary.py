"""The binary formats of MNIST (IDX) and of CIFAR."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from driftfed._support.arrays import Ints
from driftfed.errors import InputError
from driftfed.streams.images.sets import Images, Pixels
from driftfed.streams.readers.files import decode, unpacked

IDX_IMAGES = re.compile(r"images[-._]idx[34][-._]ubyte")
CIFAR_FILE = re.compile(r"(data_batch_\d+|test_batch|train|test)\.bin(\.gz)?")

# An IDX file holds these three bytes, one byte for the number of axes, the length of each axis, and then the data.
_IDX_UNSIGNED_BYTES = b"\0\0\x08"
_IDX_LENGTHS_START = len(_IDX_UNSIGNED_BYTES) + 1
_IDX_LENGTH = np.dtype(">u4")
_IDX_MOST_AXES = 4

_CIFAR_SHAPE = (3, 32, 32)


class _CifarFormat(NamedTuple):
    """Where a CIFAR file keeps its labels. Each record holds some bytes of labels, and then the pixels."""

    label_bytes: int
    label_position: int  # of the label that is wanted
    names_file: str  # It lists the classes.


_CIFAR_10 = _CifarFormat(label_bytes=1, label_position=0, names_file="batches.meta.txt")
_CIFAR_100_COARSE = _CifarFormat(label_bytes=2, label_position=0, names_file="coarse_label_names.txt")
_CIFAR_100_FINE = _CifarFormat(label_bytes=2, label_position=1, names_file="fine_label_names.txt")


class _ImageFile(NamedTuple):
    """The images of one file, with their labels."""

    path: Path
    pixels: Pixels
    y: Ints


def idx_images(name: str, paths: Sequence[Path]) -> Images:
    """Read IDX files of images, each with its labels beside it."""
    files = [_read_idx_with_labels(path) for path in sorted(paths, key=_is_test)]
    return _joined(name, files, classes=[])


def cifar_images(name: str, paths: Sequence[Path], coarse: bool) -> Images:
    """Read the binary files of CIFAR-10, or those of CIFAR-100 with either their coarse or their fine labels."""
    paths = sorted(paths, key=_is_test)
    if "batch" not in paths[0].name:
        layout = _CIFAR_100_COARSE if coarse else _CIFAR_100_FINE
    elif coarse:
        raise InputError("Only CIFAR-100 has coarse labels.")
    else:
        layout = _CIFAR_10
    files = [_read_cifar(path, layout) for path in paths]
    names_file = paths[0].with_name(layout.names_file)
    classes = decode(str(names_file), names_file.read_bytes()).split() if names_file.exists() else []
    return _joined(name, files, classes)


def read_idx(path: Path) -> Pixels:
    """Read an IDX file of unsigned bytes, as an array of the shape that it declares."""
    content = _read_bytes(path)
    has_header = content.startswith(_IDX_UNSIGNED_BYTES) and len(content) >= _IDX_LENGTHS_START
    axes = content[len(_IDX_UNSIGNED_BYTES)] if has_header else 0
    data_start = _IDX_LENGTHS_START + axes * _IDX_LENGTH.itemsize
    if not 1 <= axes <= _IDX_MOST_AXES or len(content) < data_start:
        raise InputError(f"{path} is not an IDX file of unsigned bytes.")
    shape = np.frombuffer(content, _IDX_LENGTH, count=axes, offset=_IDX_LENGTHS_START).tolist()
    data_bytes = len(content) - data_start
    if data_bytes != math.prod(shape) or not all(shape):
        raise InputError(f"{path} is cut short or damaged: {data_bytes:,} bytes follow a header of {shape}.")
    return np.frombuffer(content, np.uint8, offset=data_start).reshape(shape)


def _read_idx_with_labels(path: Path) -> _ImageFile:
    """Read an IDX file of grey or coloured images, and the file of their labels."""
    labels_path = _find_idx_labels(path)
    pixels = read_idx(path)
    y = read_idx(labels_path)
    if pixels.ndim < 3 or y.shape != pixels.shape[:1]:
        raise InputError(
            f"{path} is shaped {pixels.shape} and {labels_path} {y.shape}: they are not images and labels."
        )
    is_grey = pixels.ndim == 3
    channels_first = pixels[:, None] if is_grey else np.moveaxis(pixels, -1, 1)
    return _ImageFile(path, channels_first, y)


def _find_idx_labels(path: Path) -> Path:
    """Return the file of labels that belongs to an IDX file of images. Either may be gzipped."""
    name = re.sub(r"images([-._])idx[34]", r"labels\1idx1", path.name).removesuffix(".gz")
    for candidate in (path.with_name(name), path.with_name(f"{name}.gz")):
        if candidate.exists():
            return candidate
    raise InputError(f"{path} needs its labels beside it, in {name}.")


def _read_cifar(path: Path, layout: _CifarFormat) -> _ImageFile:
    """Read one file of CIFAR records."""
    content = np.frombuffer(_read_bytes(path), np.uint8)
    record_bytes = layout.label_bytes + math.prod(_CIFAR_SHAPE)
    if not len(content) or len(content) % record_bytes:
        raise InputError(f"{path} is cut short, or is not a CIFAR file of {record_bytes} bytes an image.")
    records = content.reshape(-1, record_bytes)
    pixels = records[:, layout.label_bytes :].reshape(-1, *_CIFAR_SHAPE)
    return _ImageFile(path, pixels, records[:, layout.label_position])


def _joined(name: str, files: Sequence[_ImageFile], classes: list[str]) -> Images:
    """Join files, of which those for training come first. With no ``classes``, each is named by its number."""
    folder = files[0].path.parent
    if len({file.pixels.shape[1:] for file in files}) > 1:
        raise InputError(f"The images in {folder} differ in size from file to file.")
    pixels = np.concatenate([file.pixels for file in files])
    y = np.concatenate([file.y for file in files])
    if not classes:
        numbers, y = np.unique(y, return_inverse=True)
        classes = [str(number) for number in numbers.tolist()]
    elif y.max() >= len(classes):
        raise InputError(f"{folder} names {len(classes)} classes, but an image has the class {y.max()}.")
    train = sum(len(file.y) for file in files if not _is_test(file.path))
    return Images.held(name, pixels, tuple(classes), y, train or len(y))


def _read_bytes(path: Path) -> bytes:
    """Return a file's content, decompressed if need be."""
    _, content = unpacked(str(path))[0]
    return content


def _is_test(path: Path) -> bool:
    return "t10k" in path.name or "test" in path.name
