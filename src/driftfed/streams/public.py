"""The public data sets: how to get each, and finding it in the user's folder of data. Nothing is downloaded."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from driftfed.errors import InputError, listing

Folder = str | os.PathLike[str] | None

_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz")
_BINARY_FILE = re.compile(r"(\.bin|ubyte)(\.gz)?$")
_WEB_PAGE_STARTS = (b"<!doctype html", b"<html", b"<?xml")
_BYTES_TO_TELL_A_PAGE = 256


class PublicSet(NamedTuple):
    """A public data set. ``how`` says how to get it, with a place for the ``address`` and the user's ``folder``."""

    title: str
    address: str
    how: str
    unpacks_to: str | None = None  # the folder that the publisher's archive holds
    other_versions: tuple[tuple[str, str], ...] = ()  # a pattern of file names, and the version that has them


_PYTHON_CIFAR = "the Python version, and the binary version is needed"
_MATLAB_CIFAR = "the MATLAB version, and the binary version is needed"

# Each is listed under the name of its folder.
PUBLIC_SETS = {
    "electricity": PublicSet(
        "Electricity",
        "https://sourceforge.net/projects/moa-datastream/files/Datasets/Classification/elecNormNew.arff.zip/download/",
        "Download elecNormNew.arff.zip from {address} into {folder}.",
    ),
    "covertype": PublicSet(
        "CoverType",
        "https://archive.ics.uci.edu/static/public/31/covertype.zip",
        "Download {address} and unzip it in {folder}, which gives covtype.data.gz.",
        other_versions=(("covtypeNorm.arff*", "MOA's version, and UCI's is needed"),),
    ),
    "mnist": PublicSet(
        "MNIST",
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        "Download train-images-idx3-ubyte.gz, train-labels-idx1-ubyte.gz, t10k-images-idx3-ubyte.gz and "
        "t10k-labels-idx1-ubyte.gz into {folder}. The address of each is {address} followed by its name.",
    ),
    "cifar10": PublicSet(
        "CIFAR-10",
        "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz",
        "Download {address} and unpack it in {folder}, which gives cifar-10-batches-bin "
        "with data_batch_1.bin to data_batch_5.bin and test_batch.bin.",
        unpacks_to="cifar-10-batches-bin",
        other_versions=(
            ("cifar-10-python*", _PYTHON_CIFAR),
            ("cifar-10-batches-py", _PYTHON_CIFAR),
            ("data_batch_1", _PYTHON_CIFAR),
            ("cifar-10-*mat*", _MATLAB_CIFAR),
        ),
    ),
    "cifar100": PublicSet(
        "CIFAR-100",
        "https://www.cs.toronto.edu/~kriz/cifar-100-binary.tar.gz",
        "Download {address} and unpack it in {folder}, which gives cifar-100-binary with train.bin and test.bin.",
        unpacks_to="cifar-100-binary",
        other_versions=(
            ("cifar-100-python*", _PYTHON_CIFAR),
            ("meta", _PYTHON_CIFAR),
            ("cifar-100-matlab*", _MATLAB_CIFAR),
        ),
    ),
    "fmow_v1.1": PublicSet(
        "FMoW",
        "https://worksheets.codalab.org/rest/bundles/0xaec91eb7c9d548ebb15e1b5e60f966ab/contents/blob/",
        "Download the archive of WILDS (a tar.gz of 54 GB) from {address} and unpack it in {folder}, "
        "which gives rgb_metadata.csv, country_code_mapping.csv and images.",
        other_versions=(("rgb_all_imgs_*.npy", "the version with images in NumPy files, and version 1.1 is needed"),),
    ),
}


class MissingDataError(InputError):
    """A public data set is not in the folder of data."""


def public_file(data: Folder, name: str) -> Path:
    """Return the path of ``set/file``, which may be gzipped or zipped, or may lie in the folder of data itself."""
    root = _root(data)
    data_set, file = name.split("/")
    if root:
        for folder in (root / data_set, root):
            for ending in ("", ".gz", ".zip"):
                if (path := folder / f"{file}{ending}").is_file():
                    return path
    raise _missing(root, data_set, f"has no {file}")


def public_folder(data: Folder, name: str, holds_it: Callable[[Path], bool]) -> Path:
    """Return the folder of a data set that has several files. ``holds_it`` says whether they are in a folder."""
    root = _root(data)
    if root:
        folders = [root / name]
        if unpacked := PUBLIC_SETS[name].unpacks_to:
            folders = [root / name / unpacked, root / name, root / unpacked]
        for folder in folders:
            if holds_it(folder):
                return folder
    raise _missing(root, name, "lacks its files")


@contextmanager
def checking(name: str, path: Path) -> Iterator[None]:
    """Refuse failed downloads at this path, and add to any `InputError` inside how to get the data set."""
    try:
        _check_downloads(path)
        yield
    except InputError as error:
        fault = str(error).removesuffix(".")
        how = _how_to_get(name, _own_folder(name, path))
        raise InputError(f"{path} cannot serve as {PUBLIC_SETS[name].title}. {fault}. {how}") from None


def _check_downloads(path: Path) -> None:
    """Refuse a file of data that is empty or holds a web page, as a failed download does."""
    files = [path]
    if path.is_dir():
        files = [file for file in sorted(path.glob("[!.]*")) if _BINARY_FILE.search(file.name)]
    for file in files:
        try:
            with file.open("rb") as opened:
                start = opened.read(_BYTES_TO_TELL_A_PAGE)
        except OSError as error:
            raise InputError(f"The file {file.name} cannot be read: {error.strerror}.") from None
        if not start:
            raise InputError(f"The file {file.name} is empty.")
        if start.lstrip().lower().startswith(_WEB_PAGE_STARTS):
            raise InputError(f"The file {file.name} holds a web page, so its download failed.")


def _own_folder(name: str, path: Path) -> Path:
    """Return the folder in which a data set belongs, given where it was found."""
    if path.name == name:
        return path
    return path.parent if path.parent.name == name else path.parent / name


def _root(data: Folder) -> Path | None:
    """Return the folder of data that was given, or else the default, if there is one."""
    data = data or os.environ.get("DRIFTFED_DATA")
    if not data:
        return None
    root = Path(data).expanduser()
    if root.is_file():
        raise InputError(f"{root} is a file. --data names a folder, which holds a folder for each data set.")
    return root


def _how_to_get(name: str, folder: Path) -> str:
    public_set = PUBLIC_SETS[name]
    return public_set.how.format(address=public_set.address, folder=folder)


def _missing(root: Path | None, name: str, lack: str) -> MissingDataError:
    """Build the error that says what is missing, where to get it, and where to put it."""
    title = PUBLIC_SETS[name].title
    if root is None:
        how = _how_to_get(name, Path("DIR", name))
        return MissingDataError(f"{title} is needed. {how} Then pass --data DIR, or set DRIFTFED_DATA.")
    folder = root / name
    if root.name == name and root.is_dir() and not folder.exists():
        return MissingDataError(
            f"{title} is needed, but there is no folder {folder}. --data names the folder that holds {name}, "
            f"so pass --data {root.parent}. {_how_to_get(name, root)}"
        )
    if folder.is_dir():
        reason = f"{folder} {lack}.{_held_instead(name, folder)}"
    else:
        reason = f"there is no folder {folder if root.exists() else root}."
    return MissingDataError(f"{title} is needed, but {reason} {_how_to_get(name, folder)}")


def _held_instead(name: str, folder: Path) -> str:
    """Return a space and a sentence on what a set's folder holds in place of its files, unless it is empty."""
    for pattern, version in PUBLIC_SETS[name].other_versions:
        if found := min(folder.glob(pattern), default=None):
            return f" Its {found.name} is of {version}."
    held = sorted(path.name for path in folder.glob("[!.]*"))
    if archives := [file for file in held if file.endswith(_ARCHIVES)]:
        return f" It holds {archives[0]}, which must be unpacked."
    return f" It holds {listing(held, 4)}." if held else ""
