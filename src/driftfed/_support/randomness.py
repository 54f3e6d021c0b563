"""Random numbers as a function of what they are for, so that no result depends on the order of work."""

import hashlib

import numpy as np
from numpy.typing import NDArray


def digest(*parts: int | str) -> int:
    """Hash a seed, a purpose and any indices to 64 bits, alike on every machine."""
    text = repr([part if isinstance(part, str) else int(part) for part in parts])
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little")


def generator(*parts: int | str) -> np.random.Generator:
    """Return the random generator that belongs to these parts."""
    return np.random.default_rng(digest(*parts))


def mixed(tokens: NDArray[np.uint64], key: int) -> NDArray[np.uint64]:
    """Return 64 random bits for each token. Another key gives other bits.

    The shifts and multipliers are those of the finaliser of SplitMix64.
    """
    bits = tokens ^ np.uint64(key)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
