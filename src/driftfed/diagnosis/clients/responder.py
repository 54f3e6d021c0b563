"""Answering a diagnosis's questions from samples. Every answer is a sum over the cells that are here."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from driftfed._support.arrays import Floats, Ints, bounds_of
from driftfed.diagnosis.clients import probes
from driftfed.diagnosis.clients.basis import Basis
from driftfed.diagnosis.clients.columns import Columns
from driftfed.diagnosis.clients.samples import ClientSamples, read_samples
from driftfed.diagnosis.clients.terms import cell_sums
from driftfed.streams.base import BaseStream

Sums = dict[str, Floats]

PARTS = 6  # two folds each of the cells before a change, after it, and midway through it
CLIENT, STEP, PART, HALF = range(4)  # the columns of a table of chosen cells
WHOLE = -1  # in the place of a half

_PROBES: dict[str, Any] = {
    "class_counts": probes.class_counts,
    "normal_equations": probes.normal_equations,
    "tests": probes.tests,
}
QUESTIONS = ("moments", "products", "reference", *_PROBES)
_GOLDEN_RATIO = (1 + 5**0.5) / 2  # Its multiples pick steps evenly, and keep in time with no season.


class ClientResponder:
    """The samples of all clients of a stream, or of one real site."""

    def __init__(self, stream: BaseStream) -> None:
        self.samples = read_samples(stream)
        self._width = len(Columns.of(stream.schema).names)
        self._classes = len(stream.schema.classes)

    def sums(self, question: str, basis: Basis | None, cells: Ints | None, **arguments: Any) -> Sums:
        """Answer one of the `QUESTIONS`. All but the first need a basis, and a probe needs a table of ``cells``."""
        if basis is None:
            return self._moments()
        if cells is not None:
            answer: Sums = _PROBES[question](basis, self._parts(cells), **arguments)
            return answer
        return {"products": self._products, "reference": self._reference}[question](basis, **arguments)

    def cells(self, basis: Basis) -> Iterator[tuple[int, Ints, Sums]]:
        """Yield each client with the steps of its cells, and their `cell_sums`."""
        for client, samples in self.samples.items():
            yield client, samples.steps, cell_sums(basis, samples)

    def _moments(self) -> Sums:
        """Return the rows, their classes, and each column's count, sum, squares and values other than 0 and 1."""
        columns = np.zeros((4, self._width))
        classes = np.zeros(self._classes)
        for samples in self.samples.values():
            values = np.nan_to_num(samples.inputs)
            parts = (~np.isnan(samples.inputs), values, np.square(values, dtype=np.float64), values * (values - 1) != 0)
            columns += [part.sum(axis=0, dtype=np.float64) for part in parts]
            if self._classes:
                classes += np.bincount(samples.labels.astype(np.int64), minlength=self._classes)
        rows = np.array([sum(len(samples.labels) for samples in self.samples.values())], np.float64)
        return {"rows": rows, "columns": columns, "classes": classes}

    def _thinned(self, share: float) -> Iterator[probes.Part]:
        """Yield each client's rows of about this share of the steps."""
        for samples in self.samples.values():
            rows = samples.rows_in(samples.steps * _GOLDEN_RATIO % 1 < share)
            if len(rows):
                yield probes.Part(samples.inputs[rows], samples.labels[rows])

    def _products(self, basis: Basis, share: float) -> Sums:
        """Return the sums of the products of the standardised columns."""
        inputs = np.vstack([np.zeros((0, self._width), np.float32), *(part.inputs for part in self._thinned(share))])
        columns = np.nan_to_num(basis.standardised(inputs), copy=False)
        return {"rows": np.array([len(columns)], np.float64), "products": (columns.T @ columns).astype(np.float64)}

    def _reference(self, basis: Basis, share: float) -> Sums:
        """Return the normal equations about each client's own means, and the moments of a 1 and the followed terms."""
        width = basis.design_width
        gram = np.zeros((width, width))
        cross = np.zeros((width, len(basis.contrasts)))
        moments = np.zeros((basis.followed_width + 1,) * 2)
        for part in self._thinned(share):
            design = basis.design(part.inputs)
            followed = np.hstack([np.ones((len(design), 1)), design[:, : basis.followed_width]])
            moments += followed.T @ followed
            design -= design.mean(axis=0, dtype=np.float64).astype(np.float32)
            gram += design.T @ design
            cross += design.T @ basis.targets(part.labels)
        return {"gram": gram, "cross": cross, "moments": moments}

    def _parts(self, cells: Ints) -> list[probes.Part]:
        """Return the rows of each part. A chosen cell that a client lacks has none."""
        empty = probes.Part(np.zeros((0, self._width), np.float32), np.zeros(0, np.int32))
        pieces = [[empty] for _ in range(PARTS)]
        for client in self.samples.keys() & set(cells[:, CLIENT].tolist()):
            samples = self.samples[client]
            for part, rows in _chosen_rows(samples, cells[cells[:, CLIENT] == client]):
                pieces[part].append(probes.Part(samples.inputs[rows], samples.labels[rows]))
        return [probes.Part(*map(np.concatenate, zip(*of_part, strict=True))) for of_part in pieces]


def _chosen_rows(samples: ClientSamples, cells: Ints) -> Iterator[tuple[int, slice]]:
    """Yield the part and the rows of each chosen cell or half of a cell."""
    bounds = bounds_of(samples.sizes).tolist()
    for _, step, part, half in cells[np.isin(cells[:, STEP], samples.steps)].tolist():
        place = int(np.searchsorted(samples.steps, step))
        start, stop = bounds[place : place + 2]
        middle = (start + stop) // 2
        yield part, {WHOLE: slice(start, stop), 0: slice(start, middle), 1: slice(middle, stop)}[half]
