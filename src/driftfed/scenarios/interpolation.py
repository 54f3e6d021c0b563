"""The concepts that lie between two others, through which incremental drift passes."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from driftfed.errors import InputError
from driftfed.scenarios.boundaries import Hyperplane, orientation_of, turned
from driftfed.scenarios.concept import Concept, sampler_of
from driftfed.scenarios.dataset import Dataset
from driftfed.scenarios.timetable import Timetable

_PARALLEL = 1 - 1e-9  # Two unit vectors count as parallel from this absolute cosine on.


def interpolate(start: Concept, end: Concept, share: float) -> Concept:
    """Return the concept this share of the way from one to another. Every setting that differs moves linearly."""
    if type(end) is not type(start):
        raise InputError(f"No concept lies between a {type(start).__name__} and a {type(end).__name__}.")
    if isinstance(start, Hyperplane) and isinstance(end, Hyperplane):
        start, end = _on_common_axes(start, end)
    settings = {}
    for field in dataclasses.fields(start):
        if field.compare and getattr(start, field.name) != getattr(end, field.name):
            settings[field.name] = _interpolate_setting(field.name, start, end, share)
    return dataclasses.replace(start, **settings)


def _on_common_axes(start: Hyperplane, end: Hyperplane) -> tuple[Hyperplane, Hyperplane]:
    """Restate two planes on the same axes, so that the angle alone leads from one to the other by the shortest turn."""
    if start.axes == end.axes or start.dimensions != end.dimensions:
        return start, end
    start_normal = orientation_of(start).normal
    end_normal, end_tangent = orientation_of(end)
    cos = float(np.clip(start_normal @ end_normal, -1, 1))
    toward = end_normal - cos * start_normal if abs(cos) < _PARALLEL else -end_tangent
    restated = turned(start, toward, 0)
    return restated, dataclasses.replace(end, axes=restated.axes, angle=math.degrees(math.acos(cos)))


def _explicit_setting(name: str, concept: Concept) -> Any:
    """Return a setting, with None replaced by the numbers that it stands for."""
    if name == "class_mix":
        return tuple(sampler_of(concept).class_shares)
    if name == "focus" or (name == "relabel" and isinstance(concept, Dataset)):
        return getattr(concept, name) or (0.0,) * len(concept.features)
    return getattr(concept, name)


def _interpolate_setting(name: str, start: Concept, end: Concept, share: float) -> Any:
    first = _explicit_setting(name, start)
    last = _explicit_setting(name, end)
    is_continuous = name != "swap" and isinstance(first, float | tuple) and isinstance(last, float | tuple)
    if not is_continuous or np.shape(first) != np.shape(last):
        raise InputError(
            f"No concept lies between {name}={first} and {name}={last}, so that drift cannot be "
            "incremental. Make it abrupt or gradual."
        )
    return (np.multiply(first, 1 - share) + np.multiply(last, share)).tolist()


def concept_lookup(concepts: Sequence[Concept], timetable: Timetable) -> Callable[[int], Concept]:
    """Return a function from a timetable's numbers to concepts, which keeps as many as one step can need."""

    @lru_cache(maxsize=len(concepts) + len(timetable.clients))
    def concept_numbered(number: int) -> Concept:
        if number < timetable.concept_count:
            return concepts[number]
        path = next(path for path in reversed(timetable.incremental_paths) if path.first_number <= number)
        stage = number - path.first_number + 1
        return interpolate(concepts[path.source], concepts[path.target], stage / path.stages)

    return concept_numbered
