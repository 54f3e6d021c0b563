"""A strategy of one's own. Try: driftfed run sine-2 --strategy examples/fresh_or_stale.py:FreshOrStale"""

from dataclasses import dataclass

from driftfed.federation import Assignment, Federation, Job
from driftfed.strategies import State, Strategy


@dataclass(frozen=True)
class FreshOrStale(Strategy):
    """Two shared models, of a short and a long memory. Each client uses the one that served it better."""

    steps: int = 1

    def init(self, federation: Federation) -> State:
        return State({"stale": federation.initial_weights(), "fresh": federation.initial_weights()})

    def step(self, state: State, federation: Federation) -> State:
        new, keys = federation.new_cells, list(state.pool)
        winners = federation.evaluate(state.pool, new).correct.argmax(axis=0)
        chosen = {int(client): keys[winner] for client, winner in zip(new.client, winners, strict=True)}
        jobs = [
            Job("stale", state.pool["stale"], federation.cells),
            Job("fresh", state.pool["fresh"], federation.recent(self.steps)),
        ]
        return State(federation.train(jobs), Assignment(state.assignment.clients | chosen))
