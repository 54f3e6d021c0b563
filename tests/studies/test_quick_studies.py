"""One part of each remaining study, end to end."""

from pathlib import Path

import numpy as np
import pytest
from support import LONG

from driftfed.scenarios import Scenario
from driftfed.studies.label_swap import pair_agreement, true_groups


def test_shift_on_the_turning_line(cli):
    answer = cli("reproduce shift --quick --seeds 1 --only tabular --json").json
    assert [claim["holds"] for claim in answer["claims"][:2]] == [True, True]


def test_stream_weights_on_the_synthetic_set(cli):
    rows = {
        r["name"]: r["measured"] for r in cli("reproduce stream-weights --quick --only synthetic --json").json["rows"]
    }
    assert rows["synthetic, 5% historical: uniform"] > rows["synthetic, 5% historical: historical"] + 0.05


@LONG
def test_label_skew_on_mnist(cli, data):
    rows = {
        r["name"]: r["measured"] for r in cli("reproduce label-skew --quick --seeds 1 --only mnist --json").json["rows"]
    }
    assert rows["mnist, 80% dropped: gmcfl-personalised"] > rows["mnist, 80% dropped: fedavg"] + 0.05
    assert Path("runs/label-skew-quick/figures/clusters-mnist.pdf").exists()


@pytest.mark.usefixtures("data", "blank_figures")
def test_label_swap_checks_the_groups_against_the_swapped_digits(cli):
    true = true_groups(Scenario.named("swap-incremental"))
    assert true[11, [0, 3, 6], 1:7].tolist() == [[2, 1, 3, 4, 5, 6], [1, 2, 4, 3, 5, 6], [1, 2, 3, 4, 5, 6]]
    assert pair_agreement(np.zeros_like(true), true)[11, 1] == (15 + 91) / 190  # 6 of the 20 clients have swapped.
    rows = {
        row["name"]: row["measured"] for row in cli("reproduce label-swap --quick --only sudden --json").json["rows"]
    }
    assert rows["sudden: pairs right where a class has two meanings"] > 0.7
