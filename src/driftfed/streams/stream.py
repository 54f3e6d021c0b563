"""The stream: all cells in step order, with a schema."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, Literal

from numpy.typing import ArrayLike

from driftfed.errors import InputError, counted
from driftfed.streams.schema import Schema
from driftfed.streams.steps import Cell, Step

Column = str | int
Columns = Column | Sequence[Column]
Files = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
Cells = Mapping[Any, Cell | tuple[ArrayLike, ArrayLike]]


class Stream(ABC):
    """Labelled samples, arranged by client and by step. Build one with a ``from_`` method.

    Attributes
    ----------
    schema
        The names of its ``clients``, ``features`` and ``classes``, its ``steps``, ``rows`` and
        ``unlabelled`` rows, its ``warm_up`` and its ``warnings``.
    """

    schema: Schema
    # Settings that come with the data, as plain values under "model", "training" and "strategies".
    defaults: Mapping[str, Any] = MappingProxyType({})
    _tail: Any = None  # of a table that more rows can follow

    @abstractmethod
    def _steps(self, seed: int, start: int = 0) -> Iterator[Step]:
        """Produce every step from ``start`` on, the empty ones too."""

    def truth(self) -> dict[str, list[int]] | None:
        """Each client's true concept at every step (-1 while it is absent), or None if that is unknown."""
        return None

    def _changes(self) -> list[tuple[str, int, int]]:
        """The client, first step and last step of each true change."""
        return []

    def __repr__(self) -> str:
        s = self.schema
        sizes = counted(s.rows, "row"), counted(len(s.clients), "client"), counted(s.steps, "step")
        return f"<Stream {s.name!r}: {', '.join(sizes)}>"

    @staticmethod
    def from_table(
        table: Files | Any,
        *,
        label: Column,
        client: Column | None = None,
        clients: int | None = None,
        client_per_file: bool = False,
        time: Columns = (),
        step: str | int | None = None,
        time_format: str | None = None,
        features: Columns = (),
        drop: Columns = (),
        categorical: Columns = (),
        missing: str | Sequence[str] = (),
        decimal: Literal[".", ","] | None = None,
        header: bool | None = None,
        warm_up: int | None = None,
        scale: bool = True,
        id: Column | None = None,
        image: Column | None = None,
        image_size: int | None = None,
    ) -> Stream:
        """Read files, or a Polars or pandas frame. A column is a name, or a position from 0 (-1 is the last).

        Parameters
        ----------
        table
            A path or pattern, several of them, or a frame. Files are CSV, TSV, Parquet or ARFF, and may be
            gzipped or zipped.
        label
            The column of classes, or a comparison such as ``"PM2.5>75"``.
        client, clients, client_per_file
            Give one: the column of client names, a number of clients to deal rows to in turn, or True.
        time
            One column, or several such as year, month and day.
        step
            A length of time (``"1mo"``, ``"1w"``, ``"1d"``, ``"6h"``), or a number of rows over all
            clients. Left out, a numeric time column is the step itself.
        time_format
            A ``strptime`` format, or ``"%s"`` for seconds since 1970, where the dates do not tell.
        features, drop
            The columns to use (by default all but the label, client and time), and those to leave out.
        categorical
            Columns whose values are names, taken exactly as written, even if they look like numbers.
        missing
            Further spellings of a missing value, such as ``"-999"``.
        decimal, header
            The decimal mark, and whether the first row holds names, where the file does not tell.
        warm_up
            Steps that fit the scaling and are trained on but not scored. By default, until 2,000 rows.
        scale
            Whether to standardise numeric columns. Missing values are imputed either way.
        id
            A column that tells rows apart. Of rows with the same id, one is kept. See `driftfed.update`.
        image, image_size
            A column of paths, relative to the table's folder, whose pixels are the features; and the side to
            which they are resized.

        Examples
        --------
        >>> import polars as pl
        >>> frame = pl.DataFrame({"site": ["a", "b"] * 3, "day": [0, 0, 1, 1, 2, 2],
        ...                       "load": [0.1, 0.7, 0.4, 0.9, 0.3, 0.8], "fault": ["no", "yes"] * 3})
        >>> Stream.from_table(frame, label="fault", client="site", time="day", warm_up=1)
        <Stream 'table': 6 rows, 2 clients, 3 steps>
        """
        options = {name: value for name, value in locals().items() if name != "table"}
        from driftfed.streams.tables.build import stream_from_table

        return stream_from_table(table, options)

    @staticmethod
    def from_arrays(
        x: ArrayLike,
        y: ArrayLike,
        *,
        client: ArrayLike | None = None,
        clients: int | None = None,
        time: ArrayLike | None = None,
        step: str | int | None = None,
        warm_up: int | None = None,
        scale: bool = True,
    ) -> Stream:
        """Use numbers ``x`` of (rows, features) and labels ``y``.

        ``client`` and ``time`` hold a value for each row. The rest is as in `from_table`.

        Examples
        --------
        >>> import numpy as np
        >>> x = np.random.default_rng(0).normal(size=(6000, 3))
        >>> Stream.from_arrays(x, x.sum(axis=1) > 0, clients=4, step=500)
        <Stream 'arrays': 6,000 rows, 4 clients, 12 steps>
        """
        from driftfed.streams.readers.frames import table_from_arrays
        from driftfed.streams.tables.build import stream_from_table

        options: dict[str, Any] = {"label": "y", "categorical": "y", "clients": clients, "step": step}
        options |= {"client": None if client is None else "client", "time": () if time is None else "time"}
        table = table_from_arrays(x, y=y, client=client, time=time)
        return stream_from_table(table, options | {"warm_up": warm_up, "scale": scale})

    @staticmethod
    def from_images(
        path: str | os.PathLike[str],
        *,
        clients: int = 10,
        step: int | None = None,
        partition: str = "iid",
        image_size: int | None = None,
        coarse: bool = False,
    ) -> Stream:
        """Share labelled images out among clients, afresh for each seed. Pixels run from 0 to 1.

        Parameters
        ----------
        path
            A folder of IDX files, of CIFAR's binary files, or of a folder for each class, perhaps under
            ``train`` and ``test``. FMoW in the layout of WILDS brings its own clients and steps.
        step
            The images in a step, over all clients. Left out, there are two steps: one trains on the training
            images, and one tests on the test images.
        partition
            ``"iid"``, ``"dirichlet:alpha=0.5"``, or ``"drop:share=0.1"`` for clients that lack some classes.
        image_size
            The side to which image files are resized.
        coarse
            Use the 20 coarse classes of CIFAR-100.
        """
        options = {name: value for name, value in locals().items() if name != "path"}
        from driftfed.streams.images.build import stream_from_images

        if not Path(path).expanduser().exists() or not (stream := stream_from_images(Path(path).expanduser(), options)):
            raise InputError(f"{path} holds no IDX files, CIFAR files or folders of images for two or more classes.")
        return stream

    @staticmethod
    def from_steps(
        steps: Iterable[Cells] | Callable[[], Iterable[Cells]], *, warm_up: int | None = None, scale: bool = True
    ) -> Stream:
        """Use an iterable of steps, each a mapping from a client's name to ``(x, y)`` or a `Cell`.

        An iterable is read once and kept. A function that returns one is called again for every run and
        nothing is kept, so it must give the same samples each time. The rest is as in `from_table`.

        Examples
        --------
        >>> steps = [{"a": ([[0.1], [0.9]], ["no", "yes"])}, {"b": Cell([[0.8]], ["yes"], only="test")}]
        >>> Stream.from_steps(steps)
        <Stream 'steps': 3 rows, 2 clients, 2 steps>
        """
        from driftfed.streams.iterated import IteratedStream

        return IteratedStream(steps, warm_up, scale)
