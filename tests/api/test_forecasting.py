"""Forecasting runs: that nothing looks ahead, that updates equal one run, and what `predict` gives."""

import shutil
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import driftfed
from driftfed import Results, Stream
from driftfed.api.results import outcome_of
from driftfed.errors import DataWarning, InputError
from driftfed.monitoring.watching import HISTORY
from driftfed.store.state_files import APPEND_STATE, read_state_file
from driftfed.streams.forecasts.forecast_stream import each_sample_once
from driftfed.streams.forecasts.history import History

pytestmark = pytest.mark.usefixtures("no_report")

START = datetime(2000, 1, 3)
TABLE = {"client": "site", "time": "t", "label": "y", "step": "4w", "horizon": "1w,3w"}


def week(number):
    return START + timedelta(weeks=number)


def walks(weeks, sites="abc", seed=0):
    rng = np.random.default_rng(seed)
    times = [week(number) for number in range(weeks)]
    parts = [
        pl.DataFrame({"site": site, "t": times, "y": rng.normal(size=weeks).cumsum(), "x": rng.normal(size=weeks)})
        for site in sites
    ]
    return pl.concat(parts)


def run(table, options=(), **more):
    stream = Stream.from_table(table, **TABLE | dict(options))
    return driftfed.compare(stream, ["fedavg"], **{"model": "glm", "seeds": 1, "workers": 1} | more)


def backtest(table, path, options=(), **more):
    run(table, options, predictions=path, overwrite=True, **more)
    return pl.read_parquet(path)


def assert_same_run(updated, whole):
    tables = outcome_of(updated).tables
    for name, table in outcome_of(whole).tables.items():
        if name != "inputs" or outcome_of(whole).manifest.stream.steps <= HISTORY:  # One run looks no further back.
            assert_frame_equal(tables[name], table, check_exact=True)
    assert_frame_equal(updated.forecast(), whole.forecast(), check_exact=True)


@pytest.mark.parametrize(("label", "more"), [("y", {}), ("y>0", {"recall": {"y>0": 0.8}})])
def test_nothing_after_an_origin_changes_its_forecast(label, more, tmp_path):
    # The sites report an hour apart, so b's origin has c's row of the same period and step after it.
    table = walks(70).with_columns(pl.col("t") + pl.duration(hours=pl.col("site").rank("dense")))
    cut = week(53) + timedelta(hours=2)
    is_later = pl.col("t") > cut
    changed = table.with_columns(
        pl.when(is_later).then(9 - 3 * pl.col(name)).otherwise(name).alias(name) for name in "xy"
    )
    changed = changed.filter(pl.col("t") < week(62))
    before, after = (
        backtest(each, tmp_path / "b.parquet", {"label": label}, **more).drop("actual", "wis", strict=False)
        for each in (table, changed)
    )
    is_known = pl.col("time") <= cut
    assert before.filter(time=cut).height == 2
    assert_frame_equal(before.filter(is_known), after.filter(is_known), check_exact=True)
    next_origin = cut + timedelta(hours=1)
    assert not before.filter(time=next_origin).equals(after.filter(time=next_origin))


def with_spike(table, number):
    return table.with_columns(y=pl.when(site="a", t=week(number)).then(1e9).otherwise("y"))


def test_a_wild_value_spoils_only_the_forecast_that_starts_from_it(tmp_path):
    table = with_spike(walks(80), 50)
    rows = backtest(table, tmp_path / "b.parquet")
    later = rows.filter(pl.col("time") > week(50), client="a")
    assert (later["upper"] - later["lower"]).max() < 100
    assert (later["actual"] - later["prediction"]).abs().max() < 10

    # That it was no change of level shows only in the next row.
    shifted = table.with_columns(y=pl.when(pl.col("t") > week(50), site="a").then(pl.col("y") + 1e9).otherwise("y"))
    other = backtest(shifted, tmp_path / "b.parquet")
    known = [each.filter(pl.col("time") <= week(50)).drop("actual", "wis") for each in (rows, other)]
    assert_frame_equal(*known, check_exact=True)


def test_updates_after_a_wild_value_equal_one_run(tmp_path):
    table = with_spike(walks(170), 110).with_columns(t=(pl.col("t") - START).dt.total_days() // 7)
    options = {"step": None, "horizon": "1"}
    run(table.filter(pl.col("t") < 111), options, out=tmp_path / "run")
    for first, stop in ((111, 150), (150, 170)):
        updated = driftfed.update(tmp_path / "run", table.filter(pl.col("t").is_between(first, stop - 1)))
    assert_same_run(updated, run(table, options))


def test_a_random_walk_shows_no_skill_and_a_known_cause_does():
    def against_last(table, options=()):
        results = run(table, options)
        return results.summary()["mae"][0] / results.baselines().filter(name="last")["mae"][0]

    table = walks(120, "abcdefghijklmnop")
    assert against_last(table) > 0.99
    caused = table.with_columns(y=pl.col("y") + 5 * pl.col("x"))
    assert against_last(caused, {"known_ahead": "x"}) < 0.4


def test_the_last_class_is_that_of_each_origin():
    table = walks(70)
    results = run(table, {"label": "y>0", "horizon": "3w"})
    is_above = pl.col("y") > 0
    repeats = table.select("t", same=is_above == is_above.shift(-3).over("site"))
    scored = repeats.filter(pl.col("t") >= week(4 * results.scores["step"].min()))
    assert results.baselines().filter(name="last")["accuracy"][0] == pytest.approx(scored["same"].mean())


def test_a_detector_sees_an_error_only_once_its_target_has_come():
    table = walks(130, "a").with_columns(
        y=pl.when(pl.col("t") < week(100)).then(pl.lit("low")).otherwise(pl.lit("high"))
    )
    results = run(table, {"step": "1w", "horizon": "12w"}, detector="ddm:warm_start=10")
    assert results.scores.filter(correct=0)["step"].min() == 88
    assert results.alarms["step"].min() == 100


@pytest.mark.parametrize("label", ["y", "level"])
def test_updates_equal_one_run(label, tmp_path):
    table = pl.concat([walks(290, seed=ward).with_columns(ward=pl.lit(f"w{ward}")) for ward in (1, 2)])
    table = table.filter((pl.col("site") != "c") | (pl.col("t") > week(265)), pl.col("x") < 1.8)
    level = pl.when(pl.col("t") > week(271), pl.col("x") > 0).then(pl.lit("new")).otherwise((pl.col("y") > 0).cast(str))
    table = table.with_columns(level=level)
    options = {"label": label, "series": "ward", "step": "8w", "drop": "level" if label == "y" else ()}
    more = {} if label == "y" else {"detector": "ddm:warm_start=10"}
    # The first part ends within the warm-up, and the third has a value that the last revises.
    is_wrong = pl.col("t") == week(264)
    first = table.with_columns(
        x=pl.when(is_wrong).then(0.0).otherwise("x"), y=pl.when(is_wrong).then(7.0).otherwise("y")
    )
    run(first.filter(pl.col("t") < week(20)), options, out=tmp_path / "run", **more)
    for start, stop in ((20, 263), (263, 270)):
        before = driftfed.update(
            tmp_path / "run", first.filter(pl.col("t").is_between(week(start), week(stop), "left"))
        )
    forecasts = before.forecast()
    updated = driftfed.update(tmp_path / "run", table.filter(is_wrong | (pl.col("t") >= week(270))))
    assert_same_run(updated, run(table, options, **more))

    history = History.from_state_dict(read_state_file(outcome_of(updated).state_files, APPEND_STATE))
    assert history.rows.height < table.height * 0.9
    assert_frame_equal(driftfed.undo(tmp_path / "run").forecast(), forecasts)


def test_a_revision_that_comes_too_late_is_said(tmp_path):
    table = walks(300, "a")
    before = run(table, {"step": "8w"}, out=tmp_path / "run")
    with pytest.warns(DataWarning) as notes:
        after = driftfed.update(tmp_path / "run", table[[3, 260]].with_columns(y=50.0))
    assert [str(note.message)[:24] for note in notes] == ["Left out, since the hist", "Too late to change the s"]
    assert_frame_equal(before.scores.head(15), after.scores.head(15))
    assert not before.forecast().equals(after.forecast())


def test_an_interrupted_run_resumes(tmp_path, monkeypatch):
    from driftfed.engine.loop import Loop

    advance = Loop.advance

    def interrupted(loop, step):
        if step.index == 12:
            raise KeyboardInterrupt
        advance(loop, step)

    table = walks(80)
    settings = {"options": {"label": "y>0"}, "detector": "ddm:warm_start=5"}
    with monkeypatch.context() as patch:
        patch.setattr("driftfed.engine.execution.CHECKPOINT_SECONDS", 0)
        patch.setattr(Loop, "advance", interrupted)
        with pytest.raises(KeyboardInterrupt):
            run(table, out=tmp_path / "run", **settings)
    assert_same_run(run(table, out=tmp_path / "run", resume=True, **settings), run(table, **settings))


def test_predict_gives_what_the_backtest_later_scores(cli, tmp_path):
    table = walks(68).with_columns(pl.col("t").dt.date())
    options = {"known_ahead": "x"}
    run(table.filter(pl.col("t") < week(60)), options, out="run")
    answer = cli("predict run --out next.csv")
    assert "'x' is known ahead, but is not given for the targets of 6 forecasts" in answer.err
    upcoming = pl.read_csv("next.csv", try_parse_dates=True)
    assert upcoming.columns == ["client", "time", "horizon", "target_time", "prediction", "lower", "upper"]
    assert upcoming.row(1)[:4] == ("a", date(2001, 2, 19), "3w", date(2001, 3, 12))

    # These rows are one step, and those after them only bring the known-ahead column.
    later = table.filter(pl.col("t") >= week(60)).with_columns(y=pl.when(pl.col("t") < week(64)).then("y"))
    later.write_csv("later.csv")
    assert cli("predict run later.csv --out rows.parquet").err == ""
    columns = ["client", "time", "target_time", "prediction", "lower", "upper"]
    scored = backtest(table, tmp_path / "b.parquet", options).filter(step=15).select(columns)
    assert_frame_equal(pl.read_parquet("rows.parquet").select(columns), scored, check_row_order=False, rel_tol=1e-4)

    results = Results.load("run")
    assert results.predict(later) == pl.read_parquet("rows.parquet")["prediction"].to_list()
    planned = results.forecast(later.drop("y"))
    assert planned["time"].equals(upcoming["time"])
    assert not planned["prediction"].equals(upcoming["prediction"])

    shutil.rmtree("run/private")
    assert "lacks private/" in cli("predict run --out none.csv").err
    assert cli("predict run later.csv --out alone.csv").status == 0


@pytest.mark.parametrize("horizon", ["1w,3w", ()])
def test_predict_gives_the_quantiles_that_are_asked_for(horizon, cli):
    table = walks(60)
    results = run(table, {"horizon": horizon, "warm_up": 8}, out="run")
    table.tail(3).write_csv("last.csv")
    assert cli("predict run last.csv --quantiles 0.95,0.05,0.5 --out q.parquet").status == 0
    given = results.predict_interval("last.csv", quantiles=[0.05, 0.5, 0.95])
    assert given.columns == ["prediction", "lower", "upper", "q(0.05)", "q(0.5)", "q(0.95)"]
    assert_frame_equal(pl.read_parquet("q.parquet").select(given.columns), given)
    assert given["q(0.05)"].equals(given["lower"])
    assert given["q(0.5)"].is_between(given["lower"], given["upper"], closed="none").all()
    assert "between 0 and 1" in cli("predict run last.csv --quantiles 50 --out none.csv").err


def test_a_forecast_for_a_day_off_is_said_to_be_one():
    table = walks(124).with_columns(t=START + (pl.col("t") - START) / 7).filter(pl.col("t").dt.weekday() <= 5)
    results = run(table, {"step": "1w", "horizon": "1d,1w"})
    with pytest.warns(DataWarning, match="no series has had a value: 3 forecasts"):
        results.forecast()


def test_only_a_forecasting_run_predicts_without_a_table(cli):
    results = run(walks(40), {"horizon": (), "label": "y>0"}, out="run")
    assert "has no --horizon" in cli("predict run --out next.csv").err
    with pytest.raises(InputError, match="no horizon"):
        results.forecast()
    assert "this label has classes" in cli("predict run --quantiles 0.5 --out next.csv").err


def test_a_diagnosis_has_each_sample_once():
    stream = each_sample_once(Stream.from_table(walks(60), **TABLE))
    assert sum(len(step.y) for step in stream.iter_steps(0)) == 3 * (59 + 57)
