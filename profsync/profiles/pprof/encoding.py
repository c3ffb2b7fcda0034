"""Writes a `Profile` as gzipped profile.proto. A row's id is its number plus one."""

from collections.abc import Iterator
from itertools import compress, count

import numpy as np

from profsync.profiles.pprof import compression, limits, schema, wire
from profsync.profiles.pprof.model import Functions, Mappings, Profile, ValueType
from profsync.profiles.pprof.ragged import Array, Ragged, row_blocks, running_total
from profsync.profiles.pprof.schema import number_of


def _entry(field: str, message: str = "Profile") -> wire.WireField:
    return wire.WireField(wire.tag(number_of(field, message), wire.DELIMITED), is_optional=False)


def _numbers(*numbers: int) -> tuple[wire.WireField, ...]:
    return tuple(wire.WireField(wire.tag(number), is_optional=True) for number in numbers)


_SAMPLE = _entry("sample")
_VALUES = _entry("value", "Sample")
_VALUE = wire.WireField(None, is_optional=False)
_STACK = _entry("location_id", "Sample")._replace(is_optional=True)
_LABEL = (_entry("label", "Sample"), *_numbers(1, 2, 3, 4))
_MAPPING = (_entry("mapping"), *_numbers(*range(1, 11)))
_FUNCTION = (_entry("function"), *_numbers(1, 2, 3, 4, 5))
_LOCATION_OR_LINE = (_entry("location"), *_numbers(1, 2, 3, number_of("is_folded", "Location")))
_HEAD_BYTES = 2  # of a line or a label: its tag, and a length that is always below 128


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
        _table_with_ids(_MAPPING, profile.mappings),
        _locations(profile),
        _table_with_ids(_FUNCTION, profile.functions),
    ):
        for block in table:
            yield block.data
    strings = profile.strings + header_strings
    for rows in row_blocks(len(strings)):
        yield schema.messages()["Rest"](string_table=strings[rows]).SerializeToString()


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
    header = schema.messages()["Rest"](**{name: value for name, value in fields.items() if value})
    return header.SerializeToString(), added


def _samples(profile: Profile) -> Iterator[Array]:
    """Encodes samples. Stacks and labels vary in length, so they are written apart first."""
    samples = profile.samples
    columns = (_SAMPLE, _STACK, _VALUES, *[_VALUE] * samples.values.shape[1])
    ids = wire.Ids(len(profile.locations.address))
    label_table = _labels(profile) if len(samples.labels.items) else None
    for rows, lists in samples.stack.blocks():
        stacks = ids.of(lists)
        labels = _joined(label_table, samples.labels[rows]) if label_table else None

        numbers = np.empty((len(columns), len(lists)), np.int64)
        length, stack_length, values_length = numbers[:3]
        numbers[3:] = samples.values[rows].T
        stack_length[:] = stacks.lengths
        np.add.reduce(wire.varint_sizes(numbers[3:]), out=values_length)
        before_stack, after_stack = wire.field_sizes(numbers[1:3])
        after_stack += values_length
        length[:] = before_stack + stack_length + after_stack + (labels.lengths if labels else 0)
        before_stack += wire.field_sizes(length)

        yield wire.slot_in(
            wire.write(columns, numbers),
            [(before_stack, stacks), (after_stack, labels)],
        )


def _joined(table: Ragged, lists: Ragged) -> Ragged:
    """Given the bytes of each row of a table, the bytes of each list of its rows."""
    each = table[lists.items]
    return Ragged(each.items, each.bounds.take(lists.bounds))


def _labels(profile: Profile) -> Ragged:
    """The bytes of each row of the table."""
    blocks = []
    for rows in row_blocks(len(profile.labels.key)):
        numbers = _after_their_length([column[rows] for column in profile.labels])
        blocks.append(Ragged.from_lengths(wire.write(_LABEL, numbers), numbers[0] + _HEAD_BYTES))
    return Ragged.concatenate(blocks)


def _locations(profile: Profile) -> Iterator[Array]:
    """Encodes locations and their lines as one table, since both have the same tags."""
    locations, lines = profile.locations, profile.lines
    first_id = 1
    for rows, lists in locations.lines.blocks():
        bounds = lists.bounds + np.arange(len(lists.bounds))
        own = bounds[:-1]
        is_line = np.ones(bounds[-1], bool)
        is_line[own] = False
        theirs = is_line.nonzero()[0]

        numbers = np.zeros((len(_LOCATION_OR_LINE), len(is_line)), np.int64)
        length, first, second, third, is_folded = numbers
        first[own] = np.arange(first_id, first_id := first_id + len(own))
        second[own] = locations.mapping[rows] + 1
        third[own] = locations.address[rows].view(np.int64)
        is_folded[own] = locations.is_folded[rows]
        first[theirs] = lines.function.take(lists.items) + 1
        second[theirs] = lines.line.take(lists.items)
        third[theirs] = lines.column.take(lists.items)

        np.add.reduce(wire.field_sizes(numbers[1:]), out=length)
        totals = running_total(length + _HEAD_BYTES).take(bounds)
        length[own] = totals[1:] - totals[:-1] - _HEAD_BYTES
        yield wire.write(_LOCATION_OR_LINE, numbers)


def _table_with_ids(
    columns: tuple[wire.WireField, ...], table: Mappings | Functions
) -> Iterator[Array]:
    """Encodes a table whose columns are in the order of their field numbers, after an id."""
    ids = np.arange(1, len(table.filename) + 1)
    for rows in row_blocks(len(ids)):
        yield wire.write(columns, _after_their_length([column[rows] for column in (ids, *table)]))


def _after_their_length(fields: list[Array]) -> Array:
    numbers = np.array([fields[0], *fields], np.int64)
    np.add.reduce(wire.field_sizes(numbers[1:]), out=numbers[0])
    return numbers
