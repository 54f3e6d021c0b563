"""An update whose report cannot be written changes nothing, so that it can be repeated."""

import errno
import os
import shutil

import pytest
from support import QUICK, SITE_OPTIONS, files_in, first_and_later_rows

from driftfed import InputError, Results, Stream, compare, update

FIRST, LATER = first_and_later_rows()

pytestmark = pytest.mark.usefixtures("blank_figures")


@pytest.fixture
def run(tmp_path, blank_figures):
    compare(Stream.from_table(FIRST, **SITE_OPTIONS), "window", seeds=1, out=tmp_path / "run", **QUICK)
    return tmp_path / "run"


def assert_refused_with_no_change(run, cause):
    before = files_in(run)
    with pytest.raises(InputError, match=cause):
        update(run, LATER)
    assert files_in(run) == before


def assert_each_row_counts_once(run):
    scored_rows = sum((rows["date"].dt.month() > 1).sum() for rows in (FIRST, LATER))
    assert Results.load(run).scores["samples"].sum() == scored_rows
    assert "2021-06" in (run / "report.html").read_text()


@pytest.mark.parametrize("name", ["report.html", "tables/summary.csv"])
def test_a_folder_in_place_of_a_file(run, name):
    (run / name).unlink()
    (run / name).mkdir()
    assert_refused_with_no_change(run, "is a folder")
    (run / name).rmdir()
    update(run, LATER)
    assert_each_row_counts_once(run)


@pytest.mark.parametrize("is_link", [False, True], ids=["a file", "a broken link"])
def test_something_else_in_place_of_a_folder(run, is_link):
    shutil.rmtree(run / "figures")
    if is_link:
        (run / "figures").symlink_to(run / "absent")
    else:
        (run / "figures").write_text("mine")
    assert_refused_with_no_change(run, "Cannot write to .*figures")
    (run / "figures").unlink()
    update(run, LATER)
    assert_each_row_counts_once(run)


@pytest.mark.parametrize("last_file", ["report.html", "tables/summary.csv", "run.json"])
def test_a_full_disk(run, monkeypatch, last_file):
    def fsync(descriptor):
        if (run / ".staged" / last_file).exists():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        assert_refused_with_no_change(run, "No space left")
    update(run, LATER)
    assert_each_row_counts_once(run)


def test_a_folder_with_the_name_of_a_figure_that_this_report_lacks_is_left_alone(run):
    (run / "figures/alarm-map.png").mkdir()
    update(run, LATER)
    assert_each_row_counts_once(run)
    assert (run / "figures/alarm-map.png").is_dir()
