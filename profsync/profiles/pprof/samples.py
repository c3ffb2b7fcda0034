"""Reads samples into columns, with no Python loop over them.

The samples are joined, with a separator before each and after the last, and parsed as *one*
message. Each field then holds the values of all samples back to back, and numpy takes them in one
copy. The separator adds a sentinel to every field, which shows where the samples meet.

The sentinel is drawn at random and never leaves the process, so no input can imitate it. A sample
that is cut short could still swallow the start of the next separator. That start is the seal, a
field of its own: if every seal arrives, every sample was whole.
"""

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import count
from typing import Any

import numpy as np

from profsync.profiles.pprof import limits, schema
from profsync.profiles.pprof.limits import malformed
from profsync.profiles.pprof.ragged import Array, Ragged, highest, row_blocks
from profsync.profiles.pprof.tables import read_labels

_SENTINEL = np.uint64(1 << 62 | int.from_bytes(os.urandom(8)) >> 2)
# No valid label is one byte long, and Python makes no new object for a single byte.
_SENTINEL_LABEL = b"\xff"


@cache
def _separator() -> bytes:
    marks = dict.fromkeys(("seal", "location_id", "value"), _SENTINEL) | {"label": _SENTINEL_LABEL}
    sample = schema.messages()["Samples"]
    return b"".join(sample(**{name: [mark]}).SerializeToString() for name, mark in marks.items())


class SampleReader:
    """Collects unsigned numbers, not yet checked. A sample's labels are rows of `label_tables`."""

    def __init__(self) -> None:
        self.label_tables: list[Array] = []
        self._label_rows = 0
        self._rows = 0
        self._columns: dict[str, Ragged] = {}

    def add(self, samples: Sequence[bytes]) -> None:
        self._rows += len(samples)
        limits.ENTRIES["sample"].check(self._rows)
        for rows in row_blocks(len(samples)):
            self._add_block(samples[rows])

    def pop(self, field: str) -> Ragged:
        """Hand over a column, and let go of its memory."""
        return self._columns.pop(field) if self._rows else _empty_lists(0)

    def _add_block(self, samples: Sequence[bytes]) -> None:
        rows = len(samples)
        joined = schema.parse("Samples", _separator().join([b"", *samples, b""]))
        if schema.as_array(joined.seal).tobytes() != _SENTINEL.tobytes() * (rows + 1):
            raise malformed()
        for field in schema.FIELDS["Sample"]:
            repeated, earlier = getattr(joined, field), self._columns.get(field)
            items = len(repeated) - (rows + 1)
            limits.ENTRIES[field].check(items + (len(earlier.items) if earlier else 0))
            column = self._lists(field, repeated) if items else _empty_lists(rows)
            if len(column) != rows:  # the input held a sentinel
                raise malformed()
            self._columns[field] = _extended(earlier, column) if earlier else column

    def _lists(self, field: str, repeated: Any) -> Ragged:
        if field == "label":
            return self._label_lists(repeated[:])
        lists = _split(schema.as_array(repeated), _SENTINEL)
        if field == "location_id" and highest(lists.items) < 2**32:
            lists.items = lists.items.astype(np.uint32)  # stacks are the bulk of a profile
        return lists

    def _label_lists(self, labels: list[bytes]) -> Ragged:
        """Parses each label once, for a few recur in most samples."""
        row_of = defaultdict(count(self._label_rows).__next__, {_SENTINEL_LABEL: -1})
        references = np.fromiter(map(row_of.__getitem__, labels), np.int32, len(labels))
        self.label_tables.append(read_labels(list(row_of)[1:]))
        self._label_rows += len(row_of) - 1
        return _split(references, -1)


def _empty_lists(rows: int) -> Ragged:
    return Ragged(np.zeros(0, np.uint8), np.zeros(rows + 1, np.int64))


def _split(values: Array, sentinel: np.uint64 | int) -> Ragged:
    is_sentinel = values == sentinel
    sentinels = is_sentinel.nonzero()[0]
    return Ragged(values.compress(~is_sentinel), sentinels - np.arange(len(sentinels)))


def _extended(column: Ragged, block: Ragged) -> Ragged:
    bounds = _grown(column.bounds, block.bounds[1:] + len(column.items))
    return Ragged(_grown(column.items, block.items), bounds)


def _grown(array: Array, block: Array) -> Array:
    """Appends in place. Joining all blocks at the end would take twice the memory."""
    array = array.astype(np.promote_types(array.dtype, block.dtype), copy=False)
    start = len(array)
    array.resize(start + len(block), refcheck=False)
    array[start:] = block
    return array
