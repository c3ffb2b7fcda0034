"""Cuts a large profile into pieces that protobuf can parse within a known amount of memory.

Protobuf takes no limits, and cannot count entries without storing them. But a message cut between
two fields is two messages, and the limits can be checked after each. Nearly every profile is a
single piece, and is not looked at here.
"""

from collections.abc import Iterator

from profiles.pprof import limits, schema
from profiles.pprof.refusals import malformed
from profiles.pprof.wire import DELIMITED, VARINT

PIECE_BYTES = limits.ENTRY.most

_FIXED_SIZES = {1: 8, 5: 4}
# Other long fields, strings and unknown ones, take no more room when parsed than they do as sent.
_EXPANDING_FIELDS = {schema.number_of(name) for name in schema.PROFILE if name != "string_table"}


def split(data: bytes) -> Iterator[memoryview]:
    view = memoryview(data)
    start = fields = 0
    while len(data) - start > PIECE_BYTES:
        try:
            end, skipped = _skip_fields(data, start, start + PIECE_BYTES)
        except (IndexError, KeyError):
            raise malformed() from None
        fields += skipped
        limits.FIELDS.check(fields)
        yield view[start:end]
        start = end
    yield view[start:]


def _skip_fields(data: bytes, at: int, goal: int) -> tuple[int, int]:
    """The first boundary between fields at or after `goal`, and the count of fields before it."""
    count = 0
    while at < goal:
        count += 1
        tag, size = data[at], data[at + 1]
        if tag | size < 0x80 and tag & 7 == DELIMITED:  # the usual entry, without the calls
            at += 2 + size
            continue
        tag, at = _read_varint(data, at)
        if tag & 7 == VARINT:
            _, at = _read_varint(data, at)
        elif tag & 7 == DELIMITED:
            size, at = _read_varint(data, at)
            at += size
            if at > len(data):
                raise malformed()
            if tag >> 3 in _EXPANDING_FIELDS:
                limits.ENTRY.check(size)
        else:
            at += _FIXED_SIZES[tag & 7]
    return at, count


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while (byte := data[at]) >= 0x80:
        value |= (byte & 0x7F) << shift
        shift += 7
        at += 1
        if shift > 63:
            raise malformed()
    return value | byte << shift, at + 1
