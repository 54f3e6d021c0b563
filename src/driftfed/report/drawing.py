"""What all figures share: their look, their labels, and their axes of time."""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from driftfed._support.printable import printable
from driftfed.streams.schema import Schema

WIDTH = 9.0  # inches
# These are Paul Tol's bright and muted schemes, which colour-blind readers can tell apart.
COLOURS = ("#4477aa", "#ee6677", "#228833", "#ccbb44", "#66ccee", "#aa3377", "#332288", "#ee7733", "#44aa99", "#882255")
GREY = "#bbbbbb"
INK = "#222222"

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # Users' names stay text.
    "text.usetex": False,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.fonttype": "none",  # The browser has fonts for every script.
    "svg.hashsalt": "driftfed",
    "pdf.fonttype": 42,
    "savefig.dpi": 150,
}
_STYLE_LOCK = threading.RLock()

_MONTHS_FOR_YEARLY_TICKS = 36
_YEARLY_MULTIPLES = [1.2, 2.4, 3.6, 6]  # Ten times each is a whole number of years, in months.
_DECIMAL_MULTIPLES = [1, 2, 5, 10]
_DATE_LENGTH = len("2024-12-31")


class PageFigure(Figure):
    """A figure that knows which of its labels hold users' names, since those may be in any script.

    Attributes
    ----------
    stand_ins
        For each such label that is not ASCII, the text that replaces it if no font has its letters.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.stand_ins: dict[str, str] = {}

    def name_label(self, label: str, stand_in: str) -> str:
        """Note the stand-in for a label that holds a user's name, and return the label."""
        if not label.isascii():
            self.stand_ins[label] = stand_in
        return label


class Drawing(NamedTuple):
    """A figure, and what the page says about it."""

    name: str
    title: str
    caption: str
    figure: PageFigure


@contextmanager
def style() -> Iterator[None]:
    """Apply the figures' look. They must be both built and rendered inside this.

    Matplotlib has one set of settings for the whole process, so threads take turns.
    """
    with _STYLE_LOCK, matplotlib.rc_context(_STYLE):
        yield


def new_figure(height: float) -> PageFigure:
    """Return a figure of the page's width, which needs no screen."""
    return PageFigure(figsize=(WIDTH, height), layout="constrained")


def short(name: str, most: int = 28) -> str:
    """Return a name on one line, cut in the middle if it is longer than ``most``."""
    name = printable(name)
    if len(name) <= most:
        return name
    half = most // 2
    return f"{name[:half]}…{name[-(half - 1) :]}"


def strategy_stand_in(label: str, labels: Sequence[str]) -> str:
    """Return the stand-in for a strategy's label, which is its place among ``labels``."""
    return f"strategy #{labels.index(label) + 1}"


def time_axis(figure: PageFigure, axes: Axes, schema: Schema, ticks: int = 8) -> None:
    """Mark the steps by the user's own dates, with at most about so many ticks."""
    if not schema.step_names:
        axes.set_xlabel("step")
    for step, name in enumerate(schema.step_names):
        figure.name_label(name, f"step {step}")
    if len(schema.step_name(0)) > _DATE_LENGTH:
        ticks = ticks * 2 // 3
    is_monthly = schema.table is not None and schema.table.clock.unit == "months"
    is_yearly = is_monthly and schema.steps >= _MONTHS_FOR_YEARLY_TICKS
    multiples = _YEARLY_MULTIPLES if is_yearly else _DECIMAL_MULTIPLES

    def name_of(step: float, _: int) -> str:
        return schema.step_name(int(step)) if 0 <= step < schema.steps else ""

    axes.xaxis.set_major_locator(MaxNLocator(ticks, steps=multiples, integer=True))
    axes.xaxis.set_major_formatter(FuncFormatter(name_of))


def bin_width(count: int, most: int) -> int:
    """Return how many of ``count`` steps or clients must share a point, if there are to be at most ``most`` points."""
    return math.ceil(count / most)
