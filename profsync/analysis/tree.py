"""The call tree of many profiles, with a column of values for each group of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from profsync.analysis.distinct_stacks import DistinctStacks
from profsync.analysis.lists import numbered
from profsync.analysis.stacks import Stacks
from profsync.profiles.pprof.ragged import Array, Ragged, highest, look_up

ROOT = 0
NO_NAME = -1

_NARROW = 2**15 - 1
_FRAMES_AT_ONCE = 8


@dataclass(frozen=True)
class Tree:
    """Nodes come level by level from the root, which has no name and is its own parent."""

    parent: Array
    name: Array
    own: Array  # what was sampled in the node itself
    levels: list[slice]  # below the root

    def summed_up(self, values: Array) -> Array:
        """Returns, for each node, its value plus those of all the nodes under it."""
        sums = values.copy()
        for column in sums.reshape(len(sums), -1).T:  # `add.at` is quick only in one dimension
            for level in reversed(self.levels):
                np.add.at(column, self.parent[level], column[level].copy())
        return sums

    @cached_property
    def total(self) -> Array:
        return self.summed_up(self.own)


class LazyTree(Tree):
    """A tree that is built when a field is first read, since only a flame graph needs it."""

    def __init__(self, build: Callable[[], Tree]) -> None:
        self._build = build

    def __getattr__(self, name: str) -> object:
        if name not in Tree.__annotations__:
            raise AttributeError(name)
        vars(self).update(vars(self._build()))
        return vars(self)[name]


class TreeBuilder:
    """Collects stacks for a tree. Equal ones are merged, so memory does not grow with profiles.

    The reader has checked that no sum of the values can overflow.
    """

    def __init__(self, columns: int = 1) -> None:
        self._stacks = DistinctStacks()
        self._values = np.zeros((columns, 0), np.int64)
        self._distinct: tuple[Ragged, Array] | None = None

    def add(self, stacks: Stacks, column: int = 0) -> None:
        self.add_at(self.numbers_of(stacks.frames), stacks.values, column)

    def numbers_of(self, stacks: Ragged) -> Array:
        """Numbers the stacks, so that equal ones of any batch have one number."""
        assert self._distinct is None, "the stacks have been taken"
        numbers = self._stacks.numbers_of(stacks)
        if len(self._stacks) > self._values.shape[1]:
            self._values = np.pad(self._values, ((0, 0), (0, len(self._stacks))))
        return numbers

    def add_at(self, numbers: Array, values: Array, column: int = 0) -> None:
        np.add.at(self._values[column], numbers, values)

    def distinct_stacks(self) -> tuple[Ragged, Array]:
        """Returns the stacks in the order that they came, with their sums. It ends the adding."""
        if self._distinct is None:
            stacks, kept = self._stacks.stacks, np.flatnonzero(self._values.any(axis=0))
            self._stacks = DistinctStacks()
            self._distinct = (
                stacks if len(kept) == len(stacks) else stacks[kept],
                self._values.T[kept],
            )
        return self._distinct

    def renumber(self, numbers: Array) -> None:
        """Gives each name a new number, such as its rank, which no order of reading changes."""
        narrow = numbers.astype(np.int16 if len(numbers) <= _NARROW else np.int32)
        stacks, values = self.distinct_stacks()
        self._distinct = stacks.with_items(look_up(narrow, stacks.items)), values

    def build(self) -> Tree:
        return tree_of(*self.distinct_stacks())


def tree_of(stacks: Ragged, values: Array) -> Tree:
    """`values` has a row for each stack. Equal stacks add up."""
    ends = np.full(len(stacks), ROOT)  # the node that each stack has reached
    parents, names, levels = [np.array([ROOT], np.int32)], [np.array([NO_NAME], np.int32)], []
    for level in _levels(stacks):
        ends[level.stacks[level.going_on :]] = level.nodes[level.going_on :]
        parents.append(level.parents)
        names.append(level.names)
        levels.append(level.span)
    parent = np.concatenate(parents)
    own = np.zeros((len(parent), values.shape[1]), np.int64)
    for sums, column in zip(own.T, values.T, strict=True):
        np.add.at(sums, ends, column)
    return Tree(parent, np.concatenate(names), own, levels)


def nodes_of(stacks: Ragged) -> Array:
    """Returns, for each frame of each stack, the number of its node in the call tree."""
    nodes = np.zeros(len(stacks.items), np.int64)
    for depth, level in enumerate(_levels(stacks)):
        nodes[stacks.bounds[1:][level.stacks] - 1 - depth] = level.nodes
    return nodes


class _Level(NamedTuple):
    """The nodes at one depth of a call tree, and the stacks that reach that depth."""

    span: slice  # the numbers of the nodes
    parents: Array  # by node
    names: Array
    stacks: Array
    nodes: Array  # by stack
    going_on: int  # how many of the stacks, from the first, are deeper still


def _levels(stacks: Ragged) -> Iterator[_Level]:
    """Walks all stacks at once from the root, and numbers the nodes as it meets them."""
    order = (-stacks.lengths).argsort()  # so that the stacks which reach a depth are a slice
    roots, reaching = stacks.bounds[1:][order] - 1, np.bincount(stacks.lengths)[:0:-1].cumsum()
    nodes = np.full(len(stacks), ROOT)
    name_bits, above, size = highest(stacks.items).bit_length(), ROOT, 1
    # Each stack is far from the last in memory, so several of its frames are fetched together.
    items = np.concatenate([np.zeros(_FRAMES_AT_ONCE - 1, stacks.items.dtype), stacks.items])
    window = f"V{_FRAMES_AT_ONCE * items.itemsize}"
    windows: Array = np.ndarray(len(stacks.items), window, items, strides=items.itemsize)
    for depth, (going, going_on) in enumerate(pairwise([*reaching[::-1].tolist(), 0])):
        if depth % _FRAMES_AT_ONCE == 0:
            ahead = windows[roots[:going] - depth].view(items.dtype).reshape(going, -1)[:, ::-1]
        keys = nodes[:going] - above << name_bits | ahead[:going, depth % _FRAMES_AT_ONCE]
        calls, places = numbered(keys)
        nodes = size + places
        parents = (above + (calls >> name_bits)).astype(np.int32)
        names = (calls & (1 << name_bits) - 1).astype(np.int32)
        above, size = size, size + len(calls)
        yield _Level(slice(above, size), parents, names, order[:going], nodes, going_on)
