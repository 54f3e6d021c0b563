"""The page of a diagnosis."""

from driftfed.diagnosis.advice import advice, next_command
from driftfed.diagnosis.examination import Examination
from driftfed.diagnosis.figures import concept_map, finding_plot
from driftfed.diagnosis.wording import cost_in_words, definitions, describe_event, headline, remarks
from driftfed.errors import listing
from driftfed.report.drawing import style
from driftfed.report.page import PAGE, fill
from driftfed.report.rendering import figure_files
from driftfed.report.tables import TextTable

_EVENTS_LISTED = 100
_CLIENTS_NAMED_PER_EVENT = 4


def page_files(examination: Examination, run_command: str | None) -> dict[str, bytes]:
    """Return the page and its figures by their paths. ``run_command`` is how ``driftfed run`` reads the same data."""
    schema = examination.schema
    with style():
        plots = [finding_plot(number, *finding, schema) for number, finding in enumerate(examination.findings, 1)]
        maps = [concept_map(examination)] if examination.changes else []
        page = fill(
            "diagnosis.html",
            package="driftfed.diagnosis",
            stream=schema,
            headline=headline(examination),
            findings=list(
                zip([describe_event(*finding, schema) for finding in examination.findings], plots, strict=True)
            ),
            remarks=list(remarks(examination)),
            maps=maps,
            events=_event_table(examination),
            hidden=len(examination.events[_EVENTS_LISTED:]),
            features=feature_table(examination).rows,
            definitions=definitions(schema),
            reason=advice(examination).reason,
            command=next_command(examination, run_command),
        )
        return {PAGE: page} | figure_files(plots + maps)


def feature_table(examination: Examination) -> TextTable:
    """Return a table of those of the ten features that the data can tell."""
    told = {name: value for name, value in examination.features.items() if value is not None}
    rows = [[name, value if isinstance(value, str) else f"{value:.3g}"] for name, value in told.items()]
    return TextTable(["feature", "value"], rows, names=2)


def _event_table(examination: Examination) -> TextTable:
    """Return a table of the most important events."""
    schema = examination.schema
    rows = [
        [
            " to ".join(schema.step_name(step) for step in sorted(set(event.timing))),
            "" if event.until is None else schema.step_name(event.until),
            listing(event.client_names(schema), _CLIENTS_NAMED_PER_EVENT),
            f"{event.speed} {event.form}",
            listing(event.columns),
            f"{event.severity:.2f}",
            cost_in_words(event.cost, schema),
        ]
        for event in examination.events[:_EVENTS_LISTED]
    ]
    return TextTable(["when", "over by", "clients", "drift", "moved most", "severity", "added error"], rows, names=5)
