"""The fifteen scenarios: the paper's Figures 4 to 8."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from driftfed._support.arrays import Floats
from driftfed.api.planning import Plan, plan
from driftfed.report.tables import TextTable
from driftfed.scenarios.impact import CLIENTS, DESIGNS, ONSET, STEPS
from driftfed.store.outcome import Outcome
from driftfed.studies.reading import Curves, accuracy, curve, curve_panels, exceeds, percent
from driftfed.studies.study import Claim, Measurement, Outcomes, Section, StudyOptions, StudyPart
from driftfed.tasks.classification.metrics import share_correct

STEP = pl.col("step")
LATE = STEP >= STEPS - 100
BEFORE = STEP.is_between(ONSET - 20, ONSET - 1)


class Course(NamedTuple):
    """A course is the global model's accuracy before the drift, at its worst, at the end and overall, by seed."""

    before: Floats
    lowest: Floats
    late: Floats
    overall: Floats

    @property
    def drop(self) -> Floats:
        return self.before - self.lowest


def _course(outcome: Outcome) -> Course:
    by_step = outcome.tables["scores"].filter(STEP >= ONSET).group_by("step").agg(accuracy=share_correct())
    # The worst step is that of the mean over seeds, so that noise does not deepen the drop.
    worst = by_step.sort("accuracy", "step")["step"][0]
    return Course(
        before=accuracy(outcome, BEFORE),
        lowest=accuracy(outcome, step=worst),
        late=accuracy(outcome, LATE),
        overall=accuracy(outcome),
    )


def _plans(options: StudyOptions) -> dict[str, Plan]:
    names = [f"impact-{number}" for number in range(1, len(DESIGNS) + 1)]
    return {name: plan(name, "fedavg", seeds=options.count_seeds(3, 20)) for name in names}


def _overview(courses: dict[int, Course], seeds: int) -> Section:
    """Tabulate every scenario's course."""
    spans = ("steps 180-199", "lowest from step 200", "last 100 steps", "all steps")
    table = TextTable(
        ["scenario", "drift", *spans],
        [[str(number), DESIGNS[number - 1].summary, *map(percent, course)] for number, course in courses.items()],
        names=2,
    )
    rows = [
        Measurement(f"impact-{number}: accuracy, {span}", None, shares.mean())
        for number, course in courses.items()
        for span, shares in zip(spans, course, strict=True)
    ]
    text = f"Ten clients train one model for {STEPS:,} steps, with one SGD update a step. Means of {seeds} seeds."
    return Section("The fifteen scenarios", text, rows=rows, tables={"Accuracy in per cent": table})


def _temporal_claims(runs: dict[int, Outcome], courses: dict[int, Course]) -> list[Claim]:
    """Judge what the paper says of scenarios 1 to 12, in which all clients drift together."""

    def drops(*numbers: int) -> str:
        noun = "scenarios" if len(numbers) > 1 else "scenario"
        return f"Drops in {noun} " + ", ".join(f"{number}: {percent(courses[number].drop)}" for number in numbers)

    def deeper(*pairs: tuple[int, int]) -> bool:
        return all(exceeds(courses[first].drop, courses[second].drop) for first, second in pairs)

    def about_ten(number: int) -> bool:
        return bool(0.05 <= courses[number].drop.mean() <= 0.15)

    def gap_between_clients(number: int) -> float:
        return float(np.ptp([accuracy(runs[number], client=str(client)).mean() for client in CLIENTS]))

    lasting_loss = max((courses[number].before - courses[number].late).mean() for number in range(4, 13))
    widest_gap = max(gap_between_clients(number) for number in range(1, 13))
    return [
        Claim("Real drift costs over 70 points.", courses[3].drop.mean() > 0.7, drops(3)),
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
            lasting_loss < 0.02,
            f"The most that is still lost in the last 100 steps of scenarios 4 to 12: {percent(lasting_loss)}",
        ),
        Claim(
            "When all clients drift together, each fares like the global model (within 1 point).",
            widest_gap < 0.01,
            f"The widest gap between two clients in scenarios 1 to 12: {percent(widest_gap, 2)}",
        ),
    ]


def _temporal(runs: dict[int, Outcome], courses: dict[int, Course]) -> Section:
    """Report on form, speed and severity, with Figures 4 to 6."""
    published = {"real drift, at least": (3, 0.7), "virtual drift, about": (1, 0.1), "prior drift, about": (2, 0.1)}
    rows = [
        Measurement(f"drop under {name}", value, courses[number].drop.mean())
        for name, (number, value) in published.items()
    ]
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
            {
                "": {
                    f"{name} (scenario {number})": curve(runs[number].tables["scores"])
                    for name, number in lines.items()
                }
            },
        )
        for figure, (feature, lines) in figures.items()
    ]
    text = "A drop is the accuracy over steps 180 to 199 less the lowest after them, in points."
    return Section("Form, speed and severity", text, _temporal_claims(runs, courses), rows, drawings=drawings)


def _group_curves(outcome: Outcome, groups: dict[str, range]) -> Curves:
    """Return the accuracy by step of each named group of clients."""
    scores = outcome.tables["scores"]
    client = pl.col("client").cast(int)
    return {name: curve(scores.filter(client.is_in(list(members)))) for name, members in groups.items()}


def _spatial_claims(runs: dict[int, Outcome], courses: dict[int, Course]) -> list[Claim]:
    """Judge what the paper says of scenarios 13 to 15, in which only some clients drift, or not at once."""

    def at_client(number: int, client: int, span: pl.Expr) -> float:
        return float(accuracy(runs[number], span, client=str(client)).mean())

    falls = [
        at_client(number, 10, STEP.eq(ONSET - 1)) - at_client(number, 10, STEP.eq(ONSET)) for number in (4, 13, 14)
    ]
    early = {client: at_client(15, client, STEP.is_between(300, 399)) for client in (2, 10)}
    later = {client: at_client(15, client, STEP.is_between(800, 899)) for client in (2, 10)}
    recovers_with_all = (courses[4].before - courses[4].late).mean() < 0.02
    stays_low_with_some = all(exceeds(courses[number].before - 0.02, courses[number].late) for number in (13, 14))
    endings = ", ".join(percent(courses[number].late) for number in (4, 13, 14))
    minority = at_client(14, 10, LATE)
    return [
        Claim(
            "A client that drifts loses accuracy, whatever the coverage.",
            min(falls) > 0.1,
            f"Client 10 falls by {', '.join(map(percent, falls))} in scenarios 4, 13 and 14",
        ),
        Claim(
            "Accuracy recovers if all clients drift, and not if only some do.",
            recovers_with_all and stays_low_with_some,
            f"The last 100 steps: {endings} with 10, 5 and 1 clients",
        ),
        Claim(
            "The global model serves the majority's concept, so its accuracy hides that of the minority.",
            minority < 0.5 < courses[14].late.mean(),
            f"Scenario 14 ends at {percent(courses[14].late)} overall, and at {percent(minority)} for client 10",
        ),
        Claim(
            "Under asynchronous drift, the clients that drift suffer first, and those that have not yet suffer later.",
            early[2] < 0.5 < early[10] and later[10] < 0.5 < later[2],
            f"Clients 2 and 10: {percent(early[2])} and {percent(early[10])} in steps 300-399, "
            f"{percent(later[2])} and {percent(later[10])} in steps 800-899",
        ),
    ]


def _spatial(runs: dict[int, Outcome], courses: dict[int, Course]) -> Section:
    """Report on coverage and synchronism, with Figures 7 and 8."""
    everyone = {"global": CLIENTS}
    coverage = {
        "all clients (scenario 4)": _group_curves(runs[4], everyone),
        "half (scenario 13)": _group_curves(
            runs[13], everyone | {"clients 1-5": CLIENTS[:5], "clients 6-10": CLIENTS[5:]}
        ),
        "one (scenario 14)": _group_curves(runs[14], everyone | {"clients 1-9": CLIENTS[:9], "client 10": CLIENTS[9:]}),
    }
    halves = {
        heading: _group_curves(runs[15], everyone | {f"client {client}": range(client, client + 1) for client in half})
        for heading, half in (("clients 1 to 5", CLIENTS[:5]), ("clients 6 to 10", CLIENTS[5:]))
    }
    caption = "The global model's accuracy on all clients' next cells, and on those of some."
    drawings = [
        curve_panels("figure-7", "Figure 7: coverage", caption, coverage),
        curve_panels(
            "figure-8", "Figure 8: synchronism", "Client k drifts at step 100 (k - 1), and client 1 never.", halves
        ),
    ]
    claims = _spatial_claims(runs, courses)
    return Section("Coverage and synchronism", "The line turns by 180 degrees, abruptly.", claims, drawings=drawings)


def _findings(outcomes: Outcomes, _: StudyOptions) -> Iterator[Section]:
    runs = dict(enumerate(outcomes.values(), start=1))
    courses = {number: _course(outcome) for number, outcome in runs.items()}
    yield _overview(courses, len(runs[1].manifest.seeds))
    yield _temporal(runs, courses)
    yield _spatial(runs, courses)


PART = StudyPart(_plans, _findings)
