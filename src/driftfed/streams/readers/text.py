"""Turning a file's bytes into text."""

import re
from typing import NamedTuple

from charset_normalizer import CharsetMatch, from_bytes

from driftfed.errors import InputError

_UNICODE = ("utf_8", "utf_16", "utf_32")  # the last two only with a byte order mark
_UNMARKED = ("utf_16_le", "utf_16_be")
# A table has too few words to tell similar code pages apart: given all of them, charset-normalizer takes "Zürich" for
# Baltic DOS text. These two differ in their alphabets.
_GUESSED = ("cp1252", "cp1251")
_MESS_ALLOWED = 1.0  # the library's default is for prose, and rejects tables that are full of punctuation
_FOREIGN_WORD = re.compile(r"[A-Za-z]{0,20}[^\x00-\x7f][^\s,;|\"]{0,20}")


class DecodedText(NamedTuple):
    """A file's text, with plain line ends, and a warning if its encoding was guessed."""

    text: str
    notes: tuple[str, ...]
    guess: str | None = None


def _rank(match: CharsetMatch) -> tuple[bool, bool, float, bool]:
    """Order the encodings that fit. The library judges by five short samples, and breaks ties by the alphabet."""
    return match.encoding != "utf_8", match.encoding in _UNMARKED, match.chaos, match.encoding != _GUESSED[0]


def decode_text(source: str, content: bytes, encoding: str | None = None, has_option: bool = False) -> DecodedText:
    """Decode a file. ``encoding`` is for a file that is not Unicode, and ``has_option`` lets messages offer it."""
    is_legacy = encoding is not None and not encoding.startswith("utf")
    candidates = [*_UNICODE, *([encoding] if encoding else _GUESSED), *(() if is_legacy else _UNMARKED)]
    matches = from_bytes(content, cp_isolation=candidates, threshold=_MESS_ALLOWED, preemptive_behaviour=False)
    best = min(matches, key=_rank, default=None)
    advice = "name its encoding with --encoding, such as --encoding cp1250" if has_option else "save it as UTF-8"
    if best is None or "\x00" in str(best):
        raise InputError(f"{source} is not text in Unicode or {encoding or _GUESSED[0]}. If it is text, {advice}.")
    text = str(best)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    text = text.lstrip("\ufeff").removesuffix("\x1a")
    if encoding or best.encoding not in _GUESSED:
        return DecodedText(text, ())
    example = _FOREIGN_WORD.search(text)
    shown = f", which gives {example[0]!r}" if example else ""
    guess = min(best.could_be_from_charset, key=candidates.index)  # all of these give the same text
    note = f"{source} is not Unicode, and is read as {guess}{shown}. If that is wrong, {advice}."
    return DecodedText(text, (note,), guess)
