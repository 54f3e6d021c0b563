"""Transforms: how each kind of column becomes features. `stage.Transforms` puts a table's together.

They are fitted from sums, so that real sites can do it, and stored with the run. The same code then encodes the rows of
a run, of an update, of a prediction and of a site.
"""
