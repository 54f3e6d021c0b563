"""The fifteen scenarios: the paper's Figures 4 to 8."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from driftfed._support.arrays import Floats
from driftfed.api.planning import Plan, plan
from driftfed.report.curves import curve
from driftfed.report.tables import TextTable
from driftfed.scenarios.impact import CLIENTS, DESIGNS, ONSET, STEPS
from driftfed.store.outcome import Outcome
from driftfed.studies.reading import Curves, accuracy, curve_panels, exceeds, percent
from driftfed.studies.study import Claim, Options, Outcomes, Part, Row, Section
from driftfed.tasks.classification.metrics import share_correct

STEP = pl.col("step")
LATE = STEP >= STEPS - 100


class Course(NamedTuple):
    """How the global model's accuracy went in one scenario, for each seed."""

    before: Floats
    lowest: Floats
    late: Floats
    overall: Floats

    @property
    def drop(self) -> Floats:
        return self.before - self.lowest


def _course(outcome: Outcome) -> Course:
    by_step = outcome.tables["scores"].filter(STEP >= ONSET).group_by("step").agg(accuracy=share_correct())
    worst = by_step.sort("accuracy", "step")["step"][0]  # that of the mean curve, so that noise does not deepen it
    spans = (STEP.is_between(ONSET - 20, ONSET - 1), STEP.eq(worst), LATE, STEP >= 0)
    return Course(*(accuracy(outcome, span) for span in spans))


def _plans(options: Options) -> dict[str, Plan]:
    names = [f"impact-{number}" for number in range(1, len(DESIGNS) + 1)]
    return {name: plan(name, "fedavg", seeds=options.count_seeds(3, 20)) for name in names}


def _overview(courses: dict[int, Course], seeds: int) -> Section:
    spans = ("steps 180-199", "lowest from step 200", "last 100 steps", "all steps")
    table = TextTable(
        ["scenario", "drift", *spans],
        [[str(n), DESIGNS[n - 1].summary, *map(percent, course)] for n, course in courses.items()],
        names=2,
    )
    rows = [
        Row(f"impact-{n}: accuracy, {span}", None, shares.mean())
        for n, course in courses.items()
        for span, shares in zip(spans, course, strict=True)
    ]
    text = f"Ten clients train one model for {STEPS:,} steps, with one SGD update a step. Means of {seeds} seeds."
    return Section("The fifteen scenarios", text, rows=rows, tables={"Accuracy in per cent": table})


def _temporal(runs: dict[int, Outcome], c: dict[int, Course]) -> Section:
    def drops(*numbers: int) -> str:
        return f"Drops in scenario{'s' * (len(numbers) > 1)} " + ", ".join(
            f"{n}: {percent(c[n].drop)}" for n in numbers
        )

    def deeper(*pairs: tuple[int, int]) -> bool:
        return all(exceeds(c[first].drop, c[second].drop) for first, second in pairs)

    def about_ten(number: int) -> bool:
        return bool(0.05 <= c[number].drop.mean() <= 0.15)

    lasting = max((c[n].before - c[n].late).mean() for n in range(4, 13))
    apart = max(np.ptp([accuracy(runs[n], client=str(k)).mean() for k in CLIENTS]) for n in range(1, 13))
    claims = [
        Claim("Real drift costs over 70 points.", c[3].drop.mean() > 0.7, drops(3)),
        Claim("Virtual drift costs about 10 points (5 to 15).", about_ten(1), drops(1)),
        Claim("Prior drift costs about 10 points (5 to 15).", about_ten(2), drops(2)),
        Claim("Real drift costs more than the other two forms.", deeper((3, 1), (3, 2)), drops(1, 2, 3)),
        Claim(
            "Abrupt drift costs more than gradual drift.", deeper((4, 5), (7, 8), (10, 11)), drops(4, 5, 7, 8, 10, 11)
        ),
        Claim(
            "Abrupt drift costs more than incremental drift.",
            deeper((4, 6), (7, 9), (10, 12)),
            drops(4, 6, 7, 9, 10, 12),
        ),
        Claim("The more severe the drift, the more it costs.", deeper((4, 7), (7, 10)), drops(4, 7, 10)),
        Claim(
            "At any speed and severity, accuracy recovers (to within 2 points).",
            lasting < 0.02,
            f"The most that is still lost in the last 100 steps of scenarios 4 to 12: {percent(lasting)}",
        ),
        Claim(
            "When all clients drift together, each fares like the global model (within 1 point).",
            apart < 0.01,
            f"The widest gap between two clients in scenarios 1 to 12: {percent(apart, 2)}",
        ),
    ]
    published = {"real drift, at least": (3, 0.7), "virtual drift, about": (1, 0.1), "prior drift, about": (2, 0.1)}
    rows = [Row(f"drop under {name}", value, c[n].drop.mean()) for name, (n, value) in published.items()]
    figures = {
        4: ("form", {"virtual": 1, "prior": 2, "real": 3}),
        5: ("speed", {"abrupt": 4, "gradual": 5, "incremental": 6}),
        6: ("severity", {"high": 4, "medium": 7, "low": 10}),
    }
    drawings = [
        curve_panels(
            f"figure-{figure}",
            f"Figure {figure}: {feature}",
            "The global model's accuracy on each next step.",
            {"": {f"{name} (scenario {n})": curve(runs[n].tables["scores"]) for name, n in lines.items()}},
        )
        for figure, (feature, lines) in figures.items()
    ]
    text = "A drop is the accuracy over steps 180 to 199 less the lowest after them, in points."
    return Section("Form, speed and severity", text, claims, rows, drawings=drawings)


def _groups(outcome: Outcome, groups: dict[str, range]) -> Curves:
    scores = outcome.tables["scores"]
    return {name: curve(scores.filter(pl.col("client").cast(int).is_in(list(own)))) for name, own in groups.items()}


def _spatial(runs: dict[int, Outcome], c: dict[int, Course]) -> Section:
    def of(number: int, client: int, span: pl.Expr) -> float:
        return float(accuracy(runs[number], span, client=str(client)).mean())

    falls = [of(n, 10, STEP.eq(ONSET - 1)) - of(n, 10, STEP.eq(ONSET)) for n in (4, 13, 14)]
    early, later = STEP.is_between(300, 399), STEP.is_between(800, 899)
    shift = [of(15, client, span) for span in (early, later) for client in (2, 10)]
    claims = [
        Claim(
            "A client that drifts loses accuracy, whatever the coverage.",
            min(falls) > 0.1,
            f"Client 10 falls by {', '.join(map(percent, falls))} in scenarios 4, 13 and 14",
        ),
        Claim(
            "Accuracy recovers if all clients drift, and not if only some do.",
            (c[4].before - c[4].late).mean() < 0.02 and all(exceeds(c[n].before - 0.02, c[n].late) for n in (13, 14)),
            f"The last 100 steps: {', '.join(percent(c[n].late) for n in (4, 13, 14))} with 10, 5 and 1 clients",
        ),
        Claim(
            "The global model serves the majority's concept, so its accuracy hides that of the minority.",
            of(14, 10, LATE) < 0.5 < c[14].late.mean(),
            f"Scenario 14 ends at {percent(c[14].late)} overall, and at {percent(of(14, 10, LATE))} for client 10",
        ),
        Claim(
            "Under asynchronous drift, the clients that drift suffer first, and those that have not yet suffer later.",
            shift[0] < 0.5 < shift[1] and shift[3] < 0.5 < shift[2],
            "Clients 2 and 10: {} and {} in steps 300-399, {} and {} in steps 800-899".format(*map(percent, shift)),
        ),
    ]
    everyone = {"global": CLIENTS}
    coverage = {
        "all clients (scenario 4)": _groups(runs[4], everyone),
        "half (scenario 13)": _groups(runs[13], everyone | {"clients 1-5": CLIENTS[:5], "clients 6-10": CLIENTS[5:]}),
        "one (scenario 14)": _groups(runs[14], everyone | {"clients 1-9": CLIENTS[:9], "client 10": CLIENTS[9:]}),
    }
    halves = {
        heading: _groups(runs[15], everyone | {f"client {k}": range(k, k + 1) for k in half})
        for heading, half in (("clients 1 to 5", CLIENTS[:5]), ("clients 6 to 10", CLIENTS[5:]))
    }
    caption = "The global model's accuracy on all clients' next cells, and on those of some."
    drawings = [
        curve_panels("figure-7", "Figure 7: coverage", caption, coverage),
        curve_panels(
            "figure-8", "Figure 8: synchronism", "Client k drifts at step 100 (k - 1), and client 1 never.", halves
        ),
    ]
    return Section("Coverage and synchronism", "The line turns by 180 degrees, abruptly.", claims, drawings=drawings)


def _findings(outcomes: Outcomes, _: Options) -> Iterator[Section]:
    runs = dict(enumerate(outcomes.values(), start=1))
    courses = {number: _course(outcome) for number, outcome in runs.items()}
    yield _overview(courses, len(runs[1].manifest.seeds))
    yield _temporal(runs, courses)
    yield _spatial(runs, courses)


PART = Part(_plans, _findings)
