"""The manifests of the months that a read covers."""

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import date
from functools import partial

from profsync.index.files import Index, IndexFile, PackKind
from profsync.index.records import LazyManifest, Stream, month_of
from profsync.query.catalog_rows import CatalogRows, GrantedDay
from storage.base import PARALLEL_WRITES, in_parallel, in_the_background

MonthKey = tuple[str, str]  # a connection and a month


class Manifests:
    def __init__(self, rows: CatalogRows) -> None:
        """Reads the manifest of each connection and month that has selected days."""
        names = [grant.connection.name for grant in rows.gate.grants]
        self._rows = rows
        self.ahead: dict[str, Future[bytes | None]] = {}  # by key; whoever uses one removes it
        self._indexes = {name: Index(rows.gate.bucket, name, cached=True) for name in names}
        with ThreadPoolExecutor(PARALLEL_WRITES) as meanwhile:  # while the catalog is listed
            listings = meanwhile.map(partial(_listing, rows), names)
            wanted = sorted({month_key(part) for parts in rows.days.values() for part in parts})
        self._files = dict(zip(names, listings, strict=True))
        self.by_month = dict(zip(wanted, in_parallel(self._read, wanted), strict=True))

    def packs(self, kind: PackKind, connection: str, day: date, stream: Stream) -> list[IndexFile]:
        """Returns the packs that were there when the day was indexed, unless it has changed."""
        key = connection, month_of(day)
        manifest = self.by_month[key]
        (part,) = (each for each in self._rows.days[day] if month_key(each) == key)
        if not manifest.fresh_day(part.day, part.grant.connection.rules):
            return []
        keys = self._rows.once(("keys", *key), manifest.keys)
        return self._indexes[connection].packs_among(keys, kind, day, stream.name)

    def fetch_ahead(self, packs: Iterable[tuple[str, IndexFile]]) -> None:
        """Starts to download these packs, each given with its connection."""
        for name, file in packs:
            self.ahead[file.key] = in_the_background(partial(self._indexes[name].get, file.key))

    def _read(self, key: MonthKey) -> LazyManifest:
        connection, month = key
        of_month = (file for file in self._files[connection] if file.month == month)
        find = partial(self._indexes[connection].read_newest, of_month, LazyManifest.decode)
        return self._rows.once(("manifest", *key), find) or LazyManifest()


def list_ahead(rows: CatalogRows) -> None:
    """Starts to list the manifests, for the reads that share with `rows`."""
    for grant in rows.gate.grants:
        in_the_background(partial(_listing, rows, grant.connection.name))


def _listing(rows: CatalogRows, connection: str) -> list[IndexFile]:
    return rows.once(("manifests", connection), Index(rows.gate.bucket, connection).manifests)


def month_key(part: GrantedDay) -> MonthKey:
    return part.grant.connection.name, month_of(part.day.day)
