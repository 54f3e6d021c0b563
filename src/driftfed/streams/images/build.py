"""Recognising a folder of images, and making a stream of it."""

import itertools
import re
from collections.abc import Callable, Mapping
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
    """Say whether this looks like a set of images, and not like tables. Three levels of folders are searched."""
    candidates = itertools.chain([path], path.glob("*"), path.glob("*/*"), path.glob("*/*/*"))
    return any(_is_image_file(candidate) for candidate in candidates)


def _is_image_file(path: Path) -> bool:
    is_binary = binary.IDX_IMAGES.search(path.name) or binary.CIFAR_FILE.fullmatch(path.name)
    return bool(is_binary) or path.suffix.lower() in ENDINGS


def read_images(path: Path, size: int | None = None, coarse: bool = False) -> Images | None:
    """Read the IDX files, CIFAR files or folders of classes at this path. Return None if it holds none."""
    idx_files = _files_named(path, binary.IDX_IMAGES.search)
    cifar_files = _files_named(path, binary.CIFAR_FILE.fullmatch)
    folder = path if path.is_dir() else path.parent
    name = folder.resolve().name
    if size and (idx_files or cifar_files):
        raise InputError("--image-size is for image files. IDX and CIFAR images keep their size.")
    if cifar_files:
        return binary.cifar_images(name, cifar_files, coarse)
    if coarse:
        raise InputError("Only the binary files of CIFAR-100 have coarse labels.")
    if idx_files:
        return binary.idx_images(name, idx_files)
    return class_folders(path, size) if path.is_dir() else None


def _files_named(path: Path, matches: Callable[[str], re.Match[str] | None]) -> list[Path]:
    """Return the matching files in a folder, or the path itself. A gzipped copy of another file is left out."""
    files = [path / name for name in natural_order(file.name for file in path.iterdir())] if path.is_dir() else [path]
    matching = [file for file in files if matches(file.name)]
    return [file for file in matching if not (file.suffix == ".gz" and file.with_suffix("") in matching)]


def stream_from_images(path: Path, given: Mapping[str, Any]) -> BaseStream | None:
    """Build the stream behind `Stream.from_images`. Return None if the path holds no images."""
    options = ImageOptions.checked(given)
    if (path / fmow.METADATA).exists():
        if options.model_copy(update={"image_size": None}) != ImageOptions():
            raise InputError("FMoW has its own clients and steps, so it takes only --image-size.")
        return fmow.fmow_stream(path, options.image_size)
    images = read_images(path, options.image_size, options.coarse)
    if images is None:
        return None
    count = len(images.y)
    if options.step is None and images.train == count:
        raise InputError(f"{path} has no test images. Make it a stream with --step ROWS, as in --step 1000.")
    fits_one_step = (options.step or 1) >= count
    images_in_first_step = options.step or images.train
    if fits_one_step or options.clients > images_in_first_step:
        raise InputError(f"{path} has {count:,} images: too few for that --step and so many --clients.")
    return partitioned(images.source, images.train, options.partition, options.clients, options.step)
