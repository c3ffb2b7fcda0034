"""Reads selected profiles from the index's packs, and says which of them it lacks."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property, partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from profsync.analysis.batch import Batch
from profsync.analysis.lists import narrowed
from profsync.analysis.view import View
from profsync.bucket.bucket import Bucket
from profsync.bucket.catalog.columns import Coded, starts_of
from profsync.bucket.file_cache import FileCache
from profsync.index.files import Index, IndexFile, PackKind, decoded
from profsync.index.inputs import INPUT_COLUMNS, Fingerprints, Inputs, places_of, streams_of, sum_of
from profsync.index.packs import Pack, fingerprints_in
from profsync.index.records import Header, Stream
from profsync.profiles.pprof import ValueType
from profsync.profiles.pprof.ragged import Array
from profsync.profiles.rules import Rules
from profsync.query.catalog_rows import CatalogRows, GrantedDay
from profsync.query.manifests import Manifests
from profsync.query.pack_batches import Facts, batch_of, by_period, known_frames, metric_of
from profsync.query.shared_reads import SharedReads
from storage.base import in_parallel

PACKS_AHEAD = 6
MANY_PACKS = 4  # Only an open day has so many.
_BYTES_OF_AN_OBJECT = 200  # such as a frame, whose texts others share


@dataclass
class StreamDay:
    """The selected rows that one folder of packs should hold."""

    connection: str
    day: date
    stream: Stream
    rows: pa.Table
    rules: Rules  # the connection's
    all_rows: Callable[[], Inputs | None] = lambda: None  # of the stream, selected or not
    ends_the_range: bool = False
    is_read: Array = field(init=False)
    is_packed: Array = field(init=False)  # though its blob may be needed all the same
    with_sample_labels: int = 0  # that are packed, but need their blobs for this view
    is_listed: bool = False  # Its last packs came from a listing, and so there are no others.

    def __post_init__(self) -> None:
        self.is_read, self.is_packed = np.zeros((2, len(self.rows)), bool)

    @cached_property
    def fingerprints(self) -> Fingerprints:
        return Fingerprints.of(self.rows, self.rules)

    def useful(self, packs: Sequence[IndexFile]) -> Sequence[IndexFile]:
        """Leaves out the packs whose names show that they hold none of the rows."""
        is_a_part = len(self.rows) < sum(file.profiles for file in packs)
        if len(packs) < MANY_PACKS or not is_a_part or not (inputs := self.all_rows()):
            return packs
        is_wanted = places_of(inputs.fingerprints.as_read, self.fingerprints.as_read) >= 0
        runs = ((file, inputs.run_of(file.profiles, file.fingerprint)) for file in packs)
        return [file for file, run in runs if run is None or is_wanted[run].any()]

    def lacking_among(self, packed: Array | None) -> Array:
        """Returns the rows that a pack with these fingerprints has, and no earlier pack had."""
        if packed is None:
            return np.zeros(0, np.intp)
        as_stored, as_read = (places_of(each, packed) >= 0 for each in self.fingerprints)
        return np.flatnonzero((as_stored | as_read) & ~self.is_packed)

    @classmethod
    def split(cls, day: date, rows: pa.Table, catalog: CatalogRows) -> Iterator["StreamDay"]:
        parts = {part.grant.connection.name: part for part in catalog.days[day]}
        alike = Coded.zipped([Coded.of(rows[name]) for name in ("connection", *Stream._fields)])
        shared = SharedReads()  # The answer's own would hold every day's rows until it ends.
        for (connection, *names), places in zip(alike.distinct, alike.rows(), strict=True):
            part, stream = parts[connection], Stream(*names)
            all_rows = partial(_inputs, catalog, shared, part, stream)
            rules = part.grant.connection.rules
            yield cls(
                connection,
                day,
                stream,
                rows.take(places),
                rules,
                all_rows,
                day == next(reversed(catalog.days)),
            )


def _inputs(
    catalog: CatalogRows, shared: SharedReads, part: GrantedDay, stream: Stream
) -> Inputs | None:
    def read() -> tuple[pa.Table, dict[Stream, Array]]:
        rows = catalog.rows_of(part, INPUT_COLUMNS).select(INPUT_COLUMNS)
        return rows, streams_of(rows)

    connection = part.grant.connection
    rows, streams = shared.once(connection.name, read)
    return Inputs(rows.take(streams[stream]), connection.rules) if stream in streams else None


class _Listed(NamedTuple):
    day: StreamDay
    key: str | None  # of a pack; None if the day has none
    is_last: bool  # of its day


def first_kind(view: View) -> PackKind:
    return "lines" if view.by == "line" else "pack"


def read_packs(
    bucket: Bucket,
    days: Iterable[StreamDay],
    view: View,
    manifests: Manifests | None = None,
    step: int | None = None,
) -> Iterator[Batch | StreamDay]:
    """Yields batches, and after them each day, whose `is_read` shows what the packs lacked.

    Pending redaction rules are applied. Frames have lines only if the view is by line.
    The packs that `manifests` name are tried before the bucket is asked which ones it has.
    `step` is as in `batch_of`.
    """
    # A fetch writes only packs with lines, and the builder makes the others later.
    kinds: Sequence[PackKind] = [first_kind(view), "lines"]
    for kind in dict.fromkeys(kinds):
        lacking: list[StreamDay] = []
        for source in (manifests, None):
            unlisted: list[StreamDay] = []
            for found in _read_packs(bucket, kind, days, view, source, step):
                if isinstance(found, StreamDay) and not found.is_packed.all():
                    (lacking if found.is_listed else unlisted).append(found)
                else:
                    yield found
            days = unlisted
        days = lacking
    yield from days


def _read_packs(
    bucket: Bucket,
    kind: PackKind,
    days: Iterable[StreamDay],
    view: View,
    named: Manifests | None,
    step: int | None,
) -> Iterator[Batch | StreamDay]:
    known = known_frames(bucket)

    def list_packs(each: StreamDay) -> list[_Listed]:
        files = named.packs(kind, each.connection, each.day, each.stream) if named else []
        each.is_listed = not files
        files = files or Index(bucket, each.connection).packs(kind, each.day, each.stream.name)
        keys = [file.key for file in sorted(each.useful(files), key=lambda file: -file.profiles)]
        return [_Listed(each, key, key == keys[-1]) for key in keys] or [_Listed(each, None, True)]

    def get(listed: _Listed) -> tuple[_Listed, bytes | None]:
        if ahead := named and named.ahead.pop(listed.key or "", None):
            return listed, ahead.result()
        index = Index(bucket, listed.day.connection, cached=True)
        return listed, index.get(listed.key) if listed.key else None

    def batches_in(each: StreamDay, data: bytes | None) -> Iterator[Batch]:
        if pack := decoded(data, partial(Pack.decode, known=known)):
            if kind == "lines" and view.by != "line":
                pack = pack.without_lines()
            for part, rows in pack.as_read(each.fingerprints, each.rules):
                yield from _batches(each, part, rows, view, step)

    def unpack(item: tuple[_Listed, bytes | None]) -> list[Batch | StreamDay]:
        (each, key, is_last), data = item
        rows = each.lacking_among(decoded(data, fingerprints_in))
        batches = batches_in(each, data) if len(rows) else iter(())
        if step and each.ends_the_range and len(rows):
            is_cut = len(by_period(starts_of(each.rows)[rows], step)) > 1
            asked = repr((key, view.metric, view.by == "line", is_cut and step))
            batches = _remembered(bucket.index_cache, asked, each, rows, batches)
        return [*batches, each] if is_last else [*batches]

    items = (item for listed in in_parallel(list_packs, days, PACKS_AHEAD) for item in listed)
    # One thread, so in order: Parquet is parsed there while the caller works on the last batch.
    return chain.from_iterable(in_parallel(unpack, in_parallel(get, items, PACKS_AHEAD), 1))


def _remembered(
    cache: FileCache, asked: str, each: StreamDay, rows: Array, batches: Iterator[Batch]
) -> Iterator[Batch]:
    """Keeps a pack's sums over these very rows. Ranges begin anywhere, but most end alike.

    The rows' fingerprint changes with any scope, selector or rule that would change the sums.
    """
    key = f"{asked} {sum_of(each.fingerprints.as_read[rows])}"
    found: list[Batch] | None = cache.parsed(key)
    if found:
        each.is_packed[rows] = each.is_read[rows] = True
        return iter(found)
    found = list(map(_narrowed, batches))
    if each.is_read[rows].all():
        cache.keep(key, found, sum(map(_size_of, found)))
    return iter(found)


def _narrowed(batch: Batch) -> Batch:
    return batch._replace(stacks=batch.stacks.with_items(narrowed(batch.stacks.items)))


def _size_of(batch: Batch) -> int:
    arrays = batch.stacks.items, batch.stacks.bounds, batch.entries.items, batch.values
    objects = len(batch.frames) + len(batch.members)
    return sum(each.nbytes for each in arrays) + _BYTES_OF_AN_OBJECT * objects


def _batches(
    each: StreamDay, pack: Pack, rows: Array, view: View, step: int | None
) -> Iterator[Batch]:
    """`rows` has, for each of the pack's profiles, its place among the selected rows or -1."""
    places = np.flatnonzero((rows >= 0) & ~each.is_packed[rows])
    each.is_packed[rows[places]] = True
    by_header: dict[Header | None, list[int]] = defaultdict(list)
    for place in places.tolist():
        by_header[pack.profiles[place].header].append(place)
    by_column: dict[tuple[int, ValueType], list[int]] = defaultdict(list)
    for header, alike in by_header.items():
        if header and view.label in header.sample_labels:
            each.with_sample_labels += len(alike)
        elif header:
            by_column[metric_of(header, view.metric)] += alike
    for metric, chosen in by_column.items():
        places = np.sort(chosen)
        each.is_read[rows[places]] = True
        table = each.rows.select(["labels", "start_nanos", "duration_seconds"]).take(rows[places])
        yield batch_of(pack, places, Facts.of_rows(each.stream.target, table), metric, step)
