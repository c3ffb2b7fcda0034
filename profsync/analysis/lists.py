"""Array operations that the analyses share. `flags` always has one flag for each item."""

import numpy as np
from numpy.typing import DTypeLike

from profsync.profiles.pprof.ragged import Array, Ragged, highest

WINDOW = np.dtype("V32")  # Several items, which numpy moves as quickly as one.


def windows(items: Array, kind: DTypeLike) -> Array:
    """Returns the window that ends before each item, with zeros for what lies past either end."""
    margin = np.zeros(WINDOW.itemsize // np.dtype(kind).itemsize, kind)
    padded = np.concatenate([margin, items, margin], dtype=kind, casting="unsafe")
    return np.ndarray(len(items) + len(margin) + 1, WINDOW, padded, strides=padded.itemsize)


def count(lists: Ragged, flags: Array) -> Array:
    """Returns the number of flagged items in each row."""
    return np.diff(_flagged_before(lists, flags))


def only(lists: Ragged, flags: Array) -> Ragged:
    """Returns the same rows with only their flagged items."""
    return Ragged(lists.items[flags], _flagged_before(lists, flags))


def first(lists: Ragged, flags: Array) -> Array:
    """Returns the place in `items` of each row's first flagged item, or else the row's end."""
    places = np.append(np.flatnonzero(flags), len(flags))
    found: Array = np.minimum(places[places.searchsorted(lists.bounds[:-1])], lists.bounds[1:])
    return found


def last(lists: Ragged, flags: Array) -> Array:
    """Returns the place of each row's last flagged item, or else the one before the row's start."""
    places = np.append(-1, np.flatnonzero(flags))
    before_end = places[places.searchsorted(lists.bounds[1:]) - 1]
    found: Array = np.maximum(before_end, lists.bounds[:-1] - 1)
    return found


def narrowed(numbers: Array) -> Array:
    """Returns them in 16 bits if they fit, since a month has tens of millions of frames."""
    return numbers.astype(np.int16 if highest(numbers) < 2**15 else np.int32, copy=False)


def starts_a_run(ascending: Array) -> Array:
    """Flags each number that differs from the one before it."""
    flags = np.ones(len(ascending), bool)
    flags[1:] = ascending[1:] != ascending[:-1]
    return flags


def numbered(keys: Array) -> tuple[Array, Array]:
    """Returns the distinct keys and each key's place among them, faster than `np.unique`.

    No key may be negative. Each carries its place in its low bits, since a sort beats an argsort.
    """
    bits = len(keys).bit_length()
    if highest(keys).bit_length() + bits > 63:
        return np.unique(keys, return_inverse=True)
    carrying = keys << bits | np.arange(len(keys))
    carrying.sort()
    ascending, places = carrying >> bits, np.empty(len(keys), np.int64)
    is_first = starts_a_run(ascending)
    places[carrying & (1 << bits) - 1] = is_first.cumsum() - 1
    return ascending[is_first], places


def added_up(keys: Array, values: Array) -> tuple[Array, Array]:
    """Returns the distinct keys in order, and for each the sum of its rows of `values`."""
    distinct, places = numbered(keys)
    sums = np.zeros((values.shape[1], len(distinct)), np.int64)
    for column, its in zip(sums, values.T, strict=True):
        np.add.at(column, places, its)
    return distinct, sums.T


def once_in_each_row(lists: Ragged, spare: int) -> Array:
    """Returns the items sorted within each row, with `spare` in the place of a row's repeats.

    A recursive function is on a stack many times, and this lets a sample count for it once.
    """
    bits = highest(lists.items).bit_length()
    kind = np.int32 if len(lists) << bits < 2**31 else np.int64  # which sorts half as fast
    pairs: Array = (np.arange(len(lists)) << bits).astype(kind).repeat(lists.lengths)
    pairs |= lists.items
    pairs.sort()
    items = (pairs & (1 << bits) - 1).astype(np.intp)
    items[np.flatnonzero(pairs[1:] == pairs[:-1]) + 1] = spare
    return items


def _flagged_before(lists: Ragged, flags: Array) -> Array:
    """Counts the flags before each bound, in 32 bits where they fit, to save memory."""
    totals = np.zeros(len(flags) + 1, np.int32 if len(flags) < 2**31 else np.int64)
    totals[1:] = flags
    return np.add.accumulate(totals, out=totals, dtype=totals.dtype)[lists.bounds].astype(np.int64)
