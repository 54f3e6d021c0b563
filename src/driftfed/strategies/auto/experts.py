"""The six experts that each client mixes, and their keys in the pool. Run folders store the keys and the order."""

from enum import IntEnum

from driftfed.federation.assignment import Key


class Expert(IntEnum):
    """A kind of model. Its value is its place in every array that has an axis of experts."""

    LATEST = 0  # the concept's model, trained on all the concept's cells
    AVERAGED = 1  # the exponential moving average of the latest weights, by which the concept is tested
    RECENT = 2  # trained on the concept's new cells only
    SHARED = 3  # one model for all clients, trained on all cells
    PERSONAL = 4  # the client's own model, trained on its cells of its concept
    DECAYED = 5  # one model for all clients, trained with exponential forgetting


CONCEPT_EXPERTS = (Expert.LATEST, Expert.AVERAGED, Expert.RECENT)

SHARED_KEY = "shared"
DECAYED_KEY = "faded"
_SUFFIXES = {Expert.LATEST: "latest", Expert.RECENT: "recent"}


def concept_key(number: int, expert: Expert) -> Key:
    """Return the key of one of a concept's three models.

    >>> [concept_key(3, expert) for expert in CONCEPT_EXPERTS]
    ['3 latest', 3, '3 recent']
    """
    return number if expert == Expert.AVERAGED else f"{number} {_SUFFIXES[expert]}"
