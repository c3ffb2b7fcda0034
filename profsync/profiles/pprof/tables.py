"""Reads mappings, locations, lines, functions and labels, with no Python loop over them.

These messages hold nothing but numbers. Laid end to end they are one run of varints, in pairs: a
tag and a number, or a tag and the length of the message that begins there. Protobuf reads the run
as a packed list, numpy takes it in one copy, and each number is dropped into the cell of its field
and its message.

An unknown field or a damaged message breaks the pattern. Protobuf then reads the messages properly,
and either refuses them or writes them out again with their known fields alone.
"""

from typing import Any, NamedTuple

import numpy as np

from profsync.profiles.pprof import schema
from profsync.profiles.pprof.ragged import Array
from profsync.profiles.pprof.wire import DELIMITED, MORE_FOLLOWS, tag

_MOST_FIELDS = len(schema.FIELDS["Mapping"])
_MAPPING, _LOCATION, _FUNCTION = (
    tag(schema.number_of(name), DELIMITED) for name in ("mapping", "location", "function")
)
_LINE = tag(schema.number_of("line", "Location"), DELIMITED)
_LABEL = tag(schema.number_of("label", "Sample"), DELIMITED)

# Fields are numbered from 1, which leaves place 0 for the message's length.
_STRANGE = -1
_PLACE_OF_TAG = np.full(0x80, _STRANGE)
_PLACE_OF_TAG[[_MAPPING, _LOCATION, _FUNCTION, _LINE, _LABEL]] = 0
_PLACE_OF_TAG[[tag(field + 1) for field in range(_MOST_FIELDS)]] = np.arange(_MOST_FIELDS) + 1


class Tables(NamedTuple):
    """Unsigned numbers, not yet checked. Each table unpacks into its fields, in their order."""

    mappings: Array
    locations: Array  # id, mapping and address
    line_counts: Array
    is_folded: Array
    lines: Array
    functions: Array


class _Messages(NamedTuple):
    cells: Array  # by field, then by message
    outer: Array  # the messages that lie within no other
    outer_tags: Array
    lines: Array  # the others


def read_tables(piece: bytes | memoryview) -> Tables:
    return tables_of(schema.parse("Entries", piece))


def tables_of(entries: Any) -> Tables:
    data = _known_fields(entries)
    cells, outer, outer_tags, lines = _read(data) or _read_tidied("Tables", data)
    # Protobuf has written the tables in the order of their tags, however they were mixed.
    first, end = outer_tags.searchsorted((_LOCATION, _FUNCTION)).tolist()
    bounds = np.concatenate((outer[first:], [cells.shape[1]]))[: end - first + 1]
    locations = bounds[:-1]
    return Tables(
        mappings=cells[1:, :first].copy(),
        locations=cells[1:4].take(locations, axis=1),
        line_counts=bounds[1:] - locations - 1,
        is_folded=cells[5].take(locations).astype(bool),
        lines=cells[1:4].take(lines, axis=1),
        functions=cells[1:6, bounds[-1] :].copy(),
    )


def read_labels(labels: list[bytes]) -> Array:
    data = schema.messages()["Samples"](label=labels).SerializeToString()
    return (_read(data) or _read_tidied("Labels", data)).cells[1:5].copy()


def _known_fields(message: Any) -> bytes:
    message.DiscardUnknownFields()
    return bytes(message.SerializeToString())


def _read_tidied(name: str, data: bytes) -> _Messages:
    messages = _read(_known_fields(schema.parse(name, data)))
    assert messages, "what protobuf writes keeps to the pattern"
    return messages


def _read(data: bytes) -> _Messages | None:
    """Reads the messages as pairs of varints. Returns None if they break that pattern."""
    varints = schema.varints(data)
    if varints is None or len(varints) % 2:
        return None
    # These views are indexed, since `take` would first copy them whole.
    tags, numbers = varints.view(np.int64)[::2], varints[1::2]
    places = _PLACE_OF_TAG.take(tags, mode="clip")
    if np.count_nonzero(places == _STRANGE):
        return None
    begins = (places == 0).nonzero()[0]
    if (ends := _ends(data, begins, numbers[begins])) is None:
        return None

    # A line has the same tag as a location, but begins before an earlier message has ended.
    is_line = np.zeros(len(begins), bool)
    np.less(begins[1:], np.maximum.accumulate(ends)[:-1], out=is_line[1:])
    outer, lines = (~is_line).nonzero()[0], is_line.nonzero()[0]
    message_tags = tags[begins]

    # A pair belongs to the message that began last, unless that is a line which has ended.
    steps = np.zeros(len(places) + 1, np.int64)
    steps[begins[1:]] = 1
    if len(lines):
        parents = outer.take(lines - np.arange(1, len(lines) + 1))
        line_ends = ends.take(lines)
        next_begins = np.concatenate((begins[1:], [len(places)])).take(lines)
        is_wrong = (line_ends > next_begins) | (line_ends > ends.take(parents))
        is_wrong |= (message_tags.take(lines) != _LINE) | (message_tags.take(parents) != _LOCATION)
        if np.count_nonzero(is_wrong):
            return None
        steps[line_ends] -= lines - parents
        steps[next_begins] += lines - parents

    cells = np.zeros((1 + _MOST_FIELDS, len(begins)), np.uint64)
    places *= len(begins)
    places += np.add.accumulate(steps, out=steps)[:-1]
    cells.ravel()[places] = numbers
    return _Messages(cells, outer, message_tags.take(outer), lines)


def _ends(data: bytes, begins: Array, lengths: Array) -> Array | None:
    """Returns the pair at which each message ends, or None if a length ends within a pair."""
    last_bytes = (np.frombuffer(data, np.uint8) < MORE_FOLLOWS).nonzero()[0][1::2]
    pairs_up_to = np.zeros(len(data) + 1, np.int32)
    pairs_up_to[last_bytes] = np.arange(1, len(last_bytes) + 1, dtype=np.int32)
    reached = last_bytes[begins] + np.minimum(lengths, len(data)).view(np.int64)
    ends: Array = pairs_up_to.take(reached, mode="clip")
    return ends if np.count_nonzero(ends) == len(ends) else None
