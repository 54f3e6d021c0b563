"""Finding public data sets in the user's folder of data. Nothing is downloaded."""

import os
from collections.abc import Callable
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


def _missing(data: Folder, name: str, what: str) -> MissingDataError:
    told = "" if data else ", and pass --data DIR or set DRIFTFED_DATA"
    return MissingDataError(f"Get {_ORIGINS[name]}, and save {what} in {Path(data or 'DIR', name)}{told}.")


def public_file(data: Folder, name: str) -> Path:
    """The path of ``set/file``, which may be gzipped, or may lie in the folder of data itself."""
    data, (own, file) = data or os.environ.get("DRIFTFED_DATA"), name.split("/")
    for place in (name, f"{name}.gz", file, f"{file}.gz"):
        if data and (path := Path(data, place).expanduser()).exists():
            return path
    raise _missing(data, own, f"{file} (gzipped or not)")


def public_folder(data: Folder, name: str, holds_it: Callable[[Path], bool]) -> Path:
    """The folder of a data set that has several files."""
    data = data or os.environ.get("DRIFTFED_DATA")
    if data and holds_it(path := Path(data, name).expanduser()):
        return path
    raise _missing(data, name, "its files")
