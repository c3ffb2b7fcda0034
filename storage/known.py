"""Answers "do we have this one?" from the catalog, reading only the days asked about."""

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from profiles.ids import listing_id_of
from profiles.times import day_of
from storage.catalog import UNDATED, Catalog, CatalogFile, listing_again
from storage.rows import Status
from storage.runs import Wanted
from storage.tables import current_rows

_CACHE_BYTES = 128 * 2**20


class KnownRow(NamedTuple):
    id: str
    status: Status
    copies: int
    empty_runs: int
    run: str
    release: str
    stamp: int


class _FileIndex:
    """A file's rows in the order of their listing ids' hashes, for binary search.

    Hashes only find candidates; callers compare the ids themselves.
    """

    def __init__(self, table: pa.Table) -> None:
        hashes = _hashes([listing_id_of(each) for each in table["id"].to_pylist()])
        order = np.argsort(hashes)
        self._hashes = hashes[order]
        self.table = table.take(order).combine_chunks()
        self.size = self.table.nbytes + hashes.nbytes

    def candidates(self, hashes: np.ndarray) -> list[int]:
        starts = self._hashes.searchsorted(hashes, "left")
        ends = self._hashes.searchsorted(hashes, "right")
        found = starts < ends
        spans = zip(starts[found].tolist(), ends[found].tolist(), strict=True)
        return [index for start, end in spans for index in range(start, end)]


class KnownIds:
    """The catalog as it stood when this was made, or later."""

    def __init__(self, catalog: Catalog, indexes: dict[CatalogFile, _FileIndex]) -> None:
        self._catalog = catalog
        self._indexes = indexes
        self._list_files()

    def rows(self, profiles: Sequence[Wanted]) -> dict[str, list[KnownRow]]:
        """The current rows of these profiles, by listing id."""
        hashes = np.unique(_hashes([profile.listing_id for profile in profiles]))
        tables = [
            index.table.take(found)
            for index in self._covering(profile.start_nanos for profile in profiles)
            if (found := index.candidates(hashes))
        ]
        rows: dict[str, list[KnownRow]] = defaultdict(list)
        if tables:
            columns = (column.to_pylist() for column in current_rows(tables).columns)
            for row in map(KnownRow, *columns):
                rows[listing_id_of(row.id)].append(row)
        return rows

    def mentions(self, profile_id: str, start_nanos: int | None) -> bool:
        hashes = _hashes([listing_id_of(profile_id)])
        return any(
            index.table["id"][found].as_py() == profile_id
            for index in self._covering([start_nanos])
            for found in index.candidates(hashes)
        )

    def _covering(self, starts: Iterable[int | None]) -> list[_FileIndex]:
        days = {UNDATED, *map(day_of, starts)}  # an earlier listing may have lacked the time

        def load() -> list[_FileIndex]:
            files = [f for f in self._files if any(f.first_day <= d <= f.last_day for d in days)]
            try:
                return list(map(self._index, files))
            except FileNotFoundError:
                self._list_files()
                raise

        return listing_again(load)

    def _index(self, file: CatalogFile) -> _FileIndex:
        index = self._indexes.get(file)
        if index is None:
            index = self._indexes[file] = _FileIndex(self._catalog.read(file, KnownRow._fields))
        return index

    def _list_files(self) -> None:
        self._files = self._catalog.files()
        for gone in self._indexes.copy().keys() - set(self._files):
            self._indexes.pop(gone, None)


class KnownIdsCache:
    """One for each process. Catalog files are written once, so what was read stays true."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_connection: OrderedDict[str, dict[CatalogFile, _FileIndex]] = OrderedDict()

    def open(self, catalog: Catalog) -> KnownIds:
        with self._lock:
            indexes = self._by_connection.setdefault(catalog.connection, {})
            self._by_connection.move_to_end(catalog.connection)
            while len(self._by_connection) > 1 and self._size() > _CACHE_BYTES:
                self._by_connection.popitem(last=False)
        return KnownIds(catalog, indexes)

    def _size(self) -> int:
        return sum(i.size for each in self._by_connection.values() for i in each.copy().values())


def _hashes(ids: Sequence[str]) -> np.ndarray:
    return np.fromiter(map(hash, ids), dtype=np.int64, count=len(ids))
