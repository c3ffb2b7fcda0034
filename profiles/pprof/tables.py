"""Reads mappings, locations, lines, functions and labels, with no Python loop over them.

These messages hold nothing but numbers. Protobuf checks them and writes them out again, in order
and without unknown fields. What it writes is one run of varints, in pairs: a tag and a number, or
a tag and the length of the message that begins there. Read back as a packed list, the pairs reach
numpy in one copy, and each number is dropped into the cell of its field and its message.
"""

from typing import NamedTuple

import numpy as np

from profiles.pprof import schema
from profiles.pprof.ragged import Array
from profiles.pprof.wire import DELIMITED, MORE_FOLLOWS, tag

_MOST_FIELDS = len(schema.FIELDS["Mapping"])
_TABLE_TAGS = np.array([tag(schema.number_of(of), DELIMITED) for of in ("location", "function")])
_FOLDED = schema.number_of("is_folded", "Location")

# Fields are numbered from 1, which leaves place 0 for the message's length.
_TAGS = np.arange(tag(_MOST_FIELDS) + 1)
_PLACE_OF_TAG = np.where(_TAGS & DELIMITED, 0, _TAGS >> 3)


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
    tags: Array
    pairs: Array  # at which each begins
    data: bytes


def read_tables(piece: bytes | memoryview) -> Tables:
    messages = _read("Tables", piece)
    first, end = messages.tags.searchsorted(_TABLE_TAGS).tolist()
    mixed = messages.cells[:, first:end]
    is_line = _is_nested(messages)[first:end]
    locations = np.flatnonzero(~is_line)
    last_rows = np.concatenate((locations, [end - first]))[1:] - 1
    return Tables(
        mappings=messages.cells[1:, :first].copy(),
        locations=mixed[1:4].take(locations, axis=1),
        line_counts=last_rows - locations,
        # This field follows the lines, so it fell to the last of them.
        is_folded=mixed[_FOLDED].take(last_rows).astype(bool),
        lines=mixed[1:4].compress(is_line, axis=1),
        functions=messages.cells[1 : 1 + len(schema.FIELDS["Function"]), end:].copy(),
    )


def read_labels(labels: list[bytes]) -> Array:
    sample = schema.MESSAGES["Samples"](label=labels).SerializeToString()
    return _read("Labels", sample).cells[1 : 1 + len(schema.FIELDS["Label"])].copy()


def _read(name: str, data: bytes | memoryview) -> _Messages:
    message = schema.parse(name, data)
    message.DiscardUnknownFields()
    tidy = message.SerializeToString()
    packed = schema.MESSAGES["Bytes"](content=tidy).SerializeToString()
    varints = schema.parse("Varints", packed).content.__array__()
    tags = varints.view(np.int64)[::2]

    places = _PLACE_OF_TAG.take(tags)
    begins = places == 0
    pairs = begins.nonzero()[0]
    cells = np.zeros((1 + _MOST_FIELDS, len(pairs)), np.uint64)
    places *= len(pairs)
    places += begins.cumsum()
    places -= 1
    cells.ravel()[places] = varints[1::2]
    return _Messages(cells, tags.take(pairs), pairs, tidy)


def _is_nested(messages: _Messages) -> Array:
    """A line has the same tag as a location. But it ends no later than a message before it."""
    varint_ends = (np.frombuffer(messages.data, np.uint8) < MORE_FOLLOWS).nonzero()[0]
    ends = varint_ends[1::2][messages.pairs] + messages.cells[0].view(np.int64)
    nested = np.zeros(len(ends), bool)
    np.less_equal(ends[1:], np.maximum.accumulate(ends)[:-1], out=nested[1:])
    return nested
