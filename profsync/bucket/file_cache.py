"""The files of the index or the catalog that were read last. Nothing is kept on disk."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from operator import itemgetter
from typing import Any

from cachetools import LRUCache

CACHE_BYTES = 64 * 2**20


class FileCache:
    """A cache that never goes stale: a key names its content, and reads ask for listed keys."""

    def __init__(self, most_bytes: int = CACHE_BYTES) -> None:
        self.most_bytes = most_bytes
        self._lock = threading.Lock()
        self._files: LRUCache[str, tuple[Any, int]] = LRUCache(most_bytes, getsizeof=itemgetter(1))
        self._coming: dict[str, Future[bytes | None]] = {}

    def fetched(self, key: str, download: Callable[[str], bytes | None]) -> bytes | None:
        """Returns a file, and keeps it. Threads that ask for it together share one download."""
        mine = Future[bytes | None]()
        if (coming := self._coming.setdefault(key, mine)) is mine:
            try:
                if data := self.get(key) or download(key):
                    self.put(key, data)
                mine.set_result(data)
            except BaseException as error:
                mine.set_exception(error)
            finally:
                del self._coming[key]
        return coming.result()

    def get(self, key: str) -> bytes | None:
        data: bytes | None = self.parsed(key)
        return data

    def put(self, key: str, data: bytes) -> None:
        self.keep(key, data, len(data))

    def parsed(self, key: str) -> Any:
        """Returns what `keep` was given, or None."""
        with self._lock:
            return self._files.get(key, (None, 0))[0]

    def keep(self, key: str, content: object, size: int) -> None:
        with self._lock, suppress(ValueError):  # It is larger than the whole cache.
            self._files[key] = content, size
