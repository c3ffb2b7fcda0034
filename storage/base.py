"""What profsync asks of a blob store, and what a store raises."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice, repeat, takewhile
from typing import NamedTuple, Protocol, TypeVar

PARALLEL_WRITES = 16
KEYS_IN_A_PAGE = 1_000

_THREAD_NAME = "store"

Item = TypeVar("Item")
Answer = TypeVar("Answer")


class StoreError(Exception):
    """A failure with a stable code, its cause and its fix. The text never holds a credential.

    `profsync.stores` turns each into a `ProfsyncError`.
    """

    def __init__(self, code: str, cause: str, fix: str = "") -> None:
        super().__init__(code, cause, fix)
        self.code = code
        self.cause = cause
        self.fix = fix


class SettingError(StoreError):
    """A setting or a credential is wrong."""


class RefusedError(StoreError):
    """The store will refuse until somebody grants or mends something."""


class NeedsRestoreError(RefusedError):
    """The object is there, but in a storage class that has to be restored before a read."""


class OutageError(StoreError):
    """The store did not answer, or asked us to slow down."""


class Stored(NamedTuple):
    key: str
    size: int
    modified: float  # seconds since the epoch, by the store's clock
    etag: str = ""  # changes with the contents; on most stores it is their MD5, in hex


class Safeguards(NamedTuple):
    """How a bucket holds on to objects that are deleted or replaced."""

    lock_seconds: int = 0  # for this long after it was written, nobody can erase an object
    lock_is_known: bool = True
    keeps_versions: bool = False
    soft_delete_seconds: int | None = None  # None where the store has no such thing


class BlobStore(Protocol):
    """Whole objects under `/`-separated keys. No method retries, and none is conditional."""

    def get(self, key: str) -> bytes:
        """Returns the object, or raises FileNotFoundError if there is no such key."""

    def put(self, key: str, data: bytes) -> None:
        """Creates or replaces the object. A reader sees all of it or none."""

    def delete(self, key: str) -> None:
        """Removes the object. An absent key is no error."""

    def objects(self, folder: str, limit: int | None = None, after: str = "") -> list[Stored]:
        """Lists the first objects at any depth below `folder`, which ends in a slash, in key order.

        With `after`, it lists only those whose keys sort behind that one.
        """

    def drafts(self, folder: str) -> list[Stored]:
        """Unfinished writes, which `objects` passes over and `delete` removes."""
        return []

    def keys(self, folder: str, limit: int | None = None) -> list[str]:
        return [each.key for each in self.objects(folder, limit)]

    def safeguards(self) -> Safeguards:
        """Reads the bucket's settings, which takes a right that only `doctor` needs."""
        return Safeguards()


def delete_all(store: BlobStore, keys: Iterable[str]) -> None:
    """Deletes with one request for each key, since some stores refuse boto3's batch request."""
    for _ in in_parallel(store.delete, keys):
        pass


def in_parallel(
    work: Callable[[Item], Answer], items: Iterable[Item], ahead: int = PARALLEL_WRITES
) -> Iterator[Answer]:
    """Works like `map`, on threads that run at most `ahead` items before the consumer."""
    pool, waits = ThreadPoolExecutor(ahead, _THREAD_NAME), True
    try:
        started: deque[Future[Answer]] = deque()
        for item in items:
            started.append(pool.submit(work, item))
            if len(started) > ahead:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    except KeyboardInterrupt:
        waits = False  # A request may be stalled for minutes.
        raise
    finally:
        pool.shutdown(waits)


def in_the_background(work: Callable[[], Answer]) -> Future[Answer]:
    """Starts a read whose answer may never be needed."""
    pool = ThreadPoolExecutor(1, _THREAD_NAME)
    future = pool.submit(work)
    pool.shutdown(wait=False)
    return future


def has_work_in_flight() -> bool:
    return any(each.name.startswith(f"{_THREAD_NAME}_") for each in threading.enumerate())


def made_ahead(items: Iterable[Item]) -> Iterator[Item]:
    """Yields the same items. A thread makes each while the consumer works on the one before."""
    source = iter(items)
    ones = in_parallel(lambda _: list(islice(source, 1)), repeat(None), 1)
    return (item for (item,) in takewhile(bool, ones))


def begun(items: Iterable[Item]) -> Iterator[Item]:
    """Yields the same items. A thread makes the first one now, before anybody asks for it."""
    source = iter(items)
    first = in_the_background(lambda: list(islice(source, 1)))
    return chain(chain.from_iterable(map(Future.result, [first])), source)
