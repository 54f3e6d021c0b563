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

SCENARIO = """
from driftfed import compare
from driftfed.scenarios import Hyperplane, Scenario, Schedule
compare(Scenario([Hyperplane(dimensions=20)], Schedule({clients}, {steps})), "fedavg", seeds=1, memory=10)
"""


def measured(*arguments: object, **environment: str) -> tuple[float, float]:
    """The seconds and the peak megabytes of one Python process."""
    start, quiet = time.perf_counter(), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, *map(str, arguments)], env=os.environ | environment, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def tenfold(name: str, small: list[object], large: list[object]) -> None:
    (time1, size1), (time10, size10) = measured(*small), measured(*large)
    growth = f"{time1:.1f} s to {time10:.1f} s ({time10 / time1:.1f} times)"
    print(f"{name}: {growth}, {size1:,.0f} MB to {size10:,.0f} MB ({size10 / size1:.2f} times)", flush=True)


def start_up(folder: Path, _: Path) -> None:
    demo = "-m", "driftfed", "demo", "--overwrite", "--out", folder / "demo"
    cold, *later = (measured(*demo, NUMBA_CACHE_DIR=str(folder / "cache"))[0] for _ in range(4))
    warm = statistics.median(later)
    helping = min(measured("-m", "driftfed", "--help")[0] for _ in range(5))
    print(f"--help: {helping:.2f} s. demo: {warm:.1f} s, and {cold - warm:.0f} s more to compile", flush=True)


def generated(*_: Path) -> None:
    measured("-c", SCENARIO.format(clients=2, steps=2))
    tenfold("1,000 to 10,000 clients", *(["-c", SCENARIO.format(clients=n, steps=30)] for n in (1000, 10_000)))
    tenfold("500 to 5,000 steps", *(["-c", SCENARIO.format(clients=10, steps=n)] for n in (500, 5000)))


def covertype(folder: Path, data: Path) -> None:
    rows = gzip.decompress((data / "covertype/covtype.data.gz").read_bytes())
    for copies in (1, 10):
        with (folder / f"{copies}.csv").open("wb") as file:
            file.writelines([rows] * copies)
    options = "--label", "-1", "--clients", 10, "--step", 1000, "--strategy", "fedavg", "--seeds", 1
    runs = (["-m", "driftfed", "run", folder / f"{n}.csv", *options, "--out", folder / f"run-{n}"] for n in (1, 10))
    tenfold("CoverType to ten times CoverType", *runs)


def main() -> None:
    parts = {part.__name__: part for part in (start_up, generated, covertype)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--data", type=Path, default=os.environ.get("DRIFTFED_DATA", "."))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in options.only:
            parts[name](Path(folder), options.data)


if __name__ == "__main__":
    main()
