"""What would take the machine down is refused first, by its cause."""

import gzip
import tracemalloc

import pytest
from support import SITE_FLAGS, site_table

from driftfed._support import limits

FLAGS = "--label fault --client site --time date"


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
