"""How the names of clients, classes and columns are written, ordered and matched."""

import re
import unicodedata
from collections.abc import Iterable
from numbers import Integral, Real


def name_of(value: object) -> str:
    """Write a label or a client as text. A whole number is the same name whatever its type."""
    if isinstance(value, Real) and not isinstance(value, Integral) and float(value).is_integer():
        return str(int(float(value)))
    return str(value)


def normalised(name: str) -> str:
    """Return the name without differences of letter case, spacing, width or Unicode composition."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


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
