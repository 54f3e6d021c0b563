"""The study's figures."""

from collections.abc import Sequence

import numpy as np
from matplotlib.ticker import NullFormatter, PercentFormatter

from driftfed._support.arrays import Floats
from driftfed.report.drawing import COLOURS, Drawing, new_figure
from driftfed.report.model_map import model_map
from driftfed.store.outcome import Outcome
from driftfed.studies.reading import curve, curve_panels, first_of, labels_of, mean_over_scenarios
from driftfed.studies.study import Outcomes

_FAMILIES = ("feddrift", "oracle", "ifca", "cfl", "aue", "kue")


def over_time(outcomes: Outcomes, labels: Sequence[str]) -> Drawing:
    """Draw these strategies' accuracy by step, in a panel for each scenario."""
    panels = {
        name: {label: curve(outcome.tables["scores"].filter(strategy=label)) for label in labels}
        for name, outcome in outcomes.items()
    }
    caption = "With the cells of drift, on which no strategy can be right."
    return curve_panels(f"over-time-{next(iter(outcomes))}", "Accuracy over time", caption, panels, share_y=False)


def clustering(outcome: Outcome) -> Drawing:
    """Draw which model FedDrift and FedDrift-Eager give each client at each step."""
    name = outcome.manifest.stream.name
    drawing = model_map(outcome, ["feddrift", "feddrift-eager"])
    assert drawing is not None
    return drawing._replace(name=f"clustering-{name}", title=f"The learned clustering on {name}")


def views(outcome: Outcome) -> Drawing:
    """Draw a staggered drift at the client that meets it first, at the last, and at the server."""
    scores = outcome.tables["scores"]
    changes = outcome.tables["changes"].sort("step", "client")
    scores_by_place = {
        f"client {client}, drifting at step {step}": scores.filter(client=client)
        for client, step, _ in (changes.row(0), changes.row(-1))
    }
    scores_by_place["the server"] = scores
    panels = {
        place: {label: curve(seen.filter(strategy=label)) for label in ("fedavg", "window", "feddrift")}
        for place, seen in scores_by_place.items()
    }
    caption = "On sine-2. A client meets one abrupt change; the server's mean shows a slow slide."
    return curve_panels("views", "One drift, as clients and the server see it", caption, panels)


def _family_colour(label: str) -> str:
    """Return the colour of a strategy's family, or the first colour if it has none."""
    for position, family in enumerate(_FAMILIES, start=1):
        if label.startswith(family):
            return COLOURS[position]
    return COLOURS[0]


def against_bytes(outcomes: Outcomes) -> Drawing:
    """Draw each strategy's accuracy against the bytes that it sends, with the names evenly spaced at the side."""
    labels = labels_of(first_of(outcomes))

    def means(metric: str) -> Floats:
        return np.array([mean_over_scenarios(outcomes, label, metric) for label in labels])

    sent = means("bytes") / mean_over_scenarios(outcomes, "fedavg", "bytes")
    stable = means("accuracy_stable")
    ranks = stable.argsort().argsort()
    heights = np.linspace(stable.min(), stable.max(), len(labels))[ranks]
    figure = new_figure(5.2)
    axes = figure.subplots()
    for label, x, y, height in zip(labels, sent, stable, heights, strict=True):
        colour = _family_colour(label)
        axes.plot(x, y, "o", color=colour, ms=5)
        line = {"arrowstyle": "-", "color": colour, "alpha": 0.25, "relpos": (0, 0.5)}
        axes.annotate(label, (x, y), (1.03, height), textcoords=("axes fraction", "data"), va="center", arrowprops=line)
    axes.set(xscale="log", xlabel="bytes sent, against fedavg", ylabel="stable accuracy")
    axes.set_xticks([1, 2, 5, 10], ["1", "2", "5", "10"])
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return Drawing("against-bytes", "Accuracy against bytes sent", "Means over the four scenarios.", figure)
