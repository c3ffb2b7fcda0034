"""Reads both sides' batches, and keeps only what a comparison needs of them.

That is a table of what each profile spent on each function, each side's stacks summed, and the
whole stacks of a bounded number of profiles.
"""

import zlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from profsync.analysis.batch import Member
from profsync.analysis.functions.charging import NO_CALLEE
from profsync.analysis.stacks import ViewedBatch
from profsync.analysis.tree import TreeBuilder
from profsync.profiles.pprof.ragged import Array, Ragged, look_up

_MOST_WHOLE_PROFILES = 200  # of each side
_CELLS_IN_A_BLOCK = 1 << 20


class Parts(NamedTuple):
    """A part is what one function is charged through one callee, inside or outside the filters."""

    owner: Array
    callee: Array
    is_wanted: Array


class Gatherer:
    """Collects both sides, so that a part has the same number on each."""

    def __init__(self) -> None:
        self.stacks = TreeBuilder(columns=2)  # the wanted ones, each with its owner as its leaf
        self.sides = (PartCosts(), PartCosts())
        self.whole = (WholeProfiles(), WholeProfiles())
        self.own_functions: set[int] = set()
        self._parts: dict[int, int] = {}

    def add(self, viewed: ViewedBatch, side: int) -> None:
        frames, charges = viewed.frames, viewed.charges
        leaves = frames.items[frames.bounds[:-1]]
        owner = (charges.owner if charges else leaves).astype(np.int64)
        callee = charges.callee if charges else NO_CALLEE
        is_idle = charges.is_idle if charges else np.zeros(len(frames), bool)
        self.own_functions.update((charges.own_functions if charges else leaves).tolist())

        keys = owner << 32 | (callee - NO_CALLEE) << 1 | viewed.wanted
        distinct, places = np.unique(np.where(is_idle, -1, keys), return_inverse=True)
        numbers = [self._parts.setdefault(key, len(self._parts)) for key in distinct.tolist()]
        idle = 0 if is_idle.any() else None
        self.sides[side].add(viewed, places, np.array(numbers, np.int32), idle)

        items = np.insert(frames.items, frames.bounds[:-1], owner)
        with_owners = Ragged(items, frames.bounds + np.arange(len(frames) + 1))
        kept, stacks = np.flatnonzero(viewed.wanted & ~is_idle), np.full(len(frames), -1)
        stacks[kept] = self.stacks.numbers_of(
            with_owners if len(kept) == len(frames) else with_owners[kept]
        )
        self.stacks.add_at(stacks[kept], viewed.sums()[kept], side)
        self.whole[side].add(viewed, stacks)

    def parts(self) -> Parts:
        """Returns the parts by their numbers. The one that stands for idle time has no cost."""
        keys = np.array(list(self._parts), np.int64).clip(min=0)
        return Parts(keys >> 32, ((keys & 0xFFFFFFFF) >> 1) + NO_CALLEE, keys & 1 == 1)


class _Block(NamedTuple):
    """Some profiles' parts, and their costs."""

    parts: Ragged
    costs: Array
    unit: float

    @classmethod
    def of(cls, parts: Ragged, costs: Array) -> "_Block":
        """Sampled costs are small multiples of a period, and so fit in a quarter of the room."""
        costs = costs.astype(float)
        unit = float(costs.min(initial=np.inf))
        if len(costs) and unit > 0 and costs.max() < unit * 2**16:
            counts = (costs / unit).astype(np.uint16)
            if np.array_equal(counts * unit, costs):
                return cls(parts, counts, unit)
        return cls(parts, costs, 1.0)


class PartCosts:
    """What each profile of one side spent on each part."""

    def __init__(self) -> None:
        self.members: list[Member] = []
        self._idle: list[Array] = [np.empty(0)]
        self._blocks: list[_Block] = []

    def add(self, viewed: ViewedBatch, places: Array, parts: Array, idle: int | None) -> None:
        """`places` has each stack's place in `parts`, and `idle` is that of the idle ones."""
        self.members += viewed.members
        entries, width = viewed.entries, len(parts)
        parts = parts.astype(np.min_scalar_type(parts.max(initial=0)))
        if idle is None and len(entries.items) < len(entries) * width:
            # Few of a profile's stacks share a part, so adding them up would save little.
            found = entries.with_items(look_up(parts[places], entries.items))
            self._idle.append(np.zeros(len(entries)))
            for rows, block in found.blocks():
                self._blocks.append(_Block.of(block, entries.with_items(viewed.values)[rows].items))
            return
        for rows in _row_blocks(len(entries), width):
            block = entries[rows]
            values = entries.with_items(viewed.values)[rows].items
            table = _table(block.with_items(places.take(block.items)), values, width)
            self._idle.append(np.zeros(len(table)) if idle is None else table[:, idle].copy())
            if idle is not None:
                table[:, idle] = 0
            cells = np.flatnonzero(table != 0)
            firsts = np.arange(len(table) + 1) * width
            bounds = cells.searchsorted(firsts)
            found = Ragged(parts[cells - firsts[:-1].repeat(np.diff(bounds))], bounds)
            self._blocks.append(_Block.of(found, table.ravel()[cells]))

    def totals(self) -> Array:
        totals = np.array([member.total for member in self.members], float)
        totals -= abs(np.concatenate(self._idle))
        return totals

    def sums(self, parts: int) -> Array:
        sums = np.zeros(parts)
        for found, costs, unit in self._blocks:
            sums += np.bincount(found.items, costs * unit, parts)
        return sums

    def table(self, columns: Array, width: int, profiles: Array) -> Array:
        """Returns a row for each profile. `columns` is by part, and may point past `width`."""
        table = np.zeros((len(profiles) + 1, width))  # The last row takes the other profiles.
        row_of = np.full(len(self.members), -1)
        row_of[profiles] = np.arange(len(profiles))
        columns, start = columns.clip(max=width), 0
        for found, costs, unit in self._blocks:
            rows, start = row_of[start : start + len(found)], start + len(found)
            block = _table(found.with_items(columns.take(found.items)), costs * unit, width + 1)
            table[rows] = block[:, :width]
        return table[:-1]


def instance_of(labels: Mapping[str, str]) -> str:
    return labels.get("instance", labels.get("zone", ""))


def _row_blocks(rows: int, width: int) -> Iterator[slice]:
    height = max(_CELLS_IN_A_BLOCK // max(width, 1_000), 1)
    return (slice(start, start + height) for start in range(0, rows, height))


def _table(columns: Ragged, values: Array, width: int) -> Array:
    cells = (np.arange(len(columns)) * width).repeat(columns.lengths) + columns.items
    sums = np.bincount(cells, values, len(columns) * width)
    return sums.astype(float, copy=False).reshape(len(columns), width)


class WholeProfiles:
    """Keeps the stacks of some of a side's profiles, to measure the noise of any set of stacks.

    A hash of each profile decides which ones, so that the order of reading does not.
    """

    def __init__(self) -> None:
        self._seen = 0
        self._kept: list[_WholeProfile] = []

    def add(self, viewed: ViewedBatch, stacks: Array) -> None:
        """`stacks` has the number of each of the batch's stacks, or -1 if it is left out."""
        keys = [
            (_hash(each), self._seen + n) for n, each in enumerate(viewed.members) if each.total
        ]
        lowest = sorted([*keys, *(each.key for each in self._kept)])[:_MOST_WHOLE_PROFILES]
        # Equal hashes all stay or all go.
        self._kept = [each for each in self._kept if each.key[0] <= lowest[-1][0]]
        for key in keys:
            if key[0] <= lowest[-1][0]:
                span = slice(*viewed.entries.bounds[key[1] - self._seen :][:2])
                its = stacks[viewed.entries.items[span]]
                self._kept.append(_WholeProfile(key, its[its >= 0], viewed.values[span][its >= 0]))
        self._seen += len(viewed.members)

    def among(self, rows: Array) -> dict[int, tuple[Array, Array]]:
        """Returns each kept profile's rows and values, by its number. `rows` is by stack, or -1."""
        return {
            number: (rows[stacks][rows[stacks] >= 0], values[rows[stacks] >= 0])
            for (_, number), stacks, values in self._kept
        }


class _WholeProfile(NamedTuple):
    key: tuple[int, int]  # its hash, and its number on its side
    stacks: Array
    values: Array


def _hash(member: Member) -> int:
    return zlib.crc32(
        f"{member.start_nanos} {member.total} {instance_of(member.labels)}".encode(errors="replace")
    )
