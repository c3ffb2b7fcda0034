"""Finds the index files that are damaged or absent, or hold what the catalog no longer does."""

from collections.abc import Iterator
from datetime import date
from functools import cache, lru_cache
from itertools import groupby

import numpy as np

from profsync.bucket.bucket import Bucket
from profsync.bucket.catalog.files import Catalog, CatalogDay
from profsync.bucket.connections import Connection
from profsync.index.backlog import months_of
from profsync.index.files import Index, IndexFile
from profsync.index.inputs import INPUT_COLUMNS, Inputs
from profsync.index.listings import days_in
from profsync.index.packs import fingerprints_in
from profsync.index.records import Manifest, catalog_fingerprint, inputs_of
from profsync.index.sums import groups_in
from profsync.index.usage import inputs_in
from profsync.profiles.rules import Rules
from storage.base import in_parallel

_FILES_AT_ONCE = 8


def delete_stale(bucket: Bucket, connection: Connection) -> None:
    Index(bucket, connection.name).delete(stale_files(bucket, connection))


def stale_files(bucket: Bucket, connection: Connection) -> list[IndexFile]:
    """Returns every file that cannot be shown to hold only what the catalog still has."""
    index, catalog = Index(bucket, connection.name), bucket.readable_catalog(connection)
    # Listed before the catalog, which then has the rows of every file that is fresh.
    files = sorted(index.files(), key=lambda file: (file.month, file.day, file.key))
    if not files or connection.purged:
        return files
    days = {day.isoformat(): each for day, each in catalog.by_day().items()}
    months = (list(of_month) for _, of_month in groupby(files, lambda file: file.month))
    return [
        file
        for each in months
        for file in _MonthCheck(index, catalog, connection.rules, days, each).stale()
    ]


class _MonthCheck:
    def __init__(
        self,
        index: Index,
        catalog: Catalog,
        rules: Rules,
        days: dict[str, CatalogDay],
        files: list[IndexFile],
    ) -> None:
        self._index = index
        self._catalog = catalog
        self._rules = rules
        self._days = days
        self._files = files
        self._manifests = {
            file.key: manifest
            for file in files
            if file.kind == "manifest" and (manifest := index.read(file.key, Manifest.decode))
        }
        self._inputs = lru_cache(1)(self._read_inputs)
        # By day and stream. A manifest saves opening the days that have not changed.
        self._fingerprints: dict[str, dict[str, str]] = {}
        self._harmless_sums = cache(self._read_harmless_sums)
        self._fresh_packs: set[str] = set()
        for manifest in self._manifests.values():
            self._trust_unchanged_days(manifest)

    def stale(self) -> Iterator[IndexFile]:
        checks = {"pack": self._is_pack_fresh, "lines": self._is_pack_fresh}
        checks |= {"sums": self._are_sums_fresh, "usage": self._is_usage_fresh}
        checks |= {"listings": self._are_listings_fresh, "overview": self._are_sums_fresh}
        checks |= {"manifest": self._is_manifest_fresh, "unknown": lambda file: False}
        return (file for file in self._files if not checks[file.kind](file))

    def _trust_unchanged_days(self, manifest: Manifest) -> None:
        fresh = {
            name: indexed.inputs
            for name in map(date.isoformat, manifest.days)
            if name in self._days and (indexed := manifest.fresh_day(self._days[name], self._rules))
        }
        self._fingerprints |= fresh
        self._fresh_packs |= {
            file.key for file in self._files if file.day in fresh and file.key in manifest.files
        }

    def _is_pack_fresh(self, file: IndexFile) -> bool:
        if file.key in self._fresh_packs:
            return True
        if (inputs := self._inputs(file.day).get(file.stream)) is None:
            return False
        if inputs.run_of(file.profiles, file.fingerprint) is not None:
            return True
        packed = self._index.read(file.key, fingerprints_in)
        return packed is not None and bool(np.isin(packed, inputs.fingerprints).all())

    def _are_sums_fresh(self, file: IndexFile) -> bool:
        known = (manifest.sums.get(file.stream) for manifest in self._manifests.values())
        groups = next((each.groups for each in known if each and file.key in each.keys), None)
        groups = groups or self._index.read(file.key, groups_in)
        return groups is not None and self._are_fresh(file.stream, inputs_of(groups))

    def _are_listings_fresh(self, file: IndexFile) -> bool:
        known = (manifest.sums.get(file.stream) for manifest in self._manifests.values())
        groups = next((each.groups for each in known if each and each.listings == file.key), None)
        days = inputs_of(groups) if groups else self._index.read(file.key, days_in)
        return days is not None and self._are_fresh(file.stream, days)

    def _is_usage_fresh(self, file: IndexFile) -> bool:
        day = self._days.get(file.day)
        if day and file.fingerprint == catalog_fingerprint(day, self._rules):
            return True
        streams, harmless = self._index.read(file.key, inputs_in), self._harmless_sums(file.day)
        return streams is not None and all(streams[n] in harmless.get(n, ()) for n in streams)

    def _is_manifest_fresh(self, file: IndexFile) -> bool:
        """Checks a manifest's streams and groups, which are all that it says of any profile."""
        manifest = self._manifests.get(file.key)
        return (
            manifest is not None
            and all(day.isoformat() in self._days for day in manifest.days)
            and all(self._are_fresh(name, inputs_of(e.groups)) for name, e in manifest.sums.items())
            and manifest.streams.keys() <= self._streams_of(file.month)
        )

    def _streams_of(self, month: str) -> set[str]:
        days = (day for day in self._days if day.startswith(month))
        return {name for day in days for name in self._fingerprints.get(day) or self._inputs(day)}

    def _are_fresh(self, stream: str, days: dict[date, str]) -> bool:
        return all(
            self._fingerprints.get(day.isoformat(), {}).get(stream) == inputs
            or inputs in self._harmless_sums(day.isoformat()).get(stream, ())
            for day, inputs in days.items()
        )

    def _read_harmless_sums(self, day: str) -> dict[str, set[str]]:
        return {stream: each.harmless_sums for stream, each in self._inputs(day).items()}

    def _read_inputs(self, day: str) -> dict[str, Inputs]:
        if day not in self._days:
            return {}
        rows = self._catalog.read_day(self._days[day], INPUT_COLUMNS)
        return {stream.name: each for stream, each in Inputs.by_stream(rows, self._rules).items()}


def damaged_files(bucket: Bucket, name: str) -> list[IndexFile]:
    """Reads every index file, and returns those that fail their checksum."""
    index = Index(bucket, name)
    files = [file for file in index.files() if file.kind != "unknown"]
    are_whole = in_parallel(lambda file: index.get(file.key) is not None, files, _FILES_AT_ONCE)
    unread = {file.key for file, is_whole in zip(files, are_whole, strict=True) if not is_whole}
    # One that a builder has replaced meanwhile is no longer listed.
    return [file for file in index.files() if file.key in unread] if unread else []


def absent_keys(bucket: Bucket, name: str) -> list[str]:
    """Returns the keys that an up-to-date month's manifest names and the bucket lacks."""
    index = Index(bucket, name)
    files = index.files()
    connection = bucket.connections.get(name)
    catalog, rules = bucket.readable_catalog(connection), connection.rules
    months = months_of(catalog.by_day().values(), files, rules) if files else []
    current = (month.manifests[0].key for month in months if month.is_current)
    manifests = filter(None, (index.read(key, Manifest.decode) for key in current))
    return sorted({key for each in manifests for key in each.files} - {file.key for file in files})
