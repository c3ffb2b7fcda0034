"""Reads both sides' batches, and keeps only what a comparison needs of them.

That is a table of what each profile spent on each function, each side's stacks summed, and the
whole stacks of a bounded number of profiles.
"""

import zlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from profsync.analysis.batch import Member
from profsync.analysis.distinct_stacks import DistinctStacks
from profsync.analysis.functions.charging import NO_CALLEE
from profsync.analysis.lists import narrowed, numbered
from profsync.analysis.stacks import StackReader, ViewedBatch
from profsync.profiles.pprof.ragged import Array, Ragged, highest, look_up

_MOST_WHOLE_PROFILES = 200  # of each side
_CELLS_IN_A_BLOCK = 1 << 20
_IDLE = -1  # the key of the part that stands for idle time


class Parts(NamedTuple):
    """A part is what one function is charged through one callee, inside or outside the filters."""

    owner: Array
    callee: Array
    is_wanted: Array


class Gatherer:
    """Collects both sides, so that a part has the same number on each.

    The reader has to keep frames. Each distinct stack is charged once, when it first comes.
    """

    def __init__(self, reader: StackReader) -> None:
        self.sides = (PartCosts(), PartCosts())
        self.whole = (WholeProfiles(), WholeProfiles())
        self.own_functions: set[int] = set()
        self._reader = reader
        self._distinct = DistinctStacks()
        self._stacks = [Ragged(np.zeros(0, np.int16), np.zeros(1, np.int64))]
        self._keys = np.zeros(0, np.int64)  # by stack: its part's, as if it were not wanted
        self._values = np.zeros((2, 0), np.int64)  # by side and stack: what is wanted of it
        self._parts: dict[int, int] = {}

    def add(self, viewed: ViewedBatch, side: int) -> None:
        stacks, sums = self._numbers_of(viewed.frames), viewed.sums()
        keys = self._keys[stacks]
        is_idle = keys == _IDLE
        distinct, places = numbered((keys | viewed.wanted) - _IDLE)
        parts = self._parts
        numbers = [parts.setdefault(key, len(parts)) for key in (distinct + _IDLE).tolist()]
        idle = 0 if is_idle.any() else None
        self.sides[side].add(viewed, places, np.array(numbers, np.int32), idle, sums * ~is_idle)

        is_kept = viewed.wanted & ~is_idle
        np.add.at(self._values[side], stacks, sums * is_kept)
        self.whole[side].add(viewed, np.where(is_kept, stacks, -1))

    def rows(self) -> Array:
        """Returns, for each stack's number, its row of `summed_stacks`, or -1 if it has none."""
        is_kept = self._values.any(axis=0)
        return np.where(is_kept, is_kept.cumsum() - 1, -1)

    def summed_stacks(self) -> tuple[Ragged, Array]:
        """Ends the adding. Returns the wanted stacks, each with its owner as its leaf, and sums."""
        self._distinct = DistinctStacks()
        stacks, self._stacks = Ragged.concatenate(self._stacks), []
        kept = np.flatnonzero(self._values.any(axis=0))
        return stacks if len(kept) == len(stacks) else stacks[kept], self._values.T[kept]

    def _numbers_of(self, stacks: Ragged) -> Array:
        known, numbers = len(self._distinct), self._distinct.numbers_of(stacks)
        if (count := len(self._distinct)) == known:
            return numbers
        if count > len(self._keys):
            self._keys = np.pad(self._keys, (0, count))
            self._values = np.pad(self._values, ((0, 0), (0, count)))
        copies, places = np.empty(count - known, np.intp), np.flatnonzero(numbers >= known)
        copies[numbers[places] - known] = places

        frames, charges = self._reader.named(new := stacks[copies])
        leaves = frames.items[frames.bounds[:-1]]
        owner = (charges.owner if charges else leaves).astype(np.int64)
        keys = owner << 32 | (charges.callee.astype(np.int64) - NO_CALLEE if charges else 0) << 1
        self._keys[known:count] = np.where(charges.is_idle, _IDLE, keys) if charges else keys
        own = self.own_functions
        own.update(self._reader.own_functions(new, charges, own) if charges else leaves.tolist())
        items = narrowed(frames.items)
        items = items.astype(np.result_type(items, narrowed(owner)), copy=False)
        items = np.insert(items, frames.bounds[:-1], owner)
        self._stacks.append(Ragged(items, frames.bounds + np.arange(len(frames) + 1)))
        return numbers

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
        unit = costs.min() if len(costs) else 0
        if unit > 0 and float(costs.max()) < float(unit) * 2**16:
            counts = costs // unit
            if np.array_equal(counts * unit, costs):
                return cls(parts, counts.astype(np.uint16), float(unit))
        return cls(parts, costs.astype(float), 1.0)


class PartCosts:
    """What each profile of one side spent on each part."""

    def __init__(self) -> None:
        self.members: list[Member] = []
        self._idle: list[Array] = [np.empty(0)]
        self._blocks: list[_Block] = []
        self._sums = np.zeros(0, np.int64)

    def add(
        self, viewed: ViewedBatch, places: Array, parts: Array, idle: int | None, sums: Array
    ) -> None:
        """`places` has each stack's place in `parts`, and `idle` is that of the idle ones.

        `sums` has each stack's cost in all the profiles.
        """
        if highest(parts) >= len(self._sums):
            self._sums = np.pad(self._sums, (0, highest(parts) + 1))
        np.add.at(self._sums, parts[places], sums)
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
        return np.pad(self._sums, (0, parts))[:parts].astype(float)

    def table(self, columns: Array, width: int, profiles: Array) -> Array:
        """Returns a row for each profile. `columns` is by part, and may point past `width`."""
        table = np.zeros((len(profiles) + 1, width))  # The last row takes the other profiles.
        row_of = np.full(len(self.members), -1)
        row_of[profiles] = np.arange(len(profiles))
        columns, start = columns.clip(max=width), 0
        for found, costs, unit in self._blocks:
            rows, start = row_of[start : start + len(found)], start + len(found)
            block = _table(found.with_items(columns.take(found.items)), costs, width + 1)
            table[rows] = block[:, :width] * unit
        return table[:-1]


def instance_of(labels: Mapping[str, str]) -> str:
    return labels.get("instance", labels.get("zone", ""))


def _row_blocks(rows: int, width: int) -> Iterator[slice]:
    height = max(_CELLS_IN_A_BLOCK // max(width, 1_000), 1)
    return (slice(start, start + height) for start in range(0, rows, height))


def _table(columns: Ragged, values: Array, width: int) -> Array:
    cells = (np.arange(len(columns)) * width).repeat(columns.lengths)
    cells += columns.items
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
