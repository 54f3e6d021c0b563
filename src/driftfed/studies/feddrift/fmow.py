"""Satellite images of five regions, year by year."""

from collections.abc import Iterator

from driftfed.api.planning import Plan, plan
from driftfed.models import ResNet
from driftfed.scenarios.feddrift import TRAINING
from driftfed.streams.images.public_sets import public_fmow
from driftfed.studies.feddrift.figures import over_time
from driftfed.studies.feddrift.table import MAIN, beside_published
from driftfed.studies.reading import exceeds, percent, values
from driftfed.studies.study import Claim, Outcomes, Section, Settings, StudyOptions, StudyPart

_FEDDRIFT = {"delta": 0.06, "start_apart": True}
_STRATEGIES = [name for name in MAIN if name != "oracle"]  # Real data has no known truth.


def _plans(options: StudyOptions) -> dict[str, Plan]:
    size = options.size(64, 112, 224)
    stream = public_fmow(options.data, size)
    stream.defaults = {"strategies": {"feddrift": _FEDDRIFT}}
    strategies = {name: name for name in _STRATEGIES} | {"feddrift-eager": "feddrift-eager:start_apart=false"}
    settings: Settings = TRAINING | {"rounds": options.size(2, 10), "batch": 32, "lr": 1e-4 if options.full else 1e-3}
    model = ResNet(18, frozen=not options.full, size=size)
    seeds = options.count_seeds(1, 5)
    return {"fmow": plan(stream, strategies, model=model, seeds=seeds, device=options.device, **settings)}


def _findings(outcomes: Outcomes, _: StudyOptions) -> Iterator[Section]:
    table, rows = beside_published(outcomes, "accuracy")
    feddrift = values(outcomes["fmow"], "feddrift")
    oblivious = values(outcomes["fmow"], "fedavg")
    evidence = f"{percent(feddrift)} against {percent(oblivious)}"
    yield Section(
        "FMoW",
        f"The model is {outcomes['fmow'].manifest.model}. The paper trains all of a ResNet-18 at 224 pixels.",
        [Claim("On FMoW, FedDrift beats Oblivious.", exceeds(feddrift, oblivious), evidence)],
        rows,
        {"FMoW: measured (published)": table},
        [over_time(outcomes, _STRATEGIES)],
    )


PART = StudyPart(_plans, _findings)
