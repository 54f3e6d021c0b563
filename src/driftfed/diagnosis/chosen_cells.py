"""Choosing the cells on which small models are fitted and tested, on either side of a change and midway through it."""

from collections.abc import Mapping, Sequence

import numpy as np

from driftfed._support.arrays import Ints
from driftfed.diagnosis.clients.responder import WHOLE
from driftfed.diagnosis.numerics import evenly_spaced
from driftfed.diagnosis.peers import ClientTransition
from driftfed.diagnosis.series import Windows
from driftfed.diagnosis.summaries import CellRange, CellSummaries

BEFORE, AFTER, MIDWAY = range(3)  # A side's two folds are the parts 2 * side and 2 * side + 1.

_MOST_ROWS = 4000  # on one side, which bounds the cost of judging a change
_MOST_CLIENTS = 40
_WIDEST_SPACING = 6  # Cells are taken up to this far apart, since neighbouring ones may be dependent.
_LEAST_CELLS = 4  # of a side, so that each fold gets two whole ones
# The ends of a slow change are not placed exactly, so a third of its length is left out beside it.
_MARGIN_FRACTION = 3


def choose_cells(
    peers: Sequence[ClientTransition], summaries: Mapping[int, CellSummaries], period: float, can_halve: bool
) -> tuple[Ints, Ints]:
    """Return a table of chosen cells, and each side's rows. ``period`` is that of the longest cycle, or 0."""
    peers = peers[evenly_spaced(len(peers), _MOST_CLIENTS)]
    least_cells = max(_LEAST_CELLS // len(peers), 1)
    chosen: list[list[tuple[int, int]]] = [[], [], []]
    rows = np.zeros(len(chosen), np.int64)
    for peer in peers:
        cells = summaries[peer.client]
        wanted = max(int(_MOST_ROWS / len(peers) / cells.sizes.mean()), least_cells)
        reach = max(_WIDEST_SPACING * wanted, round(period))
        for side, (start, stop) in enumerate(_sides(cells.steps, peer.windows, reach, round(period))):
            places = np.linspace(start, stop - 1, min(wanted, stop - start)).round().astype(np.int64)
            chosen[side] += [(peer.client, step) for step in cells.steps[places].tolist()]
            rows[side] += cells.sizes[places].sum()

    table = []
    for side, of_side in enumerate(chosen):
        if can_halve and len(of_side) < _LEAST_CELLS:
            table += [(*cell, 2 * side + half, half) for cell in of_side for half in (0, 1)]
        else:
            table += [(*cell, 2 * side + place % 2, WHOLE) for place, cell in enumerate(of_side)]
    return np.array(table), rows


def _sides(steps: Ints, windows: Windows, reach: int, period: int) -> tuple[CellRange, CellRange, CellRange]:
    """Return the cells before, after and midway. Part of a cycle is set against that part of the one before."""
    start, stop, resume, end = windows
    margin = windows.between.length // _MARGIN_FRACTION
    stop = max(stop - margin, (start + stop + 1) // 2)
    resume = min(resume + margin, (resume + end) // 2)
    before = CellRange(max(start, stop - reach), stop)
    after = CellRange(resume, min(end, resume + reach))
    if period > _LEAST_CELLS * 2:
        earlier = CellRange(
            *np.searchsorted(steps, steps[[after.start, after.stop - 1]] - [period, period - 1]).tolist()
        )
        if start <= earlier.start and earlier.stop <= stop and 2 * earlier.length > after.length:
            before = earlier
    return before, after, windows.midway
