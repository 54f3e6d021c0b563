"""The scenarios of Yang et al., "An Impact Study of Concept Drift in Federated Learning" (2023), its Table I."""

from typing import NamedTuple

from driftfed.scenarios.boundaries import Hyperplane, Sine
from driftfed.scenarios.changes import Change, Speed
from driftfed.scenarios.concept import Concept
from driftfed.scenarios.recipe import ScenarioRecipe
from driftfed.scenarios.schedule import Schedule

CLIENTS = range(1, 11)
STEPS = 1000
ONSET = 200
DURATION = 100
MODEL = "mlp:1000"
TRAINING = {
    "optimizer": "sgd",
    "lr": 0.005,
    "weight_decay": 0.0,
    "rounds": 1,
    "local_steps": 1,
    "batch": 100,
    "memory": 1,
}

_START_ANGLE = 135
_GRADUAL_STAGES = 10
_STEPS_BETWEEN_CLIENTS = 100


class Design(NamedTuple):
    """A design is one row of the table: two concepts, and how the clients go from the first to the second."""

    summary: str
    concepts: tuple[Concept, Concept]
    changes: tuple[Change, ...] = (Change(ONSET, concept=1),)


def _turned_line(degrees: int) -> tuple[Concept, Concept]:
    return Hyperplane(_START_ANGLE), Hyperplane(_START_ANGLE + degrees)


def _changes_at(speed: Speed) -> tuple[Change, ...]:
    if speed == "abrupt":
        return (Change(ONSET, concept=1),)
    stages = _GRADUAL_STAGES if speed == "gradual" else None
    return (Change(ONSET, concept=1, speed=speed, duration=DURATION, stages=stages),)


_EVEN = (0.5, 0.5)
_SPEEDS: tuple[Speed, ...] = ("abrupt", "gradual", "incremental")
DESIGNS = (
    Design(
        "Virtual: the inputs move close to a sine curve",
        (Sine(margin=(0.2, 1), class_mix=_EVEN), Sine(margin=(0, 0.1), class_mix=_EVEN)),
    ),
    Design("Prior: the classes go from 9:1 to 1:1", (Sine(class_mix=(0.9, 0.1)), Sine(class_mix=_EVEN))),
    Design("Real: the classes on either side of a sine curve swap", (Sine(), Sine(swap=((0, 1),)))),
    *(
        Design(f"A line turns by {degrees} degrees: {speed}", _turned_line(degrees), _changes_at(speed))
        for degrees in (180, 120, 60)
        for speed in _SPEEDS
    ),
    Design(
        "A line turns by 180 degrees at half the clients",
        _turned_line(180),
        (Change(ONSET, concept=1, clients=tuple(CLIENTS[5:])),),
    ),
    Design("A line turns by 180 degrees at one client", _turned_line(180), (Change(ONSET, concept=1, clients=(10,)),)),
    Design(
        "A line turns by 180 degrees at one client after another",
        _turned_line(180),
        tuple(Change(_STEPS_BETWEEN_CLIENTS * (client - 1), concept=1, clients=(client,)) for client in CLIENTS[1:]),
    ),
)


def recipe(number: int) -> ScenarioRecipe:
    """Return the recipe of the scenario of this number, from 1."""
    design = DESIGNS[number - 1]
    return ScenarioRecipe(
        design.concepts,
        Schedule(CLIENTS, STEPS, design.changes),
        samples=100,
        test_steps=0,
        name=f"impact-{number}",
        defaults={"model": MODEL, "training": TRAINING},
    )
