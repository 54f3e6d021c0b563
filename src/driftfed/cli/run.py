"""``driftfed run`` and ``driftfed demo``."""

import contextlib
import itertools
import re
import sys
from pathlib import Path
from typing import Any

from driftfed.cli import options as o


def new_folder(name: str) -> Path:
    """``runs/NAME``, with a number after it if that is taken."""
    stem = re.sub(r"[^\w.-]+", "-", name).strip(".-")[:80] or "run"
    paths = (Path("runs", stem if number == 1 else f"{stem}-{number}") for number in itertools.count(1))
    return next(path for path in paths if not path.exists())


def _compare(sources: list[str], options: dict[str, Any], as_json: bool, name: str | None = None) -> None:
    from driftfed.cli.printing import describe_stream, print_results
    from driftfed.comparison import compare
    from driftfed.errors import InputError
    from driftfed.experiment import resolve
    from driftfed.runs.folder import check_free

    if "out" in options:  # before the data is read, which may take a while
        check_free(Path(options["out"]).expanduser(), options["overwrite"], options["resume"])
    with contextlib.redirect_stdout(sys.stderr):  # a user's strategy may print
        stream, options = resolve(sources, options)
        if "out" not in options and (options["resume"] or options["overwrite"]):
            raise InputError("--resume and --overwrite need the folder, as --out.")
        options.setdefault("out", new_folder(name or stream.schema.name))
        print(describe_stream(stream.schema))
        results = compare(stream, progress=True, **options)
    print_results(results, Path(options["out"]).expanduser(), as_json)


def run(
    sources: o.Sources,
    label: o.Label = None,
    client: o.Client = None,
    clients: o.Clients = None,
    client_per_file: o.ClientPerFile = None,
    time: o.Time = None,
    step: o.Step = None,
    time_format: o.TimeFormat = None,
    features: o.Features = None,
    drop: o.Drop = None,
    categorical: o.Categorical = None,
    missing: o.Missing = None,
    decimal: o.Decimal = None,
    header: o.Header = None,
    warm_up: o.WarmUp = None,
    scale: o.Scale = None,
    strategies: o.Strategies = None,
    seeds: o.Seeds = None,
    metric: o.Metric = None,
    detector: o.Detector = None,
    data: o.Data = None,
    model: o.Model = None,
    optimizer: o.Optimizer = None,
    lr: o.Lr = None,
    momentum: o.Momentum = None,
    amsgrad: o.Amsgrad = None,
    weight_decay: o.WeightDecay = None,
    proximal: o.Proximal = None,
    restart_optimizer: o.RestartOptimizer = None,
    rounds: o.Rounds = None,
    local_steps: o.LocalSteps = None,
    epochs: o.Epochs = None,
    batch: o.Batch = None,
    participation: o.Participation = None,
    class_weight: o.ClassWeight = None,
    memory: o.Memory = None,
    memory_samples: o.MemorySamples = None,
    label_delay: o.LabelDelay = None,
    out: o.Out = None,
    overwrite: o.Overwrite = False,
    resume: o.Resume = False,
    workers: o.Workers = None,
    as_json: o.Json = False,
) -> None:
    """Compare strategies on a table or a scenario, and write a run folder with a report."""
    _compare(sources, o.given(locals(), "sources", "as_json"), as_json)


def demo(out: o.Out = None, overwrite: o.Overwrite = False, as_json: o.Json = False) -> None:
    """See it work: compare the usual strategies on a small scenario with a known drift."""
    options = {"rounds": 20, "resume": False}
    _compare(["sine-2"], options | o.given({"out": out, "overwrite": overwrite}), as_json, "demo")
