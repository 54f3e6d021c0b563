"""The MLP and the small CNN, as PyTorch modules."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from driftfed.errors import InputError

_LARGEST_MAP = 8  # larger feature maps are pooled to this size, so that the dense layer does not grow with the image


def mlp(widths: Sequence[int]) -> nn.Sequential:
    """Return fully connected layers with ReLU between them."""
    layers = [layer for pair in itertools.pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


class Standardise(nn.Module):
    """Takes pixels from 0 to 1 to a mean and spread for each channel."""

    def __init__(self, mean: Sequence[float], spread: Sequence[float]) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.tensor(mean)[:, None, None], persistent=False)
        self.spread = nn.Buffer(torch.tensor(spread)[:, None, None], persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) / self.spread


def cnn(shape: tuple[int, ...], classes: int, kernel: int, dense: int) -> nn.Sequential:
    """Return two convolutions of 32 and 64 channels, each halved by pooling, and one hidden dense layer."""
    layers: list[nn.Module] = [Standardise([0.5], [0.25])]
    channels, *sides = shape
    for width in (32, 64):
        layers += [nn.Conv2d(channels, width, kernel), nn.MaxPool2d(2), nn.ReLU()]
        channels, sides = width, [(side - kernel + 1) // 2 for side in sides]
    if min(sides) < 1:
        raise InputError(f"This CNN needs images of at least {3 * kernel + 1} pixels a side, not {shape[1:]}.")
    if max(sides) > _LARGEST_MAP:
        sides = [min(side, _LARGEST_MAP) for side in sides]
        layers.append(nn.AdaptiveAvgPool2d((sides[0], sides[1])))
    return nn.Sequential(*layers, nn.Flatten(), *mlp([channels * sides[0] * sides[1], dense, classes]))
