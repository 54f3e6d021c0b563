"""What would take the machine down is refused first, by its cause."""

import gzip
import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from support import SITE_FLAGS, site_table

from driftfed import InputError
from driftfed._support import limits

FLAGS = "--label fault --client site --time date"

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells what is in use")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (f"t.csv {FLAGS} --step 1s", "Choose a longer --step"),
        (f"t.csv {FLAGS} --step 1mo --model mlp:100000,100000", "Shrink --model"),
        ("t.csv --label fault --step 100 --clients 10000000", "clients"),
        ("sea-2 --seeds 1000000000", "--seeds"),
        ("sea-2 --seeds 1 --strategy fedavg --local-steps 2000000000", "--local-steps"),
        ("sea-2 --seeds 1 --strategy fedavg --rounds 2000000000", "--rounds"),
        ("huge.toml", "20,000,000,000 cells"),
        ("impact-1 --seeds 10000 " + " ".join(f"--strategy window:steps={n}" for n in range(1, 99)), "The scores"),
        ("long.toml", "larger than the 10 MB"),
    ],
)
def test_a_mistyped_size_is_refused_before_it_is_allocated(cli, tmp_path, arguments, cause):
    site_table().write_csv("t.csv")
    (tmp_path / "huge.toml").write_text('[scenario]\nclients = 20000\nsteps = 1000000\nconcept = { kind = "sea" }\n')
    (tmp_path / "long.toml").write_text("#" * 10_000_001)
    tracemalloc.start()
    answer, (_, peak) = cli("run", arguments), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (answer.status, cause in answer.err) == (2, True), answer.err
    assert peak < 500e6


def test_a_packed_file_that_unpacks_beyond_the_machine_is_refused(cli, tmp_path, monkeypatch):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 10**6))
    monkeypatch.setattr(limits, "machine_bytes", lambda: 10**6)
    assert "Reading t.csv.gz would take" in cli("run t.csv.gz", SITE_FLAGS).err


@linux_only
def test_memory_that_is_in_use_does_not_count_as_free(monkeypatch):
    monkeypatch.setattr(limits, "machine_bytes", lambda: 10**12)
    size = limits.free_bytes() - 50 * 10**6
    limits.check_fits(size, "It", "Shrink it.")
    in_use = np.ones(100 * 10**6, np.uint8)
    with pytest.raises(InputError, match="It would take"):
        limits.check_fits(size, "It", "Shrink it.")
    del in_use


@linux_only
def test_a_model_beyond_the_limit_on_the_address_space_is_refused(tmp_path):
    # The optimisers take 4.0 GB, which is under the limit but over what the libraries leave of it.
    command = 'ulimit -v 4200000 && exec "$0" -m driftfed run sea-2 --seeds 1 --strategy fedavg --model mlp:4700,4700'
    threads = dict.fromkeys(("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1")
    done = subprocess.run(
        ["sh", "-c", command, sys.executable], cwd=tmp_path, env=os.environ | threads, capture_output=True, text=True
    )
    assert done.returncode == 2, done.stderr
    assert "optimisers would take 4.0 GB" in done.stderr
    assert "Traceback" not in done.stderr


def test_an_allocation_that_fails_gives_one_plain_message(cli, monkeypatch):
    monkeypatch.setattr("driftfed.strategies.FedAvg.init", lambda *_: np.empty(2**60, np.uint8))
    answer = cli("run sea-2 --seeds 1 --strategy fedavg --json")
    assert (answer.status, answer.out, answer.err.count("Error: ")) == (2, "", 1)
    assert "ran out of memory" in answer.err
