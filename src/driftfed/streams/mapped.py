"""A stream whose inputs pass through a fixed function."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from driftfed._support.arrays import Floats
from driftfed.streams.base import BaseStream
from driftfed.streams.matrices import Matrix
from driftfed.streams.steps import Step


class MappedStream(BaseStream):
    """Another stream's steps, with ``function(x)`` in place of ``x``. That has ``width`` dense features.

    The mapped steps are cached, unless each seed draws other samples.
    """

    def __init__(self, stream: BaseStream, function: Callable[[Matrix], Floats], width: int) -> None:
        self._stream = stream
        self._function = function
        self._cache: list[Step] = []  # the first steps, with no gaps
        features = tuple(f"x{i}" for i in range(width))
        changes = {"features": features, "feature_since": (), "image": None, "sparse": False}
        self.schema = stream.schema.model_copy(update=changes)

    def true_changes(self) -> list[tuple[str, int, int]]:
        return self._stream.true_changes()

    def iter_steps(self, seed: int, start: int = 0) -> Iterator[Step]:
        cached = self._cache[start:]
        yield from cached
        first_uncached = start + len(cached)
        if first_uncached >= self.schema.steps:
            return
        for step in self._stream.iter_steps(seed, first_uncached):
            corrections = step.corrections
            if corrections is not None:
                corrections = corrections._replace(x=self._function(corrections.x))
            mapped = replace(step, x=self._function(step.x), corrections=corrections)
            if not self.schema.seeded and step.index == len(self._cache):
                self._cache.append(mapped)
            yield mapped
