"""Brings one stream's packs of one day in line with its rows.

Packs with lines are built from the blobs, and those without from the packs with lines.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import date

import numpy as np

from profsync.bucket.bucket import Bucket
from profsync.bucket.connections import Connection
from profsync.index.building.packing import packs_of_blobs
from profsync.index.building.time_limit import TimeLimit
from profsync.index.files import Index, IndexFile, PackKind
from profsync.index.inputs import Inputs, places_of
from profsync.index.listings import listings_of
from profsync.index.packs import Pack, PackBuilder, fingerprints_in
from profsync.profiles.pprof.ragged import Array

# An open day gets a pack for each run, so that an hour's work does not grow with the day.
_MOST_OPEN_PACKS = 32
# Nearly every read ends in the open day, so its smallest packs without lines are joined sooner.
_MOST_TINY_PACKS, _TINY_PACK_BYTES = 3, 2**19
_LARGE_PACK_BYTES = 2 * 2**20  # is not merged any further


@dataclass(frozen=True)
class BuildSlice:
    """One stretch of building, and what all its parts share."""

    bucket: Bucket
    connection: Connection
    index: Index
    limit: TimeLimit
    on_indexed: Callable[[int], None]  # with a number of profiles


class DayPacks:
    """The packs of one kind. Call `take_stock` first, then fill them, and then `merge`."""

    def __init__(
        self, work: BuildSlice, kind: PackKind, day: date, stream: str, inputs: Inputs
    ) -> None:
        self._work = work
        self._index = work.index
        self._kind = kind
        self._day = day
        self._stream = stream
        self._inputs = inputs
        self._fingerprints = inputs.fingerprints.as_read
        self.is_packed = np.zeros(len(inputs.stored), bool)
        self._kept: dict[IndexFile, Array] = {}  # with the numbers of the rows that each holds

    @property
    def files(self) -> list[IndexFile]:
        """The packs that are whole and fresh, in the order of their rows."""
        return sorted(self._kept, key=lambda file: (int(self._kept[file].min()), file.key))

    @property
    def is_complete(self) -> bool:
        return bool(self.is_packed.all())

    def take_stock(self, found: Iterable[IndexFile], whole: Collection[str]) -> None:
        """Keeps what is still good of these files, and deletes the rest.

        `whole` has the keys of the files that need not be checked for damage.
        """
        # Two builders prefer the same files, so neither deletes what the other relies on.
        found = sorted(found, key=lambda file: (-file.profiles, file.key))
        found = [file for file in found if file.kind == self._kind]
        for file in found:
            self._keep_what_is_good(file, file.key in whole)
        self._delete_unkept(found)

    def fill_from_blobs(self) -> None:
        """Packs the rows that no pack holds, until the time is up."""
        work, missing = self._work, np.flatnonzero(~self.is_packed)
        if not len(missing) or work.limit.is_up:
            return

        def packs() -> Iterator[Pack]:
            rows, fingerprints = self._inputs.stored.take(missing), self._fingerprints[missing]
            for pack in packs_of_blobs(work.bucket, work.connection.rules, rows, fingerprints):
                yield pack
                work.limit.note_work()
                work.on_indexed(1)
                if work.limit.is_up:
                    return

        self._write_all(packs())

    def fill_from(self, with_lines: "DayPacks") -> None:
        """Packs the rows that no pack of this kind holds, by leaving the lines out of others."""

        def packs() -> Iterator[Pack]:
            is_taken = self.is_packed.copy()
            for file in with_lines.files:
                if is_taken[with_lines._kept[file]].all():
                    continue
                if (pack := with_lines._read(file)) is not None:
                    places = places_of(pack.fingerprints, self._fingerprints)
                    yield pack.take(np.flatnonzero(~is_taken[places])).without_lines()
                    is_taken[places] = True
                    self._work.limit.note_work()

        self._write_all(packs())

    def merge(self, is_closed: bool) -> None:
        """Joins the small packs, if the day is closed or has many."""
        files = [file for file in self.files if file.size < _LARGE_PACK_BYTES]
        if not is_closed and len(files) <= _MOST_OPEN_PACKS:
            files = [file for file in files if file.size < _TINY_PACK_BYTES]
            if self._kind == "lines" or len(files) <= _MOST_TINY_PACKS:
                return
        if not self.is_complete or len(files) <= 1:
            return
        builder, taken = PackBuilder(), []
        for file in files:
            if (pack := self._read(file)) is None:
                return
            known = np.array([each.fingerprint for each in builder.profiles], np.uint64)
            builder.add(pack.take(np.flatnonzero(~np.isin(pack.fingerprints, known))))
            taken.append(file)
            if builder.is_full or file is files[-1]:
                self._replace(taken, builder)
                builder, taken = PackBuilder(), []

    def _keep_what_is_good(self, file: IndexFile, is_whole: bool) -> None:
        places = self._inputs.run_of(file.profiles, file.fingerprint) if is_whole else None
        packed = self._fingerprints[:0]
        if places is None:
            if (found := self._index.read(file.key, fingerprints_in)) is None:
                return
            packed, places = found, places_of(found, self._fingerprints)
        if (places >= 0).all():
            if not self.is_packed[places].all():
                self._keep(file, places)
            return
        # Neither a profile that was fetched again nor a new rule must cost a day's decoding.
        fingerprints = self._inputs.fingerprints
        is_useful = any(np.isin(packed, each[~self.is_packed]).any() for each in fingerprints)
        if is_useful and (pack := self._index.read(file.key, Pack.decode)):
            parts = pack.as_read(fingerprints, self._work.connection.rules)
            self._write_all(
                [part.take(np.flatnonzero((at >= 0) & ~self.is_packed[at])) for part, at in parts]
            )
            self._work.limit.note_work()

    def _read(self, file: IndexFile) -> Pack | None:
        """Reads a kept pack, and forgets it if it is damaged or another builder has merged it."""
        if (pack := self._index.read(file.key, Pack.decode)) is None:
            self.is_packed[self._kept.pop(file)] = False
        return pack

    def _replace(self, files: list[IndexFile], builder: PackBuilder) -> None:
        if len(files) > 1:
            for file in files:
                del self._kept[file]
            self._write(builder)
            self._delete_unkept(files)
            self._work.limit.note_work()

    def _write_all(self, packs: Iterable[Pack]) -> None:
        builder = PackBuilder()
        for pack in packs:
            builder.add(pack)
            if builder.is_full:
                self._write(builder)
                builder = PackBuilder()
        self._write(builder)

    def _write(self, builder: PackBuilder) -> None:
        if builder.profiles:
            pack = builder.build()
            places = places_of(pack.fingerprints, self._fingerprints)
            listings = listings_of(self._inputs.stored.take(places)) if self._kind == "pack" else ()
            file = self._index.write_pack(self._kind, self._day, self._stream, pack, listings)
            self._keep(file, places)

    def _keep(self, file: IndexFile, places: Array) -> None:
        self._kept = {kept: rows for kept, rows in self._kept.items() if kept.key != file.key}
        self._kept[file] = places
        self.is_packed[places] = True

    def _delete_unkept(self, files: Iterable[IndexFile]) -> None:
        kept = {file.key for file in self._kept}
        self._index.delete(file for file in files if file.key not in kept)
