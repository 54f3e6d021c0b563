"""Streams of cells, and the ways to make one from your data."""

from driftfed.streams.steps import Cell
from driftfed.streams.stream import Stream

__all__ = ["Cell", "Stream"]
