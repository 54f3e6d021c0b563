"""How time and memory grow with the clients and the steps of a scenario."""

import os
import subprocess
import sys
import time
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


def main() -> None:
    """Measure a scenario with ten times the clients, and with ten times the steps."""

    def run(clients: int, steps: int) -> Usage:
        return measure("-c", SCENARIO.format(clients=clients, steps=steps))

    run(clients=2, steps=2)  # This fills the cache of compiled code.
    print_growth("1,000 to 10,000 clients", run(clients=1000, steps=30), run(clients=10_000, steps=30))
    print_growth("500 to 5,000 steps", run(clients=10, steps=500), run(clients=10, steps=5000))


if __name__ == "__main__":
    main()
