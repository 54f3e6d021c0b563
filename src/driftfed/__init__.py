"""Federated learning on data that drifts over time and differs between sites."""

import importlib
from typing import TYPE_CHECKING, Any

from driftfed.errors import DataWarning, DivergenceError, InputError

if TYPE_CHECKING:
    from driftfed.comparison import compare
    from driftfed.diagnosis import Diagnosis, diagnose
    from driftfed.results import Results
    from driftfed.runs.checks import check_strategy
    from driftfed.streams import Stream
    from driftfed.updating import update

__all__ = [
    "DataWarning",
    "Diagnosis",
    "DivergenceError",
    "InputError",
    "Results",
    "Stream",
    "check_strategy",
    "compare",
    "diagnose",
    "update",
]

# Imported on first use, so that the command line starts at once.
_HOMES = {"Results": "results", "Stream": "streams", "check_strategy": "runs.checks", "compare": "comparison"}
_HOMES |= {"Diagnosis": "diagnosis", "diagnose": "diagnosis", "update": "updating"}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("driftfed")
    if name not in _HOMES:
        raise AttributeError(f"module 'driftfed' has no attribute {name!r}")
    return getattr(importlib.import_module(f"driftfed.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
