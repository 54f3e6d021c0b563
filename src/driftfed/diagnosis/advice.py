"""Which strategies to compare next, given what a diagnosis found."""

from typing import NamedTuple

from driftfed.diagnosis.events import least_harm
from driftfed.diagnosis.examination import Examination


class Advice(NamedTuple):
    """The strategies to compare next, beside ``auto`` and ``fedavg``, and why."""

    reason: str
    strategies: list[str]


def advice(examination: Examination) -> Advice:
    """Return the strategies that suit what was found."""
    if len(examination.thin_clients) == len(examination.schema.clients):
        return Advice("Only a comparison can tell which strategy suits these rows.", [])
    harmful = [event for event in examination.events if event.harm >= least_harm(examination.schema)]
    changes = [change for event in harmful for change in event.changes + event.returns]
    real_changes = {(change.step, change.concept) for change in changes if change.form == "real"}
    if len(real_changes) == 1 and examination.features["coverage"] == 1:
        return Advice(
            "The relation between inputs and label moves at all clients alike, so old rows mislead.",
            ["window", "reset"],
        )
    if real_changes:
        reason = "The relation between inputs and label comes to differ between clients, which one model cannot serve."
        return Advice(reason, ["feddrift", "local"])
    if examination.lasting_differences:
        reason = "The clients differ, so their own models may help."
        return Advice(reason, ["local", "lg-fedavg"])
    if examination.changes or examination.cycle:
        reason = "The data moves over time, so recent rows may be the better guide."
        return Advice(reason, ["decay-exponential"])
    return Advice("One model on all of memory should do.", [])


def next_command(examination: Examination, run_command: str | None) -> str:
    """Return the comparison to run next: ``run_command`` with strategies added, or else a call in Python.

    A consortium names its strategies when it is set up.
    """
    strategies = ["auto", "fedavg", *advice(examination).strategies]
    layout = examination.schema.table
    if layout and layout.site is not None:
        run_command = "driftfed server init ..."
    if run_command:
        return " ".join([run_command, *(f"--strategy {name}" for name in strategies)])
    return f"compare(stream, {strategies})"
