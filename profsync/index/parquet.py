"""Several tables side by side in one Parquet file. The shorter ones end in nulls."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from profsync.bucket.catalog.columns import whole
from profsync.profiles.pprof.ragged import Array, Ragged

SEPARATOR = b"\xff"  # which no UTF-8 text has

_ZSTD_LEVEL = 3
_STACKS_AT_ONCE, _MEMBERS_AT_ONCE = 8_192, 256


def encode_columns(columns: Mapping[str, pa.Array]) -> bytes:
    rows = max(map(len, columns.values()))
    padded = {
        name: pa.chunked_array([column, pa.nulls(rows - len(column), column.type)])
        for name, column in columns.items()
    }
    sink = pa.BufferOutputStream()
    pq.write_table(
        pa.table(padded),
        sink,
        row_group_size=max(rows, 1),
        compression="zstd",
        compression_level=_ZSTD_LEVEL,
        write_statistics=False,
        store_schema=False,
        # Values repeat; numbers of stacks ascend; and zstd finds the runs that stacks share.
        use_dictionary=[f"{name}.list.element" for name in columns if "values_" in name]
        + [name for name in columns if name.startswith("sums_")],
        column_encoding={
            f"{name}.list.element": "DELTA_BINARY_PACKED"
            for name in columns
            if name.endswith("entries")
        }
        | dict.fromkeys(columns.keys() & {"start_nanos"}, "DELTA_BINARY_PACKED"),
    )
    return bytes(sink.getvalue())


def as_lists(lists: Ragged) -> pa.Array:
    kind = pa.list_(pa.field("element", pa.from_numpy_dtype(lists.items.dtype), nullable=False))
    return pa.ListArray.from_arrays(lists.bounds.astype(np.int32), lists.items, type=kind)


class ColumnFile:
    """Parses a column when it is asked for."""

    def __init__(self, data: bytes) -> None:
        self._file = pq.ParquetFile(pa.BufferReader(data))
        self.names: list[str] = self._file.schema_arrow.names

    def texts(self, name: str) -> list[str]:
        texts: list[str] = self._column(name).to_numpy(zero_copy_only=False).tolist()
        return texts

    def joined(self, names: Sequence[str]) -> list[bytes]:
        """Returns each row's fields as text, with `SEPARATOR` between them."""
        fields = [self._column(name).cast(pa.string()).view(pa.binary()) for name in names]
        rows = pc.binary_join_element_wise(*fields, SEPARATOR)
        joined: list[bytes] = rows.to_numpy(zero_copy_only=False).tolist()
        return joined

    def numbers(self, name: str) -> Array:
        return np.asarray(self._column(name))

    def lists(self, name: str) -> Ragged:
        """Reads a few rows at a time. For all at once, Arrow takes several times their memory."""
        most = self._file.metadata.row_group(0).column(self._leaves[name]).num_values
        rows = _STACKS_AT_ONCE if name.endswith("stack") else _MEMBERS_AT_ONCE
        items, bounds, end = np.empty(0, np.int32), [np.zeros(1, np.int64)], 0
        for batch in self._file.iter_batches(rows, columns=[name], use_threads=False):
            lists = batch.column(0)
            found, ends = np.asarray(lists.values), np.asarray(lists.offsets)[1:]
            items = items if end else np.empty(most, found.dtype)
            items[end : end + len(found)] = found
            bounds.append(end + ends[: len(lists) - lists.null_count])
            end += len(found)
            if lists.null_count:
                break
        return Ragged(items[:end], np.concatenate(bounds))

    def table(self, schema: pa.Schema, rows: int) -> pa.Table:
        """Reads the first rows of columns that may have nulls of their own."""
        first = next(self._file.iter_batches(rows, columns=schema.names, use_threads=False))
        return pa.Table.from_batches([first]).select(schema.names).cast(schema)

    @cached_property
    def _leaves(self) -> dict[str, int]:
        return {each.path.partition(".")[0]: n for n, each in enumerate(self._file.schema)}

    def _column(self, name: str) -> pa.Array:
        column = whole(self._file.read([name], use_threads=False)[name])
        return column[: len(column) - column.null_count]
