"""How the sites agree on one encoding, from names and sums."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from driftfed._support.arrays import Ints
from driftfed._support.names import natural_order, normalised
from driftfed.deploy.network import Network
from driftfed.errors import InputError, listing
from driftfed.streams.base import BaseStream
from driftfed.streams.scaling import ScalingFit, warm_up_steps
from driftfed.streams.schema import Schema, TableLayout
from driftfed.streams.steps import Step
from driftfed.streams.tables.clock import step_names
from driftfed.streams.tables.features import feature_names


class _Outline(BaseStream):
    """The cells' sizes, with no samples in them."""

    def __init__(self, schema: Schema, sizes: Ints) -> None:
        self.schema, self._sizes = schema, sizes

    def iter_steps(self, seed: int, start: int = 0) -> Iterator[Step]:
        for index, sizes in enumerate(self._sizes[start:], start):
            clients, rows = tuple(np.array(self.schema.clients)[sizes > 0].tolist()), int(sizes.sum())
            flags = np.full(len(clients), index >= self.schema.warm_up), np.ones(len(clients), np.bool_)
            yield Step(
                index, np.zeros((rows, 0), np.float32), np.zeros(rows, np.int32), clients, sizes[sizes > 0], *flags
            )


def _united(lists: list[tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(natural_order({normalised(name): name for own in reversed(lists) for name in own}.values()))


def _layout(layouts: dict[str, TableLayout]) -> TableLayout:
    first = next(iter(layouts.values()))
    columns = {name: {*own.numbers, *own.categories} for name, own in layouts.items()}
    if disputed := set.union(*columns.values()) - set.intersection(*columns.values()):
        raise InputError(f"Not every site can use the columns {listing(sorted(disputed))}. Leave them out with drop.")
    if first.clock.unit == "rows":
        raise InputError("Sites cannot count rows together. Give a time column, and a step such as 1mo.")
    # A column that is empty at a site looks like numbers there.
    named = dict.fromkeys(column for own in layouts.values() for column in own.categories)
    return first.model_copy(
        update={
            "numbers": tuple(column for column in first.numbers if column not in named),
            "categories": {
                column: _united([own.categories.get(column, ()) for own in layouts.values()]) for column in named
            },
            "clock": first.clock.model_copy(update={"origin": min(own.clock.origin for own in layouts.values())}),
        }
    )


def agree(network: Network, options: dict[str, Any]) -> BaseStream:
    """The schema that one table of all the sites' rows would have, and the size of each cell by step and client."""
    clients, told = tuple(natural_order(network.names)), network.ask_all("describe", options=options)
    layout = _layout({name: TableLayout.model_validate(told[name]["layout"]) for name in clients})
    classes = (
        told[clients[0]]["classes"] if layout.label.comparison else _united([told[name]["classes"] for name in clients])
    )
    features = feature_names(layout.numbers, layout.categories)
    schema = Schema(
        name="sites",
        rows=0,
        clients=clients,
        steps=1,
        features=features,
        classes=classes,
        warm_up=1,
        fingerprint="",
        table=layout,
    )
    network.context["schema"] = schema.model_dump_json()

    counted = network.ask_all("sizes")
    steps = max(map(len, counted.values()))
    sizes = np.column_stack([np.pad(counted[name], (0, steps - len(counted[name]))) for name in clients])
    warm_up = warm_up_steps(sizes.sum(axis=1), int(options["warm_up"]) if "warm_up" in options else None)
    fit = ScalingFit(len(layout.numbers), warm_up, options.get("scale", True))
    for edges in (np.array([0, warm_up]), np.arange(warm_up, steps + 1)):
        if len(columns := fit.waiting):  # later steps are asked only about columns that the warm-up could not fit
            moments = network.ask_all("moments", edges=edges, columns=columns)
            for span, stop in enumerate(edges[1:].tolist()):
                for name in clients:
                    fit.add(columns, *moments[name][span])
                fit.close(stop - 1)
    known = {
        "rows": int(sizes.sum()),
        "steps": steps,
        "step_names": step_names(layout.clock, steps),
        "warm_up": warm_up,
    }
    known |= {"scaling": fit.result(), "fingerprint": hashlib.blake2b(sizes.tobytes(), digest_size=16).hexdigest()}
    schema = schema.model_copy(update=known)
    network.context["schema"] = schema.model_dump_json()
    return _Outline(schema, sizes)
