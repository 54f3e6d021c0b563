"""Finding the system's fonts for letters that Matplotlib's own font lacks."""

from collections.abc import Iterable
from typing import NamedTuple

from matplotlib import font_manager, rcParams
from matplotlib.ft2font import FT2Font

_REGULAR_WEIGHT = 400


class Fallbacks(NamedTuple):
    """The font families to try after the usual ones, and the letters that none of them has."""

    families: list[str]
    missing: set[str]


class _Candidate(NamedTuple):
    """A font on this machine, with those of the wanted letters that it has."""

    entry: font_manager.FontEntry
    letters: set[str]

    def oddness(self) -> tuple[bool, bool, bool, str]:
        """Return a key by which upright, regular, sans-serif fonts come first, and the path settles ties."""
        entry = self.entry
        return entry.style != "normal", entry.weight != _REGULAR_WEIGHT, "Sans" not in entry.name, entry.fname


def lacking(letters: Iterable[str]) -> set[str]:
    """Return the letters that the fonts in Matplotlib's settings cannot draw."""
    missing = {letter for letter in letters if not letter.isascii()}
    for family in rcParams["font.family"]:
        if missing:
            missing -= _letters_in_family(family, missing)
    return missing


def find_fallbacks(letters: set[str]) -> Fallbacks:
    """Choose few fonts that have these letters, by greedy set cover, and make them known to Matplotlib."""
    candidates = sorted(_candidates(letters), key=_Candidate.oddness)
    families = []
    missing = set(letters)
    while candidates := [candidate for candidate in candidates if candidate.letters & missing]:
        chosen = max(candidates, key=lambda candidate: len(candidate.letters & missing))
        candidates.remove(chosen)
        if all(known.fname != chosen.entry.fname for known in font_manager.fontManager.ttflist):
            font_manager.fontManager.addfont(chosen.entry.fname)
        families.append(chosen.entry.name)
        # Matplotlib goes by the family's name, which may lead it to another of the family's files.
        missing -= _letters_in_family(chosen.entry.name, missing)
    return Fallbacks(families, missing)


def _candidates(letters: set[str]) -> list[_Candidate]:
    """Return the fonts that have any of these letters. Matplotlib's own list lacks those installed after it."""
    candidates = []
    for path in font_manager.findSystemFonts():
        try:
            font = FT2Font(path)
            if covered := _letters_in(font, letters):
                candidates.append(_Candidate(font_manager.ttfFontProperty(font), covered))
        except (OSError, RuntimeError, ValueError):  # The file is unreadable or damaged, or holds only bitmaps.
            continue
    # A "last resort" font has a box for every letter.
    return [candidate for candidate in candidates if "lastresort" not in candidate.entry.name.lower().replace(" ", "")]


def _letters_in_family(family: str, letters: set[str]) -> set[str]:
    path = font_manager.findfont(font_manager.FontProperties(family=[family]))
    return _letters_in(font_manager.get_font(path), letters)


def _letters_in(font: FT2Font, letters: set[str]) -> set[str]:
    return {letter for letter in letters if font.get_char_index(ord(letter))}
