"""The published strategies, and the classes that a new one needs."""

from driftfed.strategies.adaptive import AdaptiveFedAvg
from driftfed.strategies.aue import AUE
from driftfed.strategies.auto import Auto
from driftfed.strategies.base import Personalising, State, Strategy
from driftfed.strategies.cdafedavg import CDAFedAvg
from driftfed.strategies.cfl import CFL
from driftfed.strategies.decay import Decay
from driftfed.strategies.ditto import Ditto
from driftfed.strategies.driftsurf import DriftSurf
from driftfed.strategies.fedadam import FedAdam, Flash
from driftfed.strategies.fedavg import FedAvg, Window
from driftfed.strategies.fedccfa import FedCCFA
from driftfed.strategies.fedcond import FedConD
from driftfed.strategies.feddc import FedDC
from driftfed.strategies.feddrift import FedDrift
from driftfed.strategies.fednova import FedNova
from driftfed.strategies.fedprox import FedProx
from driftfed.strategies.fedrc import FedRC
from driftfed.strategies.feroma import FEROMA
from driftfed.strategies.flhc import FLHC
from driftfed.strategies.gmcfl import GMCFL
from driftfed.strategies.ifca import IFCA
from driftfed.strategies.isolate import Isolate
from driftfed.strategies.kmeans import KMeans
from driftfed.strategies.kue import KUE
from driftfed.strategies.lgfedavg import LGFedAvg
from driftfed.strategies.local import Local
from driftfed.strategies.oracle import Oracle
from driftfed.strategies.reset import Reset
from driftfed.strategies.streamweights import StreamWeights

__all__ = [
    "AUE",
    "CFL",
    "FEROMA",
    "FLHC",
    "GMCFL",
    "IFCA",
    "KUE",
    "AdaptiveFedAvg",
    "Auto",
    "CDAFedAvg",
    "Decay",
    "Ditto",
    "DriftSurf",
    "FedAdam",
    "FedAvg",
    "FedCCFA",
    "FedConD",
    "FedDC",
    "FedDrift",
    "FedNova",
    "FedProx",
    "FedRC",
    "Flash",
    "Isolate",
    "KMeans",
    "LGFedAvg",
    "Local",
    "Oracle",
    "Personalising",
    "Reset",
    "State",
    "Strategy",
    "StreamWeights",
    "Window",
]
