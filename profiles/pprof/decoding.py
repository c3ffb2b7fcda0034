"""Reads bytes into a `Profile` whose every reference holds."""

from typing import Any

import numpy as np

from profiles.pprof import compression, ids, limits, pieces, schema
from profiles.pprof.columns import ColumnReader
from profiles.pprof.model import (
    Functions,
    Labels,
    Lines,
    Locations,
    Mappings,
    Profile,
    Samples,
    ValueType,
)
from profiles.pprof.ragged import Array
from profiles.pprof.refusals import refusal


def decode(data: bytes) -> Profile:
    """Read a profile, gzipped or plain, as it is: only stray bytes in its text are escaped."""
    decoder = _Decoder()
    decoder.read(compression.inflate(data))
    return decoder.profile()


class _Decoder:
    def __init__(self) -> None:
        self._tables = {
            name: ColumnReader(name) for name in ("sample", "mapping", "location", "function")
        }
        self._strings: list[bytes] = []
        self._header = schema.MESSAGES["Profile"]()
        self._header_bytes = 0

    def read(self, data: bytes) -> None:
        if not data:
            raise refusal("profile_empty", "The profile is empty.")
        for piece in pieces.split(data):
            message = schema.parse("Profile", piece)
            for name, table in self._tables.items():
                table.add(getattr(message, name))
                message.ClearField(name)
            limits.ENTRIES["string_table"].check(len(self._strings) + len(message.string_table))
            self._strings += message.string_table[:]
            message.ClearField("string_table")
            for name in ("sample_type", "comment"):
                count = len(getattr(self._header, name)) + len(getattr(message, name))
                limits.ENTRIES[name].check(count)
            message.DiscardUnknownFields()
            self._header.MergeFrom(message)

    def profile(self) -> Profile:
        header = self._header
        if not header.sample_type:
            raise refusal("profile_not_pprof", "The profile has no sample types.")
        if self._strings[:1] != [b""]:
            raise refusal("profile_not_pprof", "The profile's first string is not the empty one.")
        _escape_stray_bytes(self._strings)
        return Profile(
            samples=self._samples(),
            labels=self._labels(),
            locations=self._locations(),
            mappings=self._mappings(),
            lines=self._lines(),
            functions=self._functions(),
            strings=self._strings,
            sample_types=[self._value_type(entry) for entry in header.sample_type],
            default_sample_type=self._text(header.default_sample_type),
            period_type=(
                self._value_type(header.period_type) if header.HasField("period_type") else None
            ),
            period=header.period,
            time_nanos=header.time_nanos,
            duration_nanos=header.duration_nanos,
            comments=[self._text(comment) for comment in header.comment],
            drop_frames=self._text(header.drop_frames),
            keep_frames=self._text(header.keep_frames),
            doc_url=self._text(header.doc_url),
        )

    def _samples(self) -> Samples:
        table = self._tables["sample"]
        values = self._values()
        stack = table.pop_lists("location_id")
        rows = ids.rows_of(stack.items, self._tables["location"].pop_numbers("id"), "location")
        return Samples(stack.with_items(rows), values, table.pop_lists("label"))

    def _values(self) -> Array:
        values = self._tables["sample"].pop_lists("value")
        counts, width = values.lengths, len(self._header.sample_type)
        if self._looks_joined(counts):
            raise refusal("profile_joined", "The data holds two profiles joined end to end.")
        if np.count_nonzero(counts != width):
            count = counts[counts != width][0]
            raise refusal(
                "profile_bad_value_count",
                f"A sample's count of values is {count}, but that of sample types is {width}.",
            )
        return _signed(values.items).reshape(-1, width)

    def _looks_joined(self, value_counts: Array) -> bool:
        """Protobuf reads two as one, with both string tables and both lists of sample types."""
        types = self._header.sample_type
        if len(value_counts):
            surplus_types = 0 < value_counts.max() < len(types)
        else:
            surplus_types = types[0] in types[1:]
        return bool(surplus_types) and self._strings.count(b"") > 1

    def _labels(self) -> Labels:
        pop = self._tables["sample"].nested["label"].pop_numbers
        return Labels(
            key=self._string_rows(pop("key")),
            text=self._string_rows(pop("str")),
            number=_signed(pop("num")),
            unit=self._string_rows(pop("num_unit")),
        )

    def _locations(self) -> Locations:
        table = self._tables["location"]
        mapping_ids = self._tables["mapping"].pop_numbers("id")
        return Locations(
            mapping=ids.mapping_rows_of(table.pop_numbers("mapping_id"), mapping_ids),
            address=table.pop_numbers("address"),
            lines=table.pop_lists("line"),
            is_folded=table.pop_numbers("is_folded").astype(bool),
        )

    def _mappings(self) -> Mappings:
        pop = self._tables["mapping"].pop_numbers
        return Mappings(
            memory_start=pop("memory_start"),
            memory_limit=pop("memory_limit"),
            file_offset=pop("file_offset"),
            filename=self._string_rows(pop("filename")),
            build_id=self._string_rows(pop("build_id")),
            has_functions=pop("has_functions").astype(bool),
            has_filenames=pop("has_filenames").astype(bool),
            has_line_numbers=pop("has_line_numbers").astype(bool),
            has_inline_frames=pop("has_inline_frames").astype(bool),
        )

    def _lines(self) -> Lines:
        pop = self._tables["location"].nested["line"].pop_numbers
        function_ids = self._tables["function"].pop_numbers("id")
        return Lines(
            function=ids.rows_of(pop("function_id"), function_ids, "function"),
            line=_signed(pop("line")),
            column=_signed(pop("column")),
        )

    def _functions(self) -> Functions:
        pop = self._tables["function"].pop_numbers
        return Functions(
            name=self._string_rows(pop("name")),
            system_name=self._string_rows(pop("system_name")),
            filename=self._string_rows(pop("filename")),
            start_line=_signed(pop("start_line")),
        )

    def _value_type(self, message: Any) -> ValueType:
        return ValueType(self._text(message.type), self._text(message.unit))

    def _text(self, index: int) -> str:
        self._check_string(index)
        # Each mention is a copy, and a long string can be mentioned many times.
        self._header_bytes += len(self._strings[index])
        limits.HEADER_TEXT.check(self._header_bytes)
        return self._strings[index].decode()

    def _string_rows(self, indexes: Array) -> Array:
        self._check_string(int(indexes.max(initial=0)))
        return indexes.astype(np.int32)

    def _check_string(self, index: int) -> None:
        if not 0 <= index < len(self._strings):
            raise refusal("profile_bad_reference", "The profile refers to a string that it lacks.")


def _signed(numbers: Array) -> Array:
    return numbers.astype(np.uint64, copy=False).view(np.int64)


def _escape_stray_bytes(strings: list[bytes]) -> None:
    if all(map(bytes.isascii, strings)):
        return
    invalid_bytes = 0
    for row, string in enumerate(strings):
        try:
            string.decode()
        except UnicodeDecodeError:
            invalid_bytes += len(string)
            limits.INVALID_TEXT.check(invalid_bytes)
            strings[row] = string.decode(errors="backslashreplace").encode()
