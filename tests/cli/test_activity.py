import threading

import pytest

from driftfed._support.activity import report_activity
from driftfed.cli import activity


@pytest.fixture
def lines_for(monkeypatch, capsys):
    """Return what is printed if the work reports one of these activities in each interval."""

    def printed(activities):
        waiting = list(activities)

        class Clock(threading.Event):
            def wait(self, timeout=None):
                if not waiting:
                    return True
                report_activity(waiting.pop(0))
                return False

        monkeypatch.setattr(activity, "SECONDS_BETWEEN_LINES", 2)
        activity._print_until(Clock())
        return capsys.readouterr().err.splitlines()

    return printed


def test_each_activity_is_told_once_and_as_plain_text(lines_for):
    reported = ["Reading a\x1b[2J.csv", "Reading a\x1b[2J.csv", None, "Writing the report"]
    assert lines_for(reported) == ["Reading a [2J.csv", "Writing the report"]


def test_a_log_gets_a_percentage_only_every_ten_seconds(lines_for):
    assert lines_for(f"Sorting: {share}%" for share in range(11)) == ["Sorting: 0%", "Sorting: 5%", "Sorting: 10%"]


def test_a_command_tells_what_keeps_it_waiting_and_leaves_standard_output_to_the_json(cli, monkeypatch):
    monkeypatch.setattr(activity, "SECONDS_BETWEEN_LINES", 0.01)
    answer = cli("run sine-2 --strategy fedavg --seeds 1 --rounds 1 --json")
    assert "Writing the report" in answer.err.splitlines()
    assert answer.json["results"]
