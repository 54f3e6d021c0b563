"""What a comparison shows, in plain words."""

from typing import NamedTuple

from driftfed._support.table_names import LAST
from driftfed.errors import counted, joined
from driftfed.metrics.baselines import POOLED, MeasuredBaseline
from driftfed.metrics.catalogue import COST_METRICS
from driftfed.metrics.intervals import CONFIDENCE, Estimate
from driftfed.metrics.ranking import Ranking
from driftfed.report.cautions import misleading_metric, small_cells
from driftfed.report.federating import comparison_words, gain_over_local, loss_against_pooling
from driftfed.report.guarantee import privacy_sentences
from driftfed.report.intervals import interval_sentences
from driftfed.report.numbers import headline_metric, margin, with_interval, written
from driftfed.report.thresholds import threshold_sentences
from driftfed.store.outcome import Outcome

_CONSTANT_ANSWERS = {"commonest": "always answering the commonest class", "mean": "answering each client's mean"}


def conclusion(outcome: Outcome, metric: str) -> list[str]:
    """Return a headline, and then a short paragraph on each subject that applies."""
    ranking = outcome.ranking(metric)
    words = _RankingInWords(outcome, ranking)
    paragraphs = [
        threshold_sentences(outcome, ranking.best),
        [*words.rivals(), *words.leads(), *words.basis(), *words.oracle(), *words.naive_baseline()],
        interval_sentences(outcome, ranking.best),
    ]
    if metric not in COST_METRICS and not outcome.manifest.privacy:
        paragraphs += [gain_over_local(outcome, ranking), loss_against_pooling(outcome, ranking)]
    paragraphs.append([*misleading_metric(outcome, ranking), *small_cells(outcome)])
    paragraphs.append(privacy_sentences(outcome.manifest))
    return [words.headline(), *(" ".join(sentences) for sentences in paragraphs if sentences)]


def interval_note(outcome: Outcome, metric: str) -> str:
    """Say what the intervals of a ranking are over, and what counts as a tie."""
    ranking = outcome.ranking(metric)
    seeds = len(outcome.manifest.seeds)
    sources = [f"{ranking.blocks} blocks of time"] if ranking.blocks else []
    if seeds > 1:
        sources.append(f"{seeds} seeds")
    if not sources:
        return "One seed gives no intervals."
    tie = (
        f"{100 * ranking.margin:g} points" if ranking.metric.unit == "share" else f"{float(f'{ranking.margin:.2g}'):,g}"
    )
    return (
        f"± is half of a {CONFIDENCE:.0%} interval over {joined(sources)}. A tie has all of its interval within {tie}."
    )


class _Lead(NamedTuple):
    """The best strategy's value less a baseline's."""

    baseline: MeasuredBaseline
    baseline_value: float
    difference: Estimate


class _RankingInWords:
    """The sentences on one metric's ranking. Each method that returns a list may have nothing to say."""

    def __init__(self, outcome: Outcome, ranking: Ranking) -> None:
        self._outcome = outcome
        self._ranking = ranking
        self._metric = ranking.metric
        self._best = ranking.best
        self._over_naive = self._lead_over_naive_baseline()

    def headline(self) -> str:
        """Return who is first and with what score, and whether a baseline that learns nothing does as well."""
        best = self._best
        score = self._ranking.estimate(self._ranking.strategies[best])
        written_score = f"{self._metric.title} {with_interval(score, self._metric)}"
        if tied := self._judged("tie"):
            first_place = f"{joined([best, *tied])} tie for first place, with {written_score}"
        elif self._judged("unclear") or self._judged("untested"):
            first_place = f"{best} comes first, with {written_score}"
        elif self._judged("behind"):
            first_place = f"{best} does best, with {written_score}"
        else:
            first_place = f"{best} reaches {written_score}"
        return f"{first_place}{self._reservation()}."

    def rivals(self) -> list[str]:
        """Return the strategies that may be as good as the best, and may be worse by more than a tie."""
        unclear = self._judged("unclear")
        if not unclear:
            return []
        if len(unclear) == 1:
            return [f"{self._best} leads {self._lead_over(unclear[0])}, which could be chance."]
        return [f"The lead of {self._best} over {joined(unclear)} could be chance."]

    def leads(self) -> list[str]:
        """Return how far the best is ahead of the nearest and the farthest of those that trail it."""
        strategies = self._ranking.strategies
        trailing = self._judged("behind") + self._judged("untested")
        trailing = [label for label in trailing if strategies[label].mean != strategies[self._best].mean]
        if not trailing:
            return []
        verb = "clearly leads" if self._judged("unclear") else "leads"
        margins = self._lead_over(trailing[0])
        if len(trailing) > 1:
            margins += f", and {self._lead_over(trailing[-1])}"
        return [f"{self._best} {verb} {margins}."]

    def basis(self) -> list[str]:
        """Return a warning if there are no intervals, or if they say nothing of how the data vary."""
        manifest = self._outcome.manifest
        if self._judged("untested") and manifest.stream.table and not manifest.stream.seeded:
            steps = counted(self._outcome.tables["scores"]["step"].n_unique(), "scored step")
            return [f"{steps} cannot show whether that is more than chance: try a shorter --step or --warm-up."]
        if self._judged("untested"):
            return ["One seed cannot show whether that is more than chance: use --seeds 5."]
        if len(manifest.seeds) > 1 and not manifest.stream.seeded and not self._ranking.blocks:
            return ["These intervals are over seeds, which vary the training and not the data."]
        return []

    def oracle(self) -> list[str]:
        oracles = self._judged("oracle")
        if not oracles:
            return []
        score = written(self._ranking.strategies[oracles[0]].mean, self._metric)
        return [f"The oracle, which is told each cell's true concept, reaches {score}."]

    def naive_baseline(self) -> list[str]:
        """Return how the best compares with the strongest baseline that learns nothing."""
        if self._over_naive is None:
            return []
        baseline, value, difference = self._over_naive
        comparison = comparison_words(difference, self._ranking)
        return [f"{baseline.description} gives {written(value, self._metric)}; {self._best} {comparison}."]

    def _reservation(self) -> str:
        """Return the clause that says that the best does not beat a naive baseline, or nothing if it does."""
        # A threshold gives up accuracy on purpose.
        is_traded = self._outcome.manifest.training.demand() and self._ranking.metric_name == "accuracy"
        if self._over_naive is None or is_traded:
            return ""
        baseline, _, difference = self._over_naive
        verdict = self._ranking.verdict(difference)
        is_better = self._ranking.is_better(difference)
        if is_better and verdict in ("ahead", "untested"):
            return ""
        how = "not clearly better" if is_better and verdict == "unclear" else "no better"
        what = f"repeating the {baseline.title}" if baseline.name == LAST else _CONSTANT_ANSWERS[baseline.name]
        return f", but that is {how} than {what}"

    def _lead_over_naive_baseline(self) -> _Lead | None:
        """Return the lead over the naive baseline that comes nearest, counting first those not clearly beaten."""
        ranking = self._ranking
        leads = []
        for baseline in self._outcome.baselines(ranking.metric_name):
            measurement = None if baseline.name == POOLED else ranking.measure(baseline)
            if measurement is not None:
                difference = ranking.estimate(ranking.strategies[self._best] - measurement)
                leads.append(_Lead(baseline, measurement.mean, difference))
        sign = 1 if self._metric.higher_is_better else -1

        def safety(lead: _Lead) -> tuple[bool, float]:
            return ranking.verdict(lead.difference) == "ahead", sign * lead.difference.mean

        return min(leads, key=safety, default=None)

    def _judged(self, verdict: str) -> list[str]:
        """Return the strategies with this verdict, the better ones first."""
        return self._ranking.frame.filter(verdict=verdict)["strategy"].to_list()

    def _lead_over(self, label: str) -> str:
        strategies = self._ranking.strategies
        return f"{label} by {margin(self._ranking.estimate(strategies[self._best] - strategies[label]), self._metric)}"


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
        f"Confidently wrong, and {side} the baseline's {written(baseline[task.headline], metric)}: {joined(wrong)}. "
        f"Training may be diverging; try a lower --lr than {outcome.manifest.training.lr:g}."
    ]
