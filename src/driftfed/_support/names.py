"""How the names of clients, classes and columns are written, ordered and matched."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from numbers import Integral, Real

# How tools write false and true, from the plainest pair to the least plain.
TRUTH_PAIRS = (("false", "true"), ("no", "yes"), ("f", "t"), ("n", "y"), ("0", "1"))
_TRUTH = {word: bool(position) for pair in TRUTH_PAIRS for position, word in enumerate(pair)}
# A letter stands for a truth value only beside its opposite or its word: F and N may also be "fault" and "normal".
_LETTER_COMPANY = {"t": {"f", "true"}, "f": {"t", "false"}, "y": {"n", "yes"}, "n": {"y", "no"}}
# A leading zero or plus makes a code, and a comma before three digits may group thousands. Neither counts.
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]*|,(?![0-9]{3}$)[0-9]+)?|-?[1-9]([.,][0-9]+)?[eE][+-]?[0-9]{1,2}")


def name_of(value: object) -> str:
    """Write a label or a client as text. A whole number is the same name whatever its type."""
    if isinstance(value, Real) and not isinstance(value, Integral) and float(value).is_integer():
        return str(int(float(value)))
    return str(value)


def normalised(name: str) -> str:
    """Return the name without differences of letter case, spacing, width or Unicode composition."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def plain_number(name: str) -> str | None:
    """Return the shortest decimal spelling of the number that a name spells, with every digit kept, or else None.

    >>> [plain_number(name) for name in ("1100.0", "1.1e3", "2,50", "007", "north")]
    ['1100', '1100', '2.5', None, None]
    """
    if not _NUMBER.fullmatch(name):
        return None
    digits = format(Decimal(name.replace(",", ".")), "f")
    if "." in digits:
        digits = digits.rstrip("0").removesuffix(".")
    return "0" if digits == "-0" else digits


def name_key(name: str, truth: bool = True) -> str:
    """Return a key that all the spellings of one name, number or truth value share.

    Letter case, spacing, a last dot and the notation of a number make no difference, but leading zeros do. True and
    false become 1 and 0. Turn ``truth`` off for a column in which they may be codes, such as ``N`` and ``F``.

    >>> [name_key(name) for name in ("TRUE", "yes", "1.0", "1.1e3", "007", " North  Yard.")]
    ['1', '1', '1', '1100', '007', 'north yard']
    """
    key = normalised(name).rstrip(".")
    key = plain_number(key) or key
    return str(int(_TRUTH[key])) if truth and key in _TRUTH else key


def are_truth_values(names: Iterable[str]) -> bool:
    """Return whether these names, taken together, are spellings of true and false and of nothing else.

    >>> are_truth_values(["T", "F", "1.0"]), are_truth_values(["T", "0"]), are_truth_values(["F", "N"])
    (True, False, False)
    """
    words = {name_key(name, truth=False) for name in names}
    if not words or not words <= _TRUTH.keys():
        return False
    return len(words) == 1 or all(words & _LETTER_COMPANY[letter] for letter in words & _LETTER_COMPANY.keys())


def natural_order(names: Iterable[str]) -> list[str]:
    """Sort names as people would, with numbers by their value.

    >>> natural_order(["site10", "Site2", "-1", "3", "-2.5"])
    ['-2.5', '-1', '3', 'Site2', 'site10']
    """

    def key(name: str) -> tuple[bool, float, list[str], str]:
        number = re.fullmatch(r"[+-]?[0-9]+(\.[0-9]+)?", name)
        parts = re.split(r"([0-9]+)", normalised(name))
        return (not number, float(name) if number else 0.0, [p.zfill(24) if p.isdigit() else p for p in parts], name)

    return sorted(names, key=key)
