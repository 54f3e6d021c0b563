"""CSV that is safe to open in a spreadsheet."""

import polars as pl

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^[+-]?\d+(\.\d+)?$"


def _as_text(text: pl.Expr) -> pl.Expr:
    return pl.when(text.str.contains(_NUMBER)).then(text).otherwise(text.str.replace(_FORMULA, "'${1}"))


def as_csv(frame: pl.DataFrame, header: bool = True) -> bytes:
    """CSV in which text that a spreadsheet would take for a formula starts with an apostrophe."""
    safe = frame.with_columns(_as_text(pl.nth(i)) for i, kind in enumerate(frame.dtypes) if kind == pl.String)
    safe.columns = pl.DataFrame({"name": frame.columns}).select(_as_text(pl.col("name"))).to_series().to_list()
    return safe.write_csv(include_header=header).encode()
