"""Reads bytes into a `Profile` whose every reference holds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from profsync.profiles.pprof import compression, ids, limits, pieces, schema
from profsync.profiles.pprof.limits import refusal
from profsync.profiles.pprof.model import (
    Functions,
    Labels,
    Lines,
    Locations,
    Mappings,
    Profile,
    ProfileHeader,
    Samples,
    ValueType,
)
from profsync.profiles.pprof.ragged import Array, Ragged, highest, row_blocks, signed
from profsync.profiles.pprof.samples import SampleReader
from profsync.profiles.pprof.tables import Tables, read_tables

_NO_LABELS = np.zeros((len(Labels._fields), 0), np.uint64)


def decode(data: bytes) -> Profile:
    """Read a profile, gzipped or plain, as it is: only stray bytes in its text are escaped."""
    decoder = _Decoder()
    decoder.read(compression.inflate(data))
    return decoder.profile()


class _Decoder:
    def __init__(self) -> None:
        self._samples = SampleReader()
        self._tables: list[Tables] = []
        self._strings: list[bytes] = []
        self._header = schema.messages()["Rest"]()
        self._invalid_bytes = 0
        self._entries: dict[str, int] = {}

    def read(self, data: bytes) -> None:
        if not data:
            raise refusal("profile_empty", "The profile is empty.")
        for piece in pieces.split(data):
            self._read_rest(schema.parse("Rest", piece))
            self._tables.append(tables := read_tables(piece))
            self._count("mapping", tables.mappings.shape[1])
            self._count("location", tables.locations.shape[1])
            self._count("line", tables.lines.shape[1])
            self._count("function", tables.functions.shape[1])

    def _read_rest(self, message: Any) -> None:
        for name in ("sample_type", "string_table", "comment"):
            self._count(name, len(getattr(message, name)))
        self._samples.add(message.sample)
        strings = message.string_table[:]
        self._strings += strings if _are_utf8(strings) else map(self._escaped, strings)
        message.ClearField("sample")
        message.ClearField("string_table")
        message.DiscardUnknownFields()
        self._header.MergeFrom(message)

    def _escaped(self, string: bytes) -> bytes:
        try:
            string.decode()
        except UnicodeDecodeError:
            self._invalid_bytes += len(string)
            limits.INVALID_TEXT.check(self._invalid_bytes)
            return string.decode(errors="backslashreplace").encode()
        return string

    def _count(self, name: str, entries: int) -> None:
        self._entries[name] = self._entries.get(name, 0) + entries
        limits.ENTRIES[name].check(self._entries[name])

    def profile(self) -> Profile:
        header = self._header
        if not header.sample_type:
            raise refusal("profile_not_pprof", "The profile has no sample types.")
        if self._strings[:1] != [b""]:
            raise refusal("profile_not_pprof", "The profile's first string is not the empty one.")
        tables = Tables._make(map(_joined, zip(*self._tables, strict=True)))
        self._tables.clear()
        return Profile(
            samples=self._checked_samples(location_ids=tables.locations[0]),
            labels=self._labels(_joined(self._samples.label_tables or [_NO_LABELS])),
            locations=_locations(tables),
            mappings=self._mappings(tables.mappings),
            lines=_lines(tables),
            functions=self._functions(tables.functions),
            strings=self._strings,
            **vars(read_header(header, self._strings)),
        )

    def _checked_samples(self, location_ids: Array) -> Samples:
        values = self._values()
        stack, labels = self._samples.pop("location_id"), self._samples.pop("label")
        stack.items = ids.rows_of(stack.items, location_ids, "location")
        labels.items = labels.items.astype(np.int32, copy=False)
        return Samples(stack, values, labels)

    def _values(self) -> Array:
        values = self._samples.pop("value")
        counts, width = values.lengths, len(self._header.sample_type)
        if self._looks_joined(counts):
            raise refusal("profile_joined", "The data holds two profiles joined end to end.")
        if np.count_nonzero(counts != width):
            count = counts[counts != width][0]
            raise refusal(
                "profile_bad_value_count",
                f"A sample's count of values is {count}, but that of sample types is {width}.",
            )
        return signed(values.items).reshape(-1, width)

    def _looks_joined(self, value_counts: Array) -> bool:
        """Tells whether the data is two profiles end to end, which protobuf reads as one."""
        types = self._header.sample_type
        if len(value_counts):
            surplus_types = value_counts[0] < len(types) and 0 < value_counts.max() < len(types)
        else:
            surplus_types = types[0] in types[1:]
        return bool(surplus_types) and self._strings.count(b"") > 1

    def _labels(self, table: Array) -> Labels:
        key, text, unit = self._string_rows(table.take((0, 1, 3), axis=0))
        return Labels(key, text, signed(table[2]), unit)

    def _mappings(self, table: Array) -> Mappings:
        return Mappings(*table[1:4], *self._string_rows(table[4:6]), *table[6:].astype(bool))

    def _functions(self, table: Array) -> Functions:
        name, system_name, filename = self._string_rows(table[1:4])
        return Functions(name, system_name, filename, signed(table[4]).copy())

    def _string_rows(self, indexes: Array) -> Array:
        check_string(highest(indexes), self._strings)
        return indexes.astype(np.int32)


def _joined(tables: Sequence[Array]) -> Array:
    return tables[0] if len(tables) == 1 else np.concatenate(tables, axis=-1)


def _locations(tables: Tables) -> Locations:
    _, mapping_ids, addresses = tables.locations
    return Locations(
        mapping=ids.mapping_rows_of(mapping_ids, tables.mappings[0]),
        address=addresses.copy(),  # a view would keep the whole table alive
        lines=Ragged.from_lengths(
            np.arange(tables.lines.shape[1], dtype=np.int32), tables.line_counts
        ),
        is_folded=tables.is_folded,
    )


def _lines(tables: Tables) -> Lines:
    function = ids.rows_of(tables.lines[0], tables.functions[0], "function")
    return Lines(function, *signed(tables.lines[1:]).copy())


def _are_utf8(strings: list[bytes]) -> bool:
    try:
        for rows in row_blocks(len(strings)):
            b" ".join(strings[rows]).decode()  # far quicker than one by one
    except UnicodeDecodeError:
        return False
    return True


def read_header(message: Any, strings: Sequence[bytes]) -> ProfileHeader:
    copied = 0

    def text(index: int) -> str:
        nonlocal copied
        if not index:  # which the caller has checked
            return ""
        check_string(index, strings)
        # Each mention is a copy, and a long string can be mentioned many times.
        copied += len(strings[index])
        limits.HEADER_TEXT.check(copied)
        return strings[index].decode()

    def value_type(entry: Any) -> ValueType:
        return ValueType(text(entry.type), text(entry.unit))

    return ProfileHeader(
        sample_types=[value_type(entry) for entry in message.sample_type],
        default_sample_type=text(message.default_sample_type),
        period_type=value_type(message.period_type) if message.HasField("period_type") else None,
        period=message.period,
        time_nanos=message.time_nanos,
        duration_nanos=message.duration_nanos,
        comments=[text(comment) for comment in message.comment],
        drop_frames=text(message.drop_frames),
        keep_frames=text(message.keep_frames),
        doc_url=text(message.doc_url),
    )


def check_string(index: int, strings: Sequence[bytes]) -> None:
    if not 0 <= index < len(strings):
        raise refusal("profile_bad_reference", "The profile refers to a string that it lacks.")
