"""Turning each kind of column into features."""
