"""A scenario as the ``[scenario]`` table of an experiment file describes it."""

from typing import Any

from pydantic import BaseModel, ConfigDict, StrictInt, ValidationError

from driftfed._support.user_code import import_named
from driftfed._support.validated import build
from driftfed.errors import InputError, invalid, listing, unknown
from driftfed.scenarios import (
    SEA,
    Absence,
    Change,
    Circle,
    Concept,
    Dataset,
    Drift,
    Hyperplane,
    Scenario,
    Schedule,
    Sine,
    inject,
)
from driftfed.streams import Stream

_KINDS = {kind.__name__.lower(): kind for kind in (Hyperplane, Sine, Circle, SEA, Dataset)}
Settings = dict[str, Any]


class _Description(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str = "scenario"
    clients: StrictInt | list[str | int] = 10
    steps: StrictInt = 200
    samples: StrictInt | list[StrictInt] = 100
    test_steps: StrictInt = 0
    seed: StrictInt = 0
    absences: list[Settings] = []
    concept: Settings = {}
    concepts: list[Settings] = []
    drift: Settings | None = None
    changes: list[Settings] = []
    matrix: list[list[StrictInt]] | None = None


def _concept(settings: Settings, stream: Stream | None) -> Concept:
    settings = dict(settings)
    name = str(settings.pop("kind", "hyperplane" if stream is None else "dataset"))
    if ":" not in name and name.lower() not in _KINDS:
        raise unknown("kind of concept", name, _KINDS)
    kind = import_named(name) if ":" in name else _KINDS[name.lower()]
    if (kind is Dataset) != (stream is not None):
        raise InputError("A scenario with a source has concepts of the kind 'dataset', and one without has none.")
    return build(kind, settings if stream is None else settings | {"stream": stream}, name)


def from_description(table: Any, stream: Stream | None, name: str) -> Scenario:
    """Build the scenario. ``stream`` is the file's source, if it has one."""
    if not isinstance(table, dict):
        raise InputError("scenario must be a table, under [scenario]. A named scenario is a source.")
    try:
        given = _Description.model_validate(
            {"name": name} | {key.replace("-", "_"): value for key, value in table.items()}
        )
    except ValidationError as error:
        raise invalid(error, "scenario setting", _Description.model_fields) from None
    keys = given.model_fields_set
    for rivals in ({"drift", "changes", "matrix"}, {"drift", "concepts"}, {"matrix", "steps"}, {"matrix", "absences"}):
        if len(rivals & keys) > 1:
            raise InputError(f"A scenario takes only one of these: {listing(sorted(rivals & keys))}.")
    concepts = [_concept(given.concept | own, stream) for own in given.concepts or [{}]]
    changes = [build(Change, settings, "change") for settings in given.changes]
    absences = [build(Absence, settings, "absence") for settings in given.absences]
    drift = None if given.drift is None else build(Drift, given.drift, "drift")
    if stream is not None and not keys & {"clients", "steps", "samples", "test_steps", "absences", "matrix"}:
        return inject([c for c in concepts if isinstance(c, Dataset)], drift or changes, seed=given.seed)
    shape: Settings = {"samples": given.samples, "test_steps": given.test_steps, "name": given.name}
    if drift:
        sizes: Settings = {"clients": given.clients, "steps": given.steps}
        return Scenario.compose(concepts[0], drift, absences=absences, seed=given.seed, **sizes, **shape)
    if given.matrix is not None:
        return Scenario(
            concepts, Schedule.from_matrix(given.matrix, given.clients if "clients" in keys else None), **shape
        )
    return Scenario(concepts, Schedule(given.clients, given.steps, changes, absences), **shape)
