"""Image files, such as PNG and JPEG, which are decoded only when their pixels are asked for."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from driftfed._support.arrays import Ints
from driftfed._support.names import natural_order
from driftfed.errors import InputError
from driftfed.streams.images.sets import Images, Pixels

ENDINGS = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
_LARGEST_UNASKED = 512  # pixels a side


def _opened(path: str) -> Image.Image:
    try:
        with Image.open(path) as file:
            picture = ImageOps.exif_transpose(file)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as an image: {error}.") from None
    if picture.mode.startswith("I;16"):
        return Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    if picture.mode in ("I", "F"):
        raise InputError(f"{path} has 32-bit pixels, whose range is unknown. Save it with 8 or 16 bits.")
    return picture


@dataclass(frozen=True)
class _Loader:
    paths: Sequence[str]
    sides: tuple[int, int]  # width and height
    resize: bool

    def __call__(self, rows: Ints) -> Pixels:
        pixels = np.empty((len(rows), 3, *self.sides[::-1]), np.uint8)
        for target, row in zip(pixels, rows.tolist(), strict=True):
            picture = _opened(self.paths[row]).convert("RGB")
            if picture.size != self.sides and not self.resize:
                sizes = ["{} by {}".format(*sides) for sides in (picture.size, self.sides)]
                raise InputError(
                    f"{self.paths[row]} is {sizes[0]} pixels, and the first is {sizes[1]}. Pass --image-size."
                )
            target[:] = np.asarray(picture.resize(self.sides, Image.Resampling.BILINEAR)).transpose(2, 0, 1)
        return pixels


def picture_images(
    name: str,
    paths: Sequence[str],
    classes: tuple[str, ...],
    y: Ints,
    size: int | tuple[int, ...] | None,
    train: int | None = None,
) -> Images:
    """These files, in colour. Without a ``size``, all must be as large as the first."""
    digest = hashlib.blake2b(repr((size, y.tolist())).encode(), digest_size=16)
    for path in paths:
        try:
            digest.update(repr((os.path.basename(path), os.stat(path).st_size)).encode())
        except (OSError, ValueError):
            raise InputError(f"There is no image {path}.") from None
    sides = (size[1], size[0]) if isinstance(size, tuple) else (size, size) if size else _opened(paths[0]).size
    if max(sides) > _LARGEST_UNASKED and not size:
        raise InputError(
            f"{paths[0]} is {sides[0]} by {sides[1]} pixels. Say how large to keep it, as in --image-size 224."
        )
    loader, train = _Loader(paths, sides, size is not None), len(y) if train is None else train
    return Images(name, (3, sides[1], sides[0]), classes, y.astype(np.int32), train, loader, digest.hexdigest())


def _visible(folder: Path) -> list[Path]:
    return [folder / name for name in natural_order(os.listdir(folder)) if not name.startswith((".", "__MACOSX"))]


def _by_class(folder: Path) -> dict[str, list[str]]:
    found = {
        child.name: [str(path) for path in _visible(child) if path.suffix.lower() in ENDINGS]
        for child in _visible(folder)
        if child.is_dir()
    }
    return {name: paths for name, paths in found.items() if paths}


def class_folders(folder: Path, size: int | None) -> Images | None:
    """A folder for each class, perhaps under ``train`` and ``test`` (or ``val``). None if that is not the layout."""
    children = {child.name.lower(): child for child in _visible(folder) if child.is_dir()}
    held_out = [children[name] for name in ("test", "val", "valid", "validation") if name in children]
    splits = [_by_class(each) for each in ([children["train"], *held_out] if "train" in children else [folder])]
    classes = tuple(natural_order({name for split in splits for name in split}))
    if len(classes) < 2 or not splits[0]:
        return None
    listed = [(path, classes.index(name)) for split in splits for name, paths in split.items() for path in paths]
    paths, y = zip(*listed, strict=True)
    return picture_images(folder.resolve().name, paths, classes, np.array(y), size, sum(map(len, splits[0].values())))
