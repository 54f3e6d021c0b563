"""A stored run's last models at work on new rows."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from driftfed._support.arrays import Floats, Ints, bounds_of
from driftfed._support.user_code import temporary_search_path
from driftfed.api.thresholds import rule_on_demand
from driftfed.engine.decisions import Decisions
from driftfed.errors import InputError, counted, listing, unknown, warn
from driftfed.federation.assignment import Key
from driftfed.federation.mixtures import UNSEEN_CLIENT, answer_with, mixtures_for, stack_used
from driftfed.models.architectures import MLP, GivenModel, Linear, ResNet
from driftfed.models.building import build_model, extractor_of
from driftfed.models.growth import in_public_order, obstacle_to_growth
from driftfed.models.sums import SumsModel
from driftfed.options.thresholds import Demand
from driftfed.store.outcome import Outcome
from driftfed.store.restore import stored_model
from driftfed.store.state_files import read_last_state
from driftfed.streams.arrival import arrival_order, arrival_steps, known_after
from driftfed.streams.images.pictures import picture_images
from driftfed.streams.matrices import Matrix, with_columns
from driftfed.streams.tables.later import LaterTable
from driftfed.streams.tables.sources import image_paths
from driftfed.tasks.base import Answers, Targets
from driftfed.tasks.regression.quantiles import Bands, Points
from driftfed.tasks.regression.task import only_for_classes

_CHUNK_VALUES = 20_000_000  # features that are encoded at a time


class Predictor:
    """The last state of one run: by default, that of the best strategy with the first seed.

    A ``demand`` replaces the run's own threshold, if it has one. ``quantiles`` are the levels at which a number's
    quantiles are wanted.
    """

    @temporary_search_path()
    def __init__(
        self,
        outcome: Outcome,
        strategy: str | None = None,
        seed: int | None = None,
        model: GivenModel | None = None,
        device: str | None = None,
        demand: Demand | None = None,
        quantiles: str | float | Iterable[float] | None = None,
    ) -> None:
        manifest = outcome.manifest
        labels = [spec.label for spec in manifest.strategies]
        self.label = strategy or outcome.best()
        if self.label not in labels:
            raise unknown("strategy of this run", self.label, labels)
        if seed is None:
            seed = manifest.seeds[0]
        if seed not in manifest.seeds:
            raise InputError(f"The run has the seeds {listing(manifest.seeds)}, and not {seed}.")
        if demand and manifest.stream.target:
            raise only_for_classes(f"--{demand.option}")
        self._levels = [] if quantiles is None else _read_levels(quantiles)
        if self._levels and manifest.stream.target is None:
            raise InputError("--quantiles is for a numeric label, and this label has classes.")
        has_rule = Decisions.initial(manifest.training) is not None
        state, clients, rule, self._uncertainty = read_last_state(
            outcome.state_files, labels.index(self.label), seed, has_rule
        )
        self.rule = rule_on_demand(rule, demand, outcome, self.label, seed) if demand else rule
        self._positions: dict[str | None, int] = {name: position for position, name in enumerate(clients)}

        architecture = stored_model(manifest, model)
        schema = manifest.stream
        self._task = outcome.task
        self._input_width = len(schema.features)
        self._extractor = None
        if isinstance(architecture, ResNet) and architecture.frozen and schema.image:
            self._extractor = extractor_of(architecture, schema.image, device)
            architecture = MLP(*architecture.head)
            features = ("",) * self._extractor.width
            schema = schema.model_copy(update={"features": features, "feature_since": (), "image": None})
            device = None
        self._architecture = architecture
        self._schema = schema
        self._pool = state.pool
        # A run has the features and classes in their order of arrival, unless its model cannot grow.
        has_grown = arrival_steps(schema) and not obstacle_to_growth(architecture, schema)
        self._order = arrival_order(schema) if has_grown else None
        self._model = build_model(architecture, known_after(schema, schema.steps) if has_grown else schema, device)
        self._assignment = state.assignment

    def columns(self, later: LaterTable, client: str | None, warns: bool = True) -> pl.DataFrame:
        """Return each row's ``prediction``, with its interval or with its classes' probabilities.

        A row gets its client's mixture, or the default one if the run has not met the client.
        """
        clients = clients_of(later, client)
        answers = self.answer(_encoder(later), clients, warns)
        if warns:
            later.warn()
        if self._schema.target is None:
            return self._task.prediction_columns(*answers)
        centre, scale = self._schema.target.standards(clients, np.ones(len(clients), np.int64), self._schema.steps)
        return self.intervals(answers, centre, scale, clients)

    def intervals(
        self, answers: Answers, centre: Floats, scale: Floats, clients: list[str | None], horizon: Ints | None = None
    ) -> pl.DataFrame:
        """Return the ``prediction``, ``lower``, ``upper`` and any quantiles that a model's outputs stand for."""
        bands = self.bands(answers, centre, scale, clients, np.array(self._levels), horizon)
        quantiles = {f"q({level})": values for level, values in zip(self._levels, bands.quantiles.T, strict=True)}
        return pl.DataFrame({"prediction": bands.prediction, "lower": bands.lower, "upper": bands.upper, **quantiles})

    def bands(
        self,
        answers: Answers,
        centre: Floats,
        scale: Floats,
        clients: list[str | None],
        levels: Floats,
        horizon: Ints | None = None,
    ) -> Bands:
        """Return the intervals that a model's outputs stand for, and their quantiles at these levels."""
        assert self._schema.target is not None
        assert self._uncertainty is not None
        z = answers.predictions[:, 0].astype(np.float64)
        points = Points(self._schema.target.link, z, centre, scale, horizon, clients, np.ones(len(z), np.int64))
        return self._uncertainty.bands(points, levels)

    def answer(self, encode: Callable[[Ints], Floats], clients: list[str | None], warns: bool = True) -> Answers:
        """Return the mixtures' outputs for some samples, given their clients and the function to their features."""
        height = len(clients)
        if warns:
            self.warn_of_unknown_clients(Counter(clients))
        positions = np.array([self._positions.get(name, UNSEEN_CLIENT) for name in clients])
        predictions = np.empty((height, self._model.task.outputs), np.float32)
        chosen: Targets = np.empty(height, self._model.task.target_type)
        chunks = min(height, 1 + height * self._input_width // _CHUNK_VALUES)
        for rows in np.array_split(np.argsort(positions, kind="stable"), chunks):
            x = self._extractor(encode(rows)) if self._extractor else encode(rows)
            predictions[rows], chosen[rows] = self._predict_sorted(x, positions[rows])
        return Answers(predictions, chosen)

    def state_dicts(self) -> dict[Key, dict[str, Any]]:
        """Return each network and each linear model of the pool as a PyTorch state dict."""
        networks = {key: member for key, member in self._pool.items() if not isinstance(member, SumsModel)}
        in_order = in_public_order(networks, self._architecture, self._schema)
        state_dicts = {key: self._model.state_dict(weights) for key, weights in in_order.items()}
        for key, member in self._pool.items():
            if isinstance(member, SumsModel) and (arrays := member.state_dict()) is not None:
                state_dicts[key] = self._as_linear_network(arrays)
        if not state_dicts:
            raise InputError("Trees have no state dict. Use predict_proba to predict with them.")
        return state_dicts

    def _as_linear_network(self, arrays: dict[str, Any]) -> dict[str, Any]:
        """Return the state dict of a linear network that has this weight and bias."""
        flat = np.concatenate([arrays["0.weight"].ravel(), arrays["0.bias"]]).astype(np.float32)
        (weights,) = in_public_order({0: flat}, Linear(), self._schema).values()
        return build_model(Linear(), self._schema, device=None).state_dict(weights)

    def warn_of_unknown_clients(self, rows_by_client: Mapping[str | None, int]) -> None:
        """Warn of those among some clients that the run has not met."""
        if unknown_rows := {name: rows for name, rows in rows_by_client.items() if name not in self._positions}:
            who = listing(("not given" if name is None else repr(name) for name in unknown_rows), 5)
            rows = counted(sum(unknown_rows.values()), "row")
            warn(f"The client is unknown ({who}), so the model for newcomers serves: {rows}.")

    def _predict_sorted(self, x: Matrix, positions: Ints) -> Answers:
        clients, sizes = np.unique(positions, return_counts=True)
        mixtures = replace(mixtures_for(self._assignment, self._pool, clients), rule=self.rule)
        pool, (in_pool,) = stack_used(self._pool, [mixtures], self._model.size)
        if not self._order:
            return answer_with(self._model, pool, in_pool, x, bounds_of(sizes))
        x = with_columns(x, self._order.features)
        predictions, chosen = answer_with(self._model, pool, in_pool, x, bounds_of(sizes))
        return Answers(predictions[:, np.argsort(self._order.classes)], self._order.classes[chosen])


def _read_levels(given: str | float | Iterable[float]) -> list[float]:
    """Return the distinct levels of some quantiles in order. Text has commas between them."""
    parts = given.split(",") if isinstance(given, str) else given
    try:
        levels = sorted(set(map(float, parts if isinstance(parts, Iterable) else [parts])))
    except (TypeError, ValueError):
        levels = []
    if not levels or not all(0 < level < 1 for level in levels):
        raise InputError(f"--quantiles takes numbers between 0 and 1, such as 0.1,0.5,0.9. It is {given!r}.")
    return levels


def clients_of(later: LaterTable, client: str | None) -> list[str | None]:
    """Return each row's client: the one that is given, or else the table's."""
    return later.clients().to_list() if client is None else [client] * later.table.height


def _encoder(later: LaterTable) -> Callable[[Ints], Floats]:
    """Return the function from some of a table's rows to their features, as the run's next step would have them."""
    schema = later.schema
    if later.layout.image and schema.image:
        every_row = np.arange(later.table.height)
        paths = image_paths(later.values, later.column(later.layout.image), every_row)
        return picture_images("", paths, (), every_row, schema.image[1:]).take
    rows = later.rows_to_predict()
    if not later.values.is_part:  # A part may be unlike the whole.
        later.table.notes.extend(later.transforms.numbers.notes_on_later(rows))
    later.table.notes.extend(later.transforms.notes_on_new_names(rows))
    encode = later.transforms.encoder(rows)

    def features(chosen: Ints) -> Floats:
        x = encode(chosen, schema.steps)
        if schema.transforms is None and np.isnan(x).any():
            where = later.table.where(int(chosen[np.isnan(x).any(axis=1)].min()))
            raise InputError(f"{where}: a value is missing, and this run has nothing to put in its place.")
        return x

    return features
