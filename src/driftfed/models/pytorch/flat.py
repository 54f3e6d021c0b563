"""A module whose shared entries are views of one flat vector."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from driftfed._support.arrays import Floats
from driftfed.errors import InputError
from driftfed.models.model import Layer


def find_device(name: str | None) -> torch.device:
    """Return the device of this name, if it is there."""
    try:
        device = torch.device(name or "cpu")
    except (RuntimeError, TypeError):
        raise InputError(f"--device must be cpu, cuda or cuda:N, not {name!r}.") from None
    if device.type not in ("cpu", "cuda"):
        raise InputError(f"--device must be cpu, cuda or cuda:N, not {name!r}.")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"--device {name}: PyTorch finds {torch.cuda.device_count()} CUDA devices here.")
    return device


@contextmanager
def isolated_randomness(device: torch.device) -> Iterator[Callable[[int], None]]:
    """Give a function that seeds PyTorch, and leave the user's generators as they were."""
    gpus = [device.index or 0] if device.type == "cuda" else []

    def seed(number: int) -> None:
        for generator in (torch.default_generator, *(torch.cuda.default_generators[gpu] for gpu in gpus)):
            generator.manual_seed(number)

    with torch.random.fork_rng(devices=gpus):
        yield seed


def built(make: Callable[[], nn.Module], seed: int) -> nn.Module:
    """Return the module that a factory gives under this seed."""
    with isolated_randomness(torch.device("cpu")) as reseed:
        reseed(seed)
        module = make()
    if not isinstance(module, nn.Module):
        raise InputError(f"The model's factory must return a torch.nn.Module, not a {type(module).__name__}.")
    return module


def shared_entries(module: nn.Module) -> dict[str, Tensor]:
    """Return what is trained and sent: parameters that are not frozen, and then stored buffers of floats."""
    stored = module.state_dict()
    entries: dict[str, Tensor] = {name: p for name, p in module.named_parameters() if p.requires_grad}
    return entries | {name: b for name, b in module.named_buffers() if b.is_floating_point() and name in stored}


def flattened(module: nn.Module) -> Floats:
    """Return the shared entries as one vector."""
    return torch.cat([entry.detach().flatten().float().cpu() for entry in shared_entries(module).values()]).numpy()


def tensors_of(weights: Floats, layers: Iterable[Layer]) -> dict[str, Tensor]:
    """Undo `flattened`."""
    return {layer.name: torch.tensor(weights[layer.start : layer.stop]).view(layer.shape) for layer in layers}


class FlatModule:
    """A module with flat weights. Loading a client's weights is one copy, and the optimiser steps on one tensor."""

    def __init__(self, module: nn.Module, shape: tuple[int, ...], outputs: int, device: torch.device) -> None:
        self.module = module.to(device, torch.float32).eval()
        self._shape = shape
        try:
            with torch.no_grad():
                scores = self.module(self.shaped(torch.zeros(2, int(np.prod(shape)), device=device)))
        except (RuntimeError, ValueError, TypeError, IndexError) as error:
            raise InputError(f"The model cannot take a batch shaped {(2, *shape)}: {error}") from None
        if not isinstance(scores, Tensor) or scores.shape != (2, outputs):
            found = tuple(scores.shape) if isinstance(scores, Tensor) else f"a {type(scores).__name__}"
            raise InputError(f"For a batch of 2, the model must return logits shaped {(2, outputs)}, not {found}.")
        entries = shared_entries(self.module)
        self.trained = sum(entry.numel() for entry in entries.values() if entry.requires_grad)
        if not self.trained:
            raise InputError("Every parameter of the model is frozen, so there is nothing to train.")
        stops = np.cumsum([entry.numel() for entry in entries.values()]).tolist()
        self.layers = tuple(
            Layer(name, tuple(entry.shape), stop - entry.numel(), stop)
            for (name, entry), stop in zip(entries.items(), stops, strict=True)
        )
        self.weights = torch.zeros(stops[-1], device=device)
        self.gradient = torch.zeros(stops[-1], device=device)
        for entry, layer in zip(entries.values(), self.layers, strict=True):
            entry.data = self.weights[layer.start : layer.stop].view(layer.shape)
            if entry.requires_grad:
                entry.grad = self.gradient[layer.start : layer.stop].view(layer.shape)
        self._counters = [(b, b.clone()) for b in self.module.buffers() if not b.is_floating_point()]
        self._norms = [m for m in self.module.modules() if isinstance(m, nn.modules.batchnorm._BatchNorm)]
        self._has_single_sample = False

    def shaped(self, x: Tensor) -> Tensor:
        """Return flat rows as the module takes them."""
        x = x.view(len(x), *self._shape)
        return x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x

    def load(self, weights: Tensor, training: bool) -> None:
        """Become one client's model. Nothing is left of the client before, integer counters included."""
        self.weights.copy_(weights)
        for buffer, initial in self._counters:
            buffer.copy_(initial)
        self.module.train(training)
        self._has_single_sample = False

    def expect(self, batch: int) -> None:
        """Prepare for a batch of this size. One sample has no spread, so batch norm uses its running statistics."""
        if self._has_single_sample != (batch == 1):
            self._has_single_sample = batch == 1
            for norm in self._norms:
                norm.train(not self._has_single_sample)
