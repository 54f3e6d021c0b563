"""Every name, parameter, flag and key of every release still exists. `interface.py` describes them."""

import json
from pathlib import Path

import pytest
from interface import describe

from driftfed.api.experiment import read_experiment

RELEASES = sorted(Path(__file__).with_name("stored").glob("interface-*.json"))
# Flash's released rate was too low for a fair baseline. Each call still works, and a stored run keeps its own rate.
CORRECTED_DEFAULTS = (
    "/names/driftfed.strategies.Flash/parameters/server_lr was",
    "/output/strategies/flash/server_lr was",
)


def missing_from(current, released, path=""):
    """Name each released entry that the current description lacks, or gives another value."""
    if isinstance(released, dict):
        for key, value in released.items():
            yield from missing_from(current[key], value, f"{path}/{key}") if key in current else [f"{path}/{key}"]
    elif isinstance(released, list):
        yield from (f"{path}/{item}" for item in released if item not in current)
    elif current != released:
        yield f"{path} was {released!r}, and is {current!r}"


def newly_required(current, released, path=""):
    """Name each parameter that a released function has gained without a default."""
    for key, value in current.items():
        if isinstance(value, dict) and key in released:
            yield from newly_required(value, released[key], f"{path}/{key}")
        elif key not in (*released, "*") and isinstance(value, str) and value.endswith("required"):
            yield f"{path}/{key}"


@pytest.fixture(scope="module")
def current():
    return describe()


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_the_interface_includes_that_of_each_release(current, release):
    released = json.loads(release.read_text())
    assert [entry for entry in missing_from(current, released) if not entry.startswith(CORRECTED_DEFAULTS)] == []
    assert list(newly_required(current["names"], released["names"])) == []


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_every_released_option_of_run_is_a_key_of_an_experiment_file(release, tmp_path):
    flags = json.loads(release.read_text())["commands"]["driftfed run"]
    only_flags = {"--overwrite", "--resume", "--json", "--no-header", "--no-scale", "--no-amsgrad"}
    keys = [flag.removeprefix("--") for flag in flags if flag.startswith("--") and flag not in only_flags]
    for key in [*keys, *(key.replace("-", "_") for key in keys), "strategies", "scenario"]:
        (tmp_path / "e.toml").write_text(f'source = "sea-2"\n{key} = "1"\n')
        assert len(read_experiment(tmp_path / "e.toml")) == 2


def test_the_entry_points_of_installed_scripts_and_generated_apps_exist():
    from importlib.util import find_spec

    from driftfed.cli import main

    assert callable(main)
    # Flower is imported only inside a network namespace, where `test_real_processes.py` runs the generated app.
    assert '__all__ = ["client_app", "server_app"]' in Path(find_spec("driftfed.deploy.flower").origin).read_text()
