"""Parsing the text of columns into numbers, names, ids and times, however they are spelled."""
