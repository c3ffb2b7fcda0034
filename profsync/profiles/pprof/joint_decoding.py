"""Decodes several small profiles as one, for a merge.

A small profile spends much of its time on numpy's fixed price for each call. Here the tables and
samples of all of them are parsed at once, and each reference is then shifted to its own file's
rows. Only the usual kind of profile is taken, and anything else is left to `decode`, which also
says what is wrong with it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from profsync.errors import BadDataError
from profsync.profiles.pprof import compression, limits, pieces, schema
from profsync.profiles.pprof.arithmetic import require_int64
from profsync.profiles.pprof.decoding import read_header
from profsync.profiles.pprof.model import (
    NO_MAPPING,
    Functions,
    Labels,
    Lines,
    Locations,
    Mappings,
    Profile,
    ProfileHeader,
    Samples,
)
from profsync.profiles.pprof.ragged import Array, Ragged, running_total, signed
from profsync.profiles.pprof.samples import SampleReader
from profsync.profiles.pprof.tables import tables_of

_must_be_alike = attrgetter("sample_types", "default_sample_type", "period_type", "period")


class Joint(NamedTuple):
    profile: Profile  # their sum, not yet compacted
    headers: list[ProfileHeader]

    def parts(self) -> Iterator[Profile]:
        """Yields the sum with each file's own time and comments, for `metadata_of` to read."""
        for each in self.headers:
            yield replace(
                self.profile,
                time_nanos=each.time_nanos,
                duration_nanos=each.duration_nanos,
                comments=each.comments,
            )


def decode_jointly(files: Iterable[bytes]) -> Joint | None:
    """Decodes the files as one profile.

    Returns None if one is damaged, large, unlike the others, or has ids that do not count up.
    """
    decoder = _JointDecoder()
    try:
        for data in files:
            decoder.read(compression.inflate(data))
        return Joint(decoder.profile(), decoder.headers)
    except (BadDataError, UnicodeDecodeError, _UnusualError):
        return None


class _UnusualError(Exception):
    pass


def _require(condition: object) -> None:
    if not condition:
        raise _UnusualError


class _Rows:
    """Where each file's rows lie in one joint table."""

    def __init__(self, ends: Array) -> None:
        self.bounds = np.concatenate(([0], ends))
        self.counts = np.diff(self.bounds)

    def within(self, lists: Ragged) -> "_Rows":
        """Returns where each file's items lie, given a list of items for each of these rows."""
        return _Rows(lists.bounds[self.bounds[1:]])

    def require_ids_from_one(self, ids: Array) -> None:
        expected = np.arange(1, len(ids) + 1) - self.bounds[:-1].repeat(self.counts)
        _require(np.array_equal(ids.view(np.int64), expected))

    def rows_of(self, references: Array, referrers: "_Rows", first: int = 1) -> Array:
        """Turns references within each file, counted from `first`, into rows of the joint table."""
        places = references - references.dtype.type(first)
        has_some = referrers.counts > 0
        if has_some.any():
            highest = np.maximum.reduceat(places, referrers.bounds[:-1][has_some], axis=-1)
            _require((highest < self.counts[has_some]).all())
        rows: Array = places.astype(np.int32)
        rows += self.bounds[:-1].astype(np.int32).repeat(referrers.counts)
        return rows


class _JointDecoder:
    def __init__(self) -> None:
        self.headers: list[ProfileHeader] = []
        self._bytes = 0
        self._entries = schema.messages()["Entries"]()
        self._samples: list[bytes] = []
        self._strings: list[bytes] = []
        self._ends: list[tuple[int, ...]] = []

    def read(self, data: bytes) -> None:
        # Within one piece, only the limits that are checked below can be reached.
        self._bytes += len(data)
        _require(self._bytes <= pieces.PIECE_BYTES)
        rest = schema.parse("Rest", data)
        limits.ENTRIES["sample_type"].check(len(rest.sample_type))
        limits.ENTRIES["comment"].check(len(rest.comment))
        strings = rest.string_table[:]
        _require(rest.sample_type and strings[:1] == [b""])
        self.headers.append(header := read_header(rest, strings))
        _require(_must_be_alike(header) == _must_be_alike(self.headers[0]))

        self._strings += strings
        self._samples += rest.sample[:]
        entries = self._entries
        entries.MergeFromString(data)  # which cannot fail, since the same fields have been parsed
        limits.ENTRIES["mapping"].check(len(entries.mapping))
        tables = self._strings, self._samples, entries.mapping, entries.location, entries.function
        self._ends.append(tuple(map(len, tables)))

    def profile(self) -> Profile:
        _require(self.headers)
        strings, samples, mappings, locations, functions = map(_Rows, np.array(self._ends).T)
        tables = tables_of(self._entries)
        mappings.require_ids_from_one(tables.mappings[0])
        locations.require_ids_from_one(tables.locations[0])
        functions.require_ids_from_one(tables.functions[0])

        row_of: dict[bytes, int] = defaultdict(count().__next__)
        distinct = np.fromiter(map(row_of.__getitem__, self._strings), np.int32, len(self._strings))
        b" ".join(row_of).decode()

        def texts(indexes: Array, referrers: _Rows) -> Array:
            return distinct.take(strings.rows_of(indexes, referrers, first=0))

        reader = SampleReader()
        reader.add(self._samples)
        stack, values = reader.pop("location_id"), reader.pop("value")
        width = len(self.headers[0].sample_types)
        _require((values.lengths == width).all())
        stack.items = locations.rows_of(stack.items, samples.within(stack))
        of_samples, labels, label_rows = _labels_by_file(reader, samples)
        key, text, unit = texts(labels.take((0, 1, 3), axis=0), label_rows)

        lines = Ragged.from_lengths(
            np.arange(tables.lines.shape[1], dtype=np.int32), tables.line_counts
        )
        _, mapping_ids, addresses = tables.locations
        is_mapped = mapping_ids != 0
        mapped = _Rows(running_total(is_mapped)[locations.bounds[1:]])
        mapping = np.full(len(mapping_ids), NO_MAPPING, np.int32)
        mapping[is_mapped] = mappings.rows_of(mapping_ids[is_mapped], mapped)
        names, system_names, filenames = texts(tables.functions[1:4], functions)
        return Profile(
            samples=Samples(stack, signed(values.items).reshape(-1, width), of_samples),
            labels=Labels(key, text, signed(labels[2]), unit),
            mappings=Mappings(
                *tables.mappings[1:4],
                *texts(tables.mappings[4:6], mappings),
                *tables.mappings[6:].astype(bool),
            ),
            locations=Locations(mapping, addresses.copy(), lines, tables.is_folded),
            lines=Lines(
                functions.rows_of(tables.lines[0], locations.within(lines)),
                *signed(tables.lines[1:]).copy(),
            ),
            functions=Functions(names, system_names, filenames, signed(tables.functions[4]).copy()),
            strings=list(row_of),
            **vars(_summed(self.headers)),
        )


def _labels_by_file(reader: SampleReader, samples: _Rows) -> tuple[Ragged, Array, _Rows]:
    """Gives each file its own rows of labels, since a string's number differs between files."""
    lists = reader.pop("label")
    table = np.concatenate([np.zeros((4, 0), np.uint64), *reader.label_tables], axis=1)
    files = np.arange(len(samples.counts))
    pairs = files.repeat(samples.within(lists).counts) << 32 | lists.items
    distinct, rows = np.unique(pairs, return_inverse=True)
    ends = distinct.searchsorted((files + 1) << 32)
    return lists.with_items(rows.astype(np.int32)), table[:, distinct & 0xFFFFFFFF], _Rows(ends)


def _summed(headers: list[ProfileHeader]) -> ProfileHeader:
    duration = sum(each.duration_nanos for each in headers)
    return replace(
        headers[0],
        time_nanos=min(filter(None, (each.time_nanos for each in headers)), default=0),
        duration_nanos=require_int64(duration, "The sum of the durations"),
        comments=[comment for each in headers for comment in each.comments],
    )
