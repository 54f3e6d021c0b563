"""Strategies for drift that reaches clients at different times."""

from driftfed.studies.feddrift import fmow, sweep, table
from driftfed.studies.study import Study

STUDY = Study(
    "Federated learning under distributed concept drift",
    'Jothimurugesan et al., "Federated Learning under Distributed Concept Drift", AISTATS 2023.',
    {"table": table.SMALL, "sea-files": table.SEA_FILES, "sweep": sweep.PART, "mnist": table.MNIST, "fmow": fmow.PART},
)
