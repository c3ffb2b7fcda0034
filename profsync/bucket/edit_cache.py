"""The contents of connections' edits, without one request for each.

The listing alone says which edits there are. A copy, in memory or in the summary file, is used
only while the listing shows the same version of that edit. Only those who may edit can write the
summary, so it is trusted as an edit is.
"""

import gzip
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec

from profsync.errors import ProfsyncError
from storage import layout
from storage.base import BlobStore, Stored, in_parallel

# Fewer edits than this are simply read, and are no reason to write a summary anew.
SUMMARY_LAG = 8


class _Copy(NamedTuple):
    version: str
    data: bytes


class EditCache:
    def __init__(self, store: BlobStore) -> None:
        self._store = store
        self._copies: dict[str, _Copy] = {}

    def read(self, listed: Sequence[Stored]) -> dict[str, bytes]:
        """Returns each edit's bytes by key, without those deleted since the listing."""
        return {key: copy.data for key, copy in self._copies_of(listed).items()}

    def update_summary(self, everything: Sequence[Stored]) -> None:
        """Rewrites the summary if it lacks many edits, or holds one that has been deleted.

        An edit may have been deleted for what it said, which must then not linger here.
        """
        summary = self._load_summary()
        has_deleted = summary.keys() - {each.key for each in everything}
        if has_deleted or len(everything) - len(_matching(summary, everything)) >= SUMMARY_LAG:
            self._copies = summary | self._copies
            packed = msgspec.msgpack.encode(self._copies_of(everything))
            self._store.put(layout.EDITS_SUMMARY, gzip.compress(packed, 1, mtime=0))

    def _copies_of(self, listed: Sequence[Stored]) -> dict[str, _Copy]:
        found = _matching(self._copies, listed)
        if len(listed) - len(found) >= SUMMARY_LAG:
            summary = self._load_summary()
            self._copies = summary | self._copies  # other connections' will be wanted too
            found |= _matching(summary, listed)
        lacking = [each for each in listed if each.key not in found]
        fetch_each = in_parallel if len(lacking) > 1 else map
        for each, copy in zip(lacking, fetch_each(self._fetch, lacking), strict=True):
            if copy:
                found[each.key] = copy
        self._copies.update(found)
        return found

    def _fetch(self, stored: Stored) -> _Copy | None:
        with suppress(FileNotFoundError):
            return _Copy(_version(stored), self._store.get(stored.key))
        return None

    def _load_summary(self) -> dict[str, _Copy]:
        """Returns nothing if the summary is absent, damaged or denied."""
        with suppress(OSError, EOFError, zlib.error, ValueError, ProfsyncError):
            packed = gzip.decompress(self._store.get(layout.EDITS_SUMMARY))
            return msgspec.msgpack.decode(packed, type=dict[str, _Copy])
        return {}


def _version(stored: Stored) -> str:
    """Returns a text that changes if the object is damaged or restored in place."""
    return stored.etag or f"{stored.size} bytes at {stored.modified}"


def _matching(copies: dict[str, _Copy], listed: Iterable[Stored]) -> dict[str, _Copy]:
    return {
        each.key: copy
        for each in listed
        if (copy := copies.get(each.key)) and copy.version == _version(each)
    }
