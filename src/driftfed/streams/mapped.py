"""A stream whose inputs pass through a fixed function."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from driftfed._support.arrays import Floats
from driftfed.streams.base import BaseStream
from driftfed.streams.steps import Step


class MappedStream(BaseStream):
    """The mapped steps are kept, unless each seed draws others."""

    def __init__(self, stream: BaseStream, function: Callable[[Floats], Floats], width: int) -> None:
        self._stream, self._function, self._kept = stream, function, list[Step]()
        self.schema = stream.schema.model_copy(update={"features": tuple(f"x{i}" for i in range(width)), "image": None})

    def true_changes(self) -> list[tuple[str, int, int]]:
        return self._stream.true_changes()

    def iter_steps(self, seed: int, start: int = 0) -> Iterator[Step]:
        yield from (kept := self._kept[start:])
        if start + len(kept) < self.schema.steps:
            for step in self._stream.iter_steps(seed, start + len(kept)):
                mapped = replace(step, x=self._function(step.x))
                if not self.schema.seeded and step.index == len(self._kept):
                    self._kept.append(mapped)
                yield mapped
