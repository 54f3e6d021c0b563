"""Runs in worker processes, and what they leave behind."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from support import QUICK, flip

from driftfed import DataWarning, InputError, compare
from driftfed.strategies import Window

OWN_CODE = """
import os, signal, time
from dataclasses import dataclass
from pathlib import Path
from driftfed.strategies import Window

@dataclass(frozen=True)
class Telling(Window):
    def step(self, state, federation):
        import neighbour
        federation.record("process", id=neighbour.process())
        return super().step(state, federation)

@dataclass(frozen=True)
class Stuck(Window):
    def init(self, federation):
        Path(f"{os.getpid()}.pid").touch()
        time.sleep(300)

@dataclass(frozen=True)
class Dying(Window):
    def init(self, federation):
        os._exit(1)
"""


@pytest.fixture
def own_code(own_module):
    own_module("code/neighbour.py", "from os import getpid as process")
    return own_module("code/mine.py", OWN_CODE)


def test_worker_processes_give_the_same_result_and_leave_nothing_behind(own_code):
    strategies = ["fedavg", "local", "feddrift", "ifca", f"{own_code}:Telling"]
    path = list(sys.path)
    with warnings.catch_warnings():  # libraries add filters of their own as they are imported
        alone = compare(flip(), strategies, seeds=2, workers=1, **QUICK)
        import loky  # noqa: F401
    filters = list(warnings.filters)
    for _ in range(2):
        spread = compare(flip(), strategies, seeds=2, workers=2, **QUICK)
        assert spread.scores.equals(alone.scores)
        processes = set(spread.events.filter(kind="process")["evidence"])
        assert processes
        assert f'{{"id": {os.getpid()}}}' not in processes
        assert not multiprocessing.active_children()
        assert sys.path == path
        assert warnings.filters == filters


def test_an_experiment_files_own_code_reaches_the_workers_and_leaves_the_path_alone(cli, own_code, blank_figures):
    own_code.with_name("e.toml").write_text('source = "sine-2"\nstrategies = ["mine:Telling"]\nrounds = 1\nseeds = 2\n')
    path = list(sys.path)
    answer = cli("run code/e.toml --workers 2")
    assert answer.status == 0, answer.err
    assert "stay in this process" not in answer.err
    assert sys.path == path


def test_runs_that_cannot_be_sent_to_workers_stay_here_with_a_warning():
    @dataclass(frozen=True)
    class Locking(Window):
        lock: object = field(default_factory=threading.Lock, repr=False)

    with pytest.warns(DataWarning, match="despite --workers 2") as caught:
        results = compare(flip(), Locking(), seeds=3, workers=2, **QUICK)
    assert len(caught) == 1
    assert results.by_seed().height == 3


def test_a_worker_that_dies_gives_a_plain_message(own_code):
    with pytest.raises(InputError, match="worker process died"):
        compare(flip(), f"{own_code}:Dying", seeds=2, workers=2)


def is_running(process):
    """Return whether a process exists and is no zombie."""
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def comes_true(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_workers_end_when_their_parent_is_killed(own_code, tmp_path):
    def workers():
        return [int(path.stem) for path in tmp_path.glob("*.pid")]

    command = [sys.executable, "-m", "driftfed", "run", "sine-2", "--strategy", f"{own_code}:Stuck", "--workers", "2"]
    parent = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL)
    try:
        assert comes_true(lambda: len(workers()) == 2, seconds=120)
        assert all(map(is_running, workers()))
        parent.kill()
        assert comes_true(lambda: not any(map(is_running, workers())), seconds=20)
    finally:
        parent.kill()
        parent.wait()
        for worker in filter(is_running, workers()):
            os.kill(worker, signal.SIGKILL)
