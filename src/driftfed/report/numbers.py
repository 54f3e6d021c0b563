"""How the value of a metric is written."""

from driftfed.metrics.ranking import Estimate
from driftfed.tasks.base import Metric

NOTHING = "\u2013"
_MINUS = "\u2212"


def _abridged(value: float, units: tuple[str, ...]) -> str:
    power = min((len(f"{abs(value):.0f}") - 1) // 3, len(units) - 1)
    return f"{value / 1000**power:.{3 if abs(value) / 1000**power < 999.5 else 4}g}{units[power]}"


def written(value: float | None, metric: Metric) -> str:
    """``84.12%``, ``0.861``, ``1.25M`` or ``12.4 MB``."""
    if value is None:
        return NOTHING
    if metric.unit == "share":
        return f"{value:.2%}"
    if metric.unit == "number":
        return f"{value:.3f}"
    return _abridged(value, (" B", " kB", " MB", " GB", " TB") if metric.unit == "bytes" else ("", "k", "M", "G"))


def amount(value: float, metric: Metric) -> str:
    """The size of a difference. Shares differ by points, so they carry no per cent sign."""
    return written(abs(value), metric).removesuffix("%")


def with_interval(estimate: Estimate, metric: Metric, signed: bool = False) -> str:
    """``84.12% ± 0.05``, or for a difference ``+1.20 ± 0.05``."""
    sign = "" if not estimate.mean else "+" if estimate.mean > 0 else _MINUS
    mean = sign + amount(estimate.mean, metric) if signed else written(estimate.mean, metric)
    return mean if estimate.high is None else f"{mean} ± {amount(estimate.high - estimate.mean, metric)}"
