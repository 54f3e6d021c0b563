"""A consortium as real processes, through the command line. DRIFTFED_LONG_TESTS adds the kills."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from deploy.consortium import NAMES, TABLE, assert_same_scores, days, readings, site_events
from processes import DRIFTFED, Program, on_loopback, run
from support import LONG

from driftfed import Stream, compare
from driftfed.api.results import outcome_of
from driftfed.deploy.settings import ServerSettings
from driftfed.store import folder

INIT = "server init hub --address 127.0.0.1:8443 --label fault --client site --time date --step 1d --warm-up 2"
ROWS = readings(12)


def driftfed(line):
    return run(*DRIFTFED, *line.split())


def write_until(end):
    for name in NAMES:
        days(ROWS, 0, end).filter(site=name).write_csv(f"{name}.csv")


def start_all(names, options):
    """Return the server and the sites, each of which has its kit in a place of its own."""
    assert driftfed(f"{INIT} --site {','.join(names)} {options}").returncode == 0
    write_until(4)
    sites = {}
    for name in names:
        shutil.move(f"hub/kits/{name}", name)
        sites[name] = Program(name, *DRIFTFED, "site", "start", name, "--data", f"{name}.csv")
    return Program("server", *DRIFTFED, "server", "start", "hub"), sites


def updated():
    done = driftfed("server update hub --json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@on_loopback
def test_a_night_a_diagnosis_and_a_prediction_with_the_server_off(tmp_path):
    server, _ = start_all(NAMES[:2], "--strategy fedavg --model glm")
    server.wait_for_log("is listening")
    answer = updated()
    assert (answer["night"], answer["rows"]["new"], answer["left_out"]) == (1, 96, {})
    assert answer["results"][0]["accuracy"] > 0.8
    diagnosis = json.loads(driftfed("server diagnose hub --json").stdout)
    assert (diagnosis["changes"], diagnosis["too_thin"], diagnosis["left_out"]) == ([], [], {})
    assert Path("hub/diagnosis/report.html").exists()
    assert server.stop() == 0
    assert driftfed("predict east east.csv --out predicted.csv").returncode == 0
    assert pl.read_csv("predicted.csv").height == 48
    assert "north" not in Path("east/report.html").read_text()


@LONG
@on_loopback
def test_nights_with_a_killed_site_a_killed_server_and_a_killed_update(tmp_path):
    server, sites = start_all(NAMES, "--strategy auto:sums_only=true")
    server.wait_for_log("is listening")
    assert driftfed("site check east --data east.csv").returncode == 0
    updated()

    def in_the_middle_of_an_update(end):
        write_until(end)
        update = Program("update", *DRIFTFED, "server", "update", "hub")
        update.wait_for_log("has done the step")
        return update

    update = in_the_middle_of_an_update(6)
    sites["north"].kill()
    assert update.wait() == 0
    assert "north is left out" in update.log
    sites["north"].start()

    update = in_the_middle_of_an_update(8)
    server.kill()
    assert update.wait() == 2
    assert folder.load(Path("hub")).manifest.stream.steps == 6
    server.start()
    server.wait_for_log("is listening")

    in_the_middle_of_an_update(10).kill()
    assert folder.load(Path("hub")).manifest.stream.steps == 6
    assert updated()["left_out"] == {}
    outcome = folder.load(Path("hub"))
    assert site_events(outcome)[3:] == [("absent", "north"), ("returned", "north")]
    pooled = compare(Stream.from_table(days(ROWS, 0, 10), **TABLE, min_rows=5), ["auto:sums_only=true"], seeds=1)
    assert_same_scores(outcome, outcome_of(pooled), tolerance=1e-3)


@LONG
@on_loopback
def test_a_private_night(tmp_path):
    server, _ = start_all(NAMES, "--epsilon 8")
    for name in NAMES:
        readings(5, rows_in_cell=200).filter(site=name).write_csv(f"{name}.csv")
    server.wait_for_log("is listening")
    answer = updated()
    assert answer["privacy"]["epsilon"] == pytest.approx(8, rel=1e-4)
    assert answer["results"][0]["accuracy"] > 0.75
    assert "scores here are exact" in Path("east/report.html").read_text()
    assert driftfed("site audit east").returncode == 0


def test_init_writes_the_settings_and_a_kit_for_each_site(cli):
    assert cli(INIT, "--site east west --site north --strategy auto --strategy local --recall 0.9").status == 0
    settings = ServerSettings.read(Path("hub"))
    assert (settings.strategies, settings.table["step"], list(settings.training)) == (
        ("auto", "local"),
        "1d",
        ["recall"],
    )
    assert cli("server remove-site hub west").status == 0
    assert "Did you mean" in cli("server remove-site hub esat").err
    assert "already" in cli("server add-site hub EAST").err
    assert cli("site make-key mine").status == 0
    assert cli("server add-site hub south --public-key mine/keys/site.pub").status == 0
    assert [kit.parent.parent.name for kit in sorted(Path("hub/kits").glob("*/keys/site.key"))] == list(NAMES)


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ("--site ../up", "cannot name a site"),
        ("--site a --site A", "named 'a' already"),
        ("--site a --step 100", "cannot count rows together"),
        ("--site a --strategy fedavgg", "fedavg"),
        ("--site a --lr -1", "lr"),
        ("--site a --address nowhere", "HOST:PORT"),
    ],
)
def test_a_refused_init_leaves_nothing(cli, more, words):
    answer = cli(INIT, more)
    assert answer.status == 2
    assert words in answer.err
    assert not Path("hub").exists()
