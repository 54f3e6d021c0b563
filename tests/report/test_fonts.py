"""Names in scripts that Matplotlib's own font lacks."""

import io
import shutil
import subprocess
import warnings

import numpy as np
import pytest
from matplotlib import font_manager
from PIL import Image
from support import SITE_OPTIONS, site_table

from driftfed import Stream, compare
from driftfed.api.results import outcome_of
from driftfed.errors import DataWarning
from driftfed.report.drawing import Drawing, new_figure, style
from driftfed.report.maps import score_map
from driftfed.report.page import report_files
from driftfed.report.rendering import figure_files

# Matplotlib warns of each box that it draws.
pytestmark = pytest.mark.filterwarnings("error:Glyph", "error:No font")

NAMES = {"ja": "東京とうきょう", "zh-cn": "广州", "ko": "서울", "ur": "لاہور", "th": "กรุงเทพ", "hi": "दिल्ली"}


def needs_font(language):
    """Skip the test unless fontconfig knows of a font for the language."""
    if not shutil.which("fc-list") or not subprocess.check_output(["fc-list", f":lang={language}"]):
        pytest.skip(f"No font for {language!r} is installed.")


def outcome_with(sites, label="fedavg"):
    stream = Stream.from_table(site_table(sites=sites), **SITE_OPTIONS)
    return outcome_of(compare(stream, {label: "fedavg", "local": "local"}, seeds=1, rounds=2))


def title_pixels(name):
    with style():
        figure = new_figure(1)
        figure.suptitle(figure.name_label(name, "stand-in"))
        png = figure_files([Drawing("name", "", "", figure)])["figures/name.png"]
    return np.array(Image.open(io.BytesIO(png)))


@pytest.mark.parametrize(("language", "name"), NAMES.items())
def test_a_name_is_drawn_with_its_own_letters(language, name):
    needs_font(language)
    assert not np.array_equal(title_pixels(name), title_pixels(name[::-1]))


def test_a_font_that_came_after_matplotlibs_list_is_found_and_a_damaged_one_is_passed_over(monkeypatch, tmp_path):
    needs_font("ja")
    expected = title_pixels(NAMES["ja"])
    (tmp_path / "damaged.ttf").write_bytes(b"no font")
    paths = [str(tmp_path / "damaged.ttf"), *font_manager.findSystemFonts()]
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: paths)
    manager = font_manager.fontManager
    monkeypatch.setattr(manager, "ttflist", [font for font in manager.ttflist if font.fname not in paths])
    manager.addfont(font_manager.findfont("DejaVu Sans"))  # This also empties the cache of look-ups.
    assert np.array_equal(title_pixels(NAMES["ja"]), expected)


def test_no_figure_of_a_report_has_a_box():
    needs_font("ja")
    needs_font("th")
    with warnings.catch_warnings(record=True, action="always") as caught:
        report_files(outcome_with((NAMES["ja"], NAMES["th"]), label="連合"), "accuracy")
    assert [str(warning.message) for warning in caught if "font" in str(warning.message)] == []


def test_without_a_font_the_files_number_the_names_and_the_page_keeps_them(monkeypatch):
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    outcome = outcome_with(("Bern", "東京"), label="連合")
    with pytest.warns(DataWarning, match="client #2 is 東京.*fonts-noto-cjk") as caught:
        files = report_files(outcome, "accuracy")
    assert len(caught) == 1
    assert "東京" in files["report.html"].decode()

    with style():
        drawing = score_map(outcome, ["local", "連合"])
        with pytest.warns(DataWarning, match="No font"):
            figure_files([drawing])
    left, right, _ = drawing.figure.axes
    assert [label.get_text() for label in left.get_yticklabels()] == ["Bern", "client #2"]
    assert right.get_title(loc="left") == "strategy #2"


def test_names_that_the_usual_font_covers_cause_no_search(monkeypatch):
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: pytest.fail("The system's fonts were searched."))
    assert "figures/accuracy-map.png" in report_files(outcome_with(("Zürich", "Київ", "Αθήνα")), "accuracy")
