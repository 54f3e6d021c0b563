"""How much a fixed, historical set should weigh against a stream of fresh samples."""

from functools import partial

from driftfed.studies.stream_weights import designs, findings, plans
from driftfed.studies.study import Study, StudyPart

STUDY = Study(
    "Federated learning for data streams",
    'Marfoq, Neglia, Kameni and Vidal, "Federated Learning for Data Streams", AISTATS 2023.',
    {name: StudyPart(partial(plans.plan_weightings, name), partial(findings.sections, name)) for name in designs.PARTS},
)
