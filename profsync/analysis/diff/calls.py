"""Who calls whom: the stacks of both sides, summed over their profiles."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from profsync.analysis.lists import added_up, count, first, last, only, starts_a_run
from profsync.analysis.tree import Tree, TreeBuilder, tree_of
from profsync.profiles.pprof.ragged import Array, Ragged, look_up
from storage.base import in_parallel

_TRACE = 0.02  # a side with less than this part of the other's cost lacks the function
_NOTABLE = 0.001  # of a side's cost
_FEW_SHARED, _LITTLE_SHARED = 1 / 3, 1 / 2  # of the notable functions, and of the cost


class Beneath(NamedTuple):
    """What each function is charged beneath each own function that leads to it, itself included."""

    caller: Array
    function: Array
    costs: Array  # with a column for each side


@dataclass(frozen=True)
class Calls:
    """The distinct stacks of both sides. `values` has their sums, in a column for each side."""

    stacks: Ragged  # each is the function that is charged, and then the frames from the leaf
    values: Array
    is_own: Array  # by function

    @cached_property
    def owners(self) -> Array:
        owners: Array = self.stacks.items[self.stacks.bounds[:-1]]
        return owners

    @cached_property
    def leaves(self) -> Array:
        leaves: Array = self.stacks.items[self.stacks.bounds[:-1] + 1]
        return leaves

    def called(self) -> Array:
        """Returns, for each stack, what the own function that is charged calls, or else -1."""
        stacks = self.stacks
        is_owner = stacks.items == self.owners.repeat(stacks.lengths)
        places = first(stacks, is_owner & (stacks.positions() > 0))
        has_callee = (places < stacks.bounds[1:]) & (places > stacks.bounds[:-1] + 1)
        return np.where(has_callee & self.is_own[self.owners], stacks.items[places - 1], -1)

    def by_function(self, functions: Array, costs: Array | None = None) -> Array:
        """Adds up costs, by default the stacks', under the function that is given for each."""
        sums = np.zeros((len(self.is_own), 2), np.int64)
        for side, column in enumerate((self.values if costs is None else costs).T):
            np.add.at(sums[:, side], functions, column)
        return sums

    def tree(self) -> Tree:
        return _tree_of(self.stacks, self.values, self.stacks.lengths - 1)

    @cached_property
    def own_tree(self) -> Tree:
        """The call tree of own code alone. A library that is charged hangs from the root."""
        own = self._own_part(self.stacks)
        return _tree_of(own, self.values, own.lengths)

    @cached_property
    def beneath(self) -> Beneath:
        functions = max(len(self.is_own), 1)

        def of_block(some: Array) -> tuple[Array, Array]:
            # Function and stack in one number, which sorts far quicker than two do.
            stacks, bits = self.stacks[some], len(some).bit_length()
            kind = np.int32 if functions << bits < 2**31 else np.int64
            keys = np.left_shift(stacks.items, bits, dtype=kind)
            keys |= np.arange(len(some), dtype=kind).repeat(stacks.lengths)
            keys.sort()
            rows = (keys & (1 << bits) - 1).astype(np.intp)
            callers, owners = keys >> bits, self.owners.take(some).take(rows)
            starts = np.flatnonzero(starts_a_run(callers) | starts_a_run(owners))
            # A recursive function is on a stack many times, but the sample counts for it once.
            rows[np.flatnonzero(~starts_a_run(keys))] = len(some)
            values = (np.append(each.take(some), 0) for each in columns)
            costs = np.column_stack([np.add.reduceat(each.take(rows), starts) for each in values])
            callers, owners = callers.take(starts).astype(np.int64), owners.take(starts)
            kept = np.flatnonzero(self.is_own.take(callers) | (callers == owners))
            return (callers * functions + owners).take(kept), costs.take(kept, 0)

        # With an owner's stacks in one block, few pairs are left to be added up across blocks.
        order, columns = self.owners.argsort(kind="stable"), np.ascontiguousarray(self.values.T)
        sizes = Ragged.from_lengths(self.stacks.items, self.stacks.lengths[order])
        found = in_parallel(of_block, (order[rows] for rows, _ in sizes.blocks()), 2)
        blocks = [(np.empty(0, np.int64), self.values[:0]), *found]
        distinct, sums = added_up(*map(np.concatenate, zip(*blocks, strict=True)))
        return Beneath(*np.divmod(distinct, functions), sums)

    @cached_property
    def shares_with_callees(self) -> Array:
        """The share of each side beneath each own function, or charged to each library."""
        costs = self.by_function(self.beneath.caller, abs(self.beneath.costs))
        shares: Array = costs / abs(self.values).sum(axis=0).clip(min=1)
        return shares

    @cached_property
    def is_one_sided(self) -> Array:
        """Flags the functions that are new or gone."""
        shares = self.shares_with_callees
        lacking: Array = shares.min(axis=1) < _TRACE * shares.max(axis=1)
        return lacking

    @cached_property
    def has_one_sided(self) -> Array:
        """Flags the stacks that have an own function which is new or gone."""
        flags: Array = (
            count(self.stacks, look_up(self.is_one_sided & self.is_own, self.stacks.items)) > 0
        )
        return flags

    def passing_through(self, functions: Sequence[int]) -> Array:
        """Flags, for each of up to 64 own functions, the stacks of own code beneath it."""
        bits = np.uint64(1) << np.arange(len(functions), dtype=np.uint64)
        by_function = np.zeros(len(self.is_own), np.uint64)
        by_function[list(functions)] = bits
        found = np.zeros(len(self.stacks), np.uint64)
        for rows, block in self.stacks.blocks():
            found[rows] = np.bitwise_or.reduceat(by_function[block.items], block.bounds[:-1])
        found *= self.is_own[self.owners]
        return np.array([found & bit != 0 for bit in bits], bool)

    def callees(self, function: int, flags: Array) -> Array:
        """Adds up the flagged stacks by the function that `function` calls on them.

        A library's callee is the function that was sampled. Cost with no callee is the function's.
        """
        rows = np.flatnonzero(flags)
        stacks = self.stacks[rows]
        if self.is_own[function]:
            place = first(stacks, (stacks.positions() > 0) & (stacks.items == function))
            calls = (place < stacks.bounds[1:]) & (place > stacks.bounds[:-1] + 1)
            callees = np.where(calls, stacks.items[place - 1], function)
        else:
            callees = self.leaves[rows]
        return self.by_function(callees, self.values[rows])

    def callers(self, function: int, flags: Array) -> Array:
        """Adds up the flagged stacks by the own function that calls `function` on them."""
        rows = np.flatnonzero(flags)
        stacks = self._own_part(self.stacks[rows])
        place = last(stacks, stacks.items == function)
        is_called = (place >= stacks.bounds[:-1]) & (place + 1 < stacks.bounds[1:])
        return self.by_function(stacks.items[place[is_called] + 1], self.values[rows[is_called]])

    def are_of_one_program(self) -> bool:
        """Whether the sides share more own code than any two programs do, such as `main`."""
        charged = abs(self.by_function(self.owners)) * self.is_own[:, np.newaxis]

        def shared_cost(is_shared: Array) -> float:
            return float(
                ((charged * is_shared).sum(axis=0) / charged.sum(axis=0).clip(min=1)).max()
            )

        if shared_cost((charged > 0).all(axis=1, keepdims=True)) > _LITTLE_SHARED:
            return True  # as it nearly always is, which spares a pass over every stack
        shares = self.shares_with_callees
        is_notable = self.is_own[:, np.newaxis] & (shares >= _NOTABLE)
        if not is_notable.any(axis=0).all():
            return True  # a side has no own code to tell by
        is_shared = shares.min(axis=1, keepdims=True) > 0
        by_count = (is_notable & is_shared).sum(axis=0) / is_notable.sum(axis=0)
        return bool(by_count.max() > _FEW_SHARED or shared_cost(is_shared) > _LITTLE_SHARED)

    def _own_part(self, stacks: Ragged) -> Ragged:
        kept = look_up(self.is_own, stacks.items)
        kept[stacks.bounds[:-1]] = True
        return only(stacks, kept)


def _tree_of(stacks: Ragged, values: Array, depths: Array) -> Tree:
    if values.min(initial=0) >= 0:
        return tree_of(stacks, values, depths * (values[:, 0] | values[:, 1] != 0))
    # Equal stacks may cancel out, and then have no node.
    frames = only(stacks, stacks.positions(depths - stacks.lengths) >= 0)
    builder = TreeBuilder(columns=2)
    numbers = builder.numbers_of(frames)
    for side, column in enumerate(values.T):
        builder.add_at(numbers, column, side)
    return builder.build()
