"""From a folder of images to a stream."""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from driftfed._support.names import natural_order
from driftfed.errors import InputError
from driftfed.options.images import ImageOptions
from driftfed.streams.base import BaseStream
from driftfed.streams.images import binary, fmow
from driftfed.streams.images.pictures import ENDINGS, class_folders
from driftfed.streams.images.sets import Images
from driftfed.streams.partitions import partitioned


def holds_images(path: Path) -> bool:
    """Whether this looks like a set of images, and not like tables."""
    paths = itertools.chain([path], path.glob("*"), path.glob("*/*"), path.glob("*/*/*"))
    return any(
        binary.IDX_IMAGES.search(p.name) or binary.CIFAR_FILE.fullmatch(p.name) or p.suffix.lower() in ENDINGS
        for p in paths
    )


def read_images(path: Path, size: int | None = None, coarse: bool = False) -> Images | None:
    """The IDX files, CIFAR files or folders of classes at this path, if it holds any."""
    files = [path / name for name in natural_order(p.name for p in path.iterdir())] if path.is_dir() else [path]
    idx = [file for file in files if binary.IDX_IMAGES.search(file.name)]
    cifar = [file for file in files if binary.CIFAR_FILE.fullmatch(file.name)]
    idx, cifar = ([f for f in own if f.suffix != ".gz" or f.with_suffix("") not in own] for own in (idx, cifar))
    name = (path if path.is_dir() else path.parent).resolve().name
    if size and (idx or cifar):
        raise InputError("--image-size is for image files. IDX and CIFAR images keep their size.")
    if cifar:
        return binary.cifar_images(name, cifar, coarse)
    if coarse:
        raise InputError("Only the binary files of CIFAR-100 have coarse labels.")
    return binary.idx_images(name, idx) if idx else class_folders(path, size) if path.is_dir() else None


def stream_from_images(path: Path, given: Mapping[str, Any]) -> BaseStream | None:
    """See `Stream.from_images`. None if the path holds no images."""
    options = ImageOptions.checked(given)
    if (path / fmow.METADATA).exists():
        if options.model_copy(update={"image_size": None}) != ImageOptions():
            raise InputError("FMoW has its own clients and steps, so it takes only --image-size.")
        return fmow.fmow_stream(path, options.image_size)
    if (images := read_images(path, options.image_size, options.coarse)) is None:
        return None
    if options.step is None and images.train == len(images.y):
        raise InputError(f"{path} has no test images. Make it a stream with --step ROWS, as in --step 1000.")
    if (options.step or 1) >= len(images.y) or options.clients > (options.step or images.train):
        raise InputError(f"{path} has {len(images.y):,} images: too few for that --step and so many --clients.")
    return partitioned(images.source, images.train, options.partition, options.clients, options.step)
