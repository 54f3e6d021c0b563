"""Tables of text, as the terminal, the page and LaTeX show them, and frames as CSV."""

from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from driftfed.metrics.catalogue import metrics_of
from driftfed.metrics.ranking import Estimate, estimate
from driftfed.report.numbers import NOTHING, with_interval, written
from driftfed.store.outcome import Outcome

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "\n": " "}
_LATEX |= {"±": r"$\pm$", "\u2212": "$-$", NOTHING: "--"} | {sign: "\\" + sign for sign in "&%$#_{}"}


class TextTable(NamedTuple):
    """Cells of text under their headings. The first ``names`` columns are words, and the rest numbers."""

    headings: list[str]
    rows: list[list[str]]
    names: int = 1


def _baseline_name(outcome: Outcome) -> str:
    return outcome.task.baseline(outcome.tables).name


def ranking_table(outcome: Outcome, metric: str, others: Iterable[str] = ()) -> TextTable:
    """The strategies by rank, with intervals and paired differences, and the baseline beneath."""
    metrics = metrics_of(outcome.manifest.stream)
    main, others = metrics[metric], [name for name in others if name != metric]
    rows = []
    for row in outcome.ranking(metric).iter_rows(named=True):
        gap = Estimate(row["difference"], row["difference_low"], row["difference_high"])
        value = with_interval(Estimate(row[metric], row["low"], row["high"]), main)
        against = "" if row["verdict"] == "best" else with_interval(gap, main, signed=True)
        rest = [written(row[name], metrics[name]) for name in others]
        rows.append([str(row["rank"]), row["strategy"], row["verdict"], value, against, *rest])
    means = outcome.baseline.mean().row(0, named=True)
    value = NOTHING
    if means[metric] is not None:
        varies = outcome.manifest.stream.seeded
        value = with_interval(estimate(outcome.baseline[metric].drop_nulls().to_numpy()[: None if varies else 1]), main)
    rows.append(["", _baseline_name(outcome), "baseline", value, "", *(written(means[n], metrics[n]) for n in others)])
    return TextTable(
        ["rank", "strategy", "verdict", main.title, "against best", *(metrics[n].title for n in others)], rows, 3
    )


def metrics_table(outcome: Outcome, metric: str, names: Iterable[str]) -> TextTable:
    """Means over seeds, for those of these metrics that are defined."""
    metrics, summary = metrics_of(outcome.manifest.stream), outcome.ranking(metric)
    names = [name for name in names if summary[name].count()]
    baseline = outcome.baseline.mean().row(0, named=True) | {"strategy": _baseline_name(outcome)}
    rows = [[row["strategy"], *(written(row[n], metrics[n]) for n in names)] for row in (*summary.to_dicts(), baseline)]
    return TextTable(["strategy", *(metrics[name].title for name in names)], rows)


def by_client(outcome: Outcome) -> pl.DataFrame:
    """Each strategy's accuracy at each client, over all seeds."""
    samples = pl.col("samples").sum() // len(outcome.manifest.seeds)
    return (
        outcome.tables["scores"]
        .group_by("strategy", "client", maintain_order=True)
        .agg(samples, outcome.task.mean_headline().alias(outcome.task.headline))
    )


def weakest_clients(outcome: Outcome, labels: list[str], count: int) -> TextTable:
    """The clients that the first of these strategies serves worst."""
    clients = by_client(outcome)
    weakest = clients.filter(strategy=labels[0]).sort(outcome.task.headline, maintain_order=True).head(count)
    shown = clients.filter(pl.col("client").is_in(weakest["client"].to_list()))
    accuracy = {(label, client): share for label, client, _, share in shown.iter_rows()}
    rows = [
        [
            client,
            f"{samples:,}",
            *(written(accuracy[label, client], outcome.task.metrics()[outcome.task.headline]) for label in labels),
        ]
        for _, client, samples, _ in weakest.iter_rows()
    ]
    return TextTable(["client", "samples", *labels], rows)


def as_latex(table: TextTable) -> bytes:
    """A ``tabular`` with the rules of the booktabs package."""

    def line(cells: list[str]) -> str:
        return " & ".join("".join(_LATEX.get(letter, letter) for letter in cell) for cell in cells) + r" \\"

    columns = "l" * table.names + "r" * (len(table.headings) - table.names)
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", line(table.headings), r"\midrule", *map(line, table.rows)]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""]).encode()
