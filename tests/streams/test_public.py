"""What `--data` says of public data sets that are missing, damaged or not what they should be."""

import gzip
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support import fmow_folder

from driftfed import InputError
from driftfed.errors import DataWarning
from driftfed.scenarios import Scenario
from driftfed.streams.images.public_sets import mnist_training_images, public_fmow, public_images
from driftfed.streams.public import PUBLIC_SETS, MissingDataError
from driftfed.streams.public_tables import public_table

PAGE = b"\n<!DOCTYPE html><html>Your download will start shortly</html>"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def put(files):
    for name, content in files.items():
        path = Path("d", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def read(name, data="d"):
    if name == "fmow_v1.1":
        return public_fmow(data, 8)
    return public_table(data, name) if name in ("electricity", "covertype") else public_images(data, name)


def refusal(name, kind=InputError):
    """Return the message, which must also say how to get the set."""
    with pytest.raises(InputError) as raised:
        read(name)
    message = str(raised.value)
    assert raised.type is kind  # Only a set that is missing lets a study go on without it.
    assert PUBLIC_SETS[name].address in message
    assert f" {Path('d', name)}" in message.split("Download")[-1]
    return message


def idx(array):
    return b"\0\0\x08" + struct.pack(f">B{array.ndim}I", array.ndim, *array.shape) + array.astype(np.uint8).tobytes()


def mnist(train=30, test=10, side=28, classes=10):
    files = {}
    for part, count in (("train", train), ("t10k", test)):
        files[f"mnist/{part}-images-idx3-ubyte"] = idx(np.zeros((count, side, side), np.uint8))
        files[f"mnist/{part}-labels-idx1-ubyte"] = idx(np.arange(count) % classes)
    return files


def cifar(count, classes=10):
    records = np.zeros((count, 3072 + (1 if classes == 10 else 2)), np.uint8)
    records[:, :-3072] = np.arange(count)[:, None] % classes
    return records.tobytes()


@pytest.mark.parametrize("name", PUBLIC_SETS)
def test_a_missing_set_says_where_it_was_sought_and_how_to_get_it(name, monkeypatch):
    assert "there is no folder d." in refusal(name, MissingDataError)
    put({"other/file": b""})
    assert f"there is no folder {Path('d', name)}." in refusal(name, MissingDataError)
    put({f"{name}/notes.md": b""})
    assert "It holds notes.md." in refusal(name, MissingDataError)
    with pytest.raises(MissingDataError, match=r"so pass --data d\."):
        read(name, f"d/{name}")
    with pytest.raises(InputError, match="is a file"):
        read(name, "d/other/file")
    monkeypatch.delenv("DRIFTFED_DATA", raising=False)
    with pytest.raises(MissingDataError, match="Then pass --data DIR"):
        read(name, None)


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("cifar10/cifar-10-binary.tar.gz", "cifar-10-binary.tar.gz, which must be unpacked"),
        ("cifar10/cifar-10-batches-py/data_batch_1", "the Python version"),
        ("cifar100/cifar-100-python.tar.gz", "the Python version"),
        ("covertype/covertype.zip", "covertype.zip, which must be unpacked"),
        ("covertype/covtypeNorm.arff", "MOA's version"),
        ("fmow_v1.1/rgb_all_imgs_0.npy", "version 1.1 is needed"),
    ],
)
def test_an_archive_or_another_version_is_named(file, cause):
    put({file: b"?"})
    assert cause in refusal(file.split("/")[0], MissingDataError)


BAD_FILES = {
    "is empty": lambda: mnist() | {"mnist/t10k-labels-idx1-ubyte": b""},
    "holds a web page": lambda: {"electricity/elecNormNew.arff.zip": PAGE},
    "data_batch_2.bin holds a web page": lambda: {"cifar10/data_batch_2.bin": PAGE},
    "cut short or damaged": lambda: {name: content[:-1] for name, content in mnist().items()},
    "ended before": lambda: {"covertype/covtype.data.gz": gzip.compress(b"1,2\n" * 99)[:-9]},
    "needs its labels": lambda: {name: content for name, content in mnist().items() if "labels" not in name},
    "not images and labels": lambda: mnist() | {"mnist/train-labels-idx1-ubyte": idx(np.arange(10))},
    "both the training and the test": lambda: {"cifar10/data_batch_1.bin": cifar(10)},
    "are 32 by 32 pixels, not 28 by 28": lambda: mnist(side=32),
    "26 classes, not 10": lambda: mnist(classes=26),
    "100 classes, not 10": lambda: dict.fromkeys(["cifar10/train.bin", "cifar10/test.bin"], cifar(100, 100)),
    "not a CIFAR file": lambda: dict.fromkeys(["cifar100/train.bin", "cifar100/test.bin"], cifar(10)),
    "may be swapped": lambda: mnist(test=10_001),
    "6,000 training images of the class '0'": lambda: mnist(train=60_000),  # as in Fashion-MNIST
    "has 9 columns, not 55": lambda: {"covertype/covtype.data": b"1,2,3,4,5,6,7,8,9\n" * 5},
    "it has 5 of the 581,012 rows": lambda: {"covertype/covtype.data": (b"0," * 54 + b"1\n") * 5},
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_damaged_or_mixed_up_files_are_refused_with_the_cause(cause):
    files = BAD_FILES[cause]()
    put(files)
    assert cause in refusal(next(iter(files)).split("/")[0])


@pytest.mark.parametrize("folder", ["cifar10", "cifar10/cifar-10-batches-bin", "cifar-10-batches-bin"])
def test_a_part_of_a_set_is_read_with_a_warning_wherever_it_was_unpacked(folder):
    put({f"{folder}/data_batch_1.bin": cifar(20), f"{folder}/test_batch.bin": cifar(10), f"{folder}/readme.html": PAGE})
    with pytest.warns(DataWarning, match="only 20 of the 50,000 training images and 10 of the 10,000 test images"):
        assert read("cifar10").train == 20


def test_the_scenarios_check_mnist_too():
    put(mnist())
    with pytest.warns(DataWarning, match="only 30 of the 60,000 training images of MNIST"):
        mnist_training_images("d")
    put(mnist(side=32))
    with pytest.raises(InputError, match="cannot serve as MNIST"):
        Scenario.named("mnist-2", "d")


def test_fmow_must_have_its_images():
    fmow_folder(Path("d/fmow_v1.1"), rows=40)
    for image in Path("d/fmow_v1.1/images").iterdir():
        image.unlink()
    assert "There is no image" in refusal("fmow_v1.1")


CHANGED_ROWS = {
    "45,311 of the 45,312 rows": lambda rows: rows[:-1],
    "45,313 rows, not 45,312": lambda rows: [*rows, rows[0]],
    "not in the published order": lambda rows: rows[::-1],
    "26,076 rows of the class 'DOWN'": lambda rows: [rows[0].replace("UP", "DOWN"), *rows[1:]],
    "'date' does not lie between 0 and 1": lambda rows: ["960507" + rows[0][1:], *rows[1:]],
    "'date' has no number at": lambda rows: ["?" + rows[0][1:], *rows[1:]],
}


@pytest.mark.parametrize("cause", CHANGED_ROWS)
def test_a_table_must_be_the_published_one(cause, data):
    header, _, body = (data / "electricity/elecNormNew.arff").read_text().partition("@data")
    rows = CHANGED_ROWS[cause](body.split())
    put({"electricity/elecNormNew.arff": "\n".join([header, "@data", *rows]).encode()})
    assert cause in refusal("electricity")


def test_electricity_is_read_from_its_zip_with_days_as_numbers(data):
    with zipfile.ZipFile("elecNormNew.arff.zip", "w") as archive:
        archive.write(data / "electricity/elecNormNew.arff", "elecNormNew.arff")
    x, labels = read("electricity", ".")
    assert x.shape == (45_312, 8)
    assert (x[0, :4].tolist(), labels[0]) == ([0, 2, 0, 0.056443], "UP")


def test_the_manual_gives_each_address():
    page = (Path(__file__).parents[2] / "docs/studies/README.md").read_text()
    assert [name for name, public_set in PUBLIC_SETS.items() if public_set.address not in page] == []
