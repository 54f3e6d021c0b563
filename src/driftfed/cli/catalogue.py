"""The command ``driftfed list``."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Annotated, Any

from driftfed.cli import options

_All = Annotated[bool, options.flag("--all", None, "Give every strategy and variant a line, with its settings.")]


def show(everything: _All = False, as_json: options.Json = False) -> None:
    """List the strategies, scenarios, detectors and metrics."""
    from driftfed.cli.printing import print_table
    from driftfed.report.tables import TextTable
    from driftfed.strategies.catalogue import GROUPS

    catalogue = _catalogue()
    if as_json:
        print(json.dumps(catalogue))
        return
    for position, title in enumerate(GROUPS):
        entries = [entry for entry in catalogue["strategies"] if entry["group"] == title]
        if everything or not position:
            entries = [entry for entry in entries if everything or entry["name"] in GROUPS[title]]
            rows = [[entry["name"], _described(entry), ", ".join(entry["settings"])] for entry in entries]
            print(f"{title}:")
            print_table(TextTable(["strategy", "what it does", "settings"], rows, names=3))
        else:
            print(f"{title}: {', '.join(entry['name'] for entry in entries)}")
    if not everything:
        print("driftfed list --all says what each of these does, and has the variants of feddrift.")
    scenarios = [[entry["name"], entry["summary"]] for entry in catalogue["scenarios"]]
    print_table(TextTable(["scenario", "what drifts"], scenarios, names=2))
    print(f"Detectors: {', '.join(catalogue['detectors'])}")
    print(f"Metrics: {', '.join(catalogue['metrics'])}")
    print(f"Metrics for a numeric label: {', '.join(catalogue['regression_metrics'])}")


def _described(strategy: dict[str, Any]) -> str:
    """Return a strategy's summary, with a note if it cannot predict a number."""
    return strategy["summary"] + ("; only for classes" if strategy["needs_classes"] else "")


def _catalogue() -> dict[str, list[Any]]:
    """Return all that can be chosen by name, as ``--json`` prints it."""
    from driftfed.detectors import DETECTORS
    from driftfed.metrics.catalogue import COST_METRICS, DRIFT_METRICS
    from driftfed.scenarios.catalogue import CATALOGUE as SCENARIOS
    from driftfed.strategies.catalogue import CATALOGUE as STRATEGIES
    from driftfed.strategies.catalogue import group_of
    from driftfed.tasks.classification.metrics import METRICS, RECALL
    from driftfed.tasks.regression.metrics import METRICS as REGRESSION_METRICS

    return {
        "strategies": [
            {
                "name": name,
                "summary": entry.summary,
                "group": group_of(name),
                "settings": _default_settings(entry.kind, entry.preset),
                "needs_classes": entry.kind.needs_classes,
                "needs_by_client": _needs_by_client(entry.kind, entry.preset),
            }
            for name, entry in STRATEGIES.items()
        ],
        "scenarios": [{"name": name, "summary": entry.summary} for name, entry in SCENARIOS.items()],
        "detectors": list(DETECTORS),
        "metrics": [*METRICS, *DRIFT_METRICS, *COST_METRICS, f"{RECALL}CLASS"],
        "regression_metrics": [*REGRESSION_METRICS, *DRIFT_METRICS, *COST_METRICS],
    }


def _needs_by_client(kind: Any, preset: Mapping[str, Any]) -> list[str]:
    """Return what a named strategy's server learns of single clients. Only an instance knows if settings decide it."""
    holder = kind(**preset) if isinstance(kind.needs_by_client, property) else kind
    return sorted(holder.needs_by_client)


def _default_settings(kind: type, preset: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings of a strategy's class, each with its preset value or else its default."""
    return {field.name: preset.get(field.name, field.default) for field in dataclasses.fields(kind) if field.repr}
