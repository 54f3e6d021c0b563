"""What all figures share: their look, their axes of time, and their files."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from driftfed.streams.schema import Schema

WIDTH = 9.0  # inches
# Paul Tol's bright and muted schemes, which colour-blind readers can tell apart.
COLOURS = ("#4477aa", "#ee6677", "#228833", "#ccbb44", "#66ccee", "#aa3377", "#332288", "#ee7733", "#44aa99", "#882255")
GREY, INK = "#bbbbbb", "#222222"
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # users' names stay text
    "text.usetex": False,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.fonttype": "none",  # the browser has fonts for every script
    "svg.hashsalt": "driftfed",
    "pdf.fonttype": 42,
    "savefig.dpi": 150,
}
_UNDATED: dict[str, dict[str, None]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}


class Drawing(NamedTuple):
    """A figure, and what the page says about it."""

    name: str
    title: str
    caption: str
    figure: Figure


@contextmanager
def style() -> Iterator[None]:
    """Figures are to be both built and rendered inside this."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        yield


def new_figure(height: float) -> Figure:
    """A figure of the page's width, which needs no screen."""
    return Figure(figsize=(WIDTH, height), layout="constrained")


def render(figure: Figure, kind: str) -> bytes:
    """The figure as ``svg``, ``png`` or ``pdf``."""
    figure.savefig(buffer := io.BytesIO(), format=kind, metadata=_UNDATED[kind])
    figure.set_layout_engine(None)  # the layout is now known, and finding it takes as long as drawing
    return buffer.getvalue()


def short(name: str, most: int = 28) -> str:
    """A name on one line, cut in the middle if it is long."""
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    return name if len(name) <= most else f"{name[: most // 2]}…{name[-(most // 2 - 1) :]}"


def time_axis(axes: Axes, schema: Schema, ticks: int = 8) -> None:
    """Mark steps by the user's own dates."""
    yearly = schema.table is not None and schema.table.clock.unit == "months" and schema.steps >= 36
    axes.set_xlabel(axes.get_xlabel() or ("" if schema.step_names else "step"))
    long_names = len(schema.step_name(0)) > 10
    steps = [1.2, 2.4, 3.6, 6] if yearly else [1, 2, 5, 10]
    axes.xaxis.set_major_locator(MaxNLocator(ticks * 2 // 3 if long_names else ticks, steps=steps, integer=True))
    axes.xaxis.set_major_formatter(
        FuncFormatter(lambda at, _: schema.step_name(int(at)) if 0 <= at < schema.steps else "")
    )


def bin_width(count: int, most: int) -> int:
    """How many steps or clients share one point, if there are to be no more than so many points."""
    return int(np.ceil(count / most))
