"""Deletes what has expired or been purged. Readers stopped showing it at the cutoff."""

import time
from datetime import date

from profiles.times import SECOND, day_of
from storage import layout
from storage.archive import Archive
from storage.blobs import delete_all
from storage.catalog import UNDATED
from storage.connections import Connection
from storage.rows import to_rows

_SLICE_SECONDS = 20
_OBJECTS_PER_PASS = 5_000


def keep_house(archive: Archive, connection: Connection) -> bool:
    """Does a slice of the work, and returns whether there is more."""
    if connection.purged:
        return _purge_some(archive, connection.name)
    if cutoff := connection.cutoff_nanos():
        _expire_records(archive, connection.name, cutoff / SECOND)
        return _expire_days(archive, connection.name, day_of(cutoff))
    return False


def _purge_some(archive: Archive, name: str) -> bool:
    keys = archive.store.keys(layout.data(name), _OBJECTS_PER_PASS)
    delete_all(archive.store, keys)
    return bool(keys)


def _expire_days(archive: Archive, name: str, first_kept: date) -> bool:
    catalog = archive.catalog(name)
    if not any(UNDATED < file.first_day < first_kept for file in catalog.files()):
        return False
    catalog.compact()
    quarantined = set(archive.store.keys(layout.quarantine(name)))
    deadline = time.monotonic() + _SLICE_SECONDS
    for file in catalog.files():
        if file.first_day > UNDATED and file.last_day < first_kept:
            if time.monotonic() > deadline:
                return True
            try:
                ids = [row.id for row in to_rows(catalog.read(file))]
            except FileNotFoundError:
                return True  # another compaction has moved the rows
            # Blobs first: the rows are the only record of what is left to delete.
            delete_all(archive.store, (layout.blob(name, each) for each in ids))
            delete_all(
                archive.store, quarantined & {layout.quarantined(name, each) for each in ids}
            )
            archive.store.delete(file.key)
    return False


def _expire_records(archive: Archive, name: str, cutoff_seconds: float) -> None:
    store = archive.store
    # The newest run record stays, as it says how the connection stands.
    records = [*store.objects(layout.run_records(name))[1:], *store.objects(layout.results(name))]
    delete_all(store, (each.key for each in records if each.modified < cutoff_seconds))
