"""Reading the public sets of images from the user's folder of data, and checking that they are what they should be."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from driftfed.errors import InputError, counted, warn
from driftfed.streams.base import BaseStream
from driftfed.streams.images.binary import idx_images
from driftfed.streams.images.build import holds_images, read_images
from driftfed.streams.images.fmow import METADATA, fmow_stream
from driftfed.streams.images.sets import Images
from driftfed.streams.public import PUBLIC_SETS, Folder, checking, public_file, public_folder


class _Published(NamedTuple):
    """These are the facts by which a whole set of square images is known."""

    side: int
    class_counts: tuple[int, ...]  # of the training images
    test_images: int = 10_000


_PUBLISHED = {
    "mnist": _Published(28, (5923, 6742, 5958, 6131, 5842, 5421, 5918, 6265, 5851, 5949)),
    "cifar10": _Published(32, (5000,) * 10),
    "cifar100": _Published(32, (500,) * 100),
}


def public_images(data: Folder, name: str) -> Images:
    """Read a set's training and test images. A part of the set is accepted with a warning."""
    folder = public_folder(data, name, holds_images)
    with checking(name, folder):
        images = read_images(folder)
        if images is None:
            raise InputError("Its images are not directly in it, nor in a folder for each class.")
        if images.train == len(images.y):
            raise InputError("It must hold both the training and the test images.")
        _check_images(images, _PUBLISHED[name])
    _warn_of_a_part(name, folder, images)
    return images


def mnist_training_images(data: Folder) -> Images:
    """Read MNIST's training images alone. A part of them is accepted with a warning."""
    path = public_file(data, "mnist/train-images-idx3-ubyte")
    with checking("mnist", path):
        images = idx_images("mnist", [path])
        _check_images(images, _PUBLISHED["mnist"])
    _warn_of_a_part("mnist", path, images)
    return images


def public_fmow(data: Folder, size: int) -> BaseStream:
    """Build the stream of FMoW, with images of this size."""
    folder = public_folder(data, "fmow_v1.1", _holds_fmow)
    with checking("fmow_v1.1", folder):
        return fmow_stream(folder, size)


def _holds_fmow(folder: Path) -> bool:
    return (folder / METADATA).exists() and (folder / "images").is_dir()


def _check_images(images: Images, published: _Published) -> None:
    """Refuse images that can be neither the published set nor a part of it."""
    side = published.side
    _, height, width = images.shape  # Picture files are read in colour, so the channels may differ.
    if (height, width) != (side, side):
        raise InputError(f"Its images are {width} by {height} pixels, not {side} by {side}.")
    classes = len(published.class_counts)
    if len(images.classes) != classes:
        raise InputError(f"It has {counted(len(images.classes), 'class', 'classes')}, not {classes}.")
    test_images = len(images.y) - images.train
    if test_images > published.test_images:
        raise InputError(
            f"It has {test_images:,} test images, where the whole set has {published.test_images:,}. "
            "The training and test files may be swapped."
        )
    counts = np.bincount(images.y[: images.train], minlength=classes)
    for label, count, most in zip(images.classes, counts.tolist(), published.class_counts, strict=True):
        if count > most:
            raise InputError(
                f"It has {count:,} training images of the class {label!r}, where the whole set has {most:,}. "
                "It is another set with the same file names, or it holds some images twice."
            )


def _warn_of_a_part(name: str, path: Path, images: Images) -> None:
    """Warn if there are fewer training images than were published, or some test images but fewer."""
    published = _PUBLISHED[name]
    all_training_images = sum(published.class_counts)
    test_images = len(images.y) - images.train
    parts = []
    if images.train < all_training_images:
        parts.append(f"{images.train:,} of the {all_training_images:,} training images")
    if 0 < test_images < published.test_images:
        parts.append(f"{test_images:,} of the {published.test_images:,} test images")
    if parts:
        title = PUBLIC_SETS[name].title
        warn(f"{path} holds only {' and '.join(parts)} of {title}, so the figures will differ from the whole set's.")
