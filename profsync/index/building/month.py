"""Brings one month of the index in line with the catalog: packs, sums, usage and manifest."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from functools import partial

import numpy as np

from profsync.bucket.catalog.files import UNDATED, Catalog, CatalogDay
from profsync.index.backlog import Month
from profsync.index.building.day_packs import BuildSlice, DayPacks
from profsync.index.building.summing import sums_of_day, sums_of_pack
from profsync.index.building.usage import build_usage
from profsync.index.files import IndexFile, decoded
from profsync.index.inputs import Inputs, sums_fingerprint
from profsync.index.listings import Listings
from profsync.index.packs import Pack, listings_in
from profsync.index.records import IndexedDay, Manifest, catalog_fingerprint, inputs_of
from profsync.index.sums import Sums


class MonthBuilder:
    """Writes new files before it deletes old ones, and the manifest last, so it can be killed."""

    def __init__(
        self,
        work: BuildSlice,
        catalog: Catalog,
        month: Month,
        manifest: Manifest,
        files: Sequence[IndexFile],
    ) -> None:
        self._work = work
        self._index = work.index
        self._catalog = catalog
        self._month = month
        self._rules = month.rules
        # Lines take every blob. Where packs without lines are there already, sums come first.
        self._adds_lines = manifest.summed_at == month.fingerprint
        self._old, self._new = manifest, Manifest()
        # Packs by day and then by stream. Sums, listings and overviews have no day.
        self._files: dict[str, dict[str, list[IndexFile]]] = defaultdict(lambda: defaultdict(list))
        self._usage: dict[str, list[IndexFile]] = defaultdict(list)  # by day
        for file in files:
            is_usage = file.kind == "usage"
            (self._usage[file.day] if is_usage else self._files[file.day][file.stream]).append(file)
        self._whole = {f.key for f in files if manifest.files.get(f.key) == f.version}
        self._last_day: tuple[date, dict[str, Inputs]] | None = None

    def update(self) -> bool:
        """Packs and sums until the time is up, and returns whether the month is finished."""
        month = self._month
        days = {"", *(each.day.isoformat() for each in month.days)}
        self._delete(file for day in sorted(self._files.keys() - days) for file in self._of(day))
        self._delete(file for day in sorted(self._usage.keys() - days) for file in self._usage[day])
        if not month.days:
            self._index.delete([*self._of(""), *month.manifests])
            return True
        for day in reversed(month.days):
            indexed = self._unchanged(day)
            is_due = not indexed or (self._adds_lines and not indexed.has_lines)
            if is_due and not self._work.limit.is_up:
                indexed = self._pack(day)
            if indexed:
                self._new.days[day.day] = indexed
        is_packed = len(self._new.days) == len(month.days)
        streams = sorted({*self._new.streams, *self._files[""]})
        are_summed = [self._sum(stream, is_packed) for stream in streams]
        is_summed = is_packed and all(are_summed) and all(map(self._sum_usage, month.days[::-1]))
        self._new.summed_at = month.fingerprint if is_summed else ""
        return self._write_manifest(is_summed and all(e.has_lines for e in self._new.days.values()))

    def _of(self, day: str) -> list[IndexFile]:
        return [file for files in self._files[day].values() for file in files]

    def _delete(self, files: Iterable[IndexFile]) -> None:
        files = list(files)
        self._index.delete(files)
        self._whole -= {file.key for file in files}

    def _unchanged(self, day: CatalogDay) -> IndexedDay | None:
        """Returns what the old manifest says of the day, if that still holds."""
        indexed, files = self._old.fresh_day(day, self._rules), self._of(day.day.isoformat())
        if (
            indexed is None
            or indexed.is_closed < self._month.is_closed(day)
            or indexed.packs != len(files)
            or not all(file.key in self._whole for file in files)
        ):
            return None
        self._new.streams |= {name: self._old.streams[name] for name in indexed.inputs}
        return indexed

    def _pack(self, day: CatalogDay) -> IndexedDay | None:
        """Returns None unless the day's packs without lines are all there afterwards."""
        inputs, files = self._inputs(day), self._files[day.day.isoformat()]
        self._delete(f for name in sorted(files.keys() - inputs) for f in files.pop(name))
        is_closed, has_lines = self._month.is_closed(day), True
        for name, each in inputs.items():
            lines = DayPacks(self._work, "lines", day.day, name, each)
            packs = DayPacks(self._work, "pack", day.day, name, each)
            lines.take_stock(files[name], self._whole)
            packs.take_stock(files[name], self._whole)
            self._work.on_indexed(int(lines.is_packed.sum()))
            if self._adds_lines or not packs.is_complete:
                lines.fill_from_blobs()
            lines.merge(is_closed)
            if lines.is_complete:
                packs.fill_from(lines)
            packs.merge(is_closed)
            self._whole -= {file.key for file in files[name]}
            files[name] = [*lines.files, *packs.files]
            self._whole |= {file.key for file in files[name]}
            has_lines &= lines.is_complete
            if not packs.is_complete:
                return None
        fingerprints = {name: each.fingerprint for name, each in inputs.items()}
        catalog, count = catalog_fingerprint(day, self._rules), sum(map(len, files.values()))
        return IndexedDay(catalog, is_closed, count, fingerprints, has_lines)

    def _inputs(self, day: CatalogDay) -> dict[str, Inputs]:
        if not self._last_day or self._last_day[0] != day.day:
            streams = Inputs.by_stream(self._catalog.read_day(day), self._rules)
            self._new.streams |= {stream.name: stream for stream in streams}
            self._last_day = day.day, {stream.name: each for stream, each in streams.items()}
        return self._last_day[1]

    def _sum(self, stream: str, may_build: bool) -> bool:
        """Returns whether the stream's sums are as they should be."""
        wanted = {
            day: indexed.inputs[stream]
            for day, indexed in sorted(self._new.days.items())
            if indexed.is_closed and stream in indexed.inputs and day != UNDATED
        }
        found, old = self._files[""][stream], self._old.sums.get(stream)
        if old and old.keys <= self._whole and inputs_of(old.groups).items() <= wanted.items():
            self._new.sums[stream] = old
            if inputs_of(old.groups) == wanted and old.overview is not None:
                self._delete(file for file in found if file.key not in old.keys)
                return True
        if not may_build or (wanted and self._work.limit.is_up):
            return False

        self._new.sums.pop(stream, None)
        self._whole -= {file.key for file in found}
        sums, keys = Sums.join(self._parts(stream, found, dict(wanted))), set()
        if sums.groups:
            self._new.sums[stream] = self._index.write_sums(self._month.name, stream, sums)
            keys = self._new.sums[stream].keys
            self._whole |= keys
        self._index.delete(file for file in found if file.key not in keys)
        return inputs_of(sums.groups) == wanted

    def _parts(
        self, stream: str, found: Sequence[IndexFile], missing: dict[date, str]
    ) -> Iterator[Sums]:
        listed = {file.fingerprint: file.key for file in found if file.kind == "listings"}
        for file in sorted(found, key=lambda file: (-file.profiles, file.key)):
            if not missing or file.kind != "sums" or file.fingerprint not in listed:
                continue
            listings = self._index.read(listed[file.fingerprint], Listings.decode)
            sums = listings and self._index.read(file.key, partial(Sums.decode, listings=listings))
            if sums:
                yield (fresh := sums.of_days(missing))
                for day in inputs_of(fresh.groups):
                    del missing[day]
        for each in reversed(self._month.days):
            if each.day in missing and not self._work.limit.is_up:
                yield from self._sum_day(stream, each, missing[each.day])
                self._work.limit.note_work()

    def _sum_day(self, stream: str, day: CatalogDay, fingerprint: str) -> list[Sums]:
        files = [file for file in self._files[day.day.isoformat()][stream] if file.kind == "pack"]
        if parts := self._sum_packs_alone(day.day, files, fingerprint):
            return parts
        inputs = self._inputs(day).get(stream)
        packs = filter(None, (self._index.read(file.key, Pack.decode) for file in files))
        is_unchanged = inputs and inputs.fingerprint == fingerprint
        if inputs and is_unchanged and (parts := sums_of_day(day.day, inputs, packs)):
            return parts
        # The next slice looks at the day again, and reads its packs.
        self._new.days.pop(day.day, None)
        self._whole -= {file.key for file in files}
        return []

    def _sum_packs_alone(
        self, day: date, files: Sequence[IndexFile], fingerprint: str
    ) -> list[Sums] | None:
        """Sums packs that hold each row once, without reading all streams' rows of that day."""
        packed = np.array([int(file.fingerprint, 16) for file in files], np.uint64)
        if sums_fingerprint(packed) != fingerprint:
            return None
        parts = []
        for file in files:
            data = self._index.get(file.key)
            listings = decoded(data, listings_in)
            if not listings or (pack := decoded(data, Pack.decode)) is None:
                return None
            parts.append(sums_of_pack(day, fingerprint, pack, listings))
        return parts

    def _sum_usage(self, day: CatalogDay) -> bool:
        """Returns whether the day's table of usage is as it should be. An open day has none."""
        if (indexed := self._new.days.get(day.day)) is None:
            return False
        found, packs = self._usage[day.day.isoformat()], self._files[day.day.isoformat()]
        kept = next(
            (f for f in found if f.fingerprint == indexed.catalog and f.key in self._whole), None
        )

        def packs_of(stream: str) -> Iterator[Pack | None]:
            files = (file for file in packs[stream] if file.kind == "pack")
            return (self._index.read(file.key, Pack.decode) for file in files)

        if not kept and indexed.is_closed and day.day != UNDATED:
            if self._work.limit.is_up and day.most_stored:
                return False
            inputs = self._inputs(day) if day.most_stored else {}
            if kept := build_usage(self._work, day.day, indexed.catalog, inputs, packs_of, found):
                self._whole.add(kept.key)
        self._delete(file for file in found if not kept or file.key != kept.key)
        return not kept or kept.fingerprint == indexed.catalog

    def _write_manifest(self, is_finished: bool) -> bool:
        month, manifest = self._month, self._new
        # Listed again, since only the store knows the version of what was written.
        files = self._index.files(month.name)
        manifest.files = {f.key: f.version for f in files if f.key in self._whole}
        is_finished &= self._whole <= manifest.files.keys()  # or somebody has deleted one
        fingerprint = month.fingerprint if is_finished else None
        written = self._index.write_manifest(month.name, manifest, fingerprint)
        self._index.delete(file for file in month.manifests if file.key != written.key)
        return is_finished
