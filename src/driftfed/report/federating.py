"""What federating gains over each client alone, and what it loses against pooling the rows, in plain words."""

import polars as pl

from driftfed.errors import counted
from driftfed.metrics.baselines import POOLED, MeasuredBaseline
from driftfed.metrics.catalogue import metrics_of
from driftfed.metrics.gains import Gains
from driftfed.metrics.intervals import Estimate
from driftfed.metrics.ranking import Ranking
from driftfed.report.numbers import margin, written
from driftfed.store.manifest import Manifest
from driftfed.store.outcome import Outcome
from driftfed.tasks.base import Metric

_MIXED_MODEL = "mixed"  # With it, auto uses several kinds of model, and any other strategy the network.
_MIXED_NETWORK = "mlp:32"
_MODELS_FROM_SUMS = ("trees", "glm")
_SINGLE_MODEL_KINDS = ("fedavg", "window", "decay", "reset")


def auto_has_networks(manifest: Manifest) -> bool:
    """Return whether ``auto`` trains networks in this run. Only with those does it look for concepts."""
    if manifest.model == _MIXED_MODEL:
        forecasting = manifest.stream.forecasting
        return not (forecasting and forecasting.lag)
    return manifest.model.partition(":")[0] not in _MODELS_FROM_SUMS


def gain_over_local(outcome: Outcome, ranking: Ranking) -> list[str]:
    """Return what the best federated strategy gains over ``local``, overall and client by client."""
    gains = outcome.gains(ranking.metric_name)
    if gains is None:
        can_ask = len(outcome.manifest.stream.clients) > 1 and not outcome.labels_of("local")
        return ["To see what federating gains, also run --strategy local."] if can_ask else []
    sentences = [_overall_gain(gains, ranking), *_gains_by_client(outcome, gains, ranking)]
    is_gain = ranking.is_better(gains.difference) and ranking.verdict(gains.difference) != "tie"
    if is_gain and outcome.manifest.model == _MIXED_MODEL and gains.federated in outcome.labels_of("auto"):
        sentences.append(
            f"Part of that gain may come from the models: {gains.federated} also uses trees and linear models, "
            f"and {gains.local} only {_MIXED_NETWORK}."
        )
        sentences += _gain_with_same_model(outcome, gains, ranking)
        sentences.append(
            "A client alone may also do better with another model, so try local with --model glm or trees."
        )
    return sentences


def _gain_with_same_model(outcome: Outcome, gains: Gains, ranking: Ranking) -> list[str]:
    """Return how the best federated strategy that has only the network compares with ``local``."""
    others = outcome.labels_of("auto", "local", "oracle")
    label = next((label for label in ranking.labels if label not in others), None)
    if label is None:
        return []
    difference = ranking.estimate(ranking.strategies[label] - ranking.strategies[gains.local])
    return [f"With that same model, {label} {comparison_words(difference, ranking, gains.local)}."]


def _overall_gain(gains: Gains, ranking: Ranking) -> str:
    size = margin(gains.difference, ranking.metric)
    alone = f"each client alone ({gains.local})"
    subject = "Federating" if gains.federated == ranking.best else f"Federating ({gains.federated})"
    verdict = ranking.verdict(gains.difference)
    if verdict == "tie" or not gains.difference.mean:
        return f"{subject} gains nothing over {alone}."
    if ranking.is_better(gains.difference):
        return f"{subject} gains {size} over {alone}{_doubt(verdict)}."
    return f"{subject} loses {size} against {alone}{_doubt(verdict)}."


def _gains_by_client(outcome: Outcome, gains: Gains, ranking: Ranking) -> list[str]:
    """Return how many clients clearly gain and lose, with the one that does so most on each side."""
    clients = gains.clients
    if clients.height < 2 or (clients["verdict"] == "untested").all():
        return []
    metric = metrics_of(outcome.manifest.stream)[gains.client_metric]
    gainers = _some_clients(clients.filter(verdict="ahead"), "gain", metric)
    losers = _some_clients(clients.filter(verdict="behind").reverse(), "lose", metric)
    scope = f"Of {counted(clients.height, 'client')}"
    if gains.client_metric != ranking.metric_name:
        scope += f", in {metric.title}"
    if not clients["verdict"].is_in(["ahead", "behind"]).any():
        return [f"{scope}, none clearly gains or loses."]
    return [f"{scope}, {gainers} and {losers}."]


def _some_clients(clients: pl.DataFrame, verb: str, metric: Metric) -> str:
    """Write a clause such as ``3 clearly gain (north most, by 2.10 ± 0.50 points)``. The first client is named."""
    if clients.is_empty():
        return f"none clearly {verb}s"
    name, *difference = clients.select("client", "difference", "difference_low", "difference_high").row(0)
    if name[:1].isdigit():  # A bare number would read as a count.
        name = f"client {name}"
    size = margin(Estimate(*difference), metric)
    if clients.height == 1:
        return f"1 clearly {verb}s ({name}, by {size})"
    return f"{clients.height:,} clearly {verb} ({name} most, by {size})"


def loss_against_pooling(outcome: Outcome, ranking: Ranking) -> list[str]:
    """Return how the best strategy compares with a model of the pooled rows, or else how to find out."""
    for baseline in outcome.baselines(ranking.metric_name):
        if baseline.name == POOLED:
            return _against_pooled_baseline(ranking, baseline)
    if exact := _pooled_fits(outcome, ranking):
        sentence = f"The model of {exact[0]} is fitted from sums, so it is the one that pooling the rows would give"
        if exact[0] == ranking.best:
            return [f"{sentence}."]
        difference = ranking.estimate(ranking.strategies[ranking.best] - ranking.strategies[exact[0]])
        return [f"{sentence}; {ranking.best} {comparison_words(difference, ranking)}."]
    stream = outcome.manifest.stream
    if stream.table is None or stream.image or len(stream.clients) < 2:
        return []
    if outcome.manifest.model == _MIXED_MODEL and outcome.labels_of("auto"):
        return ["To compare with pooling, run fedavg with --model trees."]
    return ["To compare with pooling, run auto with no --model."]


def _against_pooled_baseline(ranking: Ranking, pooled: MeasuredBaseline) -> list[str]:
    measurement = ranking.measure(pooled)
    if measurement is None:
        return []
    difference = ranking.estimate(ranking.strategies[ranking.best] - measurement)
    return [
        f"Pooling all rows would give {written(measurement.mean, ranking.metric)}, with the best in hindsight of "
        f"auto's own pooled models ({pooled.description}); {ranking.best} {comparison_words(difference, ranking)}."
    ]


def _pooled_fits(outcome: Outcome, ranking: Ranking) -> list[str]:
    """Return the strategies whose one model is exactly that of the pooled rows, best first."""
    manifest = outcome.manifest
    if manifest.model.partition(":")[0] not in _MODELS_FROM_SUMS or manifest.training.participation < 1:
        return []
    single_model = outcome.labels_of(*_SINGLE_MODEL_KINDS)
    return [label for label in ranking.labels if label in single_model]


def comparison_words(difference: Estimate, ranking: Ranking, rival: str | None = None) -> str:
    """Say how a strategy compares with a rival, as in ``is better by 1.20 ± 0.30 points``.

    With no ``rival``, it is what the sentence has just named.
    """
    verdict = ranking.verdict(difference)
    if verdict == "tie":
        return f"ties with {rival or 'that'}"
    if not difference.mean:
        return f"scores the same as {rival or 'that'}"
    side = "better" if ranking.is_better(difference) else "worse"
    than = f" than {rival}" if rival else ""
    return f"is {side}{than} by {margin(difference, ranking.metric)}{_doubt(verdict)}"


def _doubt(verdict: str) -> str:
    return ", which could be chance" if verdict == "unclear" else ""
