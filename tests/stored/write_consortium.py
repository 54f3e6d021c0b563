"""Write stored examples of a server's folder and its kits: ``python tests/stored/write_consortium.py FOLDER``.

Like those of ``write.py``, they are written once, into the format's folder. Private keys are left out of them.
"""

import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import polars as pl

from driftfed import Results
from driftfed.deploy.server.updating import update
from driftfed.deploy.settings import ServerSettings
from driftfed.deploy.setup import create_consortium
from driftfed.deploy.site.answering import Site

SITES = ("east", "north", "south", "west")
TABLE = {"label": "fault", "time": "date", "step": "2w", "warm_up": 1}
LEFT_OUT = ("*.key", "peers.json", ".lock", ".running", "report.html", "figures", "tables")


class Link:
    """The sites of the current folder that have been given rows, in this process."""

    def __init__(self, table):
        self._sites = {}
        for (name,), rows in table.partition_by("site", as_dict=True).items():
            rows.drop("site").write_csv(f"{name}.csv")
            self._sites[name] = Site(Path("hub/kits", name), f"{name}.csv")

    def connected(self):
        return set(self._sites)

    def exchange(self, requests):
        return {name: self._sites[name].answer(request) for name, request in requests.items()}


def scores_after_night(folder, table):
    with chdir(folder):
        update(Path("hub"), Link(table), SITES)
        return Results.load("hub").scores


def predicted_at_west(folder, table):
    rows = table.filter(site="west").drop("site").tail(40)
    kit = Results.load(folder / "hub/kits/west")
    return pl.DataFrame({name: kit.predict_proba(rows, name)[:, 1] for name in kit.summary()["strategy"].sort()})


def write_example(target, **given):
    from write import site_table

    first, later = (table.drop("key") for table in site_table())
    whole = pl.concat([first, later])
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "written")
        settings = ServerSettings(wait=0, **given)
        create_consortium(folder / "hub", "127.0.0.1:8443", SITES, settings)
        scores_after_night(folder, first[:-300])
        scores_after_night(folder, first.filter(pl.col("site") != "south"))  # One site is away when it is stored.
        shutil.copytree(folder / "hub", target / "hub", ignore=shutil.ignore_patterns(*LEFT_OUT))
        predicted_at_west(folder, whole).write_parquet(target / "predicted-at-west.parquet")
        scores_after_night(folder, whole).write_parquet(target / "scores-after-night.parquet")
    whole.write_parquet(target / "whole.parquet")


def main(target):
    write_example(target / "consortium", table=TABLE, strategies=["auto:sums_only=true,exchanges=8", "local"])
    write_example(target / "consortium-epsilon", table=TABLE | {"step": "1w", "warm_up": 3}, epsilon=20)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
