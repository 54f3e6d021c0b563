"""The user's own code in a stored run. It is imported only if the user names it again."""

import json
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from support import QUICK, SITE_OPTIONS, first_and_later_rows

from driftfed import InputError, Results, Stream, compare, update

FIRST, LATER = first_and_later_rows()
OWN_CODE = """
from dataclasses import dataclass
from pathlib import Path

from river.drift.binary import DDM
from driftfed.federation import Job
from driftfed.strategies import State, Strategy

Path("imported").touch()

class X(DDM):
    pass

@dataclass(frozen=True)
class Windows(Strategy):
    lengths: tuple[int, ...] = (1,)
    note: str = ""

    def step(self, state, federation):
        cells = federation.recent(self.lengths[federation.step % len(self.lengths)])
        return State(federation.train([Job(0, state.pool[0], cells)]))
"""
# Each way to name code, and the file that it would import.
REFERENCES = {
    "mine:X": "mine.py",
    " mine:X": "mine.py",
    "mine.py:X": "mine.py",
    "mine:X:warm_start=5": "mine.py",
    "a;b.py:X": "a,b.py",  # reset reads a semicolon as a comma
    "c;d.py:X": "c;d.py",
    "cnn:X": "cnn.py",
    "resnet18:X": "resnet18.py",
}
PLACES = {
    "model": lambda manifest, name: manifest.update(model=name),
    "detector": lambda manifest, name: manifest.update(detector=name),
    "kind": lambda manifest, name: manifest["strategies"][0].update(kind=name),
    "kind and label": lambda manifest, name: manifest["strategies"][0].update(kind=name, label=name),
    "reset's detector": lambda manifest, name: manifest["strategies"][0]["settings"].update(detector=name),
}

pytestmark = pytest.mark.usefixtures("blank_figures")


@pytest.fixture(autouse=True)
def _work_in_the_tests_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stored(strategy, out="run", rows=FIRST, **settings):
    return compare(Stream.from_table(rows, **SITE_OPTIONS), strategy, seeds=1, out=out, **QUICK | settings)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    stored("reset", folder)
    return folder


@pytest.mark.parametrize("reference", REFERENCES)
@pytest.mark.parametrize("place", PLACES)
def test_code_that_only_the_folder_names_is_never_imported(original, own_module, place, reference):
    own_module(REFERENCES[reference], 'open("imported", "w").close()')
    shutil.copytree(original, "run")
    manifest = json.loads(Path("run/run.json").read_text())
    PLACES[place](manifest, reference)
    Path("run/run.json").write_text(json.dumps(manifest))

    for passed in ([], ["reset"]):  # to name the built-in strategy is not to vouch for its stored detector
        with pytest.raises(InputError, match="your own code"):
            update("run", LATER, strategies=passed)
    with suppress(InputError):
        Results.load("run").predict(LATER)
    if reference == "mine:X" and place != "kind and label":
        Results.load("run").report("page.html")
    assert not Path("imported").exists()


@pytest.mark.parametrize(
    ("first", "again"),
    [
        ({"strategy": "fedavg", "detector": "mine.py:X"}, {"detector": "mine.py:X"}),
        ({"strategy": "reset:detector=mine:X"}, {"strategies": ["reset:detector=mine:X"]}),
        ({"strategy": "mine.py:Windows"}, {"strategies": ["mine:Windows"]}),
    ],
    ids=["detector", "reset's detector", "strategy"],
)
def test_code_that_the_user_names_again_runs(own_module, first, again):
    own_module("mine.py", OWN_CODE)
    stored(**first)
    with pytest.raises(InputError, match="your own code"):  # though it is loaded already
        update("run", LATER)
    del sys.modules["mine"]
    Path("imported").unlink()
    assert update("run", LATER, **again).scores["step"].max() == 5
    assert Path("imported").exists()


@pytest.mark.parametrize("settings", [{"lengths": (3, 1, 2)}, {"note": "(1, 2)"}])
def test_a_strategy_is_built_again_by_its_name_with_its_tuples_and_its_text(own_module, monkeypatch, settings):
    monkeypatch.syspath_prepend(own_module("mine.py", OWN_CODE).parent)
    from mine import Windows

    stored(Windows(**settings))
    by_instance = update(shutil.copytree("run", "copy"), LATER, strategies=[Windows(**settings)])
    assert update("run", LATER, strategies=["mine:Windows"]).scores.equals(by_instance.scores)
