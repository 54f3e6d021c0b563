"""Tasks: what kind of target is predicted, and so how a model is trained and scored. Classification is one."""

from driftfed.streams.schema import Schema
from driftfed.tasks.base import Task
from driftfed.tasks.classification.task import Classification


def task_of(schema: Schema) -> Task:
    """Return the task of a stream."""
    return Classification(schema.classes)
