"""The command ``driftfed stress``."""

import contextlib
import json
import sys
from typing import Any

from driftfed.cli import options

# An experiment file may set these, though the command has no flags for them.
_COMPARISON_ONLY = {"strategies", "metric", "detector", "out"}


@options.taking(options.DATA, options.TRAINING, {"seeds": options.Seeds, "workers": options.Workers})
def stress(sources: options.Sources, as_json: options.Json = False, **given: Any) -> None:
    """Train centralised and federated models once, freeze them, and test them on shifted data."""
    from driftfed.api.experiment import resolve
    from driftfed.cli.printing import print_stress_test
    from driftfed.errors import InputError, listing
    from driftfed.shift import stress_test

    with contextlib.redirect_stdout(sys.stderr):
        stream, arguments = resolve(sources, options.given(given))
        if unused := arguments.keys() & _COMPARISON_ONLY:
            raise InputError(f"A stress test has no use for these settings: {listing(sorted(unused))}.")
        results = stress_test(stream, progress=True, **arguments)
    if as_json:
        print(json.dumps({"results": results.to_dicts()}))
    else:
        print_stress_test(results)
