"""How centralised and federated models bear a shift that comes after their training."""

from driftfed.studies.shift import images, tabular
from driftfed.studies.study import Study

STUDY = Study(
    "Federated learning under concept shift",
    "Matei Ivan Tudor's bachelor thesis on concept shift in federated learning, TU Delft, 2024.",
    {"tabular": tabular.PART, "cifar10": images.PART},
)
