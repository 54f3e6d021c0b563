"""A stream that is a list of steps, with late names, corrected rows or sparse features as a test needs them."""

import copy
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from driftfed._support.codec import decode, encode
from driftfed.api.planning import plan
from driftfed.api.results import Results
from driftfed.engine.execution import execute
from driftfed.engine.loop import Loop
from driftfed.engine.run import Origin
from driftfed.store.outcome import gather
from driftfed.streams import Stream
from driftfed.streams.schema import Schema
from driftfed.streams.steps import Step

CLIENTS = ("east", "north", "west")


class Listed(Stream):
    def __init__(self, steps, features, classes, **fields):
        self.steps = steps
        self.schema = Schema(
            name="listed",
            rows=sum(len(step.y) for step in steps),
            clients=CLIENTS,
            steps=len(steps),
            features=tuple(features),
            classes=tuple(classes),
            warm_up=1,
            fingerprint="",
            **fields,
        )

    def iter_steps(self, seed, start=0):
        return iter(self.steps[start:])


def step_of(index, x, y, **fields):
    """A step whose rows are dealt to the clients in equal runs."""
    clients = CLIENTS if len(y) else ()
    sizes = np.full(len(clients), len(y) // len(CLIENTS))
    scored, trained = np.full(len(clients), index > 0), np.ones(len(clients), bool)
    return Step(index, x.astype(np.float32), np.asarray(y, np.int32), clients, sizes, scored, trained, **fields)


FEATURE_SINCE = {"a": 5, "b": 0, "c": 2, "d": 0, "e": 5}
CLASS_SINCE = {"ant": 5, "bee": 3, "cat": 0, "dog": 0}


def growing(steps=8, rows=120):
    """The first steps of a stream whose late names sort before the early ones. Each class is a corner of (b, d)."""
    features = [name for name, since in FEATURE_SINCE.items() if since < steps]
    classes = [name for name, since in CLASS_SINCE.items() if since < steps]
    corners = {"ant": (-1, -1), "bee": (-1, 1), "cat": (1, -1), "dog": (1, 1)}
    listed = []
    for index in range(steps):
        rng = np.random.default_rng(index)
        names = rng.choice([name for name in classes if CLASS_SINCE[name] <= index], rows)
        columns = {name: rng.normal(0, 0.4, rows) * (since <= index) for name, since in FEATURE_SINCE.items()}
        columns["b"] += [corners[name][0] for name in names]
        columns["d"] += [corners[name][1] for name in names]
        x = np.stack([columns[name] for name in features], axis=1)
        listed.append(step_of(index, x, [classes.index(name) for name in names]))
    feature_since = tuple(FEATURE_SINCE[name] for name in features)
    class_since = tuple(CLASS_SINCE[name] for name in classes)
    return Listed(listed, features, classes, feature_since=feature_since, class_since=class_since)


def finished_loop(stream, strategy, **settings):
    """The loop of a run, after its last step."""
    (run,) = plan(stream, [strategy], seeds=1, **settings).runs
    loop = Loop(run, run.simulator())
    for step in run.stream.iter_steps(0):
        loop.advance(step)
    return loop


def results_of(stream, strategy, prefix=None, **settings):
    """The results of one run. With a prefix, it goes on from where a run on that has ended."""
    planned = plan(stream, [strategy], seeds=1, **settings)
    (run,) = planned.runs
    if prefix:
        loop = finished_loop(prefix, strategy, **settings)
        origin = Origin(*decode(encode([loop.checkpoint(), loop.backend.memory.snapshot()])))
        run = replace(run, stream=stream, origin=origin)
    return Results(gather(planned.manifest, [run], [execute(run)]))


def sparse_form(stream):
    """The same stream, with sparse features."""
    sparse = copy.copy(stream)
    sparse.schema = stream.schema.model_copy(update={"sparse": True})
    sparse.steps = [
        replace(
            step,
            x=csr_array(step.x),
            corrections=step.corrections and step.corrections._replace(x=csr_array(step.corrections.x)),
        )
        for step in stream.steps
    ]
    return sparse
