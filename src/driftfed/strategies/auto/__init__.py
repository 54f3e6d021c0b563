"""The strategy with nothing to tune. ``docs/auto.md`` gives the method."""

from driftfed.strategies.auto.strategy import Auto

__all__ = ["Auto"]
