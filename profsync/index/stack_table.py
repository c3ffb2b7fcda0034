"""Each distinct stack once, and its value in each member: a profile, or a group of them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from profsync.analysis.batch import Frame
from profsync.index.parquet import SEPARATOR, ColumnFile, as_lists
from profsync.profiles.pprof.ragged import (
    Array,
    Ragged,
    highest,
    look_up,
    rows_in_use,
    running_total,
)

FrameText = tuple[Any, ...]  # the name, the file and the binary, and perhaps the line

_FRAME_COLUMNS = ("frame_name", "frame_file", "frame_binary")
_LINE_COLUMN = "frame_line"
_BYTES_OF_A_FRAME = 350  # without its texts
_FRAMES_BETWEEN_JOINS = 1 << 20
# These two bound the memory of building a file and of reading it.
_MOST_ENTRIES = 2 << 20
_MOST_FRAMES = 4 << 20


class ValueColumns(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, column: int, /) -> Array: ...


class KnownFrames(dict[bytes, Frame]):
    """Makes each distinct frame once, for a read of many files that have much the same ones.

    A frame that is the same object in each file is also several times as quick to look up.
    """

    size = 0  # of its memory, in bytes

    def __missing__(self, joined: bytes) -> Frame:
        self.size += _BYTES_OF_A_FRAME + 2 * len(joined)
        name, file, binary, *line = joined.split(SEPARATOR)
        frame = self[joined] = Frame(name.decode(), file.decode(), binary.decode(), *map(int, line))
        return frame


@dataclass(frozen=True)
class StackTable:
    frames: Sequence[FrameText]
    stacks: Ragged  # rows of `frames`, leaf first
    entries: Ragged  # for each member, rows of `stacks`
    values: ValueColumns  # int64, each beside the items of `entries`

    @classmethod
    def read(
        cls, file: ColumnFile, prefix: str = "", known: KnownFrames | None = None
    ) -> "StackTable":
        stacks, entries = file.lists(f"{prefix}stack"), file.lists(f"{prefix}entries")
        values = _StoredValues(file, f"{prefix}values_")
        return cls(frames_in(file, prefix, known), stacks, entries, values)

    def columns(self, prefix: str = "") -> dict[str, pa.Array]:
        columns = {
            name: pa.array([frame[place] for frame in self.frames], pa.string())
            for place, name in enumerate(_FRAME_COLUMNS)
        }
        if self.frames and len(self.frames[0]) > len(_FRAME_COLUMNS):
            columns[_LINE_COLUMN] = pa.array([frame[-1] for frame in self.frames], pa.int64())
        columns |= {"stack": as_lists(self.stacks), "entries": as_lists(self.entries)}
        for place in range(len(self.values)):
            columns[f"values_{place}"] = as_lists(self.entries.with_items(self.values[place]))
        return {prefix + name: column for name, column in columns.items()}

    def take(self, members: Array, columns: Sequence[int] | None = None) -> "StackTable":
        """Selects members and columns. Unused stacks and frames stay."""
        entries, columns = self.entries, range(len(self.values)) if columns is None else columns
        values = [self.values[column] for column in columns]
        if not np.array_equal(members, np.arange(len(entries))):
            taken = Ragged.from_lengths(entries.items, entries.lengths[members])
            places = taken.positions(entries.bounds[members])
            entries, values = taken.with_items(entries.items[places]), [v[places] for v in values]
        return StackTable(self.frames, self.stacks, entries, values)

    def trimmed(self) -> "StackTable":
        """Drops the stacks and frames that no member refers to."""
        kept = rows_in_use(self.entries.items, len(self.stacks))
        stacks, entries = self.stacks[kept], _renumbered(self.entries, kept, len(self.stacks))
        used = rows_in_use(stacks.items, len(self.frames))
        frames = [self.frames[row] for row in used.tolist()]
        return StackTable(frames, _renumbered(stacks, used, len(self.frames)), entries, self.values)

    def added_up(self, groups: Sequence[Array], column: int) -> "StackTable | None":
        """Makes one member of each group of members, with one column, by a row of sums for each.

        Returns None if such rows would be too many, or if the values might cancel or overflow.
        """
        values, width = self.values[column], len(self.stacks)
        if (len(groups) - 1) * width > len(values) or not can_be_added(values):
            return None
        firsts = np.full(len(self.entries), len(groups) * width)  # The last row takes the others.
        for number, members in enumerate(groups):
            firsts[members] = number * width
        sums, by_member = (
            np.zeros((len(groups) + 1) * width, np.int64),
            self.entries.with_items(values),
        )
        for rows, block in self.entries.blocks():
            np.add.at(sums, firsts[rows].repeat(block.lengths) + block.items, by_member[rows].items)
        cells = np.flatnonzero(sums[: len(groups) * width])
        bounds = cells.searchsorted(np.arange(len(groups) + 1) * width)
        entries = Ragged((cells % max(width, 1)).astype(np.int32), bounds)
        return StackTable(self.frames, self.stacks, entries, [sums[cells]])

    def summed(self, group_of_member: Array, groups: int) -> "StackTable":
        """Adds up the members of each group. A group's entries ascend, and name no stack twice."""
        pairs = group_of_member.astype(np.int64).repeat(self.entries.lengths) << 32
        pairs |= self.entries.items
        order = pairs.argsort()
        pairs = pairs[order]
        starts = np.flatnonzero(np.diff(pairs, prepend=-1))
        values = [np.add.reduceat(self.values[c][order], starts) for c in range(len(self.values))]
        pairs = pairs[starts]
        bounds = running_total(np.bincount(pairs >> 32, minlength=groups))
        entries = Ragged((pairs & 0xFFFFFFFF).astype(np.int32), bounds)
        return StackTable(self.frames, self.stacks, entries, values)


def can_be_added(values: Array) -> bool:
    """Whether no sum of them can overflow, or hide a value by cancelling it."""
    return bool(values.min(initial=0) >= 0 and highest(values) * len(values) < 2**63)


def frames_in(file: ColumnFile, prefix: str, known: KnownFrames | None) -> list[FrameText]:
    """Returns frames of `known` if that is given, and else tuples of the fields that it has."""
    texts = [prefix + name for name in _FRAME_COLUMNS]
    lines = [prefix + _LINE_COLUMN] if prefix + _LINE_COLUMN in file.names else []
    if known is not None:
        return list(map(known.__getitem__, file.joined([*texts, *lines])))
    fields = [*map(file.texts, texts), *(file.numbers(name).tolist() for name in lines)]
    return list(zip(*fields, strict=True))


class _StoredValues:
    """Parses a column of values when it is asked for, since a read needs only one."""

    def __init__(self, file: ColumnFile, prefix: str) -> None:
        self._file = file
        self._names = [name for name in file.names if name.startswith(prefix)]

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, column: int) -> Array:
        return self._file.lists(self._names[column]).items


class StackTableBuilder:
    """Lays tables end to end. What no member refers to is left out, and so is its text.

    It also takes values in narrower integers, which then wait for `build` in less memory.
    """

    def __init__(self) -> None:
        self._numbers: dict[FrameText, int] = defaultdict(count().__next__)
        self._stacks = [Ragged(np.zeros(0, np.int32), np.zeros(1, np.int64))]
        self._entries = [self._stacks[0]]
        self._values: list[list[Array]] = [[]]
        self._joined = 1  # of `_entries`: those that refer to the first of `_stacks` alone
        self._stack_count = self._entry_count = self._loose_frames = self._value_bytes = 0

    @property
    def is_full(self) -> bool:
        return self._entry_count > _MOST_ENTRIES or len(self._stacks[0].items) > _MOST_FRAMES

    @property
    def size(self) -> int:
        """Estimates its memory, in bytes."""
        references = len(self._stacks[0].items) + self._loose_frames + self._entry_count
        return 200 * len(self._numbers) + 4 * references + self._value_bytes

    def add(self, table: StackTable) -> None:
        numbers = np.fromiter(map(self._numbers.__getitem__, table.frames), np.int32)
        self._stacks.append(table.stacks.with_items(look_up(numbers, table.stacks.items)))
        self._entries.append(table.entries.with_items(table.entries.items + self._stack_count))
        self._values.append([table.values[column] for column in range(len(table.values))])
        self._value_bytes += sum(column.nbytes for column in self._values[-1])
        self._stack_count += len(table.stacks)
        self._entry_count += len(table.entries.items)
        self._loose_frames += len(table.stacks.items)
        if self._loose_frames > max(_FRAMES_BETWEEN_JOINS, 2 * len(self._stacks[0].items)):
            self._join_equal_stacks()

    def build(self) -> StackTable:
        self._join_equal_stacks()
        entries = Ragged.concatenate(self._entries)
        # The commonest come first, so that a member's numbers lie close together and pack well.
        uses = np.bincount(entries.items, minlength=self._stack_count)
        kept = np.argsort(-uses, kind="stable")[: np.count_nonzero(uses)]
        stacks, entries = self._stacks[0][kept], _renumbered(entries, kept, len(uses))
        used = rows_in_use(stacks.items, len(self._numbers))
        frames = list(self._numbers)
        return StackTable(
            [frames[number] for number in used.tolist()],
            _renumbered(stacks, used, len(frames)),
            entries,
            [self._column(column) for column in range(max(map(len, self._values)))],
        ).summed(np.arange(len(entries)), len(entries))

    def _column(self, column: int) -> Array:
        """Joins one column of values, with zeros for the tables that lack it."""
        return np.concatenate(
            [
                values[column] if column < len(values) else np.zeros(len(entries.items), np.int64)
                for values, entries in zip(self._values, self._entries, strict=True)
            ],
            dtype=np.int64,
        )

    def _join_equal_stacks(self) -> None:
        stacks = Ragged.concatenate(self._stacks)
        self._stacks.clear()
        stacks, numbers = _distinct(stacks)
        loose = self._entries[self._joined :]
        self._entries[self._joined :] = (each.with_items(numbers[each.items]) for each in loose)
        self._stacks, self._joined = [stacks], len(self._entries)
        self._stack_count, self._loose_frames = len(stacks), 0


def _distinct(stacks: Ragged) -> tuple[Ragged, Array]:
    """Returns the distinct stacks in the order of their first copies, and each stack's number.

    Arrow takes each stack as a string of bytes, and hashes those many times faster than numpy.
    """
    width = stacks.items.itemsize
    buffers = [None, pa.py_buffer(stacks.bounds * width), pa.py_buffer(stacks.items)]
    coded = pa.Array.from_buffers(pa.large_binary(), len(stacks), buffers).dictionary_encode()
    _, offsets, items = coded.dictionary.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(coded.dictionary) + 1) // width
    distinct = Ragged(np.frombuffer(items, stacks.items.dtype, bounds[-1]), bounds)
    return distinct, np.asarray(coded.indices)


def _renumbered(references: Ragged, kept: Array, rows: int) -> Ragged:
    numbers = np.zeros(rows, np.int32)
    numbers[kept] = np.arange(len(kept))
    return references.with_items(look_up(numbers, references.items))
