import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter
from support import SITE_FLAGS, site_table

from driftfed import Stream, diagnose
from driftfed.scenarios import Absence, Change, Circle, Drift, Hyperplane, Scenario, Schedule, Sine


def composed(concept=None, samples=100, **features):
    concept = concept or Hyperplane(dimensions=4, label_noise=0.05)
    return diagnose(Scenario.compose(concept, Drift(**{"start": 40} | features), clients=6, steps=140, samples=samples))


@pytest.mark.parametrize("form", ["real", "prior", "virtual"])
@pytest.mark.parametrize("concept", [Sine(), Circle(radius=0.35)], ids=["sine", "circle"])
def test_an_abrupt_change_is_placed_named_and_measured(form, concept):
    found = composed(concept, form=form, severity=0.35, coverage=0.5)
    assert found.changes.select("client", "step", "form", "speed").rows() == [(c, 40, form, "abrupt") for c in "345"]
    assert found.features["severity"] == pytest.approx(0.35, abs=0.13 if form == "virtual" else 0.07)
    assert (found.features["coverage"], found.features["synchronism"], found.features["recurrence"]) == (0.5, 1, None)


@pytest.mark.parametrize("speed", ["gradual", "incremental"])
def test_a_slow_change_is_one_change(speed):
    changes = composed(speed=speed, duration=40, severity=0.5).changes
    assert changes["speed"].to_list() == [speed] * 6
    assert (changes["step"].mean(), changes["last"].mean()) == pytest.approx((41, 80), abs=5)


@pytest.mark.parametrize(
    ("feature", "levels", "others"),
    [
        ("recurrence", (0, 1), {"frequency": 0.05}),
        ("frequency", (0.025, 0.1), {"recurrence": 1}),
        ("predictability", (0.6, 1), {"frequency": 0.06, "recurrence": 1}),
        ("synchronism", (0, 0.5, 1), {}),
        ("direction", (0, 1), {}),
        ("correlation", (0.5, 1), {}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_feature_is_measured_near_its_setting(feature, levels, others):
    found = [composed(Hyperplane(dimensions=8), **others | {feature: level}).features[feature] for level in levels]
    assert found == pytest.approx(levels, abs=0.005 if feature == "frequency" else 0.2)


def test_clients_too_small_to_tell_alone_are_pooled():
    def changes(clients):
        schedule = Schedule(clients, 60, [Change(30, 1)])
        return diagnose(
            Scenario([Hyperplane(0, label_noise=0.2), Hyperplane(25, label_noise=0.2)], schedule, samples=10)
        ).changes

    assert changes(1).is_empty()
    assert changes(60).filter(pl.col("step").is_between(28, 32), form="real").height >= 50


@pytest.mark.parametrize("seed", range(4))
def test_unlike_clients_with_dependent_rows_differ_but_do_not_change(seed):
    rng = np.random.default_rng(seed)
    x = lfilter([0.6], [1, -0.8], rng.normal(size=(6, 4000, 3)), axis=1) + rng.normal(size=(6, 1, 3))
    client, row = np.indices(x.shape[:2]).reshape(2, -1)
    found = diagnose(Stream.from_arrays(x.reshape(-1, 3), x[..., 0].ravel() > 0, client=client, time=row // 50))
    assert found.changes.is_empty()
    assert found.cycle is None
    assert "lasting differences" in found.conclusion()


def test_alike_clients_do_not_differ_and_thin_ones_are_not_judged():
    found = diagnose(Scenario([Hyperplane()], Schedule(4, 40, absences=[Absence([3], 2)])))
    assert (
        found.conclusion() == "No change stands out from the noise. These clients have too few rows to be judged: '3'."
    )
    thin = diagnose(Scenario([Hyperplane()], Schedule(2, 2)))
    assert set(thin.features.values()) == {None}
    assert thin.conclusion().startswith("Cannot tell")


def test_thin_data_gets_no_recommendation_and_a_column_of_ids_is_named(cli):
    site_table(150, sites=list("abcdefghijklmno")).with_row_index("id").write_csv("thin.csv")
    command = "diagnose thin.csv --label fault --client site --time date --step 1mo --warm-up 1"
    assert "Only a comparison can tell" in cli(command).out
    assert any("'id'" in warning for warning in cli(command, "--json").json["warnings"])


def test_the_command_names_dates_clients_and_columns_as_text(cli, browser, request):
    table = site_table(9000, sites=("<b>north</b>", "=south", "$w_1$"))
    turned = (pl.col("site") != "$w_1$") & (pl.col("date").dt.month() >= 4)
    table.with_columns(pl.when(turned).then(-pl.col("heat")).otherwise("heat")).write_csv("t.csv")
    answer = cli("diagnose t.csv", SITE_FLAGS, "--out d")
    assert (
        "From 2021-04, the same inputs came to have other labels at 2 of 3 clients: <b>north</b> and =south"
        in " ".join(answer.out.split())
    )
    assert "most in heat" in " ".join(answer.out.split())
    assert len(json.loads(Path("d/diagnosis.json").read_text())["features"]) == 10
    assert "'=south" in Path("d/tables/changes.csv").read_text()
    page = browser.new_page()
    page.goto(Path("d/report.html").resolve().as_uri())
    assert "<b>north</b>" in page.inner_text("main")
    request.getfixturevalue("blank_figures")  # The diagnosis's own figures have been drawn by here.
    recommended = page.inner_text("code").removeprefix("driftfed ")
    assert cli(recommended, "--model mlp:32 --seeds 1 --rounds 1").status == 0
    assert "--overwrite" in cli("diagnose t.csv", SITE_FLAGS, "--out d").err


@pytest.mark.usefixtures("blank_figures")
def test_the_command_overwrites_only_a_diagnosis(cli):
    Path("d").mkdir()
    Path("d/notes.txt").write_text("mine")
    assert "already holds other files" in cli("diagnose sine-2 --out d --overwrite").err
    Path("d/diagnosis.json").write_text("{}")
    assert cli("diagnose sine-2 --out d --overwrite").status == 0
    assert json.loads(Path("d/diagnosis.json").read_text())["changes"] == diagnose("sine-2").changes.to_dicts()


def test_a_swap_in_rain_is_real_and_its_seasons_are_not(data):
    rain = pl.read_csv(data / "rain/weatherAUS.csv.gz", infer_schema=False)
    chosen = ["Albury", "Cairns", "Darwin", "Hobart", "Perth"]
    swap = pl.when(pl.col("Location").is_in(chosen), pl.col("Date") >= "2013-03").then(
        pl.col("RainTomorrow").replace({"Yes": "No", "No": "Yes"})
    )
    options = {"label": "RainTomorrow", "client": "Location", "time": "Date", "step": "1mo", "drop": "RISK_MM"}
    found = diagnose(Stream.from_table(rain.with_columns(swap.otherwise("RainTomorrow")), **options))
    assert found.changes.filter(form="real").select("client", "when").rows() == [(name, "2013-03") for name in chosen]
    assert "yearly cycle" in found.conclusion()
