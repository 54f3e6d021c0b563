"""The paper's figures."""

from typing import NamedTuple


class PublishedWeighting(NamedTuple):
    """The paper gives the bound's ratio, the historical weight that follows, and five accuracies in per cent.

    They are those of Fresh, Historical, Uniform, the optimised weights and the best of the sweep.
    """

    ratio: float
    weight: float
    accuracies: tuple[float, ...]


# Each data set has an entry for each historical share of the data.
PUBLISHED = {
    "synthetic": {
        0.05: PublishedWeighting(0.094, 0.06, (82.4, 68.1, 82.7, 82.7, 82.9)),
        0.2: PublishedWeighting(0.092, 0.2, (84.7, 77.3, 85.5, 85.5, 85.5)),
        0.5: PublishedWeighting(0.085, 0.5, (84.2, 84.8, 86.5, 86.5, 86.5)),
    },
    "cifar10": {
        0.05: PublishedWeighting(0.15, 0.12, (59.5, 48.2, 60.7, 61, 63.7)),
        0.2: PublishedWeighting(0.15, 0.45, (59.6, 59.8, 61.5, 66.9, 67.7)),
        0.5: PublishedWeighting(0.15, 0.95, (52.1, 64.1, 65.1, 68.7, 69.4)),
    },
    "cifar100": {
        0.05: PublishedWeighting(0.284, 0.08, (23.5, 13.5, 24.4, 25.2, 27.8)),
        0.2: PublishedWeighting(0.284, 0.32, (22.4, 22.6, 25.3, 28.5, 31.5)),
        0.5: PublishedWeighting(0.284, 0.69, (17.5, 29.4, 29.7, 34.4, 34.4)),
    },
}
