"""The index's files in the bucket. A name says what its file was built from, and its checksum."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeVar

import msgspec
import pyarrow as pa
from isal.isal_zlib import crc32

from profsync.bucket.bucket import Bucket
from profsync.index.records import Manifest, SumsFile, inputs_of, month_of
from profsync.index.usage import encode_usage
from profsync.stores import ArchivedError
from storage import layout
from storage.base import Stored, delete_all

if TYPE_CHECKING:
    from profsync.index.listings import Listing
    from profsync.index.packs import Pack
    from profsync.index.sums import Sums

Content = TypeVar("Content")
PackKind = Literal["pack", "lines"]  # a pack's frames are functions, or lines of them
_OtherKind = Literal["sums", "overview", "listings", "usage", "manifest"]

_MONTH, _STREAM = r"\d{4}-\d\d", r"(?P<stream>[0-9a-f]{16})"
_NAME = r"(?P<count>\d+)_(?P<fingerprint>[0-9a-f]{16})_[0-9a-f]{8}"
_FOLDERS: dict[PackKind, str] = {"pack": "packs", "lines": "lines"}
_KINDS: dict[PackKind | _OtherKind, re.Pattern[str]] = {
    **{
        kind: re.compile(
            rf"(?P<month>{_MONTH})/{folder}/(?P<day>{_MONTH}-\d\d)/{_STREAM}/{_NAME}\.parquet"
        )
        for kind, folder in _FOLDERS.items()
    },
    "sums": re.compile(rf"(?P<month>{_MONTH})/sums/{_STREAM}/{_NAME}\.parquet"),
    "overview": re.compile(rf"(?P<month>{_MONTH})/overviews/{_STREAM}/{_NAME}\.parquet"),
    "listings": re.compile(rf"(?P<month>{_MONTH})/listings/{_STREAM}/{_NAME}\.parquet"),
    "usage": re.compile(rf"(?P<month>{_MONTH})/usage/(?P<day>{_MONTH}-\d\d)/{_NAME}\.parquet"),
    "manifest": re.compile(rf"manifests/(?P<month>{_MONTH})/{_NAME}\.json\.gz"),
}


class IndexFile(NamedTuple):
    key: str
    size: int
    modified: float
    version: str  # changes if the object is overwritten with other bytes
    kind: PackKind | _OtherKind | Literal["unknown"] = "unknown"
    month: str = ""
    day: str = ""
    stream: str = ""
    profiles: int = 0  # or a manifest's days, or the rows of a table of usage
    fingerprint: str = ""


class Index:
    def __init__(self, bucket: Bucket, connection: str, *, cached: bool = False) -> None:
        """Only a read may pass `cached`, since a builder has to notice damaged files."""
        self._store = bucket.store
        self._folder, self._manifests = layout.index(connection), layout.manifests(connection)
        self._cache = bucket.index_cache if cached else None

    def files(self, month: str | None = None) -> list[IndexFile]:
        """Lists the whole index, or one month's packs and sums."""
        return self._list(f"{month}/" if month else "")

    def manifests(self) -> list[IndexFile]:
        listed = map(self._parse, self._store.objects(self._manifests))
        return [file for file in listed if file.kind == "manifest"]

    def packs(self, kind: PackKind, day: date, stream: str) -> list[IndexFile]:
        return [file for file in self._list(_folder_of(kind, day, stream)) if file.kind == kind]

    def packs_among(
        self, keys: Sequence[str], kind: PackKind, day: date, stream: str
    ) -> list[IndexFile]:
        """Does what `packs` does with no request to the store, given keys in ascending order."""
        folder = self._folder + _folder_of(kind, day, stream)
        within = keys[bisect_left(keys, folder) : bisect_left(keys, f"{folder}~")]
        return [file for file in self.named(within) if file.kind == kind]

    def usage(self, month: str) -> list[IndexFile]:
        return [file for file in self._list(f"{month}/usage/") if file.kind == "usage"]

    def named(self, keys: Iterable[str]) -> list[IndexFile]:
        """Describes files by their keys alone, with no request to the store."""
        return [self._parse(Stored(key, 0, 0)) for key in keys]

    def get(self, key: str) -> bytes | None:
        """Returns None if the file is gone or damaged. All that it held is in the blobs too."""
        return self._cache.fetched(key, self._download) if self._cache else self._download(key)

    def read(self, key: str, decode: Callable[[bytes], Content]) -> Content | None:
        return decoded(self.get(key), decode)

    def read_manifest(self, files: Iterable[IndexFile]) -> Manifest:
        return self.read_newest(files, Manifest.decode) or Manifest()

    def read_newest(
        self, files: Iterable[IndexFile], decode: Callable[[bytes], Content]
    ) -> Content | None:
        """Reads the newest of a month's manifests. Any of them is right about its fresh days."""
        newest_first = sorted(files, key=lambda file: -file.modified)
        return next(filter(None, (self.read(file.key, decode) for file in newest_first)), None)

    def write_pack(
        self,
        kind: PackKind,
        day: date,
        stream: str,
        pack: "Pack",
        listings: Sequence["Listing"] = (),
    ) -> IndexFile:
        name = f"{_folder_of(kind, day, stream)}{len(pack.profiles)}_{pack.fingerprint}"
        return self._write(name, "parquet", pack.encode(listings))

    def write_sums(self, month: str, stream: str, sums: "Sums") -> SumsFile:
        """Writes the sums, their listings and their overview, as files of one fingerprint."""
        name = f"{stream}/{len(sums.listings)}_{sums.fingerprint}"
        listed = sums.listings.encode(inputs_of(sums.groups))
        listings = self._write(f"{month}/listings/{name}", "parquet", listed)
        summed = self._write(f"{month}/sums/{name}", "parquet", sums.encode())
        overview = sums.overview()
        key = self._write(f"{month}/overviews/{name}", "parquet", overview).key if overview else ""
        return SumsFile(summed.key, sums.groups, listings.key, key)

    def write_usage(self, day: date, table: pa.Table, fingerprint: str) -> IndexFile:
        name = f"{month_of(day)}/usage/{day}/{len(table)}_{fingerprint}"
        return self._write(name, "parquet", encode_usage(table))

    def write_manifest(
        self, month: str, manifest: Manifest, fingerprint: str | None = None
    ) -> IndexFile:
        """Writes a manifest. Without a fingerprint, it marks the month as unfinished."""
        name = f"manifests/{month}/{len(manifest.days)}_{fingerprint or '0' * 16}"
        return self._write(name, "json.gz", manifest.encode())

    def delete(self, files: Iterable[IndexFile]) -> None:
        delete_all(self._store, [file.key for file in files])

    def _download(self, key: str) -> bytes | None:
        try:
            data = self._store.get(key)
        except (FileNotFoundError, ArchivedError):
            return None
        return data if f"_{crc32(data):08x}." in key else None

    def _write(self, name: str, suffix: str, data: bytes) -> IndexFile:
        key = f"{self._folder}{name}_{crc32(data):08x}.{suffix}"
        self._store.put(key, data)
        return self._parse(Stored(key, len(data), 0))

    def _list(self, folder: str) -> list[IndexFile]:
        return list(map(self._parse, self._store.objects(self._folder + folder)))

    def _parse(self, stored: Stored) -> IndexFile:
        file = IndexFile(
            stored.key,
            stored.size,
            stored.modified,
            f"{stored.size} {stored.etag or stored.modified}",
        )
        for kind, pattern in _KINDS.items():
            if name := pattern.fullmatch(stored.key, len(self._folder)):
                parts = name.groupdict()
                return file._replace(
                    kind=kind,
                    month=parts["month"],
                    day=parts.get("day", ""),
                    stream=parts.get("stream", ""),
                    profiles=int(parts["count"]),
                    fingerprint=parts["fingerprint"],
                )
        return file


def decoded(data: bytes | None, decode: Callable[[bytes], Content]) -> Content | None:
    try:
        return decode(data) if data else None
    except (pa.ArrowException, msgspec.DecodeError, KeyError):  # another release wrote it
        return None


def _folder_of(kind: PackKind, day: date, stream: str) -> str:
    return f"{month_of(day)}/{_FOLDERS[kind]}/{day}/{stream}/"
