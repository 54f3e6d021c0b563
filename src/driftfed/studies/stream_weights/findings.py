"""What the weightings score, beside the paper's figures."""

from collections.abc import Iterator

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
from driftfed.studies.reading import accuracy, beside, exceeds, first_of, interval, labels_of, last_notes
from driftfed.studies.stream_weights.designs import PartDesign, design_of
from driftfed.studies.stream_weights.plans import (
    AT_PUBLISHED_RATIO,
    CIFAR_CLIENTS,
    OPTIMISED,
    RIVALS,
    SWEEP,
    folder_name,
)
from driftfed.studies.stream_weights.published import PUBLISHED
from driftfed.studies.study import Claim, Measurement, Outcomes, Section, StudyOptions

_BEST = "best of the sweep"
_NOTES = ("historical_share", "effective_samples", "noise", "ratio")
_RATIOS = {"optimised": "the estimated ratio", AT_PUBLISHED_RATIO: "the published ratio"}

Weightings = dict[str, dict[str, Floats]]  # This maps a label to its accuracy and its notes, each for every seed.
Measures = dict[float, Weightings]  # There is an entry for each historical share.


def _measure_at_best_rate(by_rate: list[Outcome], label: str) -> dict[str, Floats]:
    """Return a weighting's test accuracy and notes, at the learning rate that does best on the validation samples."""
    tried = [outcome for outcome in by_rate if label in labels_of(outcome)]
    best = max(tried, key=lambda outcome: accuracy(outcome, strategy=label, client="validation").mean())
    notes_by_seed = last_notes(best, label)
    measures = {key: np.array([notes[key] or 0 for notes in notes_by_seed]) for key in _NOTES}
    return measures | {"accuracy": accuracy(best, strategy=label, client="test")}


def _draw_trade_off(name: str, measures: Measures) -> Drawing:
    """Draw accuracy and the two terms of the bound against the weight of the historical samples."""
    figure = new_figure(3.1)
    titles = {"accuracy": "test accuracy", "effective_samples": "effective samples", "noise": "gradient variance"}
    for axes, (measure, title) in zip(figure.subplots(1, 3), titles.items(), strict=True):
        for position, (share, weightings) in enumerate(measures.items()):
            points = {
                label: (measured["historical_share"].mean(), measured[measure].mean())
                for label, measured in weightings.items()
            }
            weights, heights = np.array(sorted(points.values())).T
            line = plot_line(axes, weights, heights, position)
            axes.plot(*points["optimised"], "*", ms=11, color=line.get_color())
            line.set_label(f"{share:.0%} historical data" if measure == "accuracy" else "")
        axes.set(title=title, xlabel="weight of the historical samples")
    figure.axes[0].yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper left", ncols=3)
    caption = (
        "A star is the bound's minimiser at the estimated ratio. "
        "The variance is the fresh samples' part, in units of one sample's."
    )
    return Drawing(f"trade-off-{name}", "The trade-off", caption, figure)


def _scores(weightings: Weightings) -> dict[str, Floats]:
    """Return the accuracy of the rivals, of the optimised weights and, if there is a sweep, of its best point."""
    scores = {label: weightings[label]["accuracy"] for label in (*RIVALS, *OPTIMISED)}
    if all(label in weightings for label in SWEEP.values()):
        scores[_BEST] = max((weightings[label]["accuracy"] for label in SWEEP.values()), key=np.mean)
    return scores


def _leads(scores: dict[str, Floats], leader: str) -> dict[str, str]:
    """Write the lead of one of the `OPTIMISED` over the rivals and the sweep's best point."""
    return {label: interval(scores[leader] - scores[label], signed=True) for label in scores if label not in OPTIMISED}


def _claims_of_leads(name: str, share: float, scores: dict[str, Floats]) -> Iterator[Claim]:
    """Yield, for each ratio, the claim that its weights beat Uniform, and the claim that they beat all rivals."""
    for leader, ratio in _RATIOS.items():
        leads = _leads(scores, leader)
        subject = f"On {name} with {share:.0%} historical data, the weights for {ratio}"
        yield Claim(
            f"{subject} beat Uniform.", exceeds(scores[leader], scores["uniform"]), f"They lead by {leads['uniform']}"
        )
        yield Claim(
            f"{subject} beat both Fresh and Historical.",
            exceeds(scores[leader], scores["fresh"]) and exceeds(scores[leader], scores["historical"]),
            f"They lead by {leads['fresh']} and {leads['historical']}",
        )


def _peak_is_inside(name: str, measures: Measures) -> Claim:
    def peak(weightings: Weightings) -> float:
        return max(SWEEP, key=lambda weight: weightings[SWEEP[weight]]["accuracy"].mean())

    peaks = [peak(weightings) for weightings in measures.values()]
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
    for share, published in PUBLISHED[name].items():
        weights = best_weights(np.where(is_fresh, 1 - share, share), is_fresh, published.ratio)
        solved = weights[~is_fresh].sum()
        title = f"{name}, {share:.0%} historical: weight at the published ratio"
        rows.append(Measurement(title, published.weight, solved))
        misses.append(abs(solved - published.weight))
    text = f"Given the published ratio for {name}, the solver finds the published weights to within 0.01."
    return rows, Claim(text, max(misses) <= 0.01, ", ".join(map(beside, rows)))


def _beside_published(name: str, design: PartDesign, measures: Measures) -> tuple[TextTable, list[Measurement]]:
    """Return a table of ``measured (published)``, and the accuracies in it."""
    rows = []
    cells = []
    for share, weightings in measures.items():
        published = PUBLISHED[design.data][share]
        theirs = dict(zip((*RIVALS, "optimised", _BEST), published.accuracies, strict=True))
        theirs[AT_PUBLISHED_RATIO] = theirs["optimised"]
        scores = _scores(weightings)
        accuracies = [
            Measurement(f"{name}, {share:.0%} historical: {label}", round(theirs[label] / 100, 3), ours.mean())
            for label, ours in scores.items()
        ]
        optimised = weightings["optimised"]
        ratio = f"{optimised['ratio'].mean():.2f} ({published.ratio:.2f})"
        weight = f"{optimised['historical_share'].mean():.2f} ({published.weight:.2f})"
        rows += accuracies
        cells.append([f"{share:.0%}", ratio, weight, *map(beside, accuracies)])
    return TextTable(["historical data", "ratio", "weight", *scores], cells), rows


def _table_of_leads(measures: Measures) -> TextTable:
    cells = []
    for share, weightings in measures.items():
        for leader, ratio in _RATIOS.items():
            leads = _leads(_scores(weightings), leader)
            cells.append([f"{share:.0%}", ratio, *leads.values()])
    return TextTable(["historical data", "weights for", *leads], cells)


def sections(name: str, outcomes: Outcomes, options: StudyOptions) -> Iterator[Section]:
    """Yield the section on one part."""
    design = design_of(name, options)
    measures: Measures = {}
    claims: list[Claim] = []
    for share in design.shares:
        by_rate = [outcomes[folder_name(name, share, lr)] for lr in (*design.rates, *design.noisy_rates)]
        measures[share] = {label: _measure_at_best_rate(by_rate, label) for label in labels_of(by_rate[0])}
        claims += _claims_of_leads(name, share, _scores(measures[share]))

    table, rows = _beside_published(name, design, measures)
    if design.has_sweep:
        claims.append(_peak_is_inside(name, measures))
    if name in ("cifar10", "cifar100"):
        solved, solver_claim = _check_solver(name)
        rows += solved
        claims.append(solver_claim)

    manifest = first_of(outcomes).manifest
    on_features = f" on {ABOUT_FEATURES}" if design.is_frozen else ""
    yield Section(
        name,
        f"{counted(len(manifest.seeds), 'seed')} of the model {manifest.model}{on_features}, "
        f"with {manifest.stream.rows:,} samples in all. "
        "Each weighting has the rate that does best on the validation samples. Accuracy is in per cent.",
        claims,
        rows,
        {
            f"{name}: measured (published)": table,
            f"{name}: the lead of the optimised weights": _table_of_leads(measures),
        },
        [_draw_trade_off(name, measures)],
    )
