"""Vectors that are costly to compute, kept on disk and shared between runs and processes."""

import hashlib
import os
import sqlite3
import warnings
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from driftfed._support.arrays import Floats
from driftfed.errors import DataWarning

_COMMITTED = 2000  # This many vectors are computed between two writes.
_KEY_BYTES = 16
_LOCK_SECONDS = 60
# The key's column is called `image` whatever it identifies, so that existing caches stay valid.
_CREATE = "CREATE TABLE IF NOT EXISTS features (image BLOB PRIMARY KEY, vector BLOB)"


def key_of(content: bytes | memoryview) -> bytes:
    """Return the key under which the vector of this content is kept."""
    return hashlib.sha256(content).digest()[:_KEY_BYTES]


def cached_vectors(name: str, keys: Sequence[bytes], width: int, compute: Callable[[list[int]], Floats]) -> Floats:
    """Return a float32 vector for each key, from the cache of this name.

    ``compute`` is given the positions of keys that the cache lacks, and returns their vectors. If two processes
    compute the same vector at once, both return the one that was stored first.
    """
    vectors = np.empty((len(keys), width), np.float32)
    missing = []
    with closing(_open(name)) as cache:
        for row, key in enumerate(keys):
            vector = _stored(cache, key)
            if vector is None:
                missing.append(row)
            else:
                vectors[row] = vector
        for start in range(0, len(missing), _COMMITTED):
            rows = missing[start : start + _COMMITTED]
            computed = np.asarray(compute(rows), np.float32)
            entries = [(keys[row], vector.tobytes()) for row, vector in zip(rows, computed, strict=True)]
            with cache:
                cache.executemany("INSERT OR IGNORE INTO features VALUES (?, ?)", entries)
            for row in rows:
                vectors[row] = _stored(cache, keys[row])
    return vectors


def _stored(cache: sqlite3.Connection, key: bytes) -> Floats | None:
    """Return the vector that is kept under this key, if there is one."""
    entry = cache.execute("SELECT vector FROM features WHERE image = ?", (key,)).fetchone()
    return None if entry is None else np.frombuffer(entry[0], np.float32)


def _open(name: str) -> sqlite3.Connection:
    """Open the cache of this name. If its folder cannot be written, warn and return one that is not kept."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "driftfed")
    folder = Path(os.environ.get("DRIFTFED_CACHE") or home).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        cache = sqlite3.connect(folder / f"{name}.sqlite", timeout=_LOCK_SECONDS)
        cache.execute(_CREATE)
    except (OSError, sqlite3.Error) as error:
        warnings.warn(
            f"Features cannot be cached in {folder} ({error}). Set DRIFTFED_CACHE.", DataWarning, stacklevel=1
        )
        cache = sqlite3.connect(":memory:")
        cache.execute(_CREATE)
    return cache
