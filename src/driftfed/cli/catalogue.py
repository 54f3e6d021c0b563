"""``driftfed list``."""

import dataclasses
import json

from driftfed.cli import options as o


def show(as_json: o.Json = False) -> None:
    """List the strategies, scenarios, detectors and metrics."""
    from driftfed.cli.printing import print_table
    from driftfed.detectors import DETECTORS
    from driftfed.metrics.catalogue import COST_METRICS, DRIFT_METRICS
    from driftfed.report.tables import TextTable
    from driftfed.scenarios.catalogue import CATALOGUE as SCENARIOS
    from driftfed.strategies.catalogue import CATALOGUE as STRATEGIES
    from driftfed.tasks.classification.metrics import METRICS, RECALL

    settings = {
        name: {f.name: entry.preset.get(f.name, f.default) for f in dataclasses.fields(entry.kind) if f.repr}
        for name, entry in STRATEGIES.items()
    }
    metrics = [*METRICS, *DRIFT_METRICS, *COST_METRICS, f"{RECALL}CLASS"]
    if as_json:
        strategies = [{"name": n, "summary": e.summary, "settings": settings[n]} for n, e in STRATEGIES.items()]
        scenarios = [{"name": name, "summary": entry.summary} for name, entry in SCENARIOS.items()]
        print(
            json.dumps(
                {"strategies": strategies, "scenarios": scenarios, "detectors": list(DETECTORS), "metrics": metrics}
            )
        )
        return
    rows = [[name, entry.summary, ", ".join(settings[name])] for name, entry in STRATEGIES.items()]
    print_table(TextTable(["strategy", "what it does", "settings"], rows, names=3))
    print_table(TextTable(["scenario", "what drifts"], [[name, e.summary] for name, e in SCENARIOS.items()], names=2))
    print(f"Detectors: {', '.join(DETECTORS)}")
    print(f"Metrics: {', '.join(metrics)}")
