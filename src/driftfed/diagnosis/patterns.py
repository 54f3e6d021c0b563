"""The cycles and trends that are strong enough to tell of."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from driftfed._support.arrays import Floats
from driftfed.diagnosis.clients.terms import Term
from driftfed.diagnosis.criteria import Criteria
from driftfed.diagnosis.detection import Detection
from driftfed.diagnosis.numerics import TINY
from driftfed.diagnosis.seasons import Seasons
from driftfed.diagnosis.summaries import CellSummaries
from driftfed.streams.schema import Schema

_LEAST_TREND = 0.5  # in standard deviations of one row, from the first step to the last
_LEAST_AGREEMENT = 0.6  # the share of the clients that have a trend, and in the same direction
_END_PART = 5  # The stream's first and last fifth are compared.
_LEAST_END_ROWS = 500  # in each of them
_LEAST_SHARE_MOVE = 0.1


class Season(NamedTuple):
    """A cycle that the data goes through."""

    period: float  # in steps
    terms: list[Term]  # the label and the columns that follow it, the clearest first


class Trend(NamedTuple):
    """A steady rise or fall of the label or a column at most clients."""

    term: Term
    is_rising: bool


class ShareMove(NamedTuple):
    """A class's share of all clients' rows early and late in the stream, without its seasons."""

    term: Term
    early: float
    late: float


class Patterns(NamedTuple):
    """What is expected of a stream, and so is no change."""

    seasons: list[Season]  # the strongest first
    trends: list[Trend]
    coherence: float | None  # 1 if all clients go through the seasons in step, and near 0 if each has its own
    share_move: ShareMove | None = None  # the largest, if it is large


def find_patterns(
    detection: Detection, summaries: Mapping[int, CellSummaries], criteria: Criteria, schema: Schema
) -> Patterns:
    """Return the cycles and trends that explain much of some term."""
    fit = detection.seasons
    is_plain = criteria.of_kind("label", "mean")
    shares = fit.strong_shares() * np.isfinite(criteria.least_moves)
    strong = [place for place, of_cycle in enumerate(shares) if of_cycle.any()]
    strong.sort(key=lambda place: -shares[place].sum())
    seasons = []
    for place in strong:
        terms = [term for term in np.argsort(-shares[place]).tolist() if is_plain[term] and shares[place][term]]
        seasons.append(Season(detection.cycles[place].period, [criteria.terms[term] for term in terms]))

    rises = np.array(
        [
            (fit.expected[client].trend[-1] - fit.expected[client].trend[0]) / cells.deviations
            for client, cells in summaries.items()
        ]
    )
    trends = [
        Trend(criteria.terms[term], is_rising=sign > 0)
        for term in np.flatnonzero(is_plain).tolist()
        for sign in (1, -1)
        if np.mean(sign * rises[:, term] > _LEAST_TREND) >= _LEAST_AGREEMENT
    ]
    coherence = None
    if strong and len(summaries) > 1:
        term = int(shares[strong[0]].argmax())
        by_client = {client: expected.season[:, term] for client, expected in fit.expected.items()}
        coherence = _phase_coherence(by_client, summaries, seasons[0].period)
    share_move = _largest_share_move(fit, summaries, criteria, schema.steps) if schema.classes else None
    return Patterns(seasons, trends, coherence, share_move)


def _largest_share_move(
    fit: Seasons, summaries: Mapping[int, CellSummaries], criteria: Criteria, steps: int
) -> ShareMove | None:
    """Return the class whose share has moved most, if by much. A share can wander far with no change and no trend."""
    labels = np.flatnonzero(criteria.of_kind("label"))
    sizes = np.concatenate([cells.sizes for cells in summaries.values()])
    parts = np.concatenate([cells.steps for cells in summaries.values()]) * _END_PART // steps
    shares = np.vstack(
        [(cells.centres + cells.means - fit.expected[client].season)[:, labels] for client, cells in summaries.items()]
    )
    weights = [sizes * (parts == part) for part in (0, _END_PART - 1)]
    if not len(labels) or min(each.sum() for each in weights) < _LEAST_END_ROWS:
        return None
    early, late = (np.average(shares, axis=0, weights=each).clip(0, 1) for each in weights)
    largest = int(np.abs(late - early).argmax())
    if abs(late - early)[largest] < _LEAST_SHARE_MOVE:
        return None
    return ShareMove(criteria.terms[labels[largest]], float(early[largest]), float(late[largest]))


def _phase_coherence(seasons: Mapping[int, Floats], summaries: Mapping[int, CellSummaries], period: float) -> float:
    """Return the mean resultant length of the phases of the clients' first harmonics."""
    waves = np.array(
        [season @ np.exp(2j * np.pi * summaries[client].steps / period) for client, season in seasons.items()]
    )
    return float(np.abs(np.mean(waves / np.abs(waves).clip(TINY))))
