"""What profsync asks of a blob store."""

from typing import Protocol

from profiles.errors import TransientError

PARALLEL_WRITES = 16


class StoreUnavailableError(TransientError):
    """The store did not answer, or asked us to slow down."""


class BlobStore(Protocol):
    """Whole objects under `/`-separated keys. No method retries, and none is conditional."""

    def get(self, key: str) -> bytes:
        """Raises FileNotFoundError if there is no such key."""

    def put(self, key: str, data: bytes) -> None:
        """Creates or replaces the object. A reader sees all of it or none."""

    def delete(self, key: str) -> None:
        """An absent key is no error."""

    def keys(self, folder: str, limit: int | None = None) -> list[str]:
        """The first keys at any depth below `folder`, which ends in a slash, in order."""
