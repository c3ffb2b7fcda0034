"""Writes protobuf's wire format for many messages at once.

Each function returns a `Ragged` of bytes, with one row for each message or part of one.
"""

from collections.abc import Mapping

import numpy as np

from profiles.pprof.ragged import Array, Ragged

_DELIMITED = 2


def varints(numbers: Array, *, omit_zeros: bool = False) -> Ragged:
    """Row `i` holds the unsigned `numbers[:, i]`, one after another.

    Every number is cut into as many groups of seven bits as the largest of its kind needs. That
    makes a rectangle, which numpy is quick at, and the unneeded groups are dropped at the end.
    """
    sources: list[int] = []
    shifts: list[int] = []
    for source, largest in enumerate(numbers.max(axis=1, initial=0).tolist()):
        for shift in range(0, (largest or not omit_zeros).bit_length(), 7):
            sources.append(source)
            shifts.append(shift)
    rest = numbers.take(sources, axis=0)
    rest >>= np.array(shifts, numbers.dtype)[:, None]
    groups = rest.astype(np.uint8)
    groups |= (rest > 0x7F).view(np.uint8) * np.uint8(0x80)  # more follows
    needed = groups != 0
    if not omit_zeros:
        needed[[place for place, shift in enumerate(shifts) if not shift]] = True
    return Ragged.from_lengths(groups.T.compress(needed.T.ravel()), needed.sum(0, np.int16))


def number_fields(columns: Mapping[int, Array]) -> Ragged:
    """Fields by their number, which is below 16. Zeros are the default, and are left out."""
    numbers = np.empty((2 * len(columns), len(next(iter(columns.values())))), np.uint64)
    tags, values = numbers[0::2], numbers[1::2]
    for row, column in zip(values, columns.values(), strict=True):
        row[:] = column
    np.multiply(values != 0, np.array([[number << 3] for number in columns], np.uint64), out=tags)
    return varints(numbers, omit_zeros=True)


def delimited_field(number: int, *parts: Ragged) -> Ragged:
    """A message or packed list made of the parts, after its tag and length."""
    lengths = np.empty((len(parts) + 1, len(parts[0])), np.int64)
    for row, part in zip(lengths[1:], parts, strict=True):
        np.subtract(part.bounds[1:], part.bounds[:-1], out=row)
    tag_and_length = np.empty((2, len(parts[0])), np.uint32)
    tag_and_length[0] = number << 3 | _DELIMITED
    tag_and_length[1] = lengths[1:].sum(axis=0)
    head = varints(tag_and_length)
    lengths[0] = head.lengths

    # Mark each byte with the part that it comes from, and pour each part into its places.
    sources = np.empty(lengths.T.shape, np.uint8)
    sources[:] = np.arange(len(lengths))
    source_of_byte = sources.repeat(lengths.T.ravel())
    joined = np.empty_like(source_of_byte)
    bounds = 0
    for source, part in enumerate([head, *parts]):
        joined[source_of_byte == source] = part.items
        bounds = bounds + part.bounds
    return Ragged(joined, bounds)


def grouped(encoded: Ragged, lists: Ragged) -> Ragged:
    """Given a row for each item of `lists`, join those of each list."""
    return Ragged(encoded.items, encoded.bounds[lists.bounds])
