"""The one writer of profiles: blobs first, then their catalog rows."""

import hashlib
import json
import threading
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from importlib.metadata import version
from typing import Any, Self

import msgspec

from profiles.errors import BadDataError
from profiles.metadata import Metadata
from profiles.pprof import COMMENT_PREFIX, Provenance, normalize
from profiles.times import SECOND
from storage import layout
from storage.archive import Archive
from storage.blobs import PARALLEL_WRITES
from storage.rows import Row

RELEASE = version("profsync")

_EMPTY_RUNS_BEFORE_QUARANTINE = 3
_MAX_BYTES_IN_FLIGHT = 16 * 2**20

# Threads that normalize side by side only fight over the GIL, and add up their memory.
_one_at_a_time = threading.Lock()


class ProfileWriter:
    """Uploads in the background. Leaving it catalogs all that was uploaded, after an error too."""

    def __init__(self, archive: Archive, connection: str, run: str) -> None:
        self.cataloged: list[Row] = []
        self._archive = archive
        self._connection = connection
        self._run = run
        self._pool = ThreadPoolExecutor(PARALLEL_WRITES, "upload")
        self._uploads: deque[tuple[Future[None], Row]] = deque()
        self._ready: dict[str, Row] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()
        failures = [failure for upload, _ in self._uploads if (failure := upload.exception())]
        self._ready.update((row.id, row) for upload, row in self._uploads if not upload.exception())
        # Rows without an object are stamped last: see `_without_outdated_stand_ins`.
        stamp = time.time_ns()
        rows = [
            msgspec.structs.replace(row, stamp=stamp + (row.key is None))
            for row in self._ready.values()
        ]
        self._archive.catalog(self._connection).add(rows)
        self.cataloged = rows
        if failures:
            raise failures[0]

    def store(self, profile_id: str, metadata: Metadata, data: bytes, copies: int) -> None:
        """Normalizes and writes a profile, or quarantines its bytes if they cannot be read."""
        try:
            with _one_at_a_time:
                profile = normalize(data, _provenance(profile_id, metadata))
        except BadDataError as error:
            key = layout.quarantined(self._connection, profile_id)
            fields = {"status": "quarantined", "reason": _reason(error), "copies": copies}
            self._upload(key, data, profile_id, metadata, fields)
            return
        fields = {
            "status": "stored",
            "copies": copies,
            "duration_seconds": profile.duration_nanos / SECOND,
            "samples": profile.samples,
            "totals": {k: v if -(2**63) <= v < 2**63 else None for k, v in profile.totals.items()},
            "symbolized": profile.symbolized,
        }
        key = layout.blob(self._connection, profile_id)
        self._upload(key, profile.data, profile_id, metadata, fields)

    def refuse(self, profile_id: str, metadata: Metadata, error: BadDataError, copies: int) -> None:
        """Quarantines an entry whose bytes could not even be taken from the page."""
        fields = {"status": "quarantined", "reason": _reason(error), "copies": copies}
        self._ready[profile_id] = self._row(profile_id, metadata, fields)

    def note_empty(self, profile_id: str, metadata: Metadata, empty_runs: int, copies: int) -> None:
        """An entry without bytes may yet get them, so it is only missing at first."""
        fields = {
            "status": "missing" if empty_runs < _EMPTY_RUNS_BEFORE_QUARANTINE else "quarantined",
            "reason": "no_bytes: Google listed the profile without its bytes.",
            "empty_runs": empty_runs,
            "copies": copies,
        }
        self._ready[profile_id] = self._row(profile_id, metadata, fields)

    def _upload(
        self, key: str, data: bytes, profile_id: str, metadata: Metadata, fields: dict[str, Any]
    ) -> None:
        while self._uploads and (
            len(self._uploads) >= 2 * PARALLEL_WRITES
            or sum(row.size or 0 for _, row in self._uploads) > _MAX_BYTES_IN_FLIGHT
        ):
            upload, row = self._uploads.popleft()
            upload.result()
            self._ready[row.id] = row
        fields = {
            "key": key,
            "size": len(data),
            "sha256": hashlib.sha256(data).hexdigest(),
            **fields,
        }
        upload = self._pool.submit(self._archive.store.put, key, data)
        self._uploads.append((upload, self._row(profile_id, metadata, fields)))

    def _row(self, profile_id: str, metadata: Metadata, fields: dict[str, Any]) -> Row:
        return Row(
            connection=self._connection,
            project=metadata.project,
            id=profile_id,
            name=metadata.name,
            target=metadata.target,
            type=metadata.type,
            labels=metadata.labels,
            start_nanos=metadata.start_nanos,
            run=self._run,
            release=RELEASE,
            stamp=0,
            **{"duration_seconds": metadata.duration_nanos / SECOND, **fields},
        )


def _provenance(profile_id: str, metadata: Metadata) -> Provenance:
    """The comment lets a blob's catalog row be rebuilt from the blob alone."""
    described = {"id": profile_id, **msgspec.structs.asdict(metadata)}
    comment = COMMENT_PREFIX + json.dumps(described, sort_keys=True, separators=(",", ":"))
    return Provenance(metadata.type, metadata.start_nanos, metadata.duration_nanos, comment)


def _reason(error: BadDataError) -> str:
    return f"{error.code}: {error.cause}"
