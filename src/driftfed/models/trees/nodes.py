"""Trees as flat arrays, and the sum of their leaves for each sample."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numba
import numpy as np
from numpy.typing import NDArray

from driftfed._support.arrays import Flags, Floats, Ints, bounds_of
from driftfed._support.codec import serialisable
from driftfed._support.compiling import entry, inlined
from driftfed.errors import InputError
from driftfed.models.trees.columns import BLOCK, MISSING, Codes, ColumnValues

Words = NDArray[np.uint32]

_BY_TREE = ("sizes", "outputs", "ids")
_BY_NODE = ("columns", "thresholds", "right_codes", "left", "values")
WORD = 32  # bits
_ALL_BITS = 2**WORD - 1


@serialisable("Nodes", *_BY_TREE, *_BY_NODE)
@dataclass(frozen=True, eq=False)
class Nodes:
    """Some trees, one after another.

    A sample goes right if its number is above the node's threshold, or if its code is among the node's right codes.
    Values are whole numbers, so that their sums do not depend on the order in which they are added.
    """

    # For each tree
    sizes: Ints  # its number of nodes, of which the root is the first
    outputs: Ints  # the output that it adds to
    ids: Ints  # a digest of its nodes
    # For each node
    columns: Ints
    thresholds: Floats  # infinite for categories, and at a leaf
    right_codes: Words  # a row of bits; a code beyond them goes where a missing value does
    left: Ints  # how far ahead its left child is, which the right one follows; 0 at a leaf
    values: Ints

    def __post_init__(self) -> None:
        """Refuse arrays on which compiled code would read out of bounds, since they may come from a file."""
        nodes = self.sizes.sum()
        is_sound = all(len(getattr(self, name)) == len(self) for name in _BY_TREE)
        is_sound &= all(len(getattr(self, name)) == nodes for name in _BY_NODE)
        if is_sound and len(self):
            is_leaf = self.left == 0
            ends = np.repeat(np.cumsum(self.sizes), self.sizes)
            is_sound = (
                min(self.sizes.min() - 1, self.outputs.min(), self.left.min(), self.right_codes.shape[1] - 1) >= 0
                and (np.arange(nodes) + self.left + ~is_leaf < ends).all()
            )
        if not is_sound:
            raise InputError("The stored trees are damaged: their nodes do not fit together.")

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def size_in_bytes(self) -> int:
        """The size of the nodes."""
        return sum(getattr(self, name).nbytes for name in _BY_NODE)

    @cached_property
    def used_columns(self) -> Ints:
        """The columns on which any node splits, in rising order."""
        return np.flatnonzero(np.bincount(self.columns[self.left > 0]))

    def chosen(self, trees: Flags) -> "Nodes":
        """Return some of the trees."""
        if trees.all():
            return self
        nodes = np.flatnonzero(np.repeat(trees, self.sizes))
        by_tree = {name: getattr(self, name)[trees] for name in _BY_TREE}
        return Nodes(**by_tree, **{name: getattr(self, name).take(nodes, axis=0) for name in _BY_NODE})

    def with_values(self, values: Ints) -> "Nodes":
        """Return the trees with other values, and so with other ids."""
        digest = hashlib.blake2b(digest_size=8)
        for array in (self.ids, self.outputs, self.columns, self.thresholds, self.right_codes, self.left, values):
            digest.update(array.tobytes())
        first_id = int.from_bytes(digest.digest(), "little") >> 2
        return replace(self, values=values.astype(np.int32), ids=first_id + np.arange(len(self)))

    def reached_by(self, column: int, code: int) -> "Nodes":
        """Return the trees for samples that have this code in a column. The nodes that those never reach are blank."""
        word, bit = divmod(code if code < WORD * self.right_codes.shape[1] else MISSING, WORD)
        goes_right = (self.right_codes[:, word] >> bit & 1).astype(np.bool_)
        is_settled = (self.left > 0) & (self.columns == column)
        is_reached = np.zeros(len(self.left), np.bool_)
        level = bounds_of(self.sizes)[:-1]
        while len(level):
            is_reached[level] = True
            splits = level[self.left[level] > 0]
            to_left = splits[~(is_settled & goes_right)[splits]]
            to_right = splits[~(is_settled & ~goes_right)[splits]]
            level = np.concatenate([to_left + self.left[to_left], to_right + self.left[to_right] + 1])

        right_codes = self.right_codes * is_reached[:, None]
        right_codes[is_settled] = (goes_right & is_reached)[is_settled, None] * np.uint32(_ALL_BITS)
        blanked = replace(
            self,
            columns=self.columns * is_reached,
            thresholds=np.where(is_reached, self.thresholds, np.float32(np.inf)),
            right_codes=right_codes,
            left=self.left * is_reached,
        )
        return blanked.with_values(self.values * is_reached)

    def add_leaves(self, values: ColumnValues, columns: Ints, totals: Ints, sign: int = 1) -> None:
        """Add each sample's leaves to ``totals``, which is shaped (outputs, samples). ``values`` has these columns."""
        if not len(self) or not totals.size:
            return
        if self.outputs.max() >= len(totals):
            raise InputError("The stored trees are damaged: one adds to an output that does not exist.")
        places = np.searchsorted(columns, self.columns)
        starts = bounds_of(self.sizes)
        nodes = (
            places,
            self.thresholds,
            self.right_codes,
            self.left,
            self.values,
        )
        _add_leaves(starts, self.outputs, *nodes, values.numbers, values.codes, totals, sign)


NO_NODES = Nodes(
    **dict.fromkeys(_BY_TREE, np.zeros(0, np.int64)),
    columns=np.zeros(0, np.int32),
    thresholds=np.zeros(0, np.float32),
    right_codes=np.zeros((0, 1), np.uint32),
    left=np.zeros(0, np.int32),
    values=np.zeros(0, np.int32),
)


def joined(parts: Sequence[Nodes]) -> Nodes:
    """Return the trees of all the parts."""
    width = max(part.right_codes.shape[1] for part in parts)
    arrays = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in (*_BY_TREE, *_BY_NODE)
        if name != "right_codes"
    }
    return Nodes(right_codes=np.concatenate([_widened(part.right_codes, width) for part in parts]), **arrays)


def _widened(right_codes: Words, width: int) -> Words:
    """Add bits for further codes, which go where a missing value does."""
    if right_codes.shape[1] == width:
        return right_codes
    as_missing = (right_codes[:, :1] & 1) * np.uint32(_ALL_BITS)
    return np.hstack([right_codes, np.repeat(as_missing, width - right_codes.shape[1], axis=1)])


@inlined
def _split_by_number(at: Ints, node: int, left: int, numbers: Floats, threshold: float, is_missing_right: bool) -> None:
    for i in range(len(numbers)):
        goes_right = (numbers[i] > threshold) | (is_missing_right & np.isnan(numbers[i]))
        at[i] = np.int32(left + goes_right) if at[i] == np.int32(node) else at[i]


@inlined
def _split_by_code(at: Ints, node: int, left: int, codes: Codes, right_codes: Words) -> None:
    for index in range(len(right_codes)):
        word = right_codes[index]
        for i in range(len(codes)):
            bit = np.uint32(codes[i] - index * WORD)
            goes_right = np.uint32(word >> (bit & np.uint32(WORD - 1))) & np.uint32(1)
            at[i] = np.int32(left + goes_right) if (at[i] == np.int32(node)) & (bit < np.uint32(WORD)) else at[i]
    as_missing = np.int32(left + (right_codes[0] & 1))
    for i in range(len(codes)):
        at[i] = as_missing if at[i] == np.int32(node) else at[i]


@entry(parallel=True)
def _add_leaves(
    starts: Ints,
    outputs: Ints,
    places: Ints,
    thresholds: Floats,
    right_codes: Words,
    left: Ints,
    values: Ints,
    numbers: Floats,
    codes: Codes,
    totals: Ints,
    sign: int,
) -> None:
    """Try each split on a whole block of samples. That runs in vectors, and so beats following each sample's path."""
    for block in numba.prange((totals.shape[1] + BLOCK - 1) // BLOCK):
        first = block * BLOCK
        at = np.empty(min(BLOCK, totals.shape[1] - first), np.int32)  # the node that each sample has reached
        for tree in range(len(outputs)):
            for i in range(len(at)):
                at[i] = starts[tree]
            for node in range(starts[tree], starts[tree + 1]):
                if left[node] == 0:
                    continue
                if thresholds[node] == np.inf:
                    _split_by_code(
                        at, node, node + left[node], codes[places[node], first : first + BLOCK], right_codes[node]
                    )
                else:
                    block_numbers = numbers[places[node], first : first + BLOCK]
                    is_missing_right = right_codes[node, 0] & 1 == 1
                    _split_by_number(at, node, node + left[node], block_numbers, thresholds[node], is_missing_right)
            block_totals = totals[outputs[tree], first : first + BLOCK]
            for i in range(len(block_totals)):
                block_totals[i] += sign * values[np.uint32(at[i])]
