"""What the weightings score, beside the paper's figures."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import PercentFormatter

from driftfed._support.arrays import Floats
from driftfed.errors import counted
from driftfed.report.curves import plot_line
from driftfed.report.drawing import Drawing, new_figure
from driftfed.report.tables import TextTable
from driftfed.store.outcome import Outcome
from driftfed.strategies.parts.bound import best_weights
from driftfed.studies.cifar import ABOUT_FEATURES
from driftfed.studies.reading import accuracy, beside, exceeds, interval, last_notes
from driftfed.studies.stream_weights.plans import CIFAR_CLIENTS, RIVALS, SHARES, SWEEP, learning_rates
from driftfed.studies.study import Claim, Measurement, Outcomes, Section, StudyOptions

_BEST = "best of the sweep"
_COLUMNS = (*RIVALS, "optimised", _BEST)
_LABELS = tuple(dict.fromkeys([*RIVALS, "optimised", *SWEEP.values()]))
_NOTES = ("historical_share", "effective_samples", "noise", "ratio")


class PublishedWeighting(NamedTuple):
    """The paper gives the bound's ratio, the historical weight that follows, and per cents for the `_COLUMNS`."""

    ratio: float
    weight: float
    accuracies: tuple[float, ...]


# Each data set has an entry for each of the shares.
PUBLISHED = {
    "synthetic": (
        PublishedWeighting(0.094, 0.06, (82.4, 68.1, 82.7, 82.7, 82.9)),
        PublishedWeighting(0.092, 0.2, (84.7, 77.3, 85.5, 85.5, 85.5)),
        PublishedWeighting(0.085, 0.5, (84.2, 84.8, 86.5, 86.5, 86.5)),
    ),
    "cifar10": (
        PublishedWeighting(0.15, 0.12, (59.5, 48.2, 60.7, 61, 63.7)),
        PublishedWeighting(0.15, 0.45, (59.6, 59.8, 61.5, 66.9, 67.7)),
        PublishedWeighting(0.15, 0.95, (52.1, 64.1, 65.1, 68.7, 69.4)),
    ),
    "cifar100": (
        PublishedWeighting(0.284, 0.08, (23.5, 13.5, 24.4, 25.2, 27.8)),
        PublishedWeighting(0.284, 0.32, (22.4, 22.6, 25.3, 28.5, 31.5)),
        PublishedWeighting(0.284, 0.69, (17.5, 29.4, 29.7, 34.4, 34.4)),
    ),
}

# This maps a historical share and a weighting's label to its accuracy and its notes, each for every seed.
Measures = dict[tuple[float, str], dict[str, Floats]]


def _measure_at_best_rate(by_rate: list[Outcome], label: str) -> dict[str, Floats]:
    """Return a weighting's test accuracy and notes, at the learning rate that does best on the validation step."""
    test_step = by_rate[0].manifest.stream.steps - 1
    best = max(by_rate, key=lambda outcome: accuracy(outcome, strategy=label, step=test_step - 1).mean())
    notes_by_seed = last_notes(best, label)
    measures = {key: np.array([notes[key] or 0 for notes in notes_by_seed]) for key in _NOTES}
    return measures | {"accuracy": accuracy(best, strategy=label, step=test_step)}


def _draw_trade_off(name: str, measures: Measures) -> Drawing:
    """Draw accuracy and the two terms of the bound against the weight of the historical samples."""
    figure = new_figure(3.1)
    titles = {"accuracy": "test accuracy", "effective_samples": "effective samples", "noise": "gradient variance"}
    for axes, (measure, title) in zip(figure.subplots(1, 3), titles.items(), strict=True):
        for position, share in enumerate(SHARES):
            points = {
                label: (measures[share, label]["historical_share"].mean(), measures[share, label][measure].mean())
                for label in _LABELS
            }
            weights, heights = np.array(sorted(points.values())).T
            line = plot_line(axes, weights, heights, position)
            axes.plot(*points["optimised"], "*", ms=11, color=line.get_color())
            line.set_label(f"{share:.0%} historical data" if measure == "accuracy" else "")
        axes.set(title=title, xlabel="weight of the historical samples")
    figure.axes[0].yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper left", ncols=3)
    caption = "A star is the bound's minimiser. The variance is the fresh samples' part, in units of one sample's."
    return Drawing(f"trade-off-{name}", "The trade-off", caption, figure)


def _scores(measures: Measures, share: float) -> dict[str, Floats]:
    """Return the accuracy for each of the `_COLUMNS`."""
    scores = {label: measures[share, label]["accuracy"] for label in (*RIVALS, "optimised")}
    scores[_BEST] = max((measures[share, label]["accuracy"] for label in SWEEP.values()), key=np.mean)
    return scores


def _leads(scores: dict[str, Floats]) -> dict[str, str]:
    """Write the lead of the optimised weights over each other column."""
    return {label: interval(scores["optimised"] - scores[label], signed=True) for label in (*RIVALS, _BEST)}


def _optimised_is_best(name: str, share: float, scores: dict[str, Floats]) -> Claim:
    return Claim(
        f"On {name} with {share:.0%} historical data, the optimised weights beat the other three.",
        all(exceeds(scores["optimised"], scores[label]) for label in RIVALS),
        "They lead by " + ", ".join(f"{lead} ({label})" for label, lead in _leads(scores).items()),
    )


def _peak_is_inside(name: str, measures: Measures) -> Claim:
    def peak(share: float) -> float:
        return max(SWEEP, key=lambda weight: measures[share, SWEEP[weight]]["accuracy"].mean())

    peaks = [peak(share) for share in SHARES]
    return Claim(
        f"On {name}, the best weighting lies between using only fresh and only historical samples.",
        all(0 < weight < 1 for weight in peaks),
        f"The sweep peaks at historical weights of {', '.join(map(str, peaks))}",
    )


def _check_solver(name: str) -> tuple[list[Measurement], Claim]:
    """Minimise the bound at the published ratio, and compare the historical weight with the published one."""
    is_fresh = np.arange(2 * CIFAR_CLIENTS) >= CIFAR_CLIENTS
    rows = []
    misses = []
    for share, published in zip(SHARES, PUBLISHED[name], strict=True):
        weights = best_weights(np.where(is_fresh, 1 - share, share), is_fresh, published.ratio)
        solved = weights[~is_fresh].sum()
        title = f"{name}, {share:.0%} historical: weight at the published ratio"
        rows.append(Measurement(title, published.weight, solved))
        misses.append(abs(solved - published.weight))
    text = f"Given the published ratio for {name}, the solver finds the published weights to within 0.01."
    return rows, Claim(text, max(misses) <= 0.01, ", ".join(map(beside, rows)))


def _beside_published(name: str, measures: Measures) -> tuple[TextTable, list[Measurement]]:
    """Return a table of ``measured (published)``, and the accuracies in it."""
    rows = []
    cells = []
    for share, published in zip(SHARES, PUBLISHED[name], strict=True):
        scores = _scores(measures, share)
        accuracies = [
            Measurement(f"{name}, {share:.0%} historical: {label}", round(theirs / 100, 3), scores[label].mean())
            for label, theirs in zip(_COLUMNS, published.accuracies, strict=True)
        ]
        optimised = measures[share, "optimised"]
        ratio = f"{optimised['ratio'].mean():.2f} ({published.ratio:.2f})"
        weight = f"{optimised['historical_share'].mean():.2f} ({published.weight:.2f})"
        rows += accuracies
        cells.append([f"{share:.0%}", ratio, weight, *map(beside, accuracies)])
    return TextTable(["historical data", "ratio", "weight", *_COLUMNS], cells), rows


def sections(name: str, outcomes: Outcomes, options: StudyOptions) -> Iterator[Section]:
    """Yield the section on one data set."""
    measures: Measures = {}
    for share in SHARES:
        by_rate = [outcomes[f"{name}-{share}-{lr}"] for lr in learning_rates(name, options)]
        for label in _LABELS:
            measures[share, label] = _measure_at_best_rate(by_rate, label)

    table, rows = _beside_published(name, measures)
    leads = [[f"{share:.0%}", *_leads(_scores(measures, share)).values()] for share in SHARES]
    claims = [_optimised_is_best(name, share, _scores(measures, share)) for share in SHARES]
    claims.append(_peak_is_inside(name, measures))
    if name != "synthetic":
        solved, solver_claim = _check_solver(name)
        rows += solved
        claims.append(solver_claim)

    manifest = list(outcomes.values())[-1].manifest
    on_features = "" if name == "synthetic" or options.full else f" on {ABOUT_FEATURES}"
    yield Section(
        name,
        f"{counted(len(manifest.seeds), 'seed')} of the model {manifest.model}{on_features}, "
        f"with {manifest.stream.rows:,} samples in all. "
        "Each weighting has the rate that does best on the validation samples. Accuracy is in per cent.",
        claims,
        rows,
        {
            f"{name}: measured (published)": table,
            f"{name}: the lead of the optimised weights": TextTable(["historical data", *RIVALS, _BEST], leads),
        },
        [_draw_trade_off(name, measures)],
    )
