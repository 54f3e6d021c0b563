"""The CIFAR images that studies share, and their frozen features."""

from functools import partial

import numpy as np

from driftfed._support.arrays import Floats
from driftfed.models import ResNet
from driftfed.models.building import extractor_of
from driftfed.streams.arranged import Source
from driftfed.streams.images.public_sets import public_images
from driftfed.streams.images.sets import Images
from driftfed.studies.study import StudyOptions

BACKBONE = ResNet(18, frozen=True, size=64)
ABOUT_FEATURES = "frozen features of a pretrained ResNet-18 at 64 pixels"

_IMAGES_AT_A_TIME = 5000


def read_set(name: str, options: StudyOptions) -> Images:
    """Read the training and test images in this folder of the data."""
    return public_images(options.data, name)


def features_of(x: Floats, options: StudyOptions, model: ResNet = BACKBONE) -> Floats:
    """Return the features of images that are shaped (count, channels, height, width)."""
    return extractor_of(model, x.shape[1:], options.device)(x.reshape(len(x), -1))


def feature_source(images: Images, options: StudyOptions) -> Source:
    """Return a source of the features of all these images."""
    extractor = extractor_of(BACKBONE, images.shape, options.device)
    batches = np.array_split(np.arange(len(images.y)), len(images.y) // _IMAGES_AT_A_TIME + 1)
    features = np.concatenate([extractor(images.take(rows)) for rows in batches])
    take = partial(np.take, features, axis=0)
    return Source(images.name, (extractor.width,), images.classes, images.y, take, images.fingerprint + extractor.name)
