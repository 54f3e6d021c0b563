"""Flower and Ray for real. DRIFTFED_LONG_TESTS adds the runs that take minutes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support import LONG, SITE_SETTINGS, site_files

from driftfed import Results, Stream, compare

# In its own namespace of processes, too, so that nothing outlives the test.
ISOLATED = [
    "unshare",
    *["-r"] * (os.name == "posix" and os.getuid() != 0),
    "-npf",
    "--mount-proc",
    "--kill-child",
    "sh",
    "-c",
]


def on_loopback(folder, what, *arguments):
    if sys.platform != "linux" or subprocess.run([*ISOLATED, "ip link set lo up"], capture_output=True).returncode:
        pytest.skip("no network namespace can be made here")
    script = [sys.executable, Path(__file__).with_name("loopback.py"), what, json.dumps(arguments)]
    direct = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    done = subprocess.run(
        [*ISOLATED, 'ip link set lo up && "$@"', "sh", *script], cwd=folder, env=direct, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr + "".join(log.read_text()[-2000:] for log in folder.glob("*.log"))


# Flower starts a process at each node for each exchange, which takes seconds. Each kind of column adds exchanges.
@LONG
@pytest.mark.parametrize(
    ("strategies", "nodes", "months", "dropped"),
    [(["fedavg"], 2, 2, ["shift"]), (["auto", "feddrift"], 3, 8, [])],
    ids=["short", "long"],
)
def test_nodes_with_tls_match_the_simulator(tmp_path, strategies, nodes, months, dropped):
    (tmp_path / "all").mkdir()
    for file in site_files(tmp_path / "all", months)[:nodes]:
        pl.read_csv(file).drop(dropped).write_csv(tmp_path / file.name)
    stream = Stream.from_table(sorted(tmp_path.glob("*.csv")), client_per_file=True, **SITE_SETTINGS)
    simulated = compare(stream, strategies, model="mlp:32", seeds=1, rounds=2, local_steps=15).scores
    on_loopback(tmp_path, "flower", strategies, None)
    for name in strategies:
        assert (tmp_path / name / "run.json").exists(), (tmp_path / f"{name}.log").read_text()
        real, expected = Results.load(tmp_path / name).scores, simulated.filter(strategy=name)
        assert real.drop("log_loss").equals(expected.drop("log_loss"))
        assert np.allclose(real["log_loss"], expected["log_loss"], rtol=1e-4)


@LONG
def test_a_run_survives_a_node_that_is_killed_and_restarted(tmp_path):
    site_files(tmp_path)
    on_loopback(tmp_path, "flower", ["window"], "south")
    assert "The site south is left out" in (tmp_path / "window.log").read_text()
    steps = Results.load(tmp_path / "window").scores.filter(client="south")["step"].to_list()
    assert len(steps) < steps[-1] == 7


def test_two_ray_nodes_give_the_local_table_though_one_is_killed(tmp_path):
    local = compare("sine-2", ["feddrift", "window"], seeds=6, rounds=60)
    on_loopback(tmp_path, "ray", "run sine-2 --strategy feddrift --strategy window --seeds 6 --rounds 60")
    assert Results.load(tmp_path / "spread").scores.equals(local.scores)


DYING = """
import os
from driftfed.engine import cluster
from driftfed.strategies import Window

cluster.RETRIES = 1  # Each starts a worker, which takes seconds.

class Dying(Window):
    def init(self, federation):
        os._exit(1)
"""


@LONG
def test_a_ray_worker_that_keeps_dying_and_a_cluster_that_is_gone_each_give_one_message(tmp_path):
    (tmp_path / "mine.py").write_text(DYING)
    on_loopback(tmp_path, "ray failures", "run sine-2 --strategy mine:Dying --seeds 1")
    endings = json.loads((tmp_path / "endings.json").read_text())
    unreachable = "Cannot reach a Ray cluster at 127.0.0.1:6379"
    for name, cause in {"alive": "worker kept dying", "dead": unreachable, "stale": unreachable}.items():
        status, output = endings[name]
        assert (status, "Traceback" in output) == (2, False), output
        (message,) = [line for line in output.splitlines() if line.startswith("Error: ")]
        assert cause in message
