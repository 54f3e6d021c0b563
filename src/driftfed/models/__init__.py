"""Model descriptions and their trainers."""

from driftfed.models.architectures import CNN, MLP, Linear, ResNet

__all__ = ["CNN", "MLP", "Linear", "ResNet"]
