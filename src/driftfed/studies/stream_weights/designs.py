"""What each part of the study runs, at each size."""

from typing import NamedTuple

from driftfed.models import CNN, Linear
from driftfed.models.architectures import Network
from driftfed.studies.study import StudyOptions

PARTS = ("synthetic", "cifar10", "cifar10-frozen", "cifar100")
SHARES = (0.05, 0.2, 0.5)  # These shares of the data are historical.

_PAPER_CNN = CNN(kernel=5, dense=2048)
_PAPER_RATES = tuple(round(10 ** (power / 2), 5) for power in range(-7, -1))


class PartDesign(NamedTuple):
    """A design is a data set, a model, and the comparisons that are made with them."""

    data: str
    model: Network
    seeds: int
    rates: tuple[float, ...]  # Each weighting gets the best of these.
    shares: tuple[float, ...] = SHARES
    batch: int = 32
    is_frozen: bool = False  # whether the model is given frozen features in place of pixels
    has_sweep: bool = True
    noisy_rates: tuple[float, ...] = ()  # Only Fresh and Uniform, whose gradients are the noisiest, also try these.


def design_of(part: str, options: StudyOptions) -> PartDesign:
    """Return the design of one of the `PARTS`, at the size that was asked for."""
    data = part.removesuffix("-frozen")
    if part == "synthetic":
        rates = options.size((0.1,), (0.03, 0.1, 0.3, 1.0), _PAPER_RATES)
        return PartDesign(data, Linear(), options.count_seeds(2, 10, 3), rates)
    if options.full and part != "cifar10-frozen":
        return PartDesign(data, _PAPER_CNN, options.count_seeds(3, 3), _PAPER_RATES)
    seeds = options.count_seeds(2, 4)
    if part == "cifar10":
        noisy_rates = options.size((), (0.05,))
        return PartDesign(data, CNN(kernel=5), seeds, (0.1,), (0.2,), batch=8, has_sweep=False, noisy_rates=noisy_rates)
    shares = (0.2,) if part == "cifar10-frozen" else SHARES
    return PartDesign(data, Linear(), seeds, options.size((0.1,), (0.03, 0.1, 0.3)), shares, is_frozen=True)
