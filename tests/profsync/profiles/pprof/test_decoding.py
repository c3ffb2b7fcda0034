import gzip

import pytest

from profsync.profiles.pprof import normalize, pieces, samples
from tests.profsync.profiles.pprof.building import Builder, check, field, refusal, varint
from tests.support import reference


def with_functions(ids, references):
    builder = Builder().sample(1)
    del builder.message.function[:], builder.message.location[0].line[:]
    for function_id, name in zip(ids, "abc", strict=False):
        builder.message.function.add(id=function_id, name=builder.string(name))
    for reference_id in references:
        builder.message.location[0].line.add(function_id=reference_id)
    return builder.data


@pytest.mark.parametrize(
    ("ids", "references", "names"),
    [
        ([0], [0], "a"),
        ([1, 0], [0, 1], "ba"),
        ([0, 0, 0], [3, 1], "ca"),
        ([0, 0, 5], [5], "c"),
        ([2**64 - 1, 0, 2**63], [2**63, 0, 2**64 - 1], "cba"),
    ],
)
def test_unambiguous_ids(ids, references, names):
    [((frame,), _)] = reference.weights(check(with_functions(ids, references)).data)
    assert "".join(line.name for line in frame.lines) == names


@pytest.mark.parametrize(
    ("ids", "references", "code"),
    [
        ([0, 0], [0], "profile_repeated_id"),
        ([2**63, 2**63], [], "profile_repeated_id"),
        ([0, 0], [3], "profile_bad_reference"),
        ([1], [0], "profile_bad_reference"),
        ([], [0], "profile_bad_reference"),
        ([1, 3], [2], "profile_bad_reference"),
        ([2**63 + 1], [2**63], "profile_bad_reference"),
    ],
)
def test_ambiguous_or_dangling_ids(ids, references, code):
    assert refusal(with_functions(ids, references)).code == code


@pytest.mark.parametrize(("mapping_id", "reference_id"), [(1, 2), (0, 0)])
def test_unclear_mapping(mapping_id, reference_id):
    builder = Builder().header(mapping=[{"id": mapping_id}])
    builder.message.location[0].mapping_id = reference_id
    assert refusal(builder.data).code == "profile_bad_reference"


@pytest.mark.parametrize("index", [-1, 99, 2**32 + 1])
def test_strings_out_of_range(index):
    for fields in [
        {"comment": [index]},
        {"doc_url": index},
        {"period_type": {"unit": index}},
        {"mapping": [{"id": 1, "build_id": index}]},
        {"sample": [{"value": [1], "label": [{"num_unit": index}]}]},
    ]:
        assert refusal(Builder().header(**fields).data).code == "profile_bad_reference"


def test_last_of_a_repeated_number_wins():
    data = Builder().sample(1, stack=[2]).data + field(4, b"\x08\x09\x18\x05\x08\x02\x18\x06")
    [((frame,), _)] = reference.weights(check(data).data)
    assert frame.address == 6


def test_unknown_fields_within_entries_are_skipped():
    unknown = field(20, b"later") + b"\x78\x01"
    data = Builder().data + field(2, unknown + b"\x08\x01\x10\x07" + field(3, unknown))
    assert check(data).totals == {"cpu/nanoseconds": 7}


@pytest.mark.parametrize("tag", [b"\x0a", b"\x12", b"\x1a", b"\x7a", varint(2047 << 3 | 2)])
def test_entry_cut_short_cannot_swallow_its_neighbour(tag):
    whole = field(2, b"\x08\x01\x10\x07")
    for claimed in range(1, 100):
        data = Builder().data + field(2, b"\x10\x07" + tag + varint(claimed)) + whole * 2
        assert refusal(data).code == "profile_not_pprof"


def test_even_the_true_separator_or_a_part_of_it_is_not_misread():
    for data in [
        Builder().data + field(2, samples._separator()),
        Builder().data + field(2, b"\x10\x07" + field(3, samples._SENTINEL_LABEL)),
        Builder().sample(int(samples._SENTINEL)).data,
    ]:
        assert refusal(data).code == "profile_not_pprof"


def test_a_locations_fields_may_follow_its_lines_and_unknown_ones_may_look_like_lines():
    line = field(4, b"\x08\x01\x10\x2a" + field(4, b"\x08\x63") + b"\x28\x01")
    folded = field(4, line + b"\x18\x06" + line + b"\x08\x63\x28\x01")
    plain = field(4, b"\x08\x64" + line + field(9, line) + b"\x18\x07")
    data = Builder().sample(1, stack=[0x63, 0x64]).data + folded + plain
    [(frames, _)] = reference.weights(check(data).data)
    assert [(each.address, each.is_folded, len(each.lines)) for each in frames] == [
        (6, True, 2),
        (7, False, 1),
    ]


def test_damaged_gzip():
    data = gzip.compress(Builder().sample(1).data)
    for damaged in [data[:-8] + bytes(8), data + b"trailing", data[:10] + b"\xff" * 40]:
        assert refusal(damaged).code == "profile_bad_gzip"
    assert refusal(gzip.compress(gzip.compress(data))).code == "profile_not_pprof"
    assert refusal(gzip.compress(b"")).code == "profile_empty"


def test_header_must_be_a_profiles():
    assert refusal(field(6, b"")).code == "profile_not_pprof"
    assert refusal(field(6, b"secret") + Builder().data).code == "profile_not_pprof"


def test_pieces_end_between_fields_of_every_wire_type(monkeypatch):
    others = b"\x48\x85\x01\x48\x00" + b"\x81\x01" + bytes(8) + b"\x85\x01" + bytes(4)
    data = others + Builder().sample(1).data + field(99, bytes(300)) + others
    whole = normalize(data)
    monkeypatch.setattr(pieces, "PIECE_BYTES", 1)
    assert normalize(data) == whole
    for ending in [b"\x0f\x00", b"\x32\x7f", b"\x32\xff\x7f", b"\x48\x80", b"\xff" * 20]:
        assert refusal(data + ending).code == "profile_not_pprof"


@pytest.mark.parametrize(
    "entry",
    [
        field(4, b"\x08\x63\x22\x04\x08\x01"),  # a line that runs past its location
        field(4, b"\x08\x63\x22\x01\x08\x01"),  # a line that ends inside a field
        field(5, b"\x08\x63\x10") + field(5, b"\x08"),  # two halves that make whole pairs
        field(5, b"\x08\x63\x00\x00"),  # field number 0
    ],
)
def test_damaged_entries_are_refused_even_where_they_look_like_pairs(entry):
    data = Builder().sample(1).data + entry + field(4, b"\x08\x64")
    assert refusal(data).code == "profile_not_pprof"
