"""The study's figures."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from matplotlib.ticker import NullFormatter, PercentFormatter

from driftfed.report.curves import curve
from driftfed.report.drawing import COLOURS, Drawing, new_figure
from driftfed.report.maps import model_map
from driftfed.store.outcome import Outcome
from driftfed.studies.reading import curve_panels, values
from driftfed.studies.study import Outcomes

_FAMILIES = ("feddrift", "oracle", "ifca", "cfl", "aue", "kue")


def over_time(outcomes: Outcomes, labels: Sequence[str]) -> Drawing:
    panels = {
        name: {label: curve(outcome.tables["scores"].filter(strategy=label)) for label in labels}
        for name, outcome in outcomes.items()
    }
    caption = "With the cells of drift, on which no strategy can be right."
    return curve_panels(f"over-time-{next(iter(outcomes))}", "Accuracy over time", caption, panels, share_y=False)


def clustering(outcome: Outcome) -> Drawing:
    drawing, name = model_map(outcome, ["feddrift", "feddrift-eager"])[0], outcome.manifest.stream.name
    assert drawing is not None
    return drawing._replace(name=f"clustering-{name}", title=f"The learned clustering on {name}")


def views(outcome: Outcome) -> Drawing:
    """A staggered drift, at the client that meets it first, at the last, and at the server."""
    scores, changes = outcome.tables["scores"], outcome.tables["changes"].sort("step", "client")
    places = {f"client {c}, drifting at step {step}": pl.col("client") == c for c, step, _ in changes[[0, -1]].rows()}
    panels = {
        heading: {label: curve(scores.filter(there, strategy=label)) for label in ("fedavg", "window", "feddrift")}
        for heading, there in (places | {"the server": pl.lit(True)}).items()
    }
    caption = "On sine-2. A client meets one abrupt change; the server's mean shows a slow slide."
    return curve_panels("views", "One drift, as clients and the server see it", caption, panels)


def against_bytes(outcomes: Outcomes) -> Drawing:
    labels = [spec.label for spec in next(iter(outcomes.values())).manifest.strategies]
    sent, stable = (
        np.array([np.mean([values(outcome, label, metric) for outcome in outcomes.values()]) for label in labels])
        for metric in ("bytes", "accuracy_stable")
    )
    figure = new_figure(5.2)
    axes, sent = figure.subplots(), sent / sent[labels.index("fedavg")]
    heights = np.linspace(stable.min(), stable.max(), len(labels))[stable.argsort().argsort()]
    for label, x, y, height in zip(labels, sent, stable, heights, strict=True):
        colour = COLOURS[next((i + 1 for i, family in enumerate(_FAMILIES) if label.startswith(family)), 0)]
        axes.plot(x, y, "o", color=colour, ms=5)
        line = {"arrowstyle": "-", "color": colour, "alpha": 0.25, "relpos": (0, 0.5)}
        axes.annotate(label, (x, y), (1.03, height), textcoords=("axes fraction", "data"), va="center", arrowprops=line)
    axes.set(xscale="log", xlabel="bytes sent, against fedavg", ylabel="stable accuracy")
    axes.set_xticks([1, 2, 5, 10], ["1", "2", "5", "10"])
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return Drawing("against-bytes", "Accuracy against bytes sent", "Means over the four scenarios.", figure)
