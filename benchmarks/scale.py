"""How time and memory grow with clients, rows and steps, and how fast the program starts."""

import argparse
import gzip
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

SCENARIO = """
from driftfed import compare
from driftfed.scenarios import Hyperplane, Scenario, Schedule
compare(Scenario([Hyperplane(dimensions=20)], Schedule({clients}, {steps})), "fedavg", seeds=1, memory=10)
"""


class Usage(NamedTuple):
    """These are the time and the peak memory of one process."""

    seconds: float
    megabytes: float


def measure(*arguments: object, **environment: str) -> Usage:
    """Run Python with these arguments in a process of its own."""
    command = [sys.executable, *map(str, arguments)]
    start = time.perf_counter()
    process = subprocess.Popen(
        command, env=os.environ | environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, resources = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return Usage(time.perf_counter() - start, resources.ru_maxrss * 1024 / 1e6)


def print_growth(name: str, small: Usage, large: Usage) -> None:
    seconds = f"{small.seconds:.1f} s to {large.seconds:.1f} s ({large.seconds / small.seconds:.1f} times)"
    memory = f"{small.megabytes:,.0f} MB to {large.megabytes:,.0f} MB ({large.megabytes / small.megabytes:.2f} times)"
    print(f"{name}: {seconds}, {memory}", flush=True)


def start_up(folder: Path) -> None:
    """Time ``--help``, and the demo with and without compiled code in the cache."""

    def time_demo() -> float:
        arguments = "-m", "driftfed", "demo", "--overwrite", "--out", folder / "demo"
        return measure(*arguments, NUMBA_CACHE_DIR=str(folder / "cache")).seconds

    cold = time_demo()
    warm = statistics.median(time_demo() for _ in range(3))
    help_seconds = min(measure("-m", "driftfed", "--help").seconds for _ in range(5))
    print(f"--help: {help_seconds:.2f} s. demo: {warm:.1f} s, and {cold - warm:.0f} s more to compile", flush=True)


def generated() -> None:
    """Measure a scenario with ten times the clients, and with ten times the steps."""

    def run(clients: int, steps: int) -> Usage:
        return measure("-c", SCENARIO.format(clients=clients, steps=steps))

    run(clients=2, steps=2)  # This fills the cache of compiled code.
    print_growth("1,000 to 10,000 clients", run(clients=1000, steps=30), run(clients=10_000, steps=30))
    print_growth("500 to 5,000 steps", run(clients=10, steps=500), run(clients=10, steps=5000))


def covertype(folder: Path, data: Path) -> None:
    """Measure a run on CoverType, and on a file that holds it ten times over."""
    rows = gzip.decompress((data / "covertype/covtype.data.gz").read_bytes())
    for copies in (1, 10):
        with (folder / f"{copies}.csv").open("wb") as file:
            file.writelines([rows] * copies)
    options = "--label", "-1", "--clients", 10, "--step", 1000, "--strategy", "fedavg", "--seeds", 1

    def run(copies: int) -> Usage:
        return measure("-m", "driftfed", "run", folder / f"{copies}.csv", *options, "--out", folder / f"run-{copies}")

    print_growth("CoverType to ten times CoverType", run(copies=1), run(copies=10))


def main() -> None:
    parts = {
        "start_up": lambda folder, data: start_up(folder),
        "generated": lambda folder, data: generated(),
        "covertype": covertype,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--data", type=Path, default=os.environ.get("DRIFTFED_DATA", "."))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in options.only:
            parts[name](Path(folder), options.data)


if __name__ == "__main__":
    main()
