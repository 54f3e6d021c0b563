"""Pages that are written from several threads at once."""

import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import pytest
from matplotlib.figure import Figure
from support import QUICK, flip

from driftfed import compare, diagnose
from driftfed.report.drawing import Drawing, new_figure
from driftfed.studies import reproduction
from driftfed.studies.study import Section, Study, StudyOptions, StudyPart


def comparison_writer(monkeypatch):
    results = compare(flip(), "fedavg", seeds=1, **QUICK)
    return lambda folder: results.report(folder / "report.html")


def diagnosis_writer(monkeypatch):
    diagnosis = diagnose(flip())
    return lambda folder: diagnosis.report(folder / "report.html")


def study_writer(monkeypatch):
    def findings(outcomes, options):
        figure = new_figure(2)
        figure.subplots().plot([0, 1])
        return [Section("A line", "It rises.", drawings=[Drawing("line", "A line", "It rises.", figure)])]

    study = Study("A study", "No paper.", {"line": StudyPart(lambda options: {}, findings)})
    monkeypatch.setattr(reproduction, "find_study", lambda name: study)
    return lambda folder: reproduction.reproduce("line", folder, StudyOptions())


@pytest.mark.parametrize("writer", [comparison_writer, diagnosis_writer, study_writer])
def test_two_threads_write_the_page_of_one_and_leave_the_global_settings(writer, monkeypatch, tmp_path):
    write = writer(monkeypatch)
    write(tmp_path / "alone")
    first_is_drawing = threading.Event()
    first_is_done = threading.Event()
    savefig = Figure.savefig

    # Unless it is made to wait, the second thread starts while the first draws, and ends after it.
    def overlapping_savefig(figure, *args, **kwargs):
        if threading.current_thread() is not threading.main_thread():
            assert first_is_done.wait(60)
        elif not first_is_drawing.is_set():
            first_is_drawing.set()
            time.sleep(0.5)
        savefig(figure, *args, **kwargs)

    def write_second():
        assert first_is_drawing.wait(60)
        write(tmp_path / "second")

    monkeypatch.setattr(Figure, "savefig", overlapping_savefig)
    with matplotlib.rc_context(), warnings.catch_warnings(), ThreadPoolExecutor(1) as pool:
        settings = matplotlib.rcParams.copy()
        filters = list(warnings.filters)
        second = pool.submit(write_second)
        write(tmp_path / "first")
        first_is_done.set()
        second.result()
        assert dict.items(matplotlib.rcParams) == dict.items(settings)
        assert warnings.filters == filters
    assert len({(tmp_path / name / "report.html").read_bytes() for name in ("alone", "first", "second")}) == 1
