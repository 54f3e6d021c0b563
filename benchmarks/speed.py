"""Time the same federated work on driftfed and on five peers, and check that all reach the same accuracy.

It then times the tree learner beside LightGBM, on the pooled rows of the two workloads that have many features.
Each peer is installed into an environment of its own, once. Flower and Ray call out by default, so they run in a
network namespace that has only loopback; that needs Linux.
"""

import argparse
import json
import os
import subprocess
import sys
import timeit
import venv
from pathlib import Path

import numpy as np
import trees
from peers.workloads import WORKLOADS

from driftfed import Stream

TORCH = "torch==2.13.0"
ENVIRONMENTS = {
    "torch": [TORCH, "numpy"],
    "jax": ["jax==0.10.2"],
    "pfl": [TORCH, "pfl==0.6.0"],
    "flower": [TORCH, "flwr[simulation]==1.42.*"],
}
PEERS = {"driftfed": None, "loop": "torch", "batched": "torch", "jax": "jax", "pfl": "pfl", "flower": "flower"}
GROUPS = {"pfl and Flower": ("pfl", "flower"), "hand-batched": ("batched", "jax")}
QUIET = {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1", "RAY_USAGE_STATS_ENABLED": "0"}
FOR_TREES = ("dense", "fleet")
SAME_ACCURACY = 0.02
PATIENCE = 1800  # seconds for one peer. Flower hangs when its back end fails.
HERE = Path(__file__).parent / "peers"


def python_for(environment: str | None, folder: Path) -> Path:
    if environment is None:
        return Path(sys.executable)
    python, ready = folder / environment / "bin/python", folder / environment / "ready"
    if not ready.exists():
        venv.create(folder / environment, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *ENVIRONMENTS[environment]], check=True)
        ready.touch()
    return python


def measure(peer: str, python: Path, workloads: list[str]) -> dict[str, dict]:
    command = [python, HERE / f"with_{peer}.py", *workloads]
    if peer == "flower":
        alone = ["unshare", *["-r"] * (os.getuid() != 0), "-npf", "--mount-proc", "--kill-child"]
        command = [*alone, "sh", "-c", 'ip link set lo up && "$@"', "sh", *command]
    environment = os.environ | QUIET | {"PYTHONPATH": str(HERE)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=PATIENCE)
    results = [json.loads(line[7:]) for line in done.stdout.splitlines() if line.startswith("RESULT ")]
    if len(results) < len(workloads):
        sys.exit(f"{peer} failed:\n{done.stderr[-3000:]}")
    return {result["workload"]: result for result in results}


def sgemm_rate() -> float:
    """Return the floating-point operations in a second of a large product on all cores, at the best of many tries."""
    matrix = np.ones((2048, 2048), np.float32)
    return 2 * 2048**3 / min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=60))


def pooled_stream(workload: str) -> Stream:
    """Return as many of a workload's rows as the tree learners are timed on."""
    x, y = WORKLOADS[workload].data()
    rows = slice(trees.MOST_ROWS)
    return Stream.from_arrays(x.reshape(y.size, -1)[rows], y.ravel()[rows], clients=2, step=10_000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--peers", nargs="*", choices=list(PEERS)[1:], default=list(PEERS)[1:])
    parser.add_argument("--environments", type=Path, default="runs/peers")
    options = parser.parse_args()
    pythons = {peer: python_for(PEERS[peer], options.environments.absolute()) for peer in ["driftfed", *options.peers]}
    times, gaps = {}, {}
    print("| microseconds |", " | ".join(options.workloads), "|\n|---" + "|---" * len(options.workloads) + "|")
    for peer, python in pythons.items():
        results = measure(peer, python, options.workloads)
        times[peer] = np.array([result["microseconds"] for result in results.values()])
        print(f"| {peer} |", " | ".join(f"{t:,.{2 if t < 10 else 0}f}" for t in times[peer]), "|", flush=True)
        if peer == "driftfed":
            ours = results
        for name, result in results.items():
            last = len(result["accuracy"]) - 1
            gaps[peer, name, last] = result["accuracy"][last] - ours[name]["accuracy"][last]
    for group, peers in GROUPS.items():
        if timed := [times[peer] for peer in peers if peer in times]:
            ratios = np.min(timed, axis=0) / times["driftfed"]
            print(f"| times the faster of {group} |", " | ".join(f"{ratio:.1f}" for ratio in ratios), "|")
    if "dense" in ours:
        (features, hidden, classes), batch = WORKLOADS["dense"].widths, WORKLOADS["dense"].batch
        rate, peak = batch * hidden * (4 * features + 6 * classes) / ours["dense"]["microseconds"] * 1e6, sgemm_rate()
        print(f"dense trains at {rate / 1e9:.0f} GFLOP/s, which is {rate / peak:.0%} of sgemm's {peak / 1e9:.0f}")
    (peer, name, step), gap = max(gaps.items(), key=lambda item: abs(item[1]))
    print(f"The widest gap in accuracy, at a peer's last step, is {100 * gap:+.1f} points: {peer}, {name}, step {step}")
    if abs(gap) > SAME_ACCURACY:
        sys.exit("That is too wide for the work to be the same.")
    trees.print_times((name, pooled_stream(name)) for name in options.workloads if name in FOR_TREES)


if __name__ == "__main__":
    main()
