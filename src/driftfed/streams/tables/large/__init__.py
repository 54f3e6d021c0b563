"""Parsing a first table that is too large to hold, with the result that holding it would give.

A sample of its rows settles what the columns mean. Then ``parsing.py`` parses all rows a chunk at a time, ``names.py``
settles the spelling of names from their counts, and ``ordering.py`` sorts the rows on disk and cuts them into steps.
"""
