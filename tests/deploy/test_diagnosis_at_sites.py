"""A diagnosis whose clients are real sites."""

import numpy as np
import polars as pl
import pytest
from deploy.consortium import OPEN, TABLE, Consortium, days, readings
from polars.testing import assert_frame_equal

from driftfed import InputError, Stream, diagnose
from driftfed._support.codec import decode
from driftfed.deploy.server import diagnosing
from driftfed.deploy.site.audit_words import audit_in_words
from driftfed.diagnosis.output import change_table
from driftfed.diagnosis.wording import sentences

pytestmark = pytest.mark.usefixtures("no_report")

FOUR = ("east", "north", "south", "west")


def diagnosed(consortium, table=None):
    if table is not None:
        consortium.write(table)
    return diagnosing.diagnose(consortium.folder, consortium, list(consortium.sites))


def found(done):
    return change_table(done.examination).select("client", "step", "form").rows()


def cell_sizes(consortium, verb):
    """Return the rows by step that the site east last told in a reply to this verb."""
    reply = next(decode(reply)["result"] for *key, reply in reversed(consortium.messages) if key == ["east", verb])
    if verb == "settle":
        return {cell["step"]: cell["size"] for cell in reply}
    return {step: size for step, size in enumerate(reply["sizes"].tolist()) if size}


@pytest.mark.parametrize("label", ["fault", "level", "forecast"])
def test_the_sites_give_what_their_pooled_rows_give(tmp_path, label):
    table = readings(50, 1, FOUR) if label == "forecast" else readings(12, 60, FOUR)
    options = TABLE
    if label != "fault":
        jump = 4 * ((pl.col("site") == "west") & (pl.col("date") >= table["date"][len(table) // 2]))
        table = table.with_columns(level=pl.col("heat") + pl.col("load") / 50 + jump).drop("fault")
        options = TABLE | {"label": "level"} | ({"horizon": "1d", "warm_up": 8} if label == "forecast" else {})
    expected = diagnose(Stream.from_table(table, **options)).changes
    assert expected.filter(event=1)["client"].to_list() == ["west"]
    done = diagnosed(Consortium(tmp_path, FOUR, options, secure_sums=True), table)
    assert_frame_equal(change_table(done.examination), expected, abs_tol=0.02)


def test_the_default_policy_hides_a_site_s_own_model_and_still_finds_its_change(tmp_path):
    consortium = Consortium(tmp_path, FOUR, policy={})
    assert found(diagnosed(consortium, readings(12, 60, FOUR))) == [("west", 5, "real")]
    asked = [decode(reply)["result"] for _, verb, reply in consortium.messages if verb == "diagnosis_sums"]
    assert asked
    assert not any(isinstance(array, np.ndarray) for reply in asked for array in reply.values())
    audit = "\n".join(audit_in_words(consortium.kit("west"), 1))
    assert "The diagnosis of" in audit
    assert "for a diagnosis: 1 message" in audit


def test_a_site_that_forbids_summaries_has_all_diagnosed_together(tmp_path):
    consortium = Consortium(tmp_path, policy={})
    consortium.set_policy("east", by_site=["scores"])
    table = readings(12, 60)
    done = diagnosed(consortium, table)
    assert found(done) == [("(all sites)", 5, "real")]
    assert "only all together" in done.examination.schema.warnings[-1]
    cells = [decode(reply)["result"] for _, verb, reply in consortium.messages if verb == "diagnosis_cells"]
    assert [isinstance(reply["sums"], np.ndarray) for reply in cells] == [False] * 3


def test_a_site_that_refuses_or_is_down_is_left_out_and_named(tmp_path):
    consortium = Consortium(tmp_path, (*FOUR, "up"), policy={})
    consortium.set_policy("east", requests=["weights"])
    consortium.down.add("up")
    done = diagnosed(consortium, readings(12, 60, (*FOUR, "up")))
    assert done.left_out == {"up": "it is not connected", "east": "its policy forbids summaries"}
    assert found(done) == [("west", 5, "real")]
    assert "1 of 3 clients" in sentences(done.examination)[0]


def test_a_diagnosis_between_nights_changes_none_of_them(tmp_path):
    table = readings(8, 13)
    outcomes = []
    for name in ("with", "without"):
        consortium = Consortium(tmp_path / name, policy={})
        consortium.update(days(table, 0, 5))
        if name == "with":
            diagnosed(consortium, table)
        outcomes.append(consortium.update(table).outcome)
    assert_frame_equal(*(outcome.tables["scores"] for outcome in outcomes))


def test_a_diagnosis_uses_the_very_blocks_of_the_nights(tmp_path):
    """Each night ends in the middle of a day, so blocks that were made anew would differ from theirs by a few rows."""
    table = readings(10, 8)
    consortium = Consortium(tmp_path, policy={})
    of_nights = {}
    for rows in (3 * (8 * 4 + 5), 3 * (8 * 6 + 6), 3 * (8 * 8 + 5), 3 * 8 * 10):
        consortium.update(table.head(rows))
        of_nights |= cell_sizes(consortium, "settle")
    assert set(of_nights.values()) != {8}
    diagnosed(consortium)
    assert cell_sizes(consortium, "diagnosis_cells") == of_nights

    diagnosed(consortium, table.slice(3))  # East has lost one row of its first block.
    assert cell_sizes(consortium, "diagnosis_cells") == {step: size for step, size in of_nights.items() if step}


def test_half_a_cell_is_refused_under_a_rule_of_fewest_rows(tmp_path, monkeypatch):
    consortium = Consortium(tmp_path, policy=OPEN | {"min_rows": 5})
    monkeypatch.setattr(diagnosing.SiteClients, "can_halve_cells", property(lambda _: True, lambda *_: None), False)
    done = diagnosed(consortium, readings(7, 200))
    assert done.left_out == {"west": "its policy forbids replies about part of a cell"}


def test_a_consortium_with_a_budget_is_not_diagnosed(tmp_path):
    consortium = Consortium(tmp_path, epsilon=3)
    with pytest.raises(InputError, match="privacy budget"):
        diagnosed(consortium, readings(6))
    assert not consortium.messages
