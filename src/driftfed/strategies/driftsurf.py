"""DriftSurf: on a sign of drift, race a new model against the old before replacing it."""

from dataclasses import dataclass

import numpy as np

from driftfed._support.validated import Count, Share
from driftfed.federation import Assignment, Federation, Job
from driftfed.strategies.base import State, Strategy

PREDICTIVE, STABLE, REACTIVE = "predictive", "stable", "reactive"


@dataclass(frozen=True)
class DriftSurf(Strategy):
    """All clients use one model, which the server replaces only after a challenger has beaten it.

    While all is calm, a predictive model and a younger, stable one train. If the predictive one falls ``delta``
    below its best accuracy, or half that below the stable one, a reactive model starts afresh. At the end of
    the race, it takes over if it was the more accurate.

    Parameters
    ----------
    delta
        The fall in accuracy, over all clients' new cells, that starts a race.
    race
        Its length in steps.
    window
        The most steps that any model trains on.

    Examples
    --------
    >>> from driftfed import compare
    >>> compare("sine-2", [DriftSurf()], seeds=1, rounds=5).events["kind"][0]
    'race'

    References
    ----------
    Tahmasbi, Jothimurugesan, Tirthapura and Gibbons, "DriftSurf: Stable-State / Reactive-State Learning under
    Concept Drift", ICML 2021.
    """

    delta: Share = 0.1
    race: Count = 3
    window: Count = 10

    def init(self, federation: Federation) -> State:
        return State({PREDICTIVE: federation.initial_weights()}, notes={"since": {}, "best": 0.0, "laps": []})

    def step(self, state: State, federation: Federation) -> State:
        pool, since, laps = dict(state.pool), dict(state.notes["since"]), state.notes["laps"]
        scores = federation.evaluate(pool, federation.new_cells)
        accuracy = dict(zip(pool, (scores.correct.sum(axis=1) / scores.samples.sum()).tolist(), strict=True))
        own, serving = accuracy[PREDICTIVE], PREDICTIVE
        best = max(state.notes["best"], own) if since else 0.0
        if REACTIVE in pool:
            laps = [*laps, (own, accuracy[REACTIVE])]
            serving = REACTIVE if accuracy[REACTIVE] > own else PREDICTIVE
        elif own < best - self.delta or own < accuracy.get(STABLE, 0) - self.delta / 2:
            federation.record("race", accuracy=own, best=best)
            pool = {PREDICTIVE: pool[PREDICTIVE], REACTIVE: federation.initial_weights()}
        else:
            pool.setdefault(STABLE, federation.initial_weights())

        since = {key: since.get(key, federation.step) for key in pool}
        cells = federation.recent(self.window)
        pool = federation.train([Job(key, pool[key], cells[cells.step >= since[key]]) for key in pool])
        if laps and len(laps) + 1 >= self.race:
            old, new = np.mean(laps, axis=0)
            winner = REACTIVE if new > old else PREDICTIVE
            federation.record("replace" if new > old else "keep", old=old, new=new)
            best = max(lap[1] for lap in laps) if new > old else best
            pool, since, laps, serving = {PREDICTIVE: pool[winner]}, {PREDICTIVE: since[winner]}, [], PREDICTIVE
        return State(pool, Assignment(default=serving), {"since": since, "best": best, "laps": laps})
