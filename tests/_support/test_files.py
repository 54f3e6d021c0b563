import errno
import os
import tempfile
from pathlib import Path

import numpy as np
import pytest
from support import files_in

from driftfed import DataWarning, InputError
from driftfed._support.codec import LazyFile
from driftfed._support.files import current, locked, write_together

OLD = {"a": b"old", "figures/b": b"old", "z": b"old"}
NEW = dict.fromkeys(OLD, b"new")
NOBODY = 65534


@pytest.fixture
def ordinary_users_folder():
    """Act as a user whom permissions bind, in a folder of that user's own."""
    if os.name != "posix":
        pytest.skip("needs POSIX permissions")
    user = os.geteuid()
    os.seteuid(user or NOBODY)
    try:
        with tempfile.TemporaryDirectory(dir="/tmp") as folder:
            yield Path(folder)
    finally:
        os.seteuid(user)


def test_a_read_only_subfolder_is_refused_before_anything_changes(ordinary_users_folder):
    folder = ordinary_users_folder
    write_together(folder, OLD)
    (folder / "figures").chmod(0o555)
    with pytest.raises(InputError, match="figures: Permission denied"):
        write_together(folder, NEW)
    assert files_in(folder) == OLD
    (folder / "figures").chmod(0o755)
    write_together(folder, NEW)
    assert files_in(folder) == NEW


def test_a_failure_after_the_commit_is_no_error_and_the_next_writer_finishes_the_move(tmp_path, monkeypatch):
    write_together(tmp_path, OLD)
    replace = Path.replace

    def failing(path, target):
        if path.name == "b":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return replace(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", failing)
        with pytest.warns(DataWarning, match="saved.*No space left"):
            write_together(tmp_path, NEW)
    assert {name: current(tmp_path, name).read_bytes() for name in NEW} == NEW
    with locked(tmp_path):
        assert files_in(tmp_path) == NEW


def test_a_lazy_file_gets_the_bytes_and_permissions_of_any_other(tmp_path):
    lazy = LazyFile(lambda: {"rows": np.arange(5.0)})
    write_together(tmp_path, {"lazy": lazy, "plain": lazy()})
    assert (tmp_path / "lazy").read_bytes() == (tmp_path / "plain").read_bytes()
    assert (tmp_path / "lazy").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_a_lazy_file_that_does_not_fit_is_a_plain_error_and_changes_nothing(tmp_path):
    resource = pytest.importorskip("resource")
    write_together(tmp_path, OLD)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, limits[1]))
    try:
        with pytest.raises(InputError, match=r"Cannot write to .*File too large"):
            write_together(tmp_path, NEW | {"z": LazyFile(lambda: np.zeros(200_000))})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert files_in(tmp_path) == OLD
