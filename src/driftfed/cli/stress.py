"""``driftfed stress``."""

import contextlib
import json
import sys
from typing import Any

from driftfed.cli import options as o


@o.taking(o.DATA, o.TRAINING, {"seeds": o.Seeds, "workers": o.Workers})
def stress(sources: o.Sources, as_json: o.Json = False, **given: Any) -> None:
    """Train centralised and federated models once, freeze them, and test them on shifted data."""
    from driftfed.api.experiment import resolve
    from driftfed.cli.printing import print_table
    from driftfed.errors import InputError, listing
    from driftfed.report.tables import TextTable
    from driftfed.shift import stress_test

    with contextlib.redirect_stdout(sys.stderr):
        stream, options = resolve(sources, o.given(given))
        if others := options.keys() & {"strategies", "metric", "detector", "out"}:
            raise InputError(f"A stress test has no use for these settings: {listing(sorted(others))}.")
        found = stress_test(stream, progress=True, **options)
    if as_json:
        print(json.dumps({"results": found.to_dicts()}))
        return
    rows = [
        [str(shift), f"{part['severity'][0]:.3f}"]
        + [f"{accuracy:.1%} ({-100 * drop:+.1f})" for accuracy, drop in part.select("accuracy", "drop").rows()]
        for (shift,), part in found.partition_by("shift", as_dict=True).items()
    ]
    print_table(TextTable(["shift", "severity", *found["learner"].unique(maintain_order=True)], rows))
    print("Accuracy, and in brackets the change in points from the learner's own score with no shift.")
