"""Building again what a manifest names. Code that is not driftfed's own runs only if the user names it too."""

from collections.abc import Iterable
from typing import Any

from driftfed._support.specs import import_named, parse_spec
from driftfed._support.validated import build
from driftfed.detectors import Detector, find_detector
from driftfed.errors import InputError
from driftfed.models.architectures import GivenModel, Model, parse_model
from driftfed.store.manifest import Manifest, StrategySpec
from driftfed.strategies import Strategy
from driftfed.strategies.catalogue import CATALOGUE, checked, kind_of, settings_of

_OWN_MODELS = ("linear", "mlp", "cnn", "resnet18", "resnet50")


def _names_code(spec: Any) -> bool:
    return isinstance(spec, str) and ":" in parse_spec(spec.partition(";")[0])[0]


def stored_model(manifest: Manifest, given: GivenModel | None) -> Model:
    """The run's model."""
    if manifest.model.partition(":")[0] in _OWN_MODELS and not (manifest.model[0] == "l" and ":" in manifest.model):
        if given is not None and str(parse_model(given)) != manifest.model:
            raise InputError(f"The run's model is {manifest.model}, and cannot be changed.")
        return parse_model(manifest.model)
    if given is None:
        raise InputError(f"The run's model is your own code. To let it run, pass it again: --model {manifest.model}")
    return parse_model(given)


def stored_detector(manifest: Manifest, given: Any) -> Detector | None:
    """The run's detector."""
    if given is not None and (detector := find_detector(given)).spec == manifest.detector:
        return detector
    if given is not None or _names_code(manifest.detector):
        raise InputError(
            f"The run's detector is {manifest.detector}. If that is your own code, pass it again as --detector."
        )
    return find_detector(manifest.detector) if manifest.detector else None


def stored_strategy(spec: StrategySpec, given: Iterable[Strategy | str]) -> Strategy:
    """One of the run's strategies. ``given`` are the user's own, as instances or as they were typed."""
    kinds = {kind_of(entry.kind): entry.kind for entry in CATALOGUE.values()}
    trusted = spec.kind in kinds and not _names_code(spec.settings.get("detector"))
    for own in given:
        if not isinstance(own, str):
            if (kind_of(type(checked(own))), settings_of(own)) == (spec.kind, spec.settings):
                return own
        elif _names_code(own) and kind_of(kind := import_named(parse_spec(own)[0])) == spec.kind:
            return checked(build(kind, spec.settings, spec.label))
        else:
            trusted |= own == spec.label and spec.kind in kinds
    if not trusted:
        raise InputError(f"The strategy {spec.label} is your own code. To let it run, pass it again as --strategy.")
    return build(kinds[spec.kind], spec.settings, spec.label)
