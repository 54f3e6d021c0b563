"""One client's work in one round."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from driftfed.models.pytorch.flat import FlatModule
from driftfed.options.training import LocalTraining


def optimizer_for(weights: Tensor, settings: LocalTraining) -> torch.optim.Optimizer:
    """Return PyTorch's optimiser for these settings."""
    if settings.optimizer == "adam":
        return torch.optim.Adam(
            [weights], settings.lr, weight_decay=settings.weight_decay, amsgrad=settings.amsgrad, fused=True
        )
    return torch.optim.SGD([weights], settings.lr, settings.momentum, weight_decay=settings.weight_decay, fused=True)


class Constraints(NamedTuple):
    """What holds a job's weights back. Each tensor has the shape of the weights, for one client or for several."""

    anchor: Tensor
    frozen: Tensor | None

    @torch.no_grad()
    def restore_frozen(self, weights: Tensor, start: Tensor) -> None:
        """Put back the frozen weights, which weight decay and batch norm would move even with no gradient."""
        if self.frozen is not None:
            weights.copy_(torch.where(self.frozen, start, weights))


class LocalRound:
    """What `Strategy.local_update` is given: one client's model and samples, for one round of one job.

    Attributes
    ----------
    module
        The model, in training mode, holding the round's weights.
    weights, gradient
        Flat tensors of which the module's entries and their gradients are views.
    start
        The weights as the round began.
    settings
        The job's training settings, such as ``settings.lr``.
    message
        The job's message from the server, as tensors.
    kept
        Tensors that this client keeps, from round to round and step to step.
    reply
        Tensors to send to the server, which finds them in `LocalModels.replies`.
    updates
        How often `step` has been called in this round. With an optimiser of your own, count its steps here.
    """

    def __init__(
        self,
        flat: FlatModule,
        start: Tensor,
        settings: LocalTraining,
        optimizer: torch.optim.Optimizer,
        batches: Callable[[], Iterator[tuple[Tensor, Tensor]]],
        summed_loss: Callable[[Tensor, Tensor], Tensor],
        constraints: Constraints,
    ) -> None:
        self._flat = flat
        self._optimizer = optimizer
        self._batches = batches
        self._summed_loss = summed_loss
        self._constraints = constraints
        self.module: nn.Module = flat.module
        self.weights = flat.weights
        self.gradient = flat.gradient
        self.start = start
        self.settings = settings
        self.message: dict[str, Tensor] = {}
        self.kept: dict[str, Tensor] = {}
        self.reply: dict[str, Tensor] = {}
        self.updates = 0

    def batches(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the round's batches of inputs and classes, on the device."""
        for x, y in self._batches():
            self._flat.expect(len(y))
            yield self._flat.shaped(x), y

    def loss(self, logits: Tensor, y: Tensor) -> Tensor:
        """Return the usual loss: mean cross-entropy, under the class weights."""
        return self._summed_loss(logits, y) / len(y)

    def step(self) -> None:
        """Add the proximal term, let the optimiser step on ``gradient``, and clear that. Frozen layers stay."""
        if self.settings.proximal:
            self.gradient.add_(self.weights - self._constraints.anchor, alpha=self.settings.proximal)
        self._optimizer.step()
        self._constraints.restore_frozen(self.weights, self.start)
        self.gradient.zero_()
        self.updates += 1


def usual_update(local: Any) -> None:
    """Do what a client does unless the strategy says otherwise."""
    for x, y in local.batches():
        local.loss(local.module(x), y).backward()
        local.step()
