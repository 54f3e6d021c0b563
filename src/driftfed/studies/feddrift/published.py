"""The paper's Table 4: accuracy in per cent without the cells of drift, as the mean and deviation of five trials."""

from typing import NamedTuple

COLUMNS = ("sine-2", "circle-2", "sea-2", "mnist-2", "sea-4", "mnist-4", "fmow")
_TABLE = """
Oblivious        fedavg            52.11/1.79 88.38/0.17 86.46/0.22 87.37/0.16 85.40/0.09 82.95/0.03 58.57/0.07
DriftSurf        driftsurf         84.18/1.40 92.34/0.38 87.20/0.27 93.26/0.52 85.55/0.13 82.97/0.09 58.45/0.19
KUE              kue               86.86/0.17 93.71/0.14 87.25/0.94 90.44/0.44 85.09/0.86 79.89/0.26 33.11/6.09
AUE              aue               86.00/0.95 92.84/0.19 87.48/0.07 92.22/0.05 85.47/0.12 82.07/0.47 54.23/0.14
AUE-PC           aue-pc            88.67/0.73 92.82/0.23 87.55/0.20 92.24/0.03 86.67/0.05 81.84/0.33 54.15/0.10
Window           window            86.28/0.64 93.72/0.14 87.94/0.10 92.34/0.07 85.72/0.13 81.43/0.44 58.88/0.15
Window-2         window:steps=2    85.97/0.94 93.28/0.15 87.62/0.33 92.80/0.44 86.58/0.15 82.22/0.30 59.44/0.23
Weighted-Linear  decay-linear      72.93/2.05 89.87/0.54 87.02/0.46 89.86/0.36 86.42/0.10 82.74/0.04 58.05/0.17
Weighted-Exp     decay-exponential 82.52/1.78 92.38/0.32 87.11/0.34 92.52/0.20 86.60/0.07 82.51/0.09 58.49/0.09
Adaptive-FedAvg  adaptive-fedavg   74.10/10.03 86.26/0.00 86.77/0.53 92.18/0.05 85.25/0.27 81.64/0.04 52.82/0.21
CFL              cfl               57.57/8.87 86.59/3.42 86.46/0.24 86.54/0.43 86.24/0.15 80.97/0.78 57.92/0.32
CFL-W            cfl-w             96.92/1.84 96.04/1.56 87.81/0.32 90.66/0.35 86.06/0.11 80.51/0.72 58.82/0.11
IFCA(T)          ifca-t            98.45/0.03 91.72/5.19 86.46/0.23 87.33/0.15 85.41/0.20 82.90/0.05 47.76/1.98
IFCA             ifca              98.46/0.02 92.20/5.32 86.45/0.25 87.55/0.25 85.35/0.09 82.89/0.04 48.17/1.30
IFCA-W           ifca-w            98.49/0.13 94.31/1.62 88.04/0.17 91.76/0.50 86.17/1.00 81.27/0.43 49.40/0.76
FedDrift-Eager   feddrift-eager    97.53/0.13 97.82/0.17 87.51/0.88 95.52/0.11 87.61/1.26 90.69/1.20 61.77/0.51
FedDrift         feddrift          97.43/0.06 97.82/0.19 87.29/0.75 95.48/0.08 88.13/0.76 93.80/0.08 64.84/0.33
FedDrift-C       feddrift-c        97.91/0.70 97.61/0.19 87.52/0.91 95.45/0.13 88.26/0.80 92.88/0.39 61.86/0.30
FedDrift-Eager-W feddrift-eager-w  97.95/0.67 97.56/0.24 87.32/1.02 93.41/1.14 86.99/0.40 89.59/0.38 61.94/0.38
FedDrift-W       feddrift-w        97.86/0.59 97.52/0.22 87.30/1.01 93.85/0.06 88.56/0.39 91.34/0.06 64.22/0.60
Oracle           oracle            98.45/0.03 97.84/0.22 87.76/0.98 95.54/0.11 88.79/0.41 94.30/0.08
Oracle-W         oracle-w          98.53/0.15 97.81/0.13 87.31/0.75 93.91/0.05 88.41/0.57 91.75/0.05
"""
_ROWS = [line.split() for line in _TABLE.strip().splitlines()]


class PublishedAccuracy(NamedTuple):
    """These are the mean and the standard deviation over the trials, as shares from 0 to 1."""

    mean: float
    deviation: float


def _parse(cell: str) -> PublishedAccuracy:
    mean, deviation = (round(float(number) / 100, 4) for number in cell.split("/"))
    return PublishedAccuracy(mean, deviation)


NAMES = {strategy: name for name, strategy, *_ in _ROWS}  # This gives the paper's name for each strategy.
PUBLISHED = {
    (strategy, column): _parse(cell)
    for _, strategy, *cells in _ROWS
    for column, cell in zip(COLUMNS, cells, strict=False)  # The oracles have no figure for FMoW.
}
