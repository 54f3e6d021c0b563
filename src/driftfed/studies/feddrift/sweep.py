"""How much FedDrift's threshold matters."""

from collections.abc import Iterator

import numpy as np

from driftfed._support.arrays import Floats
from driftfed.api.planning import Plan, plan
from driftfed.report.tables import TextTable
from driftfed.store.outcome import Outcome
from driftfed.studies.feddrift.table import SCENARIOS, STABLE
from driftfed.studies.reading import curve_panels, percent, values
from driftfed.studies.study import Claim, Measurement, Outcomes, Section, Settings, StudyOptions, StudyPart

DELTAS = [step / 50 for step in range(1, 11)]
STRATEGIES = ("feddrift", "feddrift-eager")


def _plans(options: StudyOptions) -> dict[str, Plan]:
    grid = [f"{name}:delta={delta}" for name in STRATEGIES for delta in DELTAS]
    settings: Settings = {"seeds": options.count_seeds(1, 3, 5), "rounds": options.size(10, 100)}
    return {f"sweep-{name}": plan(name, grid, **settings) for name in SCENARIOS}


def _by_delta(outcome: Outcome, strategy: str) -> Floats:
    """Return a strategy's mean accuracy at each of the `DELTAS`."""
    return np.array([values(outcome, f"{strategy}:delta={delta}", STABLE).mean() for delta in DELTAS])


def _findings(outcomes: Outcomes, _: StudyOptions) -> Iterator[Section]:
    runs = dict(zip(SCENARIOS, outcomes.values(), strict=True))
    feddrift = {name: _by_delta(outcome, "feddrift") for name, outcome in runs.items()}
    worst_regret = np.max([accuracies.max() - accuracies for accuracies in feddrift.values()], axis=0)
    claim = Claim(
        "Some one threshold is within a point of FedDrift's best on all four scenarios.",
        worst_regret.min() < 0.01,
        f"The nearest is {DELTAS[worst_regret.argmin()]}, at most {percent(worst_regret.min())} behind",
    )
    rows = [
        Measurement(f"{name}: FedDrift at its best threshold", None, accuracies.max())
        for name, accuracies in feddrift.items()
    ]
    cells = [[name, *map(percent, accuracies)] for name, accuracies in feddrift.items()]
    panels = {
        name: {strategy: (np.array(DELTAS), _by_delta(outcome, strategy)) for strategy in STRATEGIES}
        for name, outcome in runs.items()
    }
    yield Section(
        "The threshold",
        "A low threshold splits on noise, which merging repairs. One above the drift's own size never splits.",
        [claim],
        rows,
        {"FedDrift by threshold": TextTable(["delta", *map(str, DELTAS)], cells)},
        [curve_panels("sweep", "The threshold sweep", "Without the cells of drift.", panels, "delta", share_y=False)],
    )


PART = StudyPart(_plans, _findings)
