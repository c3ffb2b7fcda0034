"""The call tree of many profiles, with a column of values for each group of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from profsync.analysis.distinct_stacks import DistinctStacks
from profsync.analysis.lists import WINDOW, added_up, narrowed, numbered, windows
from profsync.analysis.stacks import Stacks
from profsync.profiles.pprof.ragged import Array, Ragged, highest, look_up

ROOT = 0
NO_NAME = -1


@dataclass(frozen=True)
class Tree:
    """Nodes come level by level from the root, which has no name and is its own parent."""

    parent: Array
    name: Array
    levels: list[slice]  # below the root
    sampled: Array  # the nodes at which a stack ends, in order. Most nodes only pass calls on.
    values: Array  # a row for each of those

    def summed_up(self, values: Array) -> Array:
        """Takes values by sampled node. Returns, for each node, its own plus all under it."""
        sums = np.zeros((len(self.parent), *values.shape[1:]), values.dtype)
        sums[self.sampled] = values
        for column in sums.reshape(len(sums), -1).T:  # `add.at` is quick only in one dimension
            for level in reversed(self.levels):
                np.add.at(column, self.parent[level], column[level].copy())
        return sums

    @cached_property
    def total(self) -> Array:
        return self.summed_up(self.values)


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
        stacks, values = self.distinct_stacks()
        self._distinct = stacks.with_items(look_up(narrowed(numbers), stacks.items)), values

    def build(self) -> Tree:
        return tree_of(*self.distinct_stacks())


def tree_of(stacks: Ragged, values: Array, depths: Array | None = None) -> Tree:
    """`values` has a row for each stack. Equal stacks add up.

    With `depths`, only so many of each stack's frames count, from its root.
    """
    ends = np.full(len(stacks), ROOT)  # the node that each stack has reached
    parents, names, levels = [np.array([ROOT], np.int32)], [np.array([NO_NAME], np.int32)], []
    for level in _levels(stacks, stacks.lengths if depths is None else depths):
        ends[level.stacks[level.going_on :]] = level.nodes[level.going_on :]
        parents.append(level.parents)
        names.append(level.names)
        levels.append(level.span)
    sampled, sums = added_up(ends, values)
    return Tree(np.concatenate(parents), np.concatenate(names), levels, sampled, sums)


def nodes_of(stacks: Ragged) -> Array:
    """Returns, for each frame of each stack, the number of its node in the call tree."""
    nodes = np.zeros(len(stacks.items), np.int64)
    for depth, level in enumerate(_levels(stacks, stacks.lengths)):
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


def _levels(stacks: Ragged, depths: Array) -> Iterator[_Level]:
    """Walks all stacks at once from the root, and numbers the nodes as it meets them."""
    # The stacks that reach a depth are a slice. Those of one depth keep their order in memory.
    order = np.sort(highest(depths) - depths << 32 | np.arange(len(depths))) & 0xFFFFFFFF
    roots, reaching = stacks.bounds[1:][order], np.bincount(depths)[:0:-1].cumsum()
    places, above = np.zeros(len(stacks), np.intp), slice(ROOT, ROOT + 1)
    kind = stacks.items.dtype
    frames, width = windows(stacks.items, kind), WINDOW.itemsize // kind.itemsize
    for depth, (going, going_on) in enumerate(pairwise([*reaching[::-1].tolist(), 0])):
        if depth % width == 0:
            ahead = frames[roots[:going] - depth].view(kind).reshape(going, width)[:, ::-1]
        called = ahead[:going, depth % width].copy()
        callers, names, places = _calls(places[:going], called, above.stop - above.start)
        span = slice(above.stop, above.stop + len(names))
        parents = (above.start + callers).astype(np.int32)
        yield _Level(span, parents, names, order[:going], span.start + places, going_on)
        above = span


def _calls(callers: Array, names: Array, count: int) -> tuple[Array, Array, Array]:
    """Returns the distinct pairs of a caller and a name in order, and each pair's place there.

    Most stacks under one caller go on alike. So one stands for them, and only the rest are sorted.
    """
    usual = np.full(count, NO_NAME, np.promote_types(names.dtype, np.int8))
    usual[callers] = names
    calling, odd = np.flatnonzero(usual != NO_NAME), np.flatnonzero(usual.take(callers) != names)
    bits = highest(names).bit_length()
    keys = np.append(calling, callers.take(odd)) << bits
    calls, found = numbered(keys | np.append(usual.take(calling), names.take(odd)))
    of_usual = np.empty(count, np.intp)
    of_usual[calling] = found[: len(calling)]
    places = of_usual.take(callers)
    places[odd] = found[len(calling) :]
    return calls >> bits, (calls & (1 << bits) - 1).astype(np.int32), places
