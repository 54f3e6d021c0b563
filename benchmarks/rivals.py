"""The strategies that auto is set against: each at its defaults, and on a small grid of its main setting."""

from driftfed._support.specs import write_spec
from driftfed.strategies.catalogue import CATALOGUE

# These are the values that are tried besides the default. Each setting is varied on its own.
GRIDS = {
    "window": {"steps": [3, 10]},
    "decay-exponential": {"half_life": [0.5, 3]},
    "fedprox": {"proximal": [0.01, 1], "window": [1]},
    "fedadam": {"server_lr": [0.03], "window": [1]},
    "flash": {"server_lr": [0.01, 0.1]},
    "adaptive-fedavg": {"lr": [0.03, 0.3]},
    "reset": {"detector": ["ddm"]},
    "driftsurf": {"delta": [0.03]},
    "aue": {"models": [3]},
    "kue": {"models": [5]},
    "local": {"window": [1, 5]},
    "feddrift": {"delta": [0.02, 0.05, 0.2]},
    "feddrift-w": {"delta": [0.05]},
    "feddrift-eager": {"delta": [0.02, 0.05]},
    "ifca": {"models": [3, 4]},
    "ifca-w": {"models": [4]},
    "cfl-w": {"loud": [0.3]},
    "stream-weights": {"ratio": [0.05, 0.5]},
    "fednova": {"window": [1]},
    "gmcfl-personalised": {"clusters": [2], "window": [1]},
    "k-means": {"clusters": [2], "window": [1]},
    "fl-hc": {"clusters": [2], "window": [1]},
    "lg-fedavg": {"window": [1, 5]},
    "cda-fedavg": {"sensitivity": [0.01], "threshold": [1]},
    "fedcond": {"share": [1], "proximal": [0.1]},
    "isolate": {"deviations": [6], "window": [1]},
    "feddc": {"alpha": [0.01], "window": [1]},
    "fedccfa": {"threshold": [0.2], "window": [5]},
    "ditto": {"proximal": [0.01, 1], "window": [1]},
    "fedrc": {"models": [2], "window": [1]},
    "feroma": {"warm_rounds": [3], "window": [5]},
}
# On images all of them would take hours. These lead in the papers that the image scenarios come from.
_FOR_IMAGES = ("window", "feddrift", "feddrift-eager", "fedccfa", "ditto", "feroma")


def rivals(has_images: bool, has_grids: bool) -> list[str]:
    """Return the names and settings of all that enter on a stream."""
    names = _FOR_IMAGES if has_images else [name for name in CATALOGUE if not name.startswith(("auto", "oracle"))]
    specs = []
    for name in names:
        specs.append(name)
        for setting, values in GRIDS.get(name, {}).items() if has_grids else ():
            specs += [write_spec(name, {setting: value}) for value in values]
    return specs
