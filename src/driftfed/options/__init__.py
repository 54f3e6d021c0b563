"""The options for tables, images and training. Flags, TOML keys and keywords all derive from these.

The command line imports this package as it starts, so nothing here imports NumPy or Polars.
"""
