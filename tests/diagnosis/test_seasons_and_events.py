"""Seasons, trends, events and their costs, for classes, numbers and forecasts."""

import re

import numpy as np
import polars as pl
import pytest

from driftfed import Stream, diagnose
from driftfed.scenarios import Scenario

WEEKS = 4 * 52


def panel(label, clients=8, rows=1, weeks=WEEKS, columns=2, seed=0, **options):
    """Diagnose a weekly table whose label is ``label(week, client, x, noise)``."""
    rng = np.random.default_rng(seed)
    week, client, _ = np.indices((weeks, clients, rows)).reshape(3, -1)
    x = rng.normal(size=(columns, len(week)))
    y = label(week, client, x, rng.normal(size=len(week)))
    table = pl.DataFrame(x.T).with_columns(y=y, client=client, date=np.datetime64("2018-01-01") + 7 * week)
    return diagnose(Stream.from_table(table, label="y", client="client", time="date", step="1w", **options))


def season(week):
    return np.sin(2 * np.pi * week / 52.18)


@pytest.mark.parametrize("options", [{}, {"horizon": "1w"}], ids=["regression", "forecast"])
def test_seasons_and_a_trend_are_no_change_and_a_smaller_step_among_them_is(options):
    def sales(week, client, x, noise):
        return 20 + 4 * season(week) + week / 40 + x[0] / 4 + 0.3 * noise

    quiet = panel(sales, **options)
    assert quiet.changes.is_empty()
    assert quiet.cycle == pytest.approx(52.18, abs=0.01)
    assert "steady rise in the mean of y" in quiet.conclusion()
    assert quiet.features["synchronism"] > 0.95

    found = panel(lambda week, client, *rest: sales(week, client, *rest) - 2 * (week >= 130) * (client < 2), **options)
    assert found.events.select("step", "clients").rows() == [(130, ["0", "1"])]


def test_seasons_out_of_step_have_no_synchronism():
    found = panel(lambda week, client, x, noise: 4 * season(week + 52 * client / 8) + noise)
    assert found.features["synchronism"] < 0.2


def test_a_wave_far_above_the_others_is_one_event_with_an_end():
    def rate(week, client, x, noise):
        year = week // 52
        peak = 26 + np.array([-4, 3, 0, 4])[year] + client % 3
        return np.exp(0.1 * noise) * (0.2 + np.array([5, 4, 13, 5])[year] * np.exp(-(((week % 52 - peak) / 5) ** 2)))

    found = panel(rate)
    first = found.events.row(0, named=True)
    assert len(first["clients"]) == 8
    assert 104 + 18 <= first["step"] < 104 + 26 < first["until"] <= 104 + 36
    assert "peak was far higher than usual" in found.conclusion()


def test_events_are_ranked_by_what_they_cost_a_model_from_before():
    def label(week, client, x, noise):
        x[1] += 2 * (week >= 8)
        flipped = (week >= 18) & (client == 1)
        return (x[0] + 0.3 * noise > 0) ^ flipped

    found = panel(label, clients=4, rows=300, weeks=30)
    costly, harmless = found.events.iter_rows(named=True)
    accuracy = 1 - np.arctan(0.3) / np.pi
    assert (costly["step"], costly["clients"], costly["columns"]) == (18, ["1"], ["column_0"])
    assert costly["cost"] == pytest.approx(2 * accuracy - 1, abs=0.04)
    assert (harmless["step"], len(harmless["clients"]), harmless["columns"]) == (8, 4, ["column_1"])
    assert abs(harmless["cost"]) < 0.02
    assert float(re.search(r"mean of column_1 was (\S+),", found.conclusion())[1]) == pytest.approx(2, abs=0.05)
    assert found.changes.group_by("event").len().sort("event").rows() == [(1, 1), (2, 4)]


def test_the_cost_for_a_number_is_its_added_error(tmp_path):
    def sales(week, client, x, noise):
        return 10 + np.where((client == 1) & (week >= 9), -x[0], x[0]) + 0.5 * noise

    found = panel(sales, clients=3, rows=300, weeks=18)
    assert found.changes.select("client", "step", "form", "columns").rows() == [("1", 9, "real", ["column_0"])]
    assert 1 + found.changes["cost"][0] == pytest.approx(np.hypot(2, 0.5) / 0.5, rel=0.12)
    page = found.report(tmp_path / "page.html").read_text()
    assert page.count("<img") == 2
    assert not any(word in page for word in ("boundar", "class mix", "whose class", "cannot tell", "correlation"))


def test_a_column_outside_the_leading_axes_is_watched():
    def label(week, client, x, noise):
        x[1:] = np.repeat(x[1:14], 3, axis=0) + 0.1 * x[1:]  # Thirteen axes have more variance than the first column.
        x[0] += 0.6 * (week >= 10) * (client == 2)
        return noise > 0

    found = panel(label, clients=3, rows=200, weeks=20, columns=40)
    assert found.changes.select("client", "step", "form", "columns").rows() == [("2", 10, "virtual", ["column_0"])]


def test_a_jump_is_found_within_a_slow_change_of_something_else():
    def label(week, client, x, noise):
        x[1] += 3 * ((week - 30) / 60).clip(0, 1)
        return x[0] + 0.3 * noise + 1.5 * (week >= 60) * (client == 0)

    changes = panel(label, clients=4, rows=20, weeks=120).changes
    assert changes.filter(speed="abrupt").select("client", "step").rows() == [("0", 60)]


def test_the_small_changes_of_sea_are_found():
    scenario = Scenario.named("sea-2")
    truth = {(client, step) for client, step, _ in scenario.true_changes()}
    assert set(diagnose(scenario).changes.select("client", "step").rows()) == truth


def test_the_worst_winter_of_influenza_leads_the_findings(data):
    table = pl.read_csv(data / "flu/admissions.csv.gz").select("state", "date", "rate").drop_nulls()
    found = diagnose(Stream.from_table(table, label="rate", client="state", time="date", step="1w", horizon="1w"))
    first = found.events.row(0, named=True)
    assert "2024-12" <= first["when"] < "2025-02"
    assert len(first["clients"]) > 40
    assert found.features["synchronism"] > 0.5


@pytest.mark.parametrize("days", [14, 22, 30])
def test_a_short_daily_table_has_no_weekly_cycle_by_chance(days):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        day = np.arange(days).repeat(60)
        table = pl.DataFrame(rng.normal(size=(len(day), 6))).with_columns(
            y=rng.random(len(day)) < 0.4, date=np.datetime64("2024-01-01") + day
        )
        found = diagnose(Stream.from_table(table, label="y", clients=1, time="date", step="1d", warm_up=1))
        assert (found.cycle, found.changes.height) == (None, 0)


def test_a_burst_at_the_start_of_a_lasting_fall_is_not_its_end():
    def sales(week, client, x, noise):
        return 20 - 8 * (week >= 60) + noise * np.where((week >= 60) & (week < 70), 3, 0.3)

    assert panel(sales, weeks=100, horizon="1w").events["until"].to_list()[:1] == [None]


def test_rare_categories_make_no_cycle_by_chance():
    rng = np.random.default_rng(0)
    rows = 8000
    client = rng.integers(5, size=rows)
    place = np.minimum(rng.geometric(0.2, rows), 30)
    table = pl.DataFrame(
        {
            "client": client,
            "place": [f"{one} {other}" for one, other in zip(client, place, strict=True)],
            "date": np.datetime64("2016-01-01") + rng.integers(2050, size=rows),
            "y": rng.random(rows) < 0.5,
        }
    )
    assert diagnose(Stream.from_table(table, label="y", client="client", time="date", step="2mo")).cycle is None


def test_a_class_s_share_that_creeps_far_is_told_with_its_figures():
    def conclusion(rise):
        return panel(lambda week, client, x, noise: noise < rise * week / WEEKS, clients=3, rows=30).conclusion()

    early, late = map(int, re.search(r"from (\d+)% in the first fifth of the steps to (\d+)%", conclusion(1)).groups())
    assert abs(early - 50) == pytest.approx(4, abs=2)  # The normal distribution has 54% below 0.1, and 82% below 0.9.
    assert abs(late - 50) == pytest.approx(32, abs=2)
    assert "first fifth" not in conclusion(0)
