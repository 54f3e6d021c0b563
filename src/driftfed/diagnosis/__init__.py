"""Finding where, when and how a stream drifted, and the page that shows it."""

from driftfed.diagnosis.result import Diagnosis, diagnose

__all__ = ["Diagnosis", "diagnose"]
