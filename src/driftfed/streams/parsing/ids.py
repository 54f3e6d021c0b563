"""The ids that tell rows apart, in one spelling whichever tool wrote them."""

import polars as pl

from driftfed._support.names import plain_number
from driftfed.errors import InputError
from driftfed.streams.parsing.values import Values

_WITH_EXPONENT = r"^-?[1-9](?:[.,]\d+[eE][+-]?|[eE]\+)\d\d?$"
_BARE_EXPONENT = r"^-?[1-9][eE]\d\d?$"  # which is also hexadecimal
_UUID = r"^[0-9A-Fa-f]{8}(?:-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}$"
_ROUNDED_BY_SPREADSHEETS = r"^-?[1-9](?:[.,]\d{1,5})?[eE]\+?(?:1[1-9]|[2-9]\d)$"
_EXACT_IN_FLOAT = 2**53


def id_keys(ids: pl.Series) -> pl.Series:
    """Write whole numbers in plain digits, and UUIDs in lower case. Leading zeros and all else stay as they are.

    >>> id_keys(pl.Series(["1100.0", "1.1e3", "1e+05", "007", "1.10", "1e5", "1f"])).to_list()
    ['1100', '1100', '100000', '007', '1.10', '1e5', '1f']
    """
    keys = ids.str.replace(r"^(-?\d+)(?:\.0+|,00?)$", "$1")
    keys = keys.str.to_lowercase().zip_with(keys.str.contains(_UUID).fill_null(False), keys)
    has_exponent = keys.str.contains(_WITH_EXPONENT)
    if not keys.str.contains(r"[a-df-zA-DF-Z]").any():
        has_exponent |= keys.str.contains(_BARE_EXPONENT)
    numbers = {text: plain_number(text) or text for text in keys.filter(has_exponent).unique()}
    whole = {text: number for text, number in numbers.items() if "." not in number}
    return keys.replace(whole) if whole else keys


def _first_rounded(values: Values, column: str, written: pl.Series) -> int | None:
    """Return the first row whose id has been a floating-point number too long to keep its last digits."""
    as_float = written.filter(written.str.contains(r"[.eE]")).cast(pl.Float64, strict=False)
    was_float = any(piece.dtype.is_float() for piece in values.table.pieces(column))
    if not was_float and not as_float.count():
        return None
    numbers = written.cast(pl.Float64, strict=False)
    if numbers.null_count():
        return None
    too_long = (numbers.abs() > _EXACT_IN_FLOAT) & (written.str.contains(r"[.eE]") | was_float)
    rows = (too_long | written.str.contains(_ROUNDED_BY_SPREADSHEETS)).arg_true()
    return rows[0] if len(rows) else None


def read_ids(values: Values, column: str) -> pl.Series:
    """Return each row's id, as text."""
    written = values.text(column)
    if written.null_count():
        raise InputError(f"{values.table.where(written.is_null().arg_true()[0])}: the row has no {column!r}.")
    row = _first_rounded(values, column, written)
    if row is not None:
        values.table.notes.append(
            f"{values.table.where(row)}: the id {written[row]} seems to have been rounded, so rows may be mistaken "
            f"for each other. Save {column!r} as text or as whole numbers."
        )
    return id_keys(written)
