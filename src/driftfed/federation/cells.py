"""A list of cells, by which a strategy names data without touching it."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from driftfed._support.arrays import Ints, run_bounds
from driftfed._support.codec import serialisable


@serialisable("Cells", "step", "client", "samples")
@dataclass(frozen=True, eq=False)
class Cells:
    """Some cells, as three arrays of equal length. Index it like an array to choose among them.

    Attributes
    ----------
    step
        The step of each cell.
    client
        Its client, as a position in `Federation.clients`.
    samples
        How many of its samples are meant. If that is fewer than it holds, they are drawn at random.

    Examples
    --------
    >>> cells = Cells(step=np.array([0, 0, 1]), client=np.array([0, 1, 0]), samples=np.array([5, 8, 2]))
    >>> cells[cells.client == 0].samples
    array([5, 2])
    """

    step: Ints
    client: Ints
    samples: Ints

    @cached_property
    def id(self) -> Ints:
        """A number for each cell that it keeps for the whole run. Ids rise with step, then client."""
        return self.step.astype(np.int64) << 32 | self.client

    def __len__(self) -> int:
        return len(self.step)

    def __getitem__(self, chosen: Any) -> Cells:
        chosen = [chosen] if isinstance(chosen, int | np.integer) else chosen
        return Cells(self.step[chosen], self.client[chosen], self.samples[chosen])

    def grouped(self, keys: Ints) -> dict[int, Cells]:
        """Split the cells by a whole number given for each, such as ``cells.client``."""
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        cells = self[order]
        bounds = run_bounds(keys)
        return {int(keys[start]): cells[start:stop] for start, stop in itertools.pairwise(bounds)}

    def limited(self, samples: int, rng: np.random.Generator) -> Cells:
        """Return at most so many samples, drawn evenly from all that these cells hold."""
        if self.samples.sum() <= samples:
            return self
        drawn = rng.multivariate_hypergeometric(self.samples, samples)
        return Cells(self.step, self.client, drawn)[drawn > 0]

    @staticmethod
    def joined(parts: Iterable[Cells]) -> Cells:
        """Return several lists of cells, one after the other."""
        columns = zip(*((part.step, part.client, part.samples) for part in (NO_CELLS, *parts)), strict=True)
        return Cells(*map(np.concatenate, columns))


NO_CELLS = Cells(*np.zeros((3, 0), np.int64))
