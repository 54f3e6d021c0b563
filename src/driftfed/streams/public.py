"""Finding public data sets in the user's folder of data. Nothing is downloaded."""

import os
from collections.abc import Callable
from pathlib import Path

from driftfed.errors import InputError

Folder = str | os.PathLike[str] | None

# This says where to get each data set, by the name of its folder.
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
    """Return the path of ``set/file``, which may be gzipped, or may lie in the folder of data itself."""
    data = _given_or_default(data)
    data_set, file = name.split("/")
    if data:
        for place in (name, f"{name}.gz", file, f"{file}.gz"):
            path = Path(data, place).expanduser()
            if path.exists():
                return path
    raise _missing(data, data_set, f"{file} (gzipped or not)")


def public_folder(data: Folder, name: str, holds_it: Callable[[Path], bool]) -> Path:
    """Return the folder of a data set that has several files. ``holds_it`` says whether they are there."""
    data = _given_or_default(data)
    if data:
        path = Path(data, name).expanduser()
        if holds_it(path):
            return path
    raise _missing(data, name, "its files")


def _given_or_default(data: Folder) -> Folder:
    return data or os.environ.get("DRIFTFED_DATA")


def _missing(data: Folder, data_set: str, files: str) -> MissingDataError:
    """Build the error that says where to get a data set, and where to put it."""
    hint = "" if data else ", and pass --data DIR or set DRIFTFED_DATA"
    return MissingDataError(f"Get {_ORIGINS[data_set]}, and save {files} in {Path(data or 'DIR', data_set)}{hint}.")
