"""Answering a diagnosis's questions from samples. Every answer is a sum over the cells that are here."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from driftfed._support.activity import report_activity
from driftfed._support.arrays import Floats, Ints, bounds_of
from driftfed.diagnosis.clients import probes
from driftfed.diagnosis.clients.basis import Basis
from driftfed.diagnosis.clients.columns import Columns
from driftfed.diagnosis.clients.samples import ClientData, ClientSamples, read_samples
from driftfed.diagnosis.clients.term_sums import cell_sums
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
        for number, (client, data) in enumerate(self.samples.items()):
            report_activity(f"Summing up the clients' cells: {number / len(self.samples):.0%}")
            yield client, data.steps, cell_sums(basis, data)

    def _moments(self) -> Sums:
        """Return the rows, their classes, and each column's count, sum, squares and values other than 0 and 1."""
        columns = np.zeros((4, self._width))
        classes = np.zeros(self._classes)
        for samples in itertools.chain.from_iterable(data.pieces() for data in self.samples.values()):
            values = np.nan_to_num(samples.inputs)
            parts = (~np.isnan(samples.inputs), values, np.square(values, dtype=np.float64), values * (values - 1) != 0)
            columns += [part.sum(axis=0, dtype=np.float64) for part in parts]
            if self._classes:
                classes += np.bincount(samples.labels.astype(np.int64), minlength=self._classes)
        rows = np.array([sum(data.sizes.sum() for data in self.samples.values())], np.float64)
        return {"rows": rows, "columns": columns, "classes": classes}

    def _products(self, basis: Basis, share: float) -> Sums:
        """Return the sums of the products of the standardised columns."""
        rows = np.zeros(1)
        products = np.zeros((self._width, self._width))
        for data in self.samples.values():
            for part in _thinned(data, share):
                columns = np.nan_to_num(basis.standardised(part.inputs), copy=False)
                rows += len(columns)
                products += columns.T @ columns
        return {"rows": rows, "products": products}

    def _reference(self, basis: Basis, share: float) -> Sums:
        """Return the normal equations about each client's own means, and the moments of a 1 and the followed terms."""
        width = basis.design_width
        gram = np.zeros((width, width))
        cross = np.zeros((width, len(basis.contrasts)))
        moments = np.zeros((basis.followed_width + 1,) * 2)
        for data in self.samples.values():
            sizes = []
            design_means = []
            target_sums = []
            for part in _thinned(data, share):
                design = basis.design(part.inputs)
                targets = basis.targets(part.labels)
                followed = np.hstack([np.ones((len(design), 1)), design[:, : basis.followed_width]])
                moments += followed.T @ followed
                sizes.append(len(design))
                design_means.append(design.mean(axis=0, dtype=np.float64))
                target_sums.append(targets.sum(axis=0, dtype=np.float64))
                design -= design_means[-1].astype(np.float32)
                gram += design.T @ design
                cross += design.T @ targets
            if len(sizes) > 1:  # Each piece was centred on its own mean, so the scatter between those is added.
                gaps = np.array(design_means) - np.average(design_means, axis=0, weights=sizes)
                gram += gaps.T * sizes @ gaps
                cross += gaps.T @ np.array(target_sums)
        return {"gram": gram, "cross": cross, "moments": moments}

    def _parts(self, cells: Ints) -> list[probes.Part]:
        """Return the rows of each part. A chosen cell that a client lacks has none."""
        empty = probes.Part(np.zeros((0, self._width), np.float32), np.zeros(0, np.int32))
        pieces = [[empty] for _ in range(PARTS)]
        for client in self.samples.keys() & set(cells[:, CLIENT].tolist()):
            chosen = cells[cells[:, CLIENT] == client]
            for samples in self.samples[client].pieces(chosen[:, STEP]):
                for part, rows in _chosen_rows(samples, chosen):
                    pieces[part].append(probes.Part(samples.inputs[rows].copy(), samples.labels[rows].copy()))
        return [probes.Part(*map(np.concatenate, zip(*of_part, strict=True))) for of_part in pieces]


def _thinned(data: ClientData, share: float) -> Iterator[probes.Part]:
    """Yield a client's rows of about this share of the steps."""
    steps = data.steps[data.steps * _GOLDEN_RATIO % 1 < share]
    for samples in data.pieces(steps):
        rows = samples.rows_in(np.isin(samples.steps, steps))
        yield probes.Part(samples.inputs[rows], samples.labels[rows])


def _chosen_rows(samples: ClientSamples, cells: Ints) -> Iterator[tuple[int, slice]]:
    """Yield the part and the rows of each chosen cell or half of a cell."""
    bounds = bounds_of(samples.sizes).tolist()
    for _, step, part, half in cells[np.isin(cells[:, STEP], samples.steps)].tolist():
        place = int(np.searchsorted(samples.steps, step))
        start, stop = bounds[place : place + 2]
        middle = (start + stop) // 2
        yield part, {WHOLE: slice(start, stop), 0: slice(start, middle), 1: slice(middle, stop)}[half]
