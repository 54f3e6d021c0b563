"""A strategy of one's own. Try: driftfed run sine-2 --strategy examples/fresh_or_stale.py:FreshOrStale"""

from dataclasses import dataclass

from driftfed.federation import Assignment, Federation, Job
from driftfed.strategies import State, Strategy


@dataclass(frozen=True)
class FreshOrStale(Strategy):
    """Two shared models, of a short and a long memory. Each client uses the one that served it better."""

    steps: int = 1  # the length of the short memory

    def init(self, federation: Federation) -> State:
        return State({"stale": federation.initial_weights(), "fresh": federation.initial_weights()})

    def step(self, state: State, federation: Federation) -> State:
        new_cells = federation.new_cells
        keys = list(state.pool)
        # The scores have a row for each model and a column for each cell. A client has one new cell at most.
        winners = federation.evaluate(state.pool, new_cells).correct.argmax(axis=0)
        chosen = {int(client): keys[winner] for client, winner in zip(new_cells.client, winners, strict=True)}
        jobs = [
            Job("stale", state.pool["stale"], federation.cells),
            Job("fresh", state.pool["fresh"], federation.recent(self.steps)),
        ]
        # A client with no new cell keeps its earlier choice.
        return State(federation.train(jobs), Assignment(state.assignment.clients | chosen))
