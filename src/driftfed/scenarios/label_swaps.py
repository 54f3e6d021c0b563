"""The label swaps of Chen et al., "Classifier Clustering and Feature Alignment for Federated Learning" (FedCCFA, 2024).

A step stands for ten of the paper's 200 rounds. Its clients keep one fixed set each, and ours get new images in the
same proportions at every step.
"""

import numpy as np

from driftfed._support.arrays import Ints
from driftfed._support.randomness import generator
from driftfed.scenarios.changes import Change
from driftfed.scenarios.feddrift import swapped_digits
from driftfed.scenarios.recipe import ScenarioRecipe
from driftfed.scenarios.schedule import Schedule
from driftfed.streams.public import Folder

FORMS = {
    "sudden": "Three groups of clients each swap two digits' labels at once",
    "incremental": "The three groups swap one step after another",
    "recurring": "The three groups swap, and later swap back",
}
_CLIENTS = 20
_STEPS = 21
_SWAP_STEP = 10
_RETURN_STEP = 15
_CLASSES = 10
_CONCENTRATION = 0.5
_IMAGES_OF_CLASS = 250  # in one step, so that no image is used twice
_LEAST_IMAGES = 1  # of each class in each cell
_CONCEPT_BY_LAST_DIGIT = (1, 1, 1, 2, 2, 2, 3, 3, 3, 3)  # of a client's number


def recipe(form: str, data: Folder) -> ScenarioRecipe:
    """Return the scenario of one of the `FORMS`, on MNIST."""
    concepts = swapped_digits(4, data)
    changes = []
    for concept in range(1, len(concepts)):
        clients = [client for client in range(_CLIENTS) if _CONCEPT_BY_LAST_DIGIT[client % 10] == concept]
        changes.append(Change(_SWAP_STEP + (concept - 1 if form == "incremental" else 0), concept, tuple(clients)))
    if form == "recurring":
        changes.append(Change(_RETURN_STEP, 0))
    defaults = {"model": "mlp:64", "training": {"lr": 0.001}, "strategies": {"ifca": {"models": len(concepts)}}}
    schedule = Schedule(_CLIENTS, _STEPS, changes)
    return ScenarioRecipe(concepts, schedule, _class_counts().tolist(), 1, f"swap-{form}", defaults)


def _class_counts() -> Ints:
    """Share out each class among the clients by a Dirichlet distribution."""
    rng = generator("label swaps")
    shares = rng.dirichlet(np.full(_CLIENTS, _CONCENTRATION), _CLASSES)
    return _LEAST_IMAGES + rng.multinomial(_IMAGES_OF_CLASS - _LEAST_IMAGES * _CLIENTS, shares).T
