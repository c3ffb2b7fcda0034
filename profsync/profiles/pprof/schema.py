"""The fields of profile.proto, and protobuf classes that each read one part of it."""

from functools import cache
from typing import Any, NamedTuple

from profsync.profiles.pprof.limits import malformed
from profsync.profiles.pprof.ragged import Array

# In every message, the fields are numbered from 1 in the order given.
FIELDS = {
    "Profile": (
        *("sample_type", "sample", "mapping", "location", "function", "string_table"),
        *("drop_frames", "keep_frames", "time_nanos", "duration_nanos", "period_type", "period"),
        *("comment", "default_sample_type", "doc_url"),
    ),
    "ValueType": ("type", "unit"),
    "Sample": ("location_id", "value", "label"),
    "Label": ("key", "str", "num", "num_unit"),
    "Mapping": (
        *("id", "memory_start", "memory_limit", "file_offset", "filename", "build_id"),
        *("has_functions", "has_filenames", "has_line_numbers", "has_inline_frames"),
    ),
    "Location": ("id", "mapping_id", "address", "line", "is_folded"),
    "Line": ("function_id", "line", "column"),
    "Function": ("id", "name", "system_name", "filename", "start_line"),
}


def number_of(field: str, message: str = "Profile") -> int:
    return FIELDS[message].index(field) + 1


class _Field(NamedTuple):
    number: int
    type: str  # a message's name if it is capitalized, or else one of protobuf's own


def _fields(message: str, others: str | None, **types: str) -> dict[str, _Field]:
    """The named fields have the given types, and the rest the type `others` or no place at all."""
    return {
        name: _Field(number, kind)
        for number, name in enumerate(FIELDS[message], 1)
        if (kind := types.get(name, others))
    }


_TABLES = ("mapping", "location", "function")
_DECLARED = {
    **{name: _fields(name, "uint64") for name in ("Label", "Mapping", "Line", "Function")},
    "Location": _fields("Location", "uint64", line="repeated Line"),
    "ValueType": _fields("ValueType", "int64"),
    # For tables.py
    "Entries": _fields("Profile", None, **dict.fromkeys(_TABLES, "repeated bytes")),
    "Tables": _fields(
        "Profile",
        None,
        mapping="repeated Mapping",
        location="repeated Location",
        function="repeated Function",
    ),
    "Labels": _fields("Sample", None, label="repeated Label"),
    "Bytes": {"content": _Field(1, "bytes")},
    "Varints": {"content": _Field(1, "repeated uint64")},
    # All that those leave. Strings are bytes, as real ones are not always UTF-8.
    "Rest": _fields(
        "Profile",
        "int64",
        **dict.fromkeys(_TABLES, ""),
        **dict.fromkeys(["sample", "string_table"], "repeated bytes"),
        sample_type="repeated ValueType",
        period_type="ValueType",
        comment="repeated int64",
    ),
    # For samples.py. The seal's number is far from any that pprof will use.
    "Samples": _fields("Sample", "repeated uint64", label="repeated bytes")
    | {"seal": _Field(2047, "repeated fixed64")},
}


@cache
def messages() -> dict[str, Any]:
    """Makes the classes when they are first needed, since a read of the index needs none."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    # Unlike proto3, proto2 tells a zero from an absent field, so a merge lets the last one win.
    file = descriptor_pb2.FileDescriptorProto(name="pprof.proto", syntax="proto2")
    for name, fields in _DECLARED.items():
        message = file.message_type.add(name=name)
        for field_name, (number, declared) in fields.items():
            kind = declared.removeprefix("repeated ")
            field = message.field.add(name=field_name, number=number)
            field.label = field.LABEL_OPTIONAL if kind == declared else field.LABEL_REPEATED
            if kind in _DECLARED:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = field.Type.Value(f"TYPE_{kind.upper()}")
    made = message_factory.GetMessages([file], descriptor_pool.DescriptorPool())
    return {name.removeprefix("."): message for name, message in made.items()}


def parse(name: str, data: bytes | memoryview) -> Any:
    if (message := _parsed(name, data)) is None:
        raise malformed()
    return message


def varints(data: bytes) -> Array | None:
    """The numbers in a run of varints, or None if it is no such thing."""
    found = _parsed("Varints", messages()["Bytes"](content=data).SerializeToString())
    return None if found is None else as_array(found.content)


def _parsed(name: str, data: bytes | memoryview) -> Any:
    from google.protobuf.message import DecodeError

    try:
        return messages()[name].FromString(data)
    except DecodeError:
        return None


def as_array(repeated: Any) -> Array:
    array: Array = repeated.__array__()  # np.asarray gets here too, after costly detours
    return array
