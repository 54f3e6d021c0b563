"""Satellite images of five regions, year by year."""

from collections.abc import Iterator

from driftfed.api.planning import Plan, plan
from driftfed.models import ResNet
from driftfed.scenarios.feddrift import TRAINING
from driftfed.streams.images.fmow import METADATA, fmow_stream
from driftfed.streams.public import public_folder
from driftfed.studies.feddrift.figures import over_time
from driftfed.studies.feddrift.table import MAIN, beside_published
from driftfed.studies.reading import exceeds, percent, values
from driftfed.studies.study import Claim, Options, Outcomes, Part, Section, Settings

_FEDDRIFT = {"delta": 0.06, "start_apart": True}


def _plans(options: Options) -> dict[str, Plan]:
    size = options.size(64, 112, 224)
    stream = fmow_stream(public_folder(options.data, "fmow_v1.1", lambda folder: (folder / METADATA).exists()), size)
    stream.defaults = {"strategies": {"feddrift": _FEDDRIFT}}
    strategies = {name: name + ":start_apart=false" * name.endswith("eager") for name in MAIN if name != "oracle"}
    settings: Settings = TRAINING | {"rounds": options.size(2, 10), "batch": 32, "lr": 1e-4 if options.full else 1e-3}
    model, seeds = ResNet(18, frozen=not options.full, size=size), options.count_seeds(1, 5)
    return {"fmow": plan(stream, strategies, model=model, seeds=seeds, device=options.device, **settings)}


def _findings(outcomes: Outcomes, _: Options) -> Iterator[Section]:
    table, rows = beside_published(outcomes, "accuracy")
    own, plain = (values(outcomes["fmow"], label) for label in ("feddrift", "fedavg"))
    yield Section(
        "FMoW",
        f"The model is {outcomes['fmow'].manifest.model}. The paper trains all of a ResNet-18 at 224 pixels.",
        [Claim("On FMoW, FedDrift beats Oblivious.", exceeds(own, plain), f"{percent(own)} against {percent(plain)}")],
        rows,
        {"FMoW: measured (published)": table},
        [over_time(outcomes, [label for label in MAIN if label != "oracle"])],
    )


PART = Part(_plans, _findings)
