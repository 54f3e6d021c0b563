"""How much FedDrift's threshold matters."""

from collections.abc import Iterator

import numpy as np

from driftfed.api.planning import Plan, plan
from driftfed.report.tables import TextTable
from driftfed.studies.feddrift.table import SCENARIOS, STABLE
from driftfed.studies.reading import curve_panels, percent, values
from driftfed.studies.study import Claim, Options, Outcomes, Part, Row, Section, Settings

DELTAS = [step / 50 for step in range(1, 11)]
STRATEGIES = ("feddrift", "feddrift-eager")


def _plans(options: Options) -> dict[str, Plan]:
    grid = [f"{name}:delta={delta}" for name in STRATEGIES for delta in DELTAS]
    settings: Settings = {"seeds": options.count_seeds(1, 3, 5), "rounds": options.size(10, 100)}
    return {f"sweep-{name}": plan(name, grid, **settings) for name in SCENARIOS}


def _findings(outcomes: Outcomes, _: Options) -> Iterator[Section]:
    means = {
        name: {s: np.array([values(outcome, f"{s}:delta={d}", STABLE).mean() for d in DELTAS]) for s in STRATEGIES}
        for name, outcome in zip(SCENARIOS, outcomes.values(), strict=True)
    }
    own = np.array([curves["feddrift"] for curves in means.values()])
    regret = (own.max(axis=1, keepdims=True) - own).max(axis=0)
    claim = Claim(
        "Some one threshold is within a point of FedDrift's best on all four scenarios.",
        regret.min() < 0.01,
        f"The nearest is {DELTAS[regret.argmin()]}, at most {percent(regret.min())} behind",
    )
    panels = {name: {s: (np.array(DELTAS), curve) for s, curve in curves.items()} for name, curves in means.items()}
    cells = [[name, *map(percent, row)] for name, row in zip(SCENARIOS, own, strict=True)]
    yield Section(
        "The threshold",
        "A low threshold splits on noise, which merging repairs. One above the drift's own size never splits.",
        [claim],
        [
            Row(f"{name}: FedDrift at its best threshold", None, row.max())
            for name, row in zip(SCENARIOS, own, strict=True)
        ],
        {"FedDrift by threshold": TextTable(["delta", *map(str, DELTAS)], cells)},
        [curve_panels("sweep", "The threshold sweep", "Without the cells of drift.", panels, "delta", share_y=False)],
    )


PART = Part(_plans, _findings)
