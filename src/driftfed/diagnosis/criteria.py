"""What a term's move must reach to count as a change: a z that chance rarely gives, and a size that matters."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from driftfed._support.arrays import Flags, Floats
from driftfed.diagnosis.clients.terms import TERM_FORMS, Term

_TESTS_PER_CELL = 2  # Windows of different widths overlap, so the Bonferroni correction counts them as this many.
# In standard deviations of one row. A column that is only missing more often is no change unless the model feels it.
_LEAST_MOVES = {
    "label": 0.1,
    "prediction": 0.2,
    "input": 0.2,
    "mean": 0.25,
    "spread": 0.3,
    "stuck": 0.5,
    "missing": np.inf,
    "loss": 0.05,
    "boundary": 0.04,
    "product": 0.08,
    "slope": 0.08,
}


class Criteria(NamedTuple):
    """The terms, with each one's least move."""

    terms: Sequence[Term]
    least_moves: Floats

    @staticmethod
    def of(terms: Sequence[Term], is_forecast: bool) -> "Criteria":
        """Return the criteria. A forecast's inputs are mostly its own past, so only the table's columns count."""
        moves = _LEAST_MOVES | (dict.fromkeys(("prediction", "input"), np.inf) if is_forecast else {})
        return Criteria(terms, np.array([moves[term.kind] for term in terms]))

    def critical_values(self, false_alarm_rate: float, cells: int) -> Floats:
        """Return the z that each term needs. Each kind of term has an equal share of the rate."""
        sizes = Counter(term.kind for term in self.terms)
        tests = np.array([sizes[term.kind] for term in self.terms]) * len(sizes) * _TESTS_PER_CELL * cells
        return -ndtri(false_alarm_rate / tests / 2)

    def of_kind(self, *kinds: str) -> Flags:
        """Flag the terms of these kinds."""
        return np.array([term.kind in kinds for term in self.terms])

    def of_form(self, form: str) -> Flags:
        """Flag the terms that this form of drift moves."""
        return np.array([TERM_FORMS[term.kind] == form for term in self.terms])
