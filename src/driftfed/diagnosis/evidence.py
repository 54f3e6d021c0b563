"""What the terms say of a change, in the pooled cells of the clients that made it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from driftfed._support.arrays import Flags, Floats
from driftfed.diagnosis.criteria import Criteria
from driftfed.diagnosis.noise import estimate_noise
from driftfed.diagnosis.peers import ClientTransition
from driftfed.diagnosis.pooling import centred, pool_summaries
from driftfed.diagnosis.series import CLEAR_MOVE, TermEstimate, TermSeries, Windows
from driftfed.diagnosis.summaries import CellSummaries

COLUMNS_NAMED = 3  # the most columns that are named as having moved

_LEAST_COLUMN_MOVE = 0.4  # as a share of the largest z of any column, for a column to be named
_LEAST_TERM_MOVE = 0.3  # likewise, of any term
_ANY_RATE = 0.01  # of false alarms. It only orders the terms in the choice of the windows.


class Evidence(NamedTuple):
    """The pooled cells less their seasons and trends, and their move between the windows that show it best."""

    criteria: Criteria
    cells: CellSummaries
    series: TermSeries
    windows: Windows
    move: TermEstimate

    @staticmethod
    def of(peers: Sequence[ClientTransition], adjusted: Sequence[CellSummaries], criteria: Criteria) -> "Evidence":
        """Pool the peers' cells. Their noise is measured anew, since they may share much of it."""
        if len(peers) == 1:
            cells, series, windows = adjusted[0], peers[0].series, peers[0].windows
        else:
            cells = pool_summaries(adjusted)
            quiet = [
                centred(own, own.means - peer.timeline.levels()) for own, peer in zip(adjusted, peers, strict=True)
            ]
            (noise,) = estimate_noise([pool_summaries(quiet)], may_change=True)
            series = TermSeries(cells, noise, criteria, _ANY_RATE)
            windows = _pooled_windows(peers, cells)
        windows, _ = series.focus(windows)
        return Evidence(criteria, cells, series, windows, series.move(*windows))

    @property
    def clearness(self) -> Floats:
        """The size of each term's z, or 0 if it moves too little to tell of."""
        return np.abs(self.series.sizeable_z(self.move))

    def has_moved(self, terms: Flags, level: float) -> bool:
        """Say whether any of these terms moved far enough to matter, and significantly at this level."""
        critical = -ndtri(level / max(terms.sum(), 1) / 2)
        return bool((terms & np.isfinite(self.series.least_moves) & (self.clearness > critical)).any())

    def columns(self, *kinds: str) -> list[int]:
        """Return the columns whose terms of these kinds moved most clearly, the clearest first."""
        z = self.clearness * self.criteria.of_kind(*kinds)
        least = max(CLEAR_MOVE, _LEAST_COLUMN_MOVE * z.max(), _LEAST_TERM_MOVE * self.clearness.max())
        named = [term for term in np.argsort(-z).tolist() if z[term] >= least]
        return list(dict.fromkeys(self.criteria.terms[term].position for term in named))[:COLUMNS_NAMED]

    def squares_about_earlier_mean(self, term: int) -> Floats:
        """Return a term's mean square before the change and after it, both about its mean before.

        Neither is less than the term varies anyway, which a few cells might by chance.
        """
        centre = self.series.mean(*self.windows.before).value[term]
        squares = self.cells.scatter[:, term] + (self.cells.means[:, term] - centre) ** 2
        weights = self.cells.weights[:, term]
        sides = (self.windows.before.as_slice, self.windows.after.as_slice)
        usual = np.median(self.cells.scatter[:, term]) + np.median(np.diff(self.cells.means[:, term]) ** 2)
        return np.array([np.average(squares[side], weights=weights[side]) for side in sides]).clip(usual)


def _pooled_windows(peers: Sequence[ClientTransition], pooled: CellSummaries) -> Windows:
    """Return windows around the transition that reach as far as a usual peer's."""
    reaches = [peer.series.steps[[peer.windows.start, peer.windows.end - 1]] for peer in peers]
    first, last = np.quantile(reaches, 0.5, axis=0, method="nearest")
    return Windows(*np.searchsorted(pooled.steps, [first, *peers[0].transition, last + 1]).tolist())
