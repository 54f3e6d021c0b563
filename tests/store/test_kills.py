"""Real kills at random moments, and a full disk."""

import errno
import os
import subprocess
import sys

import pytest
from support import QUICK, SITE_OPTIONS, site_table

from driftfed import InputError, Results, Stream, compare
from driftfed.api.results import outcome_of

SETTINGS = {"strategies": ["auto", "feddrift"], "seeds": 1, "workers": 1, "detector": "ddm"} | QUICK
OPTIONS = SITE_OPTIONS | {"step": "2w"}
# The libraries are imported and the engine is loaded once. Each victim is a fork, which the timer ends by SIGKILL.
KILLER = f"""
import os, random, signal, sys, time
from driftfed import Results, Stream, compare
from driftfed.engine import sweep
Results.export, sweep.CHECKPOINT_SECONDS = lambda *_: None, 0
random.seed(0)

def victim(out, seconds):
    ready, told = os.pipe()
    if not (child := os.fork()):
        compare(stream := Stream.from_table("t.csv", **{OPTIONS}), "fedavg", seeds=1, detector="ddm")
        os.write(told, b"!")
        compare(stream, out=out, **{SETTINGS})
        os._exit(0)
    os.close(told), os.read(ready, 1)
    start = time.monotonic()
    if seconds is not None:
        time.sleep(seconds), os.kill(child, signal.SIGKILL)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1]), time.monotonic() - start

whole, kills = min(victim(f"whole-{{n}}", None)[1] for n in range(2)), 0
for attempt in range(200):
    if kills < 20 and victim(f"killed-{{attempt}}", random.uniform(0, whole))[0]:
        kills += print(f"killed-{{attempt}}", flush=True) or 1
"""


@pytest.fixture
def stream(tmp_path, monkeypatch):
    monkeypatch.setattr(Results, "export", lambda *_: None)
    site_table().write_csv(tmp_path / "t.csv")
    return Stream.from_table(tmp_path / "t.csv", **OPTIONS)


def assert_resumes(stream, folder, expected):
    resumed = outcome_of(compare(stream, out=folder, resume=True, **SETTINGS)).tables
    assert all(table.equals(outcome_of(expected).tables[name]) for name, table in resumed.items())


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_twenty_kills_each_resume_to_the_same_scores(stream, tmp_path):
    expected = compare(stream, **SETTINGS)
    done = subprocess.run([sys.executable, "-c", KILLER], cwd=tmp_path, capture_output=True, text=True, timeout=500)
    folders = done.stdout.split()
    assert len(folders) == 20, done.stderr
    assert sum(any((tmp_path / folder).glob("progress/*.safetensors")) for folder in folders) >= 5
    for folder in folders:
        assert_resumes(stream, tmp_path / folder, expected)


@pytest.mark.parametrize("room", [0, 2, 6, 15])
def test_a_full_disk_is_named_and_the_run_resumes(stream, tmp_path, monkeypatch, room):
    files = iter(range(room))

    def fsync(_):
        if next(files, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(InputError, match="No space left"):
            compare(stream, out=tmp_path / "run", **SETTINGS)
    assert_resumes(stream, tmp_path / "run", compare(stream, **SETTINGS))
