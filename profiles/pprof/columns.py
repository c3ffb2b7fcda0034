"""Turns many small messages into columns, with no Python loop over them.

The messages are joined, with a separator before each and after the last, and parsed as *one*
message in which every field is repeated. Each field then holds the values of all rows back to
back, and numpy takes them in one copy. The separator adds a sentinel to every field, which shows
where the rows meet. In a field that holds one number a row, it adds a zero after the sentinel, so
that the value before the next sentinel is the row's own or, if it has none, the default.

The sentinel is drawn at random and never leaves the process, so no input can imitate it. A message
that is cut short could still swallow the start of the next separator. That start is the seal, a
field of its own: if every seal arrives, every message was whole.
"""

import secrets
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np

from profiles.pprof import limits, schema
from profiles.pprof.ragged import Array, Ragged, row_blocks
from profiles.pprof.refusals import malformed
from profiles.pprof.schema import Shape

_SENTINEL = 1 << 62 | secrets.randbits(62)
_SENTINEL_BYTES = np.uint64(_SENTINEL).tobytes()
_SENTINELS = {
    Shape.NUMBER: [_SENTINEL, 0],
    Shape.NUMBERS: [_SENTINEL],
    Shape.ENTRIES: [_SENTINEL_BYTES],
}


def _separator(table: str) -> bytes:
    message = schema.MESSAGES[table]
    sentinels = {field: _SENTINELS[shape] for field, shape in schema.TABLES[table].items()}
    return bytes(
        message(seal=[_SENTINEL]).SerializeToString() + message(**sentinels).SerializeToString()
    )


_SEPARATORS = {table: _separator(table) for table in schema.TABLES}
_NO_NUMBERS = np.zeros(0, np.uint64)
_NO_LISTS = Ragged(_NO_NUMBERS.astype(np.int32), np.zeros(1, np.int64))


class ColumnReader:
    """Collects the fields of one table as unsigned numbers, not yet checked.

    Messages within the messages (a sample's labels, a location's lines) go to the `nested` reader,
    and their field holds row numbers in that.
    """

    def __init__(self, table: str) -> None:
        self._table = table
        self._rows = 0
        self._counts: Counter[str] = Counter()
        self._columns: dict[str, Any] = {}
        self.nested = {
            field: ColumnReader(field)
            for field, shape in schema.TABLES[table].items()
            if shape is Shape.ENTRIES
        }

    def add(self, messages: Sequence[bytes]) -> None:
        self._rows += len(messages)
        limits.ENTRIES[self._table].check(self._rows)
        for rows in row_blocks(len(messages)):
            self._add_block(messages[rows])

    def pop_numbers(self, field: str) -> Array:
        """Hand over a column, and let go of its memory."""
        column: Array = self._columns.pop(field, _NO_NUMBERS)
        return column

    def pop_lists(self, field: str) -> Ragged:
        column: Ragged = self._columns.pop(field, _NO_LISTS)
        return column

    def _add_block(self, messages: Sequence[bytes]) -> None:
        rows = len(messages)
        joined = schema.parse(self._table, _SEPARATORS[self._table].join([b"", *messages, b""]))
        seals = _as_array(joined.seal)
        if seals.tobytes() != _SENTINEL_BYTES * (rows + 1):
            raise malformed()

        for field, shape in schema.TABLES[self._table].items():
            column = self._read_column(field, shape, getattr(joined, field), rows)
            if len(column) != rows:  # a value equal to the sentinel, against all odds
                raise malformed()
            earlier = self._columns.get(field)
            self._columns[field] = column if earlier is None else _extended(earlier, column)

    def _read_column(self, field: str, shape: Shape, repeated: Any, rows: int) -> Array | Ragged:
        if shape is Shape.NUMBER:
            return _last_in_each_row(repeated, rows)
        items = len(repeated) - (rows + 1)
        self._counts[field] += items
        limits.ENTRIES[field].check(self._counts[field])
        if shape is Shape.ENTRIES:
            if not items:
                return Ragged(np.zeros(0, np.int32), np.zeros(rows + 1, np.int64))
            return self.nested[field]._add_distinct(repeated[:])
        lists = _split_into_rows(_as_array(repeated), _SENTINEL)
        return lists.with_items(_narrowed(lists.items)) if field == "location_id" else lists

    def _add_distinct(self, messages: list[bytes]) -> Ragged:
        """Parse each message once, for a few labels recur in most samples; give back their rows."""
        row_of = defaultdict(count(self._rows).__next__, {_SENTINEL_BYTES: -1})
        references = np.fromiter(map(row_of.__getitem__, messages), np.int32, len(messages))
        self.add(list(row_of)[1:])
        return _split_into_rows(references, -1)


def _as_array(repeated: Any) -> Array:
    array: Array = repeated.__array__()  # np.asarray gets here too, after costly detours
    return array


def _last_in_each_row(repeated: Any, rows: int) -> Array:
    if len(repeated) == 2 * (rows + 1):  # separators alone
        return np.zeros(rows, np.uint64)
    values = _as_array(repeated)
    last: Array = values.take((values[1:] == _SENTINEL).nonzero()[0])
    return last


def _split_into_rows(values: Array, sentinel: int) -> Ragged:
    is_sentinel = values == sentinel
    sentinels = is_sentinel.nonzero()[0]
    return Ragged(values[~is_sentinel], sentinels - np.arange(len(sentinels)))


def _extended(column: Any, block: Any) -> Any:
    """Grow a column in place.

    Joining all blocks at the end would take twice the memory, and the heap would keep it.
    """
    if isinstance(column, Ragged):
        bounds = _extended(column.bounds, block.bounds[1:] + len(column.items))
        return Ragged(_extended(column.items, block.items), bounds)
    column = column.astype(np.promote_types(column.dtype, block.dtype), copy=False)
    start = len(column)
    column.resize(start + len(block), refcheck=False)
    column[start:] = block
    return column


def _narrowed(ids: Array) -> Array:
    """Stacks are the bulk of a profile, and their ids seldom need 64 bits."""
    return ids.astype(np.min_scalar_type(ids.max(initial=0)))
