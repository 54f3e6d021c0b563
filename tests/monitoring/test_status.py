"""What an operator is told after an update."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from deploy.consortium import Consortium
from support import files_in

from driftfed import InputError, Results, Stream, compare, status, undo, update

SITES = ("<b>east</b>", "north", "south", "west", "zenith")
TABLE = {"label": "fault", "client": "site", "time": "date", "step": "1d", "warm_up": 2}
NIGHT = 14
FLIPPED = pl.col("fault").replace({"yes": "no", "no": "yes"})


def nights(first, stop, rows=80):
    rng = np.random.default_rng([first, stop])
    day, site, _ = np.indices((stop - first, len(SITES), rows)).reshape(3, -1)
    load, heat, noise = rng.normal(size=(3, len(day)))
    columns = {
        "site": np.array(SITES)[site],
        "date": np.datetime64("2021-01-01") + first + day,
        "load": load,
        "heat": heat,
    }
    return pl.DataFrame(columns | {"fault": np.where(load + heat + 0.5 * noise > 0, "yes", "no")})


def tonight(site=None, **changes):
    rows = nights(NIGHT, NIGHT + 1)
    return (
        rows.with_columns(
            pl.when(pl.col("site") == site).then(new).otherwise(name).alias(name) for name, new in changes.items()
        )
        if site
        else rows
    )


def kinds(found):
    return found.alerts.select("client", "kind", "step").rows()


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    folder = tmp_path_factory.mktemp("status") / "run"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("driftfed.api.saving._report_files", lambda outcome, metric: {})
        compare(Stream.from_table(nights(0, NIGHT), **TABLE), "auto", seeds=1, out=folder)
    return folder


@pytest.fixture
def run(history, tmp_path):
    return Path(shutil.copytree(history, tmp_path / "run"))


@pytest.mark.usefixtures("no_report")
def test_a_quiet_night_has_the_score_of_its_predictions_and_no_alert(run, cli):
    rows = tonight()
    right = (Results.load(run).predict(rows) == rows["fault"].to_numpy()).mean()
    update(run, rows)
    answer = cli("status", run, "--json").json
    assert answer["alerts"] == []
    assert (answer["rows"], answer["score"]) == (400, pytest.approx(right))
    assert answer["expected"] == pytest.approx(right, abs=0.04)


@pytest.mark.usefixtures("no_report")
def test_a_flip_a_shift_and_a_silence_are_each_told_once(run, cli):
    rows = tonight("north", fault=FLIPPED).filter(pl.col("site") != "zenith")
    is_west = pl.col("site") == "west"
    rows = rows.with_columns(
        heat=pl.col("heat") + 3 * is_west, fault=pl.when(is_west).then(pl.lit("yes")).otherwise("fault")
    )
    rows.write_csv("tonight.csv")
    printed = " ".join(cli("update", run, "tonight.csv").out.split())
    assert printed.index("north has got worse") < printed.index("Over all steps")
    assert "auto has given north" in printed

    answer = cli("status", run, "--json")
    assert answer.status == 1
    alerts = json.loads(answer.out)["alerts"]
    expected = [("north", "performance", NIGHT), ("west", "inputs", NIGHT), ("zenith", "absent", NIGHT)]
    assert [(alert["client"], alert["kind"], alert["step"]) for alert in alerts] == expected
    assert float(re.search(r"'heat' is (\S+) standard", alerts[1]["text"])[1]) == pytest.approx(3, abs=0.3)
    undo(run)
    assert cli("status", run).status == 0


@pytest.mark.usefixtures("no_report")
def test_an_alert_stands_until_new_rows_come(run):
    update(run, tonight("north", fault=FLIPPED))
    assert kinds(status(run)) == [("north", "performance", NIGHT)]
    update(
        run,
        nights(NIGHT + 1, NIGHT + 2).with_columns(pl.when(pl.col("site") == "north").then(FLIPPED).otherwise("fault")),
    )
    assert kinds(status(run)) == []


def test_unlabelled_rows_get_an_estimate_that_follows_their_difficulty(history):
    before = files_in(history)
    results = Results.load(history)
    rows = nights(NIGHT, NIGHT + 1, rows=3000)
    is_hard = (pl.col("load") + pl.col("heat")).abs() < 0.5
    for part in (rows.filter(is_hard), rows.filter(~is_hard)):
        estimate = status(history, part.drop("fault")).as_dict()["estimate"]
        right = (results.predict(part) == part["fault"].to_numpy()).mean()
        assert estimate["score"] == pytest.approx(right, abs=0.035)
        assert estimate["low"] < estimate["score"] < estimate["high"]
        assert "flipped label" in estimate["caveat"]
    assert files_in(history) == before


@pytest.mark.usefixtures("no_report")
def test_the_error_of_a_number_is_estimated_and_watched(tmp_path):
    def with_number(rows, noise=1.0):
        spread = pl.Series(np.random.default_rng(len(rows)).normal(size=len(rows)))
        return rows.with_columns(fault=3 * pl.col("load") + spread * noise)

    compare(Stream.from_table(with_number(nights(0, NIGHT)), **TABLE), "fedavg", model="glm", seeds=1, out=tmp_path)
    estimate = status(tmp_path, tonight().drop("fault")).as_dict()["estimate"]
    assert estimate["low"] < np.sqrt(2 / np.pi) < estimate["high"] < 1.5 * estimate["low"]
    update(tmp_path, with_number(tonight(), 1 + 2 * (pl.col("site") == "south")))
    assert kinds(status(tmp_path)) == [("south", "performance", NIGHT)]


def test_mistakes_are_named(history, tmp_path):
    with pytest.raises(InputError, match="share of the quiet nights"):
        status(history, false_alerts=2)
    with pytest.raises(InputError, match="strategy of this run"):
        status(history, strategy="fedavg")
    with pytest.raises(InputError, match="None of these rows is of a client"):
        status(history, tonight().with_columns(site=pl.lit("elsewhere")))
    with pytest.raises(InputError):
        status(tmp_path)


@pytest.mark.usefixtures("blank_figures")
def test_the_page_opens_with_the_status_and_has_a_section_for_each_client(run, browser):
    update(run, tonight(SITES[0], fault=FLIPPED))
    page = browser.new_page()
    page.goto((run / "report.html").as_uri())
    assert "<b>east</b> has got worse" in page.inner_text("main")[:700]
    assert page.locator(".client").count() == len(SITES)
    assert [text.startswith(SITES[0]) for text in page.locator(".client.flagged").all_inner_texts()] == [True]


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize("by_site", [None, ["scores"]], ids=["default", "no summaries"])
def test_a_server_is_told_what_the_policies_allow_and_a_kit_knows_its_own(tmp_path, by_site):
    names = SITES[1:]
    consortium = Consortium(tmp_path, names, TABLE, policy={"by_site": by_site} if by_site else {})
    earlier = nights(0, NIGHT).filter(pl.col("site").is_in(names))
    consortium.update(earlier)
    consortium.down.add("zenith")
    rows = tonight("west", heat=pl.col("heat") + 3).filter(pl.col("site").is_in(names))
    consortium.update(pl.concat([earlier, rows]))

    at_server = {(client, kind) for client, kind, _ in kinds(status(consortium.folder))}
    assert at_server == {("west", "performance"), ("zenith", "absent"), *([] if by_site else [("west", "inputs")])}
    assert [kind for _, kind, _ in kinds(status(consortium.kit("west")))] == ["performance", "inputs"]
    assert kinds(status(consortium.kit("north"))) == []
