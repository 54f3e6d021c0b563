"""The published strategies, and the two classes that a new one needs."""

from driftfed.strategies.base import State, Strategy
from driftfed.strategies.fedavg import FedAvg, Window
from driftfed.strategies.feddrift import FedDrift
from driftfed.strategies.ifca import IFCA
from driftfed.strategies.local import Local
from driftfed.strategies.oracle import Oracle

__all__ = ["IFCA", "FedAvg", "FedDrift", "Local", "Oracle", "State", "Strategy", "Window"]
