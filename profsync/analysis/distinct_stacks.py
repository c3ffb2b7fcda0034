"""Numbers the distinct stacks of many batches, and keeps each of them once."""

import os

import numpy as np

from profsync.analysis.lists import WINDOW, windows
from profsync.profiles.pprof.ragged import Array, Ragged, highest

_NARROW = 2**15 - 1
_PADDING = -1
_QUARTERS = WINDOW.itemsize // 4  # of 32 bits, in a window
_FREE = -1


class DistinctStacks:
    """Stacks are numbered in the order that they first come. Each is hashed only as it comes.

    A hash only names a suspect, which is then compared in full. The hash function is drawn at
    random, so no input can aim at a collision, and after one by chance the next draw will do.
    Stacks are padded to whole windows, so that each step takes several frames at once.
    """

    _numbers: "_Numbers"

    def __init__(self) -> None:
        # Names take 16 bits while they fit, since a month has tens of millions of frames.
        self._type: np.dtype[np.signedinteger] = np.dtype(np.int16)
        self._clear()

    def __len__(self) -> int:
        return len(self._bounds) // 8 - 1

    @property
    def stacks(self) -> Ragged:
        padded = self._padded
        items, width = padded.items.view(self._type), WINDOW.itemsize // self._type.itemsize
        last = padded.items.take(padded.bounds[1:] - 1).view(self._type).reshape(-1, width)
        padding = np.einsum("sf->s", last == _PADDING, dtype=np.int8)
        return Ragged.from_lengths(items[items != _PADDING], width * padded.lengths - padding)

    def numbers_of(self, stacks: Ragged) -> Array:
        """Adds those that are new. None may be empty."""
        if self._type == np.int16 and highest(stacks.items) > _NARROW:
            known, self._type = self.stacks, np.dtype(np.int32)
            self._clear()
            self.numbers_of(known)
        padded = self._as_windows(stacks)
        while (numbers := self._add(padded)) is None:
            self._draw_hash_function()
        return numbers

    def _clear(self) -> None:
        self._items, self._bounds = bytearray(), bytearray(8)  # These grow without a copy.
        self._draw_hash_function()

    @property
    def _padded(self) -> Ragged:
        """A view, which has to be dropped before more stacks are added."""
        return Ragged(np.frombuffer(self._items, WINDOW), np.frombuffer(self._bounds, np.int64))

    def _as_windows(self, stacks: Ragged) -> Ragged:
        width, lengths = WINDOW.itemsize // self._type.itemsize, stacks.lengths
        padded = Ragged.from_lengths(stacks.items, (lengths + width - 1) // width)
        starts = (stacks.bounds[:-1] - width * padded.bounds[:-1]).repeat(padded.lengths)
        starts += np.arange(0, width * len(starts), width)
        items = windows(stacks.items, self._type)[starts + width]
        # A stack's last window goes on into the next stack.
        masks = np.triu(np.full((width, width), _PADDING, self._type), 1).view(WINDOW).ravel()
        lasts = padded.bounds[1:] - 1
        ends = items.take(lasts).view(np.uint64) | masks.take((lengths - 1) % width).view(np.uint64)
        items.put(lasts, ends.view(WINDOW))
        return padded.with_items(items)

    def _add(self, stacks: Ragged) -> Array | None:
        """Returns None if two stacks that differ have one hash."""
        numbers, new = self._numbers.of(self._hash(stacks))
        sizes, added = (len(self._items), len(self._bounds)), stacks[new]
        self._bounds += (added.bounds[1:] + sizes[0] // WINDOW.itemsize).data
        self._items += added.items.view(np.uint8).data
        if not _are_equal(stacks, self._padded[numbers]):
            del self._items[sizes[0] :], self._bounds[sizes[1] :]
            return None
        return numbers

    def _draw_hash_function(self) -> None:
        while True:
            # One for each quarter of a window, and then one for each window's place in its stack
            self._weights, self._numbers = _random_weights(_QUARTERS), _Numbers()
            if len(self._numbers.of(self._hash(self._padded))[1]) == len(self):
                return

    def _hash(self, stacks: Ragged) -> Array:
        if (more := _QUARTERS + highest(stacks.lengths) - len(self._weights)) > 0:
            self._weights = np.append(self._weights, _random_weights(more))
        by_quarter, by_place = self._weights[:_QUARTERS], self._weights[_QUARTERS:] | np.uint64(1)
        hashes = np.empty(len(stacks), np.uint64)
        for rows, block in stacks.blocks():
            terms = block.items.view(np.uint32).reshape(-1, _QUARTERS) @ by_quarter
            # Without the added one, frames with the name 0 would count for nothing.
            terms = ((terms ^ terms >> np.uint64(32)) + np.uint64(1)) * by_place[block.positions()]
            hashes[rows] = np.add.reduceat(terms, block.bounds[:-1])
        return hashes


class _Numbers:
    """A hash table that numbers hashes. Each lies in the first free slot from its top bits."""

    def __init__(self) -> None:
        self._hashes = np.zeros(1, np.uint64)  # by number, and then room for more
        self._slots = np.full(2, _FREE, np.int32)
        self._count = 0

    def of(self, hashes: Array) -> tuple[Array, Array]:
        """Returns the number of each, and the place of the first copy of each new one."""
        known, most = self._count, self._count + len(hashes)
        if 2 * most > len(self._slots):
            self._slots = np.full(4 << most.bit_length() - 1, _FREE, np.int32)
            self._hashes = np.pad(self._hashes[:known], (0, len(self._slots) // 2 - known))
            self._slots_of(np.arange(known, dtype=np.int32))
        # Each is tried under a number of its own. Of equal ones, the lowest gets the slot.
        self._hashes[known:most], tried = hashes, np.arange(known, most, dtype=np.int32)
        slots = self._slots_of(tried)
        new = np.flatnonzero(self._slots.take(slots) == tried)
        self._count += len(new)
        self._hashes[known : self._count] = hashes[new]
        self._slots[slots[new]] = tried[: len(new)]
        return self._slots.take(slots).astype(np.intp), new

    def _slots_of(self, numbers: Array) -> Array:
        """Finds the slot with each one's hash, or else puts it in a free one."""
        size, hashes = len(self._slots), self._hashes.take(numbers)
        slots = (hashes >> np.uint64(65 - size.bit_length())).astype(np.intp)
        left, at = np.arange(len(numbers)), slots
        while len(left):
            free = np.flatnonzero(self._slots.take(at) == _FREE)[::-1]
            self._slots.put(at[free], numbers[left[free]])
            left = left.compress(self._hashes.take(self._slots.take(at)) != hashes.take(left))
            slots[left] = at = slots.take(left) + 1 & size - 1
        return slots


def _random_weights(count: int) -> Array:
    return np.frombuffer(os.urandom(8 * count), np.uint64)


def _are_equal(left: Ragged, right: Ragged) -> bool:
    one, other = (each.items.view(np.uint64) for each in (left, right))
    return np.array_equal(left.bounds, right.bounds) and np.array_equal(one, other)
