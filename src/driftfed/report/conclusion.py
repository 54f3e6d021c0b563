"""What a comparison shows, in plain words."""

from driftfed.errors import counted, listing
from driftfed.metrics.catalogue import metrics_of
from driftfed.metrics.ranking import Estimate, estimate, values_by_strategy
from driftfed.report.numbers import amount, with_interval, written
from driftfed.store.outcome import Outcome
from driftfed.tasks.base import Metric


def _margin(gap: Estimate, metric: Metric) -> str:
    interval = "" if gap.high is None else f" ± {amount(gap.high - gap.mean, metric)}"
    return amount(gap.mean, metric) + interval + " points" * (metric.unit == "share")


def _and(names: list[str]) -> str:
    return f"{listing(names[:-1], 6)} and {names[-1]}" if 1 < len(names) <= 7 else listing(names, 6)


def conclusion(outcome: Outcome, name: str) -> list[str]:
    """A headline, and the sentences that support it."""
    metric, values = metrics_of(outcome.manifest.stream)[name], values_by_strategy(outcome.by_seed, name)
    verdicts: dict[str, str] = dict(outcome.ranking(name).select("strategy", "verdict").iter_rows())
    (best,), tied, behind, untested, oracles = (
        [label for label, verdict in verdicts.items() if verdict == wanted]
        for wanted in ("best", "tie", "behind", "untested", "oracle")
    )
    score = f"{metric.title} {with_interval(estimate(values[best]), metric)}"

    def lead(other: str) -> str:
        return _margin(estimate(values[best] - values[other]), metric)

    if tied:
        seeds = counted(len(outcome.manifest.seeds), "seed")
        lines = [f"{_and([best, *tied])} tie for first place."]
        lines.append(f"{best} has the best mean ({score}), but {seeds} cannot tell them apart.")
    elif behind or untested:
        lines = [f"{best} {'does best' if behind else 'comes first'}, with {score}."]
    else:
        lines = [f"{best} reaches {score}."]
    if rest := behind + untested:
        last = f", and {rest[-1]} by {lead(rest[-1])}" if len(rest) > 1 else ""
        lines.append(f"{best if tied else 'It'} leads {rest[0]} by {lead(rest[0])}{last}.")
    if untested:
        lines.append("One seed cannot show whether that is more than chance: use --seeds 5.")
    for oracle in oracles[:1]:
        lines.append(
            f"The oracle, which is told each cell's true concept, reaches {written(values[oracle].mean(), metric)}."
        )
    if (floor := outcome.baseline[name].drop_nulls().to_numpy()).size:
        gain = (values[best].mean() - floor.mean()) * (1 if metric.higher_is_better else -1)
        judged = (
            f"{best} is better by {_margin(Estimate(gain, None, None), metric)}"
            if gain > 0
            else f"{best} does not beat that"
        )
        lines.append(
            f"{outcome.task.baseline(outcome.tables).description} gives {written(floor.mean(), metric)}; {judged}."
        )
    return lines


def unstable_training(outcome: Outcome) -> list[str]:
    """A warning for strategies that are confidently wrong: their training may have gone off the rails."""
    means = outcome.by_seed.group_by("strategy", maintain_order=True).mean()
    task = outcome.task
    baseline = outcome.baseline.mean().row(0, named=True)
    wrong = [row["strategy"] for row in means.to_dicts() if task.is_confidently_wrong(row, baseline)]
    if not wrong:
        return []
    lr = outcome.manifest.training.lr
    floor = written(baseline[task.headline], task.metrics()[task.headline])
    return [
        f"Confidently wrong, and below the baseline's {floor}: {_and(wrong)}. "
        f"Training may be diverging; try a lower --lr than {lr:g}."
    ]
