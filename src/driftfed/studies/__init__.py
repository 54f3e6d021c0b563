"""The runs, tables and figures that reproduce one paper each. ``driftfed reproduce`` carries them out."""
