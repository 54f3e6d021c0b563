"""A stored run's last models at work on new rows."""

import warnings
from typing import Any

import numpy as np

from driftfed._support.arrays import Floats
from driftfed._support.codec import decode
from driftfed.engine.loop import predict
from driftfed.errors import DataWarning, InputError, counted, listing, unknown
from driftfed.federation.assignment import Key
from driftfed.models.architectures import MLP, GivenModel, ResNet
from driftfed.models.building import build_trainer, extractor_of
from driftfed.store.outcome import Outcome, state_file
from driftfed.store.restore import stored_model
from driftfed.streams.images.pictures import picture_images
from driftfed.streams.scaling import Scaler
from driftfed.streams.tables.features import image_paths
from driftfed.streams.tables.later import Later

_CHUNK_VALUES = 20_000_000


class Server:
    """One run's last state."""

    def __init__(
        self, outcome: Outcome, label: str, seed: int | None, model: GivenModel | None, device: str | None = None
    ) -> None:
        manifest, labels = outcome.manifest, [spec.label for spec in outcome.manifest.strategies]
        if label not in labels:
            raise unknown("strategy of this run", label, labels)
        if (seed := manifest.seeds[0] if seed is None else seed) not in manifest.seeds:
            raise InputError(f"The run has the seeds {listing(manifest.seeds)}, and not {seed}.")
        last = decode(outcome.blobs[name := state_file(labels.index(label), seed)](), name)
        self.state, self._positions = last["state"], {client: i for i, client in enumerate(last["clients"])}
        built, schema, self._extractor = stored_model(manifest, model), manifest.stream, None
        if isinstance(built, ResNet) and built.frozen and schema.image:
            self._extractor, built, device = extractor_of(built, schema.image, device), MLP(*built.head), None
            schema = schema.model_copy(update={"features": ("",) * self._extractor.width, "image": None})
        self._trainer = build_trainer(built, schema, device)

    def probabilities(self, later: Later, client: str | None) -> Floats:
        """For each row, under its client's mixture or, for a client that the run has not met, the default one."""
        schema, height = later.schema, later.table.height
        names = later.clients() if client is None else [client] * height
        positions = np.array([self._positions.get(name, -1) for name in names])
        if strangers := [name for name in names if name not in self._positions]:
            who = listing(("not given" if name is None else repr(name) for name in dict.fromkeys(strangers)), 5)
            note = (
                f"The client is unknown ({who}), so the model for newcomers serves: {counted(len(strangers), 'row')}."
            )
            warnings.warn(note, DataWarning, stacklevel=3)
        encode, order = self._encoder(later), np.argsort(positions, kind="stable")
        out = np.empty((height, len(schema.classes)), np.float32)
        for rows in np.array_split(order, min(height, 1 + height * len(schema.features) // _CHUNK_VALUES)):
            clients, sizes = np.unique(positions[rows], return_counts=True)
            x = self._extractor(encode(rows)) if self._extractor else encode(rows)
            out[rows] = predict(self._trainer, self.state, clients.tolist(), x, sizes)[0]
        later.warn()
        return out

    @staticmethod
    def _encoder(later: Later) -> Any:
        schema, rows = later.schema, np.arange(later.table.height)
        if later.layout.image and schema.image:
            paths = image_paths(later.values, later.column(later.layout.image), rows)
            return picture_images("", paths, (), rows, schema.image[1:]).take
        later.note_strange(features := later.features())
        if schema.scaling is None:
            if np.isnan(features.numbers).any():
                where = later.table.where(int(np.isnan(features.numbers).any(axis=1).argmax()))
                raise InputError(f"{where}: a value is missing, and this run has nothing to put in its place.")
            return lambda rows: features.numbers[rows].astype(np.float32)
        scaler = Scaler(schema.scaling)
        return lambda rows: features.encode(scaler, schema.steps, rows)

    def state_dicts(self) -> dict[Key, dict[str, Any]]:
        """Each model of the pool."""
        return {key: self._trainer.state_dict(weights) for key, weights in self.state.pool.items()}
