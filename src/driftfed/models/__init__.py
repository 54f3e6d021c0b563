"""Model descriptions and their trainers."""

from driftfed.models.architectures import MLP, Linear

__all__ = ["MLP", "Linear"]
