"""The one loop, with the clients' work done at real sites."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from driftfed._support.arrays import Ints
from driftfed.api.planning import DEFAULT_MODEL, plan
from driftfed.api.results import Results
from driftfed.deploy.agreement import agree
from driftfed.deploy.network import Link, Network, log
from driftfed.deploy.remote import Remote, SiteLostError, own_part
from driftfed.engine.loop import Loop, Run, clusters_of
from driftfed.engine.sweep import execute
from driftfed.errors import InputError, unknown
from driftfed.federation.assignment import mixtures_for
from driftfed.federation.federation import Federation, Ledger, stacked
from driftfed.federation.memory import Memory
from driftfed.federation.tally import BINS
from driftfed.options.training import Training
from driftfed.store import folder
from driftfed.store.outcome import gather
from driftfed.streams.base import BaseStream
from driftfed.streams.schema import Schema
from driftfed.streams.steps import Step

_TABLE = ("label", "time", "step", "time_format", "features", "drop", "categorical", "missing", "decimal", "header")
_TABLE_KEYS = (*_TABLE, "warm_up", "scale")
_OWN = {"sites": 2, "quorum": 1, "timeout": 120, "out": "", "strategy": "auto", "model": DEFAULT_MODEL, "seed": 0}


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


class _RemoteLoop(Loop):
    def __init__(self, run: Run, network: Network) -> None:
        super().__init__(run)
        self._network, self.memory = network, Memory(0, run.training)

    def advance(self, step: Step) -> None:
        self._network.revive()
        super().advance(step)
        log.info("Step %s is done.", self._run.stream.schema.step_name(step.index))

    def _tally(self, step: Step, clients: list[int]) -> None:
        mixtures, classes = (
            mixtures_for(self.state.assignment, self.state.pool, np.array(clients)),
            self._setting.classes,
        )
        pool, predictors = stacked(self.state.pool, [mixtures], self._trainer.size)
        parts = (own_part(pool, predictors, [cell]) for cell in range(len(clients)))
        arguments = {
            name: {"step": step.index, "pool": own, "mixture": each}
            for name, (own, (each,)) in zip(step.clients, parts, strict=True)
        }
        shapes = {"confusion": (classes, classes), "bins": (classes, 2, BINS), "log_loss": (1,)}
        answers = self._network.ask("score", arguments, dict.fromkeys(step.clients, shapes))
        if (answered := np.isin(step.clients, list(answers))).any():
            confusion, bins, losses = (np.array([answer[key] for answer in answers.values()]) for key in shapes)
            served = np.array(clusters_of(self.state, clients, mixtures), object)[answered].tolist()
            self._record.add_reported(step.only(answered), confusion, bins.sum(axis=0), losses[:, 0], served)

    def _act(self, ledger: Ledger) -> None:
        while True:
            remote = Remote(self._network, self._run.stream.schema, self._trainer, self.memory)
            federation = Federation(replace(self._setting, clients=remote), ledger)
            try:
                if len(federation.new_cells):
                    self.state = self._checked(self._run.strategy.step(self.state, federation), "step")
                return
            except SiteLostError:
                ledger.events.clear()


def serve(link: Link, config: Mapping[str, Any]) -> Results:
    """Run one strategy over the sites, going on from whatever the run folder holds."""
    given = {key.replace("-", "_"): value for key, value in config.items() if value != ""}
    for key in given.keys() - {*_OWN, *_TABLE_KEYS, *Training.model_fields}:
        raise unknown("setting", key, [*_OWN, *_TABLE_KEYS, *Training.model_fields])
    own: dict[str, Any] = {key: given.pop(key, usual) for key, usual in _OWN.items()}
    options = {key: given.pop(key) for key in _TABLE_KEYS if key in given}
    if not own["out"] or given.get("class_weight") == "balanced":
        raise InputError("At real sites, set out to a folder, and give any class weights as numbers.")
    if "warm_up" in options:
        options["warm_up"] = int(options["warm_up"])
    network = Network(link, own["quorum"])
    network.gather(own["sites"], own["timeout"])
    planned = plan(
        _Outline(*agree(network, options)), [own["strategy"]], model=own["model"], seeds=[own["seed"]], **given
    )
    (run,), out = planned.runs, Path(own["out"]).expanduser()
    network.run |= {key: own[key] for key in ("strategy", "model", "seed")} | {"training": dict(run.training)}
    with folder.claimed(out, planned.manifest, overwrite=False, resume=True) as place:
        if place is not None:
            done = execute(run, planned.checkpoints(place)[0], loop=_RemoteLoop(run, network), every=0)
            folder.save(out, gather(planned.manifest, [run], [done]), private=False)
        (results := Results.load(out)).export(out)
    log.info("%s The report is in %s.", results.conclusion(), out)
    return results
