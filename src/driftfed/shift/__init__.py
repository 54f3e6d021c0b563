"""Train once, freeze, and test on shifted data; and measure how far data has shifted."""

from driftfed.shift.images import transform_images
from driftfed.shift.severity import cumulative_variance, jensen_shannon_distance
from driftfed.shift.stress import stress_test

__all__ = ["cumulative_variance", "jensen_shannon_distance", "stress_test", "transform_images"]
