"""Random numbers as a function of what they are for, so that no result depends on the order of work."""

import hashlib

import numpy as np


def digest(*parts: int | str) -> int:
    """Hash a seed, a purpose and any indices to 64 bits, alike on every machine."""
    text = repr([part if isinstance(part, str) else int(part) for part in parts])
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little")


def generator(*parts: int | str) -> np.random.Generator:
    """Return the random generator that belongs to these parts."""
    return np.random.default_rng(digest(*parts))
