"""The scenarios of Yang et al., "An Impact Study of Concept Drift in Federated Learning" (2023), its Table I."""

from typing import NamedTuple

from driftfed.scenarios.boundaries import Hyperplane, Sine
from driftfed.scenarios.concept import Concept
from driftfed.scenarios.scenario import Scenario
from driftfed.scenarios.schedule import Change, Schedule, Speed

CLIENTS, STEPS, ONSET, DURATION = range(1, 11), 1000, 200, 100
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


class Design(NamedTuple):
    """One row of the table."""

    summary: str
    concepts: tuple[Concept, Concept]
    changes: tuple[Change, ...] = (Change(ONSET, 1),)


def _turn(degrees: int) -> tuple[Concept, Concept]:
    return Hyperplane(135), Hyperplane(135 + degrees)


def _at(speed: Speed) -> tuple[Change, ...]:
    if speed == "abrupt":
        return (Change(ONSET, 1),)
    return (Change(ONSET, 1, speed=speed, duration=DURATION, stages=10 if speed == "gradual" else None),)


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
        Design(f"A line turns by {degrees} degrees: {speed}", _turn(degrees), _at(speed))
        for degrees in (180, 120, 60)
        for speed in _SPEEDS
    ),
    Design("A line turns by 180 degrees at half the clients", _turn(180), (Change(ONSET, 1, tuple(CLIENTS[5:])),)),
    Design("A line turns by 180 degrees at one client", _turn(180), (Change(ONSET, 1, (10,)),)),
    Design(
        "A line turns by 180 degrees at one client after another",
        _turn(180),
        tuple(Change(100 * (client - 1), 1, (client,)) for client in CLIENTS[1:]),
    ),
)


def scenario(number: int) -> Scenario:
    """The scenario of this number, from 1."""
    design, defaults = DESIGNS[number - 1], {"model": MODEL, "training": TRAINING}
    return Scenario(
        design.concepts, Schedule(CLIENTS, STEPS, design.changes), name=f"impact-{number}", defaults=defaults
    )
