"""The classic active method: one model, thrown away when a detector fires."""

from dataclasses import dataclass

import numpy as np

from driftfed.detectors import feed_from, find_detector, server_order
from driftfed.federation import Federation, Job
from driftfed.strategies.base import State, Strategy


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

    detector: str = "adwin"

    def __post_init__(self) -> None:
        super().__post_init__()
        find_detector(self.detector.replace(";", ","))

    def step(self, state: State, federation: Federation) -> State:
        detector, weights = find_detector(self.detector.replace(";", ",")), state.pool[0]
        since, history = state.notes.get("since", federation.step), state.notes.get("errors", np.zeros(0, np.bool_))
        if since < federation.step:
            scores = federation.evaluate(state.pool, federation.new_cells, errors=True)
            assert scores.errors is not None
            errors = scores.errors[0, server_order(scores.samples, detector.server_share, federation.rng("server"))]
            alarms, history = feed_from(detector, history, errors)
            if alarms:
                federation.record("reset", accuracy=1 - errors.mean())
                weights, since, history = federation.initial_weights(), federation.step, history[:0]
        cells = federation.cells[federation.cells.step >= since]
        return State(federation.train([Job(0, weights, cells)]), notes={"since": since, "errors": history})
