"""The runs, tables and figures that reproduce one paper each. ``driftfed reproduce`` is their door."""
