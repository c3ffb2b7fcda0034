"""Writes a `Profile` as gzipped profile.proto. A row's id is its number plus one."""

from collections.abc import Iterator
from itertools import compress, count

import numpy as np

from profiles.pprof import compression, limits, schema, wire
from profiles.pprof.model import Functions, Labels, Lines, Mappings, Profile, ValueType
from profiles.pprof.ragged import Array, Ragged, row_blocks
from profiles.pprof.schema import number_of

_SAMPLE = schema.TABLES["sample"]
_LOCATION = schema.TABLES["location"]


def encode(profile: Profile) -> bytes:
    """Write the profile as it is. What `decode` would refuse for its size is refused here."""
    data = compression.compress(_serialize(profile))
    limits.SENT.check(len(data))
    return bytes(data)


def _serialize(profile: Profile) -> bytearray:
    plain = bytearray()
    for chunk in _chunks(profile):
        plain += chunk
        limits.INFLATED.check(len(plain))
    return plain


def _chunks(profile: Profile) -> Iterator[bytes | memoryview]:
    header, header_strings = _header(profile)
    yield header
    for table in (
        _samples(profile),
        _flat_table("mapping", profile.mappings),
        _locations(profile),
        _flat_table("function", profile.functions),
    ):
        for block in table:
            yield block.items.data
    strings = profile.strings + header_strings
    for rows in row_blocks(len(strings)):
        yield schema.MESSAGES["Profile"](string_table=strings[rows]).SerializeToString()


def _header(profile: Profile) -> tuple[bytes, list[bytes]]:
    """The fields outside the tables, and the strings that they add to the end of `strings`."""
    value_types = [*profile.sample_types, profile.period_type or ValueType("", "")]
    texts = {
        "default_sample_type": profile.default_sample_type,
        "drop_frames": profile.drop_frames,
        "keep_frames": profile.keep_frames,
        "doc_url": profile.doc_url,
    }
    mentioned = [*(text for pair in value_types for text in pair), *texts.values()]
    wanted = {text.encode(): text for text in [*mentioned, *profile.comments]}
    present = compress(count(), map(wanted.__contains__, profile.strings))
    index = {wanted[profile.strings[row]]: row for row in present} | {"": 0}
    added = [string for string, text in wanted.items() if text not in index]
    index.update((wanted[string], row) for row, string in enumerate(added, len(profile.strings)))

    *sample_types, period_type = (
        {"type": index[name], "unit": index[unit]} for name, unit in value_types
    )
    fields = {
        "sample_type": sample_types,
        "period_type": profile.period_type and period_type,
        "period": profile.period,
        "time_nanos": profile.time_nanos,
        "duration_nanos": profile.duration_nanos,
        "comment": [index[comment] for comment in profile.comments],
        **{name: index[text] for name, text in texts.items()},
    }
    header = schema.MESSAGES["Profile"](**{name: value for name, value in fields.items() if value})
    return header.SerializeToString(), added


def _samples(profile: Profile) -> Iterator[Ragged]:
    samples = profile.samples
    for rows, stack in samples.stack.blocks():
        location_ids = wire.ids(stack)
        yield wire.messages(
            number_of("sample"),
            {wire.tag(number_of("location_id", _SAMPLE), wire.DELIMITED): location_ids.lengths},
            location_ids,
            wire.packed_numbers(number_of("value", _SAMPLE), samples.values[rows]),
            *_nested(number_of("label", _SAMPLE), samples.labels[rows], profile.labels),
        )


def _locations(profile: Profile) -> Iterator[Ragged]:
    locations = profile.locations
    ids = _ids(len(locations.address))
    all_lines = profile.lines._replace(function=profile.lines.function + 1)
    for rows, lists in locations.lines.blocks():
        columns = {
            "id": ids[rows],
            "mapping_id": locations.mapping[rows] + 1,
            "address": locations.address[rows],
            "is_folded": locations.is_folded[rows],
        }
        fields = {wire.tag(number_of(name, _LOCATION)): column for name, column in columns.items()}
        lines = _nested(number_of("line", _LOCATION), lists, all_lines)
        yield wire.messages(number_of("location"), fields, *lines)


def _nested(number: int, lists: Ragged, table: Labels | Lines) -> list[Ragged]:
    """The bytes of each list of messages; nothing if all lists are empty."""
    blocks = [
        _flat_messages(number, [column.take(rows) for column in table])
        for rows in (lists.items[block] for block in row_blocks(len(lists.items)))
    ]
    return [wire.joined_by_list(Ragged.concatenate(blocks), lists)] if blocks else []


def _flat_table(name: str, table: Mappings | Functions) -> Iterator[Ragged]:
    ids = _ids(len(table.filename))
    for rows in row_blocks(len(ids)):
        yield _flat_messages(number_of(name), [column[rows] for column in (ids, *table)])


def _flat_messages(number: int, columns: list[Array]) -> Ragged:
    """The model keeps columns in the order of their field numbers."""
    return wire.messages(
        number, {wire.tag(field): column for field, column in enumerate(columns, 1)}
    )


def _ids(rows: int) -> Array:
    return np.arange(1, rows + 1, dtype=np.int32)
