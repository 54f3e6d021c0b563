"""Finding public data sets in the user's folder of data. Nothing is downloaded."""

import os
from pathlib import Path

from driftfed.errors import InputError

Folder = str | os.PathLike[str] | None

# By the name of each one's own folder: where to get it.
_ORIGINS = {
    "electricity": "the normalised Electricity file from the data sets of MOA (moa.cms.waikato.ac.nz)",
    "covertype": "Covertype from the UCI Machine Learning Repository",
    "mnist": "the IDX files of MNIST",
    "cifar10": "the binary version of CIFAR-10 (www.cs.toronto.edu/~kriz/cifar.html)",
    "cifar100": "the binary version of CIFAR-100 (www.cs.toronto.edu/~kriz/cifar.html)",
    "fmow_v1.1": "FMoW from WILDS (wilds.stanford.edu)",
}


class MissingDataError(InputError):
    """A public data set is not where it is expected."""


def public_file(data: Folder, name: str) -> Path:
    """The path of ``set/file``, which may be gzipped, or may lie in the folder of data itself."""
    folder = data or os.environ.get("DRIFTFED_DATA")
    root, origin = Path(folder or "DIR").expanduser(), _ORIGINS[name.split("/")[0]]
    for path in (root / place for stem in (name, Path(name).name) for place in (stem, f"{stem}.gz")):
        if folder and path.exists():
            return path
    told = "" if folder else ", and pass --data DIR or set DRIFTFED_DATA"
    raise MissingDataError(
        f"Get {origin}, and save {Path(name).name} (gzipped or not) in {(root / name).parent}{told}."
    )
