"""The safetensors files of a run folder: their names, and what each holds."""

import itertools
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from driftfed._support.codec import LazyFile, decode, encode, required
from driftfed.engine.run import Checkpoint, Run
from driftfed.federation.memory import Memory
from driftfed.strategies import State
from driftfed.tasks import task_of
from driftfed.tasks.base import DecisionRule
from driftfed.tasks.regression.quantiles import Uncertainty

# Each file's content is made or read only when it is needed.
StateFiles = Mapping[str, Callable[[], bytes]]

PRIVATE = "private"  # the folder of all that holds raw rows
MEMORY = f"{PRIVATE}/memory.safetensors"
APPEND_STATE = f"{PRIVATE}/tail.safetensors"
INPUT_HISTORY = f"{PRIVATE}/inputs.safetensors"
UNDO = f"{PRIVATE}/undo.safetensors"
PRIVATE_PAGE = f"{PRIVATE}/predictions.html"


class LastState(NamedTuple):
    """What a run needs in order to predict."""

    state: State
    clients: list[str]  # in the order in which the state numbers them
    rule: DecisionRule
    uncertainty: Uncertainty | None  # for numbers


def last_state_file(position: int, seed: int) -> str:
    """Return where a run's last state is stored. A strategy goes by its position in the manifest."""
    return f"states/strategy-{position}-seed-{seed}.safetensors"


def origin_file(position: int, seed: int) -> str:
    """Return where a run's checkpoint from before its open step is stored."""
    return f"{PRIVATE}/strategy-{position}-seed-{seed}.safetensors"


def excerpt_file(position: int, seed: int) -> str:
    """Return where the latest of a run's numeric predictions are stored, with their labels."""
    return f"{PRIVATE}/strategy-{position}-seed-{seed}-excerpt.safetensors"


def read_state_file(files: StateFiles, name: str) -> Any:
    """Return the decoded content of one of the files."""
    return decode(files[name](), name)


def read_last_state(files: StateFiles, position: int, seed: int, has_rule: bool = False) -> LastState:
    """Return a run's last state. Its decision rule is read if ``has_rule``, and is otherwise the plain one."""
    stored = read_state_file(files, last_state_file(position, seed))
    rule = required(stored, "rule") if has_rule else DecisionRule()
    return LastState(required(stored, "state"), required(stored, "clients"), rule, stored.get("uncertainty"))


def files_of_run(position: int, seed: int, finished: Checkpoint) -> StateFiles:
    """Return the files of one finished run."""
    last_state = {
        "steps": finished.steps,
        "clients": finished.clients,
        "state": finished.state,
        "watches": finished.monitors,
        "kept": finished.client_state,
    }
    if finished.decisions:
        last_state["rule"] = finished.decisions.rule
    if finished.intervals:
        last_state["uncertainty"] = finished.intervals.uncertainty
    files = {last_state_file(position, seed): partial(encode, last_state)}
    if finished.before_open_step:
        files[origin_file(position, seed)] = partial(encode, finished.before_open_step)
    if finished.excerpt is not None:
        files[excerpt_file(position, seed)] = partial(encode, finished.excerpt)
    return files


def files_of_stream(run: Run) -> StateFiles:
    """Return the files that all runs share, and that let an update go on. Only a table has them."""
    append_state = run.stream.append_state
    if not append_state:
        return {}
    features = len(run.stream.schema.features)
    return {
        MEMORY: LazyFile(partial(memory_before_open_step, run, features, append_state.open_step)),
        APPEND_STATE: lambda: encode(append_state.state_dict()),
    }


def memory_before_open_step(run: Run, features: int, open_step: int) -> dict[str, Any]:
    """Replay the stream into the clients' memories, which is cheaper than sending them back from a worker."""
    schema = run.stream.schema
    memory = Memory(features, run.training, task_of(schema).target_type, schema.min_rows)
    start = 0
    if run.origin:
        start = run.origin.checkpoint.steps
        memory.restore(run.origin.memory)
    for step in itertools.islice(run.stream.iter_steps(run.seed, start), open_step - start):
        memory.receive(step)
    return memory.snapshot()
