"""Streams whose truth is known: concepts, and a schedule that says which applies to each cell."""

from driftfed.scenarios.boundaries import SEA, Circle, Hyperplane, Sine
from driftfed.scenarios.concept import Concept
from driftfed.scenarios.scenario import Scenario
from driftfed.scenarios.schedule import Absence, Change, Schedule

__all__ = ["SEA", "Absence", "Change", "Circle", "Concept", "Hyperplane", "Scenario", "Schedule", "Sine"]
