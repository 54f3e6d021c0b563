"""Several clients' rounds at once, as one batched computation."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from driftfed.models.pytorch.flat import FlatModule
from driftfed.models.pytorch.local import Constraints, optimizer_for
from driftfed.options.training import LocalTraining

Loss = Callable[[Tensor, Tensor], Tensor]  # from a batch's raw outputs and targets to the sum of its losses

# The most weights for which batching is the faster way, as benchmarks/pytorch_trainer.py measures it.
_LARGEST = {("cpu", "dense"): 100_000, ("cuda", "dense"): 4_000_000, ("cuda", "convolutional"): 4_000_000}
MOST_VALUES = 100_000_000  # weights and inputs of one group of clients


def _logits(flat: FlatModule, weights: Tensor, x: Tensor) -> Tensor:
    """Run each client's batch through the module, under that client's row of weights."""
    pieces = weights.split([layer.stop - layer.start for layer in flat.layers], dim=1)
    entries = {
        layer.name: piece.unflatten(1, layer.shape or (1,)) for layer, piece in zip(flat.layers, pieces, strict=True)
    }
    return torch.vmap(lambda tensors, rows: torch.func.functional_call(flat.module, tensors, rows))(entries, x)


def pays(flat: FlatModule, shape: tuple[int, ...]) -> bool:
    """Return whether this module can be batched over clients, and is small enough to gain by it."""
    kind = "convolutional" if any(len(layer.shape) > 2 for layer in flat.layers) else "dense"
    if flat.trained > _LARGEST.get((flat.weights.device.type, kind), 0) or flat.trained < len(flat.weights):
        return False
    try:  # dropout fails here, as it must: its draws would depend on which clients share a batch
        flat.module.train()
        _logits(flat, flat.weights.expand(2, -1), flat.weights.new_zeros(2, 2, *shape))
    except (RuntimeError, ValueError):
        return False
    return True


def train_together(
    flat: FlatModule,
    starts: Tensor,
    settings: LocalTraining,
    states: Sequence[dict[str, Any]],
    batches: Iterable[tuple[Tensor, Tensor]],
    summed_loss: Loss,
    constraints: Constraints,
) -> Tensor:
    """Train a row of weights for each client, and update their optimisers' states, which must be of one age."""
    weights = starts.clone().requires_grad_()
    optimizer = optimizer_for(weights, settings)
    optimizer.state[weights] = {
        name: value.clone() if name == "step" else torch.stack([state[name] for state in states])
        for name, value in states[0].items()
    }
    flat.module.train()
    for x, y in batches:
        logits = _logits(flat, weights, x).flatten(0, 1)
        loss = summed_loss(logits, y.flatten()) / y.shape[1]
        (weights.grad,) = torch.autograd.grad(loss, weights)
        if settings.proximal:
            weights.grad.add_(weights.detach() - constraints.anchor, alpha=settings.proximal)
        optimizer.step()
        constraints.restore_frozen(weights, starts)
    for name, value in optimizer.state[weights].items():
        for row, state in enumerate(states):
            state[name] = value.clone() if name == "step" else value[row]
    return weights.detach()
