"""Noticing drift: detectors that watch a model's errors."""
