"""The classic active method: one model, thrown away when a detector fires."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from driftfed.detectors import Detector, Errors, feed_from, find_detector, server_order
from driftfed.federation import Federation, Job
from driftfed.strategies.base import State, Strategy
from driftfed.strategies.parts.stored_fields import StoredAs, read_notes, to_notes


@dataclass(frozen=True)
class _LastReset:
    """When the model last started afresh, and what the detector has seen since."""

    step: Annotated[int, StoredAs("since")]
    errors: Annotated[Errors, StoredAs("errors")]


@dataclass(frozen=True)
class Reset(Strategy):
    """FedAvg on all cells since the last alarm. At an alarm it starts afresh, from that step's cells.

    The detector runs at the server, which is sent every client's errors in order.

    Parameters
    ----------
    detector
        As ``--detector`` names it. In a strategy's own name, put ``;`` between the detector's settings:
        ``reset:detector=ddm:warm_start=500;drift_threshold=4``.

    Examples
    --------
    >>> from driftfed import compare
    >>> compare("sine-2", [Reset("adwin")], seeds=1, rounds=5).events["step"][0]
    3

    References
    ----------
    Gama, Medas, Castillo and Rodrigues, "Learning with Drift Detection", SBIA 2004.
    """

    needs_weights = False
    needs_by_client = frozenset({"evaluations"})

    detector: str = "adwin"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._found_detector  # noqa: B018  (refuses a wrong one now)

    @cached_property
    def _found_detector(self) -> Detector:
        return find_detector(self.detector.replace(";", ","))

    def step(self, state: State, federation: Federation) -> State:
        weights = state.pool[0]
        last_reset = read_notes(_LastReset, state) or _LastReset(federation.step, np.zeros(0, np.bool_))
        since = last_reset.step
        history = last_reset.errors
        if since < federation.step:
            errors = self._new_errors(state, federation)
            alarms, history = feed_from(self._found_detector, history, errors)
            if alarms:
                evidence = {"accuracy": 1 - errors.mean()} if federation.classes else {"error": float(errors.mean())}
                federation.record("reset", (), **evidence)
                weights = federation.initial_weights()
                since = federation.step
                history = history[:0]
        cells = federation.cells[federation.cells.step >= since]
        return State(federation.train([Job(0, weights, cells)]), notes=to_notes(_LastReset(since, history)))

    def _new_errors(self, state: State, federation: Federation) -> Errors:
        """Return each new sample's error, in the order in which the server hears of them."""
        scores = federation.evaluate(state.pool, federation.new_cells, errors=True)
        assert scores.errors is not None
        detector = self._found_detector
        order = server_order(scores.samples, detector.server_share, federation.rng("server"), detector.server_by_client)
        return scores.errors[0, order]
