"""CSV that is safe to open in a spreadsheet."""

import polars as pl

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^[+-]?\d+(\.\d+)?$"


def _as_text(text: pl.Expr) -> pl.Expr:
    """Put an apostrophe before text that starts like a formula, unless it is a signed number."""
    return pl.when(text.str.contains(_NUMBER)).then(text).otherwise(text.str.replace(_FORMULA, "'${1}"))


def guarded_columns(frame: pl.DataFrame) -> list[str]:
    """Return the columns in which `as_csv` changes any text."""
    texts = [column for column in frame if column.dtype == pl.String]
    return [text.name for text in texts if pl.select((_as_text(pl.lit(text)) != pl.lit(text)).any()).item()]


def as_csv(frame: pl.DataFrame, header: bool = True) -> bytes:
    """Return CSV in which text that a spreadsheet would take for a formula starts with an apostrophe."""
    text_columns = [pl.nth(position) for position, dtype in enumerate(frame.dtypes) if dtype == pl.String]
    safe = frame.with_columns(_as_text(column) for column in text_columns)
    names = pl.DataFrame({"name": frame.columns})
    safe.columns = names.select(_as_text(pl.col("name"))).to_series().to_list()
    return safe.write_csv(include_header=header).encode()
