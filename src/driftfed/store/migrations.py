"""Bringing the ``run.json`` of an earlier format up to the present one, in memory. The folder is not changed."""

from typing import Any

FORMAT = 2

# Format 1 named a built-in strategy by its module and class.
_FORMAT_1_STRATEGIES = {
    "adaptive:AdaptiveFedAvg": "adaptive-fedavg",
    "aue:AUE": "aue",
    "auto.strategy:Auto": "auto",
    "cfl:CFL": "cfl",
    "decay:Decay": "decay",
    "driftsurf:DriftSurf": "driftsurf",
    "fedadam:FedAdam": "fedadam",
    "fedadam:Flash": "flash",
    "fedavg:FedAvg": "fedavg",
    "fedavg:Window": "window",
    "feddrift:FedDrift": "feddrift",
    "fednova:FedNova": "fednova",
    "fedprox:FedProx": "fedprox",
    "flhc:FLHC": "fl-hc",
    "gmcfl:GMCFL": "gmcfl",
    "ifca:IFCA": "ifca",
    "kmeans:KMeans": "k-means",
    "kue:KUE": "kue",
    "lgfedavg:LGFedAvg": "lg-fedavg",
    "local:Local": "local",
    "oracle:Oracle": "oracle",
    "reset:Reset": "reset",
    "streamweights:StreamWeights": "stream-weights",
}


def _from_format_1(manifest: dict[str, Any]) -> None:
    ids = {f"driftfed.strategies.{path}": class_id for path, class_id in _FORMAT_1_STRATEGIES.items()}
    for strategy in manifest["strategies"]:
        strategy["kind"] = ids.get(strategy["kind"], strategy["kind"])
    manifest["stream"].update(feature_since=[], class_since=[], sparse=False)


_MIGRATIONS = {1: _from_format_1}  # each leads to the next format


def migrate(manifest: dict[str, Any]) -> None:
    """Change the fields of a ``run.json`` into those of the present format."""
    while manifest["format"] < FORMAT:
        _MIGRATIONS[manifest["format"]](manifest)
        manifest["format"] += 1
