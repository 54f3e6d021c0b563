"""What a comparison shows, in plain words."""

from driftfed.errors import counted, listing
from driftfed.metrics.catalogue import metrics_of
from driftfed.metrics.ranking import Estimate, estimate, values_by_strategy
from driftfed.report.numbers import amount, half_width, headline_metric, with_interval, written
from driftfed.store.outcome import Outcome

_MOST_NAMES = 6  # This many strategies are listed in one sentence.


def conclusion(outcome: Outcome, metric: str) -> list[str]:
    """Return a headline, and the sentences that support it."""
    ranking = _RankingInWords(outcome, metric)
    return [*ranking.first_place(), *ranking.leads(), *ranking.oracle(), *ranking.baseline()]


class _RankingInWords:
    """The sentences on one metric's ranking. Each public method returns those on its subject, which may be none."""

    def __init__(self, outcome: Outcome, metric: str) -> None:
        self._outcome = outcome
        self._metric = metrics_of(outcome.manifest.stream)[metric]
        self._values = values_by_strategy(outcome.by_seed, metric)
        self._baseline_values = outcome.baseline[metric].drop_nulls().to_numpy()
        self._ranking = outcome.ranking(metric)
        (self._best,) = self._judged("best")

    def first_place(self) -> list[str]:
        best = self._best
        score = f"{self._metric.title} {with_interval(estimate(self._values[best]), self._metric)}"
        if tied := self._judged("tie"):
            seeds = counted(len(self._outcome.manifest.seeds), "seed")
            return [
                f"{_joined([best, *tied])} tie for first place.",
                f"{best} has the best mean ({score}), but {seeds} cannot tell them apart.",
            ]
        if self._judged("behind"):
            return [f"{best} does best, with {score}."]
        if self._judged("untested"):
            return [f"{best} comes first, with {score}."]
        return [f"{best} reaches {score}."]

    def leads(self) -> list[str]:
        """Return how far the best is ahead of the nearest and the farthest of those that do not tie with it."""
        untested = self._judged("untested")
        trailing = self._judged("behind") + untested
        if not trailing:
            return []
        subject = self._best if self._judged("tie") else "It"
        margins = self._lead_over(trailing[0])
        if len(trailing) > 1:
            margins += f", and {self._lead_over(trailing[-1])}"
        sentences = [f"{subject} leads {margins}."]
        if untested:
            sentences.append("One seed cannot show whether that is more than chance: use --seeds 5.")
        return sentences

    def oracle(self) -> list[str]:
        oracles = self._judged("oracle")
        if not oracles:
            return []
        score = written(self._values[oracles[0]].mean(), self._metric)
        return [f"The oracle, which is told each cell's true concept, reaches {score}."]

    def baseline(self) -> list[str]:
        if not self._baseline_values.size:
            return []
        score = self._baseline_values.mean()
        difference = self._values[self._best].mean() - score
        gain = difference if self._metric.higher_is_better else -difference
        verdict = f"is better by {self._margin(Estimate(gain, None, None))}" if gain > 0 else "does not beat that"
        baseline = self._outcome.task.baseline(self._outcome.tables)
        return [f"{baseline.description} gives {written(score, self._metric)}; {self._best} {verdict}."]

    def _judged(self, verdict: str) -> list[str]:
        """Return the strategies with this verdict, the better ones first."""
        return self._ranking.filter(verdict=verdict)["strategy"].to_list()

    def _lead_over(self, label: str) -> str:
        return f"{label} by {self._margin(estimate(self._values[self._best] - self._values[label]))}"

    def _margin(self, gap: Estimate) -> str:
        size = amount(gap.mean, self._metric) + half_width(gap, self._metric)
        return f"{size} points" if self._metric.unit == "share" else size


def _joined(names: list[str]) -> str:
    """Join names as in ``a, b and c``. Too long a list ends with a count of the rest."""
    *others, last = names
    if 0 < len(others) <= _MOST_NAMES:
        return f"{listing(others, _MOST_NAMES)} and {last}"
    return listing(names, _MOST_NAMES)


def unstable_training(outcome: Outcome) -> list[str]:
    """Return a warning if any strategies are confidently wrong, since their training may be diverging."""
    task = outcome.task
    means = outcome.by_seed.group_by("strategy", maintain_order=True).mean()
    baseline = outcome.baseline.mean().row(0, named=True)
    wrong = [row["strategy"] for row in means.to_dicts() if task.is_confidently_wrong(row, baseline)]
    if not wrong:
        return []
    metric = headline_metric(task)
    side = "below" if metric.higher_is_better else "above"
    return [
        f"Confidently wrong, and {side} the baseline's {written(baseline[task.headline], metric)}: {_joined(wrong)}. "
        f"Training may be diverging; try a lower --lr than {outcome.manifest.training.lr:g}."
    ]
