"""Writes protobuf's wire format for many messages at once, as a `Ragged` of bytes with a row each.

Every number in a column is cut into as many groups of seven bits as the largest needs. That makes
a rectangle of bytes, with a line for each place in the message, and numpy is quick at rectangles.
The groups that a number does not need are zero, and are dropped as the rectangle is read out.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from profiles.pprof.ragged import Array, Ragged

VARINT, DELIMITED = 0, 2

_SHIFTS = np.arange(0, 64, 7, dtype=np.uint8)[:, None]
_MORE_FOLLOWS = np.uint8(0x80)


def tag(number: int, wire_type: int = VARINT) -> int:
    """Every field of pprof has a number below 16, and so a tag of one byte."""
    return number << 3 | wire_type


def messages(number: int, fields: Mapping[int, Array], *tails: Ragged) -> Ragged:
    """Messages as field `number` of another: the `fields`, by tag, then the bytes of the tails.

    A field that is zero has its default, and is left out.
    """
    numbers = np.array(list(fields.values()), np.uint64)
    groups, starts = _cut_columns(numbers, lead=1)
    groups[starts] = (numbers != 0).view(np.uint8) * np.array(list(fields), np.uint8)[:, None]
    return _delimited(number, groups, [], tails)


def packed_numbers(number: int, columns: Array) -> Ragged:
    """A packed field for each row of `columns`."""
    groups, starts = _cut_columns(columns.T.view(np.uint64), lead=0)
    return _delimited(number, groups, starts, [])


def ids(rows: Ragged) -> Ragged:
    """The contents of a packed field for each list of rows. An id is its row plus one."""
    groups = _cut((rows.items + 1).view(np.uint32))
    return joined_by_list(Ragged.from_lengths(_read_out(groups), _sizes(groups)), rows)


def joined_by_list(encoded: Ragged, lists: Ragged) -> Ragged:
    """Given the bytes of each item in `lists`, the bytes of each list."""
    return Ragged(encoded.items, encoded.bounds.take(lists.bounds))


def _delimited(number: int, body: Array, kept: list[int], tails: Sequence[Ragged]) -> Ragged:
    """Put a tag and a length before the body and tails."""
    body_sizes = _sizes(body, kept)
    length = _cut(sum((tail.lengths for tail in tails), body_sizes))
    head = np.empty((1 + len(length) + len(body), len(body_sizes)), np.uint8)
    head[0] = tag(number, DELIMITED)
    head[1 : 1 + len(length)] = length
    head[1 + len(length) :] = body
    heads = Ragged.from_lengths(
        _read_out(head, [1, *(1 + len(length) + place for place in kept)]),
        body_sizes + (2 if len(length) == 1 else 1 + _sizes(length, [0])),
    )
    return _interleave([heads, *tails]) if tails else heads


def _width(largest: int) -> int:
    return (largest.bit_length() + 6) // 7 or 1


def _cut(numbers: Array) -> Array:
    return _lowest_groups(numbers >> _SHIFTS[: _width(int(numbers.max(initial=0)))])


def _cut_columns(numbers: Array, lead: int) -> tuple[Array, list[int]]:
    """Cut each of `numbers`, after `lead` spare places. Also gives the place where each starts."""
    starts: list[int] = []
    sources: list[int] = []
    shifts: list[int] = []
    for source, largest in enumerate(numbers.max(axis=1).tolist()):
        width = _width(largest)
        starts.append(len(sources))
        sources += [source] * (lead + width)
        shifts += [*[0] * lead, *range(0, 7 * width, 7)]
    shifted = numbers.take(sources, axis=0)
    shifted >>= np.array(shifts, np.uint64)[:, None]
    return _lowest_groups(shifted), starts


def _lowest_groups(numbers: Array) -> Array:
    groups = numbers.astype(np.uint8)
    groups |= (numbers > 0x7F).view(np.uint8) * _MORE_FOLLOWS
    return groups


def _sizes(rectangle: Array, kept: Sequence[int] = ()) -> Array:
    """How many bytes `_read_out` gives for each message."""
    needed = rectangle != 0
    for place in kept:
        needed[place] = True
    sizes: Array = np.add.reduce(needed.view(np.uint8), axis=0, dtype=np.uint16)
    return sizes


def _read_out(rectangle: Array, kept: Sequence[int] = ()) -> Array:
    """The bytes, message by message. At the `kept` places a zero is a number, not padding."""
    padded = rectangle.T.ravel()
    needed = padded != 0
    for place in kept:
        needed[place :: len(rectangle)] = True
    return padded.compress(needed)


def _interleave(parts: Sequence[Ragged]) -> Ragged:
    """Mark each byte with the part that it comes from, then pour each part into its places."""
    lengths = np.empty((len(parts[0]), len(parts)), np.int64)
    sources = np.empty(lengths.shape, np.uint8)
    for source, part in enumerate(parts):
        lengths[:, source] = part.lengths
        sources[:, source] = source
    source_of_byte = sources.repeat(lengths.ravel())
    joined = np.empty_like(source_of_byte)
    for source, part in enumerate(parts):
        joined[source_of_byte == source] = part.items
    return Ragged(joined, sum((part.bounds for part in parts[1:]), parts[0].bounds))
