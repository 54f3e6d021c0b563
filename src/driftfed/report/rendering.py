"""Figures as SVG for the page, and as PNG and PDF files with legible names."""

import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
from matplotlib.axis import Axis
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter

from driftfed.errors import DataWarning, listing
from driftfed.report import fonts
from driftfed.report.drawing import Drawing, PageFigure

_UNDATED: dict[str, dict[str, None]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}
# Matplotlib's Type 42 embedding is invalid for fonts with PostScript outlines, such as Noto Sans CJK.
_PDF_OUTLINES: dict[Any, Any] = {"pdf.fonttype": 3}
_STAND_INS_LISTED = 8


def as_svg(figure: PageFigure) -> bytes:
    """Return the figure as SVG. Its labels stay text, for which the browser finds fonts."""
    if not _letters_lacking(figure):
        return _render(figure, "svg")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        return _render(figure, "svg")


def figure_files(drawings: Sequence[Drawing]) -> dict[str, bytes]:
    """Return each figure as PNG and PDF, by its path. This may change their labels, so make the page first.

    Letters that the usual font lacks are taken from the system's fonts. A label that no font can draw gives way to
    its stand-in, with a warning.
    """
    letters = {letter for drawing in drawings for letter in _letters_lacking(drawing.figure)}
    fallbacks = fonts.find_fallbacks(letters) if letters else fonts.Fallbacks([], set())
    stand_ins = {
        label: stand_in
        for drawing in drawings
        for label, stand_in in drawing.figure.stand_ins.items()
        if fallbacks.missing.intersection(label)
    }
    if stand_ins:
        _warn_of(stand_ins)

    files = {}
    for drawing in drawings:
        if _letters_lacking(drawing.figure):
            _make_legible(drawing.figure, fallbacks.families, stand_ins)
        with matplotlib.rc_context(_PDF_OUTLINES if fallbacks.families else {}):
            for kind in ("png", "pdf"):
                files[f"figures/{drawing.name}.{kind}"] = _render(drawing.figure, kind)
    return files


def _render(figure: PageFigure, kind: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, metadata=_UNDATED[kind])
    figure.set_layout_engine(None)  # The layout is now known, and finding it takes as long as drawing.
    return buffer.getvalue()


def _letters_lacking(figure: PageFigure) -> set[str]:
    return fonts.lacking("".join(figure.stand_ins))


def _make_legible(figure: PageFigure, fallback_families: list[str], stand_ins: Mapping[str, str]) -> None:
    """Give all of a figure's text the fallback fonts, and put in the stand-ins."""
    families = [*matplotlib.rcParams["font.family"], *fallback_families]
    for axes in figure.axes:
        axes.tick_params(labelfontfamily=families)
        _replace_tick_labels(axes.xaxis, stand_ins)
        _replace_tick_labels(axes.yaxis, stand_ins)
    for text in figure.findobj(Text):
        text.set_fontfamily(families)
        text.set_text(stand_ins.get(text.get_text(), text.get_text()))
    figure.set_layout_engine("constrained")  # The labels' widths have changed.


def _replace_tick_labels(axis: Axis, stand_ins: Mapping[str, str]) -> None:
    """Put the stand-ins into an axis's formatter, which writes the labels anew whenever the figure is drawn."""
    formatter = axis.get_major_formatter()

    def legible_label(value: float, position: int) -> str:
        label = formatter(value, position)
        return stand_ins.get(label, label)

    if isinstance(formatter, FuncFormatter):  # The others write numbers.
        axis.set_major_formatter(FuncFormatter(legible_label))


def _warn_of(stand_ins: Mapping[str, str]) -> None:
    labels: dict[str, str] = {}
    for label, stand_in in stand_ins.items():
        labels.setdefault(stand_in, label)  # A name may be shortened in several ways.
    key = listing((f"{stand_in} is {label}" for stand_in, label in labels.items()), _STAND_INS_LISTED)
    warnings.warn(
        f"No font on this machine can draw some names, so the PNG and PDF figures number them: {key}. "
        "The page has the names. Install the Noto fonts (on Debian or Ubuntu, fonts-noto-cjk and fonts-noto-core), "
        "and write the report again.",
        DataWarning,
        stacklevel=3,
    )
