"""What a strategy is: settings, and a rule that turns one state into the next."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, TypeGuard, runtime_checkable

from driftfed._support.arrays import Floats
from driftfed._support.codec import serialisable
from driftfed._support.validated import Validated
from driftfed.errors import InputError
from driftfed.federation.assignment import Assignment, Key
from driftfed.federation.federation import Federation
from driftfed.models.trainer import LocalUpdate

ALL_BY_CLIENT = frozenset({"evaluations", "summaries", "weights", "models"})
ONLY_SUMS: frozenset[str] = frozenset()

# The keys of the notes in which the simulator keeps a strategy's two halves. Run folders store them.
_SHARED_KEY = "shared half"
_OWN_KEY = "own half"


@serialisable("State", "pool", "assignment", "notes")
@dataclass(frozen=True, eq=False)
class State:
    """All that a strategy remembers between steps. It is plain data, so any strategy can be saved.

    Parameters
    ----------
    pool
        Flat vectors of weights, each under a key: a whole number or text.
    assignment
        What each client predicts with at the next step. By default, all use the pool's first model.
    notes
        Anything else: numbers, text, arrays and `Cells`, and lists, tuples, sets and dicts of those.
    """

    pool: dict[Key, Floats]
    assignment: Assignment = field(default_factory=Assignment)
    notes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Strategy(Validated, ABC):
    """A server's policy: which weights exist, what trains them, and which a client predicts with.

    A subclass is a frozen dataclass whose fields are its settings; they are checked against their
    annotations. It keeps nothing on itself, and draws random numbers only from `Federation.rng`.
    `driftfed.check_strategy` tests that.

    One that only hands models to `Federation.train` and `Federation.evaluate`, and never computes with their weights,
    can say so with ``needs_weights = False``. It then works with trees and linear models too. One
    that cannot predict a number says ``needs_classes = True``, and such a run is refused before it starts.
    """

    needs_weights: ClassVar[bool] = True
    needs_classes: ClassVar[bool] = False

    def __init_subclass__(cls, **keywords: Any) -> None:
        """Keep a class that changes what is done from inheriting its parent's word on what that needs."""
        super().__init_subclass__(**keywords)
        if vars(cls).keys() & {"step", "share", "local_update"} and "needs_by_client" not in vars(cls):
            cls.needs_by_client = ALL_BY_CLIENT  # type: ignore[assignment, method-assign]

    @property
    def needs_by_client(self) -> frozenset[str]:
        """What the server must learn of single clients, and not only as a sum over them. By default, all of these:

        - ``"evaluations"``: the results of `Federation.evaluate` or `Federation.predict`.
        - ``"summaries"``: those of `Federation.summarise`, or features, hidden ones or labels from those two.
        - ``"weights"``: those of `Federation.train_locally`, or of a job over a chosen group of clients.
        - ``"models"``: a personal model, or personal layers, that the server holds.

        A subclass may set it as a class attribute. One that overrides `step`, `share` or `local_update` does not
        inherit it.
        """
        return ALL_BY_CLIENT

    def init(self, federation: Federation) -> State:
        """Return the state before any cell has arrived. By default, one untrained model under the key 0."""
        return State({0: federation.initial_weights()})

    @abstractmethod
    def step(self, state: State, federation: Federation) -> State:
        """Learn from the cells that have just entered the clients' memories."""

    def local_update(self, local: Any) -> None:
        """Do a client's work in one round. Override this for a loss or a client state of your own.

        It runs at the client, in PyTorch, whatever the model. ``docs/pytorch.md`` describes ``local``.
        """
        for x, y in local.batches():
            local.loss(local.module(x), y).backward()
            local.step()


@dataclass(frozen=True)
class Personalising(Strategy):
    """A strategy in two halves: the server shares what sums can teach, and each client builds its own models on that.

    At real sites the server runs `share` and `with_sums`, and each site runs `personalise`, whose state never leaves
    it. In the simulator, `step` does the three in turn for all clients at once. A client must get the same either way.
    """

    @property
    def is_personalising(self) -> bool:
        """Whether the strategy, with these settings, works in two halves."""
        return True

    def init_shared(self, federation: Federation) -> State:
        """Return the server's state before any cell has arrived."""
        return super().init(federation)

    @abstractmethod
    def share(self, shared: State, federation: Federation) -> State:
        """Return the server's next state, from sums alone. A client with no state of its own predicts with it."""

    @abstractmethod
    def personalise(
        self, own: State | None, shared: State, federation: Federation, first_position: int
    ) -> tuple[State, Floats]:
        """Return the state with which the federation's clients predict, and some numbers summed over those clients.

        ``own`` is what it returned the last time, or None. A site's federation has that site alone, at position 0, and
        perhaps no cell; its `Federation.step` is that of its last one. Its position in ``shared`` is
        ``first_position``.
        """

    def with_sums(self, shared: State, sums: Floats) -> State:
        """Return the server's state once it has the sum, over all clients, of the numbers from `personalise`."""
        return shared

    def init(self, federation: Federation) -> State:
        return self.init_shared(federation)

    def step(self, state: State, federation: Federation) -> State:
        shared, own = self._halves(state)
        shared = self.share(shared, federation)
        with federation.at_clients():
            own, sums = self.personalise(own, shared, federation, 0)
        shared = self.with_sums(shared, sums)
        notes = {_SHARED_KEY: _without_models(shared), _OWN_KEY: _without_models(own)}
        return State(shared.pool | own.pool, own.assignment, notes)

    def _halves(self, state: State) -> tuple[State, State | None]:
        """Return the server's state and the clients', from the one that `init` or `step` has returned."""
        if not state.assignment.clients and _OWN_KEY not in state.notes:
            return state, None
        return _half(state, _SHARED_KEY), _half(state, _OWN_KEY)


def _without_models(half: State) -> dict[str, Any]:
    """Return a half with only the keys of its pool. A key that both halves have must stand for the same model."""
    return {"keys": list(half.pool), "assignment": half.assignment, "notes": half.notes}


def _half(state: State, name: str) -> State:
    """Undo `_without_models` for the half of this name."""
    try:
        half = state.notes[name]
        return State({key: state.pool[key] for key in half["keys"]}, half["assignment"], half["notes"])
    except KeyError as error:
        raise InputError(f"The strategy's stored state is damaged: {error} is missing from it.") from None


def personalises(strategy: Strategy) -> TypeGuard[Personalising]:
    """Return whether the strategy keeps own models at the clients. A subclass with a `step` of its own does not."""
    if not isinstance(strategy, Personalising) or not strategy.is_personalising:
        return False
    last_changed = next(kind for kind in type(strategy).__mro__ if vars(kind).keys() & {"step", "personalise"})
    return "personalise" in vars(last_changed)


@runtime_checkable
class HasPooledModels(Protocol):
    """A strategy whose pool has models that are exactly those that pooling all clients' rows would give.

    The loop scores them beside the assignment, and the best of them in hindsight is the baseline ``pooled``.
    """

    def pooled_models(self, state: State) -> dict[str, Key]:
        """Return the key in the pool of each such model, by a name for users, such as ``trees, long memory``.

        A name counts only if it is there at every scored step. With late labels that may include the first state, in
        which it can stand for any untrained model.
        """


def own_update(strategy: Strategy) -> LocalUpdate | None:
    """Return the strategy's local update, if it is not the usual one."""
    return None if type(strategy).local_update is Strategy.local_update else strategy.local_update
