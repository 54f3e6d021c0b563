"""The CIFAR images that studies share, and their frozen features."""

from functools import partial

import numpy as np

from driftfed._support.arrays import Floats
from driftfed.errors import InputError
from driftfed.models import ResNet
from driftfed.models.building import extractor_of
from driftfed.streams.arranged import Source
from driftfed.streams.images.build import holds_images, read_images
from driftfed.streams.images.sets import Images
from driftfed.streams.public import public_folder
from driftfed.studies.study import Options

BACKBONE = ResNet(18, frozen=True, size=64)
ABOUT_FEATURES = "frozen features of a pretrained ResNet-18 at 64 pixels"


def read_set(name: str, options: Options) -> Images:
    """The training and test images in this folder of the data."""
    folder = public_folder(options.data, name, holds_images)
    if (images := read_images(folder)) is None or images.train == len(images.y):
        raise InputError(f"{folder} must hold both the training and the test images.")
    return images


def features_of(x: Floats, options: Options, model: ResNet = BACKBONE) -> Floats:
    """The features of images that are shaped (count, channels, height, width)."""
    return extractor_of(model, x.shape[1:], options.device)(x.reshape(len(x), -1))


def feature_source(images: Images, options: Options) -> Source:
    """All of these images, as features."""
    extractor, rows = extractor_of(BACKBONE, images.shape, options.device), np.arange(len(images.y))
    features = np.concatenate([extractor(images.take(part)) for part in np.array_split(rows, len(rows) // 5000 + 1)])
    take, known = partial(np.take, features, axis=0), images.fingerprint + extractor.name
    return Source(images.name, (extractor.width,), images.classes, images.y, take, known)
