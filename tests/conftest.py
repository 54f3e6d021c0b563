import json
import os
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from driftfed.cli import main

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of real data sets."""
    if not os.environ.get("DRIFTFED_DATA"):
        pytest.skip("DRIFTFED_DATA is not set")
    return Path(os.environ["DRIFTFED_DATA"]).resolve()


class Answer(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run the command line in an empty working folder. Text is split at spaces, and paths are not."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", list(sys.path))
    monkeypatch.setattr("driftfed.cli.activity.SECONDS_BETWEEN_LINES", 3600)  # A busy machine must not add lines.

    def call(*parts):
        arguments = [word for part in parts for word in (part.split() if isinstance(part, str) else [str(part)])]
        with pytest.raises(SystemExit) as stopped:
            main(arguments)
        return Answer(stopped.value.code, *capsys.readouterr())

    return call


@pytest.fixture
def blank_figures(monkeypatch):
    """Leave the report's figures empty, since drawing them takes seconds. All the rest is made and written."""
    monkeypatch.setattr("driftfed.report.rendering._render", lambda figure, kind: b"")


@pytest.fixture
def no_report(monkeypatch):
    """Write run folders without their page, figures and tables, for a test that saves many times and reads none."""
    monkeypatch.setattr("driftfed.api.saving._report_files", lambda outcome, metric: {})


@pytest.fixture
def own_module(tmp_path):
    """Write a module of the user's own into the test's folder. It is forgotten again afterwards."""
    names = []

    def write(name, code):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(code)
        names.append(path.stem)
        return path

    yield write
    for name in names:
        sys.modules.pop(name, None)


@pytest.fixture(scope="module")
def browser():
    """Chromium. It is closed after each module, since other tests cannot run an event loop beside Playwright's."""
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH")
    offline = ["background-networking", "component-update", "sync", "quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[f"--disable-{name}" for name in offline])


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["DRIFTFED_CACHE"] = str(tmp_path_factory.mktemp("cache"))
