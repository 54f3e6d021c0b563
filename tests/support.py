"""Small streams and federations for the tests."""

import os
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from PIL import Image

from driftfed import Stream
from driftfed.api.planning import plan
from driftfed.engine.loop import Loop
from driftfed.scenarios import Change, Hyperplane, Scenario, Schedule
from driftfed.strategies import Strategy

QUICK = {"model": "mlp:8", "lr": 0.05, "rounds": 2, "local_steps": 10}
LONG = pytest.mark.skipif(not os.environ.get("DRIFTFED_LONG_TESTS"), reason="DRIFTFED_LONG_TESTS is not set")


def random_steps(sizes, features=3, classes=2, seed=0):
    """Steps of random cells; ``sizes[step][client]`` gives each cell's size."""
    rng = np.random.default_rng(seed)
    return [
        {
            f"c{client}": (rng.normal(size=(n, features)).astype(np.float32), rng.permutation(np.arange(n) % classes))
            for client, n in enumerate(row)
            if n
        }
        for row in sizes
    ]


def unscaled(steps):
    return Stream.from_steps(steps, warm_up=1, scale=False)


def flip(step=4, clients=(0, 1, 2), steps=10, back=None, samples=200, angle=180):
    """Six clients, some of which turn to another concept, and perhaps back."""
    changes = [Change(step, 1, clients)] + ([Change(back, 0, clients)] if back else [])
    return Scenario([Hyperplane(0), Hyperplane(angle)], Schedule(6, steps, changes), samples=samples)


def states(stream, strategy, seed=0, **settings):
    """The strategy's state after each step."""
    (run,) = plan(stream, [strategy], seeds=[seed], **settings).runs
    loop, found = Loop(run, run.simulator()), []
    for step in run.stream.iter_steps(seed):
        loop.advance(step)
        found.append(loop.state)
    return found


def probe(stream, look, **settings):
    """What ``look(federation)`` returns at each step at which a strategy acts."""
    found = []

    @dataclass(frozen=True)
    class Probe(Strategy):
        def step(self, state, federation):
            found.append(look(federation))
            return state

    states(stream, Probe(), **settings)
    return found


def probabilities(weights, layers, x):
    """A forward pass in plain NumPy."""
    tensors = [weights[layer.start : layer.stop].reshape(layer.shape).astype(np.float64) for layer in layers]
    for depth, (matrix, bias) in enumerate(zip(tensors[::2], tensors[1::2], strict=True)):
        x = (np.maximum(x, 0) if depth else x) @ matrix.T + bias
    odds = np.exp(x - x.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def site_table(rows=900, seed=0, sites=("north", "south", "west")):
    """An unsorted table with dates, numbers, a category and gaps, whose label follows two columns."""
    rng = np.random.default_rng(seed)
    load, heat = rng.normal(50, 10, rows).round(2), rng.normal(0, 1, rows).round(3)
    return pl.DataFrame(
        {
            "site": rng.choice(sites, rows),
            "date": np.datetime64("2021-01-01") + rng.integers(0, 180, rows),
            "load": load,
            "heat": pl.Series(np.where(rng.random(rows) < 0.1, np.nan, heat), nan_to_null=True),
            "shift": rng.choice(["day", "night"], rows),
            "fault": np.where((load - 50) / 10 + heat + rng.normal(0, 0.5, rows) > 0.5, "yes", "no"),
        }
    )


SITE_OPTIONS = {"label": "fault", "client": "site", "time": "date", "step": "1mo", "warm_up": 1}
SITE_FLAGS = "--label fault --client site --time date --step 1mo --warm-up 1"


@contextmanager
def chunked(chunk_bytes=14_000):
    """Have every file count as large, with small chunks and a sample that misses most rows."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("driftfed.streams.readers.chunks.LARGE_BYTES", 0)
        patch.setattr("driftfed.streams.readers.chunks.CHUNK_BYTES", chunk_bytes)
        patch.setattr("driftfed.streams.readers.large_table._FIRST_ROWS", 20)
        patch.setattr("driftfed.streams.readers.large_table._FIRST_ROWS_OF_FILE", 10)
        yield


def files_in(folder):
    """Return the content of every file below a folder, by its relative path. The lock is left out."""
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def first_and_later_rows():
    """Return a table's rows up to the middle of April, and the rest."""
    table = site_table()
    is_first = pl.col("date") < pl.date(2021, 4, 15)
    return table.filter(is_first), table.filter(~is_first)


def samples_of(stream, seed=0):
    """Everything that a stream yields, in a form that can be compared."""
    return [(s.index, s.clients, s.sizes.tolist(), s.x.tolist(), s.y.tolist()) for s in stream.iter_steps(seed)]


def cells_of(stream, seed=0):
    """Each client's ``(x, y)``, step by step."""
    cells = {client: [] for client in stream.schema.clients}
    for step in stream.iter_steps(seed):
        cuts = np.cumsum(step.sizes)[:-1]
        for client, *cell in zip(step.clients, np.split(step.x, cuts), np.split(step.y, cuts), strict=True):
            cells[client].append(cell)
    return cells


def fmow_folder(folder, rows=240):
    """A small folder in the layout of WILDS. Each image is filled with its own number."""
    rng = np.random.default_rng(0)
    table = pl.DataFrame(
        {
            "number": range(rows),
            "split": rng.choice(["train", "val", "test", "seq"], rows),
            "category": ["rare" if row == 5 else f"use_{row % 10}" for row in range(rows)],
            "timestamp": [f"{year}-06-01T10:00:00Z" for year in rng.integers(2007, 2018, rows)],
            "country_code": rng.choice(["JPN", "FRA", "FRA", "CA-"], rows),
        }
    )
    (folder / "images").mkdir(parents=True)
    table.write_csv(folder / "rgb_metadata.csv")
    (folder / "country_code_mapping.csv").write_text("name,alpha-3,region\nJapan,JPN,Asia\nFrance,FRA,Europe\n")
    for row in range(rows):
        Image.new("RGB", (8, 8), (row,) * 3).save(folder / f"images/rgb_img_{row}.png")
    return table


def site_files(folder, months=8):
    """Three sites' files. From May, the label is reversed at one of them, and another has a gap."""
    table = pl.concat(
        site_table(1500, seed).with_columns(pl.col("date").dt.offset_by(f"{6 * seed}mo")) for seed in (0, 1)
    )
    month, turned = pl.col("date").dt.month(), pl.col("fault").replace({"yes": "no", "no": "yes"})
    table = table.with_columns(pl.when(month >= 5, pl.col("site") == "west").then(turned).otherwise("fault"))
    table = table.filter(month <= months, (pl.col("site") != "north") | (month != 3))
    for (site,), part in table.partition_by("site", as_dict=True, include_key=False).items():
        part.write_csv(folder / f"{site}.csv")
    return sorted(folder.glob("*.csv"))


SITE_SETTINGS = {"label": "fault", "time": "date", "step": "1mo", "warm_up": 1}
