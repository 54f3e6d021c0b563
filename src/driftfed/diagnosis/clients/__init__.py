"""The clients' side of a diagnosis. Only this package touches samples, and the other stages get sums over them.

``asking.py`` says how the other stages put their questions, and ``responder.py`` answers them, for all clients of a
stream or for one real site. ``columns.py`` and ``samples.py`` read the stream. ``basis.py`` and ``terms.py`` turn a
sample into the terms whose means are followed. ``probes.py`` gives the sums that fit and test small models.
"""
