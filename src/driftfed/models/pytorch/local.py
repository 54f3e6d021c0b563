"""One client's work in one round."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from driftfed.models.pytorch.flat import FlatModule
from driftfed.options.training import LocalTraining


def optimizer_for(weights: Tensor, s: LocalTraining) -> torch.optim.Optimizer:
    """PyTorch's optimiser for these settings."""
    if s.optimizer == "adam":
        return torch.optim.Adam([weights], s.lr, weight_decay=s.weight_decay, amsgrad=s.amsgrad, fused=True)
    return torch.optim.SGD([weights], s.lr, s.momentum, weight_decay=s.weight_decay, fused=True)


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
        class_weights: Tensor | None,
    ) -> None:
        self._flat, self._optimizer, self._batches, self._class_weights = flat, optimizer, batches, class_weights
        self.module: nn.Module = flat.module
        self.weights, self.gradient, self.start, self.settings = flat.weights, flat.gradient, start, settings
        self.message: dict[str, Tensor] = {}
        self.kept: dict[str, Tensor] = {}
        self.reply: dict[str, Tensor] = {}
        self.updates = 0

    def batches(self) -> Iterator[tuple[Tensor, Tensor]]:
        """The round's batches of inputs and classes, on the device."""
        for x, y in self._batches():
            self._flat.expect(len(y))
            yield self._flat.shaped(x), y

    def loss(self, logits: Tensor, y: Tensor) -> Tensor:
        """The usual loss: mean cross-entropy, under the class weights."""
        return nn.functional.cross_entropy(logits, y, self._class_weights, reduction="sum") / len(y)

    def step(self) -> None:
        """Add the proximal term, let the optimiser step on ``gradient``, and clear that."""
        if self.settings.proximal:
            self.gradient.add_(self.weights - self.start, alpha=self.settings.proximal)
        self._optimizer.step()
        self.gradient.zero_()
        self.updates += 1


def usual_update(local: Any) -> None:
    """What a client does unless the strategy says otherwise."""
    for x, y in local.batches():
        local.loss(local.module(x), y).backward()
        local.step()
