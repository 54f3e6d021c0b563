"""The ways in which numbers are written: decimal marks, groups of thousands, units, and marks in their place."""

import polars as pl

NUMERIC_SHARE = 0.8  # a column with so many numbers is numeric, and the rest are mistakes

_FULL_WIDTH = 0xFEE0  # how far Unicode's full-width forms lie from those of ASCII
_IN_ASCII = {chr(ord(sign) + _FULL_WIDTH): sign for sign in "0123456789.,+-%"} | {"\u2212": "-"}
_GAP = r"[ '\u2019\u00a0\u202f\u2009]"
_EITHER = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"  # a thousands separator or a decimal mark
_NUMBER = r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?"
_FOOTNOTE = r"(?:[*\u2020\u2021#!?]+|[\[(]\w{1,3}[\])])"
# What laboratories, weather services and statistical offices write in place of a number, or beside one.
_MARK = (
    r"(?i)^(?:t|tr|trace|m|x|s|nd|n\.d\.?|n/d|nr|nm|nv|ns|neg|bdl|bql|blq|lod|loq|err|error|\.{2,}|:|-{3,}"
    rf"|{_FOOTNOTE}|(?:[<>]=?|[\u2264\u2265~\u2248])\s*(?:{_NUMBER}|[a-z]{{2,4}})|{_NUMBER}\s*{_FOOTNOTE}"
    r"|[+-]?\d*[.,]\d+\s*[a-z+]{1,2})$"
)


def parse_numbers(text: pl.Series, decimal: str) -> pl.Series:
    """Read numbers with this decimal mark, and perhaps groups of thousands. Anything else becomes null."""
    group = "." if decimal == "," else ","
    separator = rf"(?:[{group}]|{_GAP})"
    in_threes = rf"[1-9]\d{{0,2}}(?:{separator}\d{{3}})+"
    in_lakhs = rf"[1-9]\d?(?:{separator}\d\d)+{separator}\d{{3}}"
    fits = text.str.contains(rf"^[+-]?(?:{in_threes}|{in_lakhs}|\d*)(?:[{decimal}]\d*)?(?:[eE][+-]?\d+)?$")
    plain = text.str.replace_all(separator, "").str.replace(",", ".", literal=True)
    is_infinite = text.str.contains(r"(?i)^[+-]?inf(inity)?$")
    return plain.cast(pl.Float64, strict=False).set(~(fits | is_infinite).fill_null(False), None)


def without_units(text: pl.Series) -> pl.Series:
    """Drop currency and per cent signs, and write every kind of digit and of minus alike."""
    bare = text.str.replace_many(_IN_ASCII).str.replace_all(r"\s*[$€£¥]\s*|\s*%$", "")
    return bare.str.replace(r"^\((\d.*)\)$", "-$1").str.replace(r"^(\d[\d.,]*)-$", "-$1")


def decimal_mark_shown(text: pl.Series) -> str | None:
    """Return the decimal mark under which more of these values are numbers, if it makes most of them numbers."""
    text = text.filter(~are_marks(text))
    with_point = parse_numbers(text, ".").count()
    with_comma = parse_numbers(text, ",").count()
    if with_point == with_comma or max(with_point, with_comma) < NUMERIC_SHARE * text.count():
        return None
    return "." if with_point > with_comma else ","


def has_doubtful_comma(text: pl.Series) -> pl.Series:
    """Return whether each value is like ``1,234``, whose comma may part thousands or decimals."""
    return text.str.contains(",", literal=True) & without_units(text).str.contains(_EITHER)


def are_marks(text: pl.Series) -> pl.Series:
    """Return whether each value is a mark that is found among numbers, such as ``T``, ``<0.1`` or ``1.2*``."""
    return text.str.contains(_MARK)
