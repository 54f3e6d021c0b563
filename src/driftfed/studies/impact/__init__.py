"""How ten features of drift affect one federated model."""

from driftfed.studies.impact import beyond, real, scenarios
from driftfed.studies.study import Study

STUDY = Study(
    "The impact of concept drift on federated learning",
    'Yang, Chen, Zhang, Wang and Yang, "An Impact Study of Concept Drift in Federated Learning", ICDM 2023.',
    {"scenarios": scenarios.PART, "electricity": real.ELECTRICITY, "covertype": real.COVERTYPE, "beyond": beyond.PART},
)
