"""Measuring the drift in a stream whose truth is unknown. ``docs/diagnose.md`` gives the method."""
