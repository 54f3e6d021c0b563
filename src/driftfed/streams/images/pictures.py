"""Image files, such as PNG and JPEG, which are decoded only when their pixels are asked for."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from driftfed._support.arrays import Ints
from driftfed._support.names import natural_order
from driftfed.errors import InputError
from driftfed.streams.images.sets import Images, Pixels

ENDINGS = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
_LONGEST_SIDE = 512  # Larger images are read only if the user gives a size.
_CHANNELS = 3
_TEST_FOLDERS = ("test", "val", "valid", "validation")


class _ImageSize(NamedTuple):
    """An image's sides in pixels, in Pillow's order."""

    width: int
    height: int

    def __str__(self) -> str:
        return f"{self.width} by {self.height}"


def _open_picture(path: str) -> Image.Image:
    """Decode an image file, turned upright and with at most 8 bits to a channel."""
    try:
        with Image.open(path) as file:
            picture = ImageOps.exif_transpose(file)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as an image: {error}.") from None
    if picture.mode.startswith("I;16"):
        high_bytes = np.asarray(picture) >> 8
        return Image.fromarray(high_bytes.astype(np.uint8))
    if picture.mode in ("I", "F"):
        raise InputError(f"{path} has 32-bit pixels, whose range is unknown. Save it with 8 or 16 bits.")
    return picture


@dataclass(frozen=True)
class _PictureLoader:
    """Decodes the files at some rows. A picture of another size is resized or, without ``resize``, refused."""

    paths: Sequence[str]
    size: _ImageSize
    resize: bool

    def __call__(self, rows: Ints) -> Pixels:
        pixels = np.empty((len(rows), _CHANNELS, self.size.height, self.size.width), np.uint8)
        for position, row in enumerate(rows.tolist()):
            path = self.paths[row]
            picture = _open_picture(path).convert("RGB")
            size = _ImageSize(*picture.size)
            if size != self.size and not self.resize:
                raise InputError(f"{path} is {size} pixels, and the first is {self.size}. Pass --image-size.")
            resized = picture.resize(self.size, Image.Resampling.BILINEAR)
            pixels[position] = np.moveaxis(np.asarray(resized), -1, 0)
        return pixels


def picture_images(
    name: str,
    paths: Sequence[str],
    classes: tuple[str, ...],
    y: Ints,
    size: int | tuple[int, ...] | None,
    train: int | None = None,
) -> Images:
    """Return these files as images in colour. By default, all are for training.

    ``size`` is the side of a square, or a height and a width. Without it, all must be as large as the first.
    """
    fingerprint = _fingerprint(paths, y, size)
    common_size = _common_size(size, paths)
    return Images(
        name=name,
        shape=(_CHANNELS, common_size.height, common_size.width),
        classes=classes,
        y=y.astype(np.int32),
        train=len(y) if train is None else train,
        pixels=_PictureLoader(paths, common_size, resize=size is not None),
        fingerprint=fingerprint,
    )


def _fingerprint(paths: Sequence[str], y: Ints, size: int | tuple[int, ...] | None) -> str:
    """Hash the labels and each file's name and length, without reading the files. A missing file is refused."""
    digest = hashlib.blake2b(repr((size, y.tolist())).encode(), digest_size=16)
    for path in paths:
        try:
            length = os.stat(path).st_size
        except (OSError, ValueError):
            raise InputError(f"There is no image {path}.") from None
        digest.update(repr((os.path.basename(path), length)).encode())
    return digest.hexdigest()


def _common_size(asked: int | tuple[int, ...] | None, paths: Sequence[str]) -> _ImageSize:
    """Return the size that was asked for, or else that of the first image."""
    if isinstance(asked, tuple):
        height, width = asked
        return _ImageSize(width, height)
    if asked:
        return _ImageSize(asked, asked)
    size = _ImageSize(*_open_picture(paths[0]).size)
    if max(size) > _LONGEST_SIDE:
        raise InputError(f"{paths[0]} is {size} pixels. Say how large to keep it, as in --image-size 224.")
    return size


def class_folders(folder: Path, size: int | None) -> Images | None:
    """Read a folder for each class, perhaps under ``train`` and ``test`` (or ``val``).

    Return None if that is not the layout.
    """
    splits = [_pictures_by_class(split) for split in _split_folders(folder)]
    training_split = splits[0]
    classes = tuple(natural_order({name for split in splits for name in split}))
    if len(classes) < 2 or not training_split:
        return None
    paths: list[str] = []
    y: list[int] = []
    for split in splits:
        for name, class_paths in split.items():
            paths += class_paths
            y += [classes.index(name)] * len(class_paths)
    train = sum(len(class_paths) for class_paths in training_split.values())
    return picture_images(folder.resolve().name, paths, classes, np.array(y), size, train)


def _split_folders(folder: Path) -> list[Path]:
    """Return the folder of the training images, followed by any folders of test images."""
    children = {child.name.lower(): child for child in _visible(folder) if child.is_dir()}
    if "train" not in children:
        return [folder]
    return [children[name] for name in ("train", *_TEST_FOLDERS) if name in children]


def _pictures_by_class(folder: Path) -> dict[str, list[str]]:
    """Return the image files of each subfolder that has any."""
    pictures = {
        child.name: [str(path) for path in _visible(child) if path.suffix.lower() in ENDINGS]
        for child in _visible(folder)
        if child.is_dir()
    }
    return {name: paths for name, paths in pictures.items() if paths}


def _visible(folder: Path) -> list[Path]:
    """List a folder in natural order, without hidden files and those that macOS adds to archives."""
    return [folder / name for name in natural_order(os.listdir(folder)) if not name.startswith((".", "__MACOSX"))]
