"""The clients' side of a diagnosis. Only this package touches samples, and the other stages get sums over them.

``samples.py`` reads the stream, and ``basis.py`` turns inputs and classes into terms. ``summaries.py`` sums those by
cell, for finding changes. ``probes.py`` gives the sums that fit and test small classifiers, for judging changes.
"""
