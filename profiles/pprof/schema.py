"""The fields of profile.proto, and protobuf classes that read them our way."""

from enum import Enum, auto
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from profiles.pprof.refusals import malformed

_Field = descriptor_pb2.FieldDescriptorProto


class Shape(Enum):
    NUMBER = auto()
    NUMBERS = auto()
    ENTRIES = auto()  # messages or strings, left as bytes
    VALUE_TYPE = auto()
    VALUE_TYPES = auto()


def _numbers(*names: str) -> dict[str, Shape]:
    return dict.fromkeys(names, Shape.NUMBER)


# In every message, the fields are numbered from 1 in the order given.
_VALUE_TYPE = _numbers("type", "unit")
PROFILE = {
    "sample_type": Shape.VALUE_TYPES,
    **dict.fromkeys(["sample", "mapping", "location", "function", "string_table"], Shape.ENTRIES),
    **_numbers("drop_frames", "keep_frames", "time_nanos", "duration_nanos"),
    "period_type": Shape.VALUE_TYPE,
    "period": Shape.NUMBER,
    "comment": Shape.NUMBERS,
    **_numbers("default_sample_type", "doc_url"),
}
# By the name of the field that holds them.
TABLES = {
    "sample": {"location_id": Shape.NUMBERS, "value": Shape.NUMBERS, "label": Shape.ENTRIES},
    "label": _numbers("key", "str", "num", "num_unit"),
    "mapping": {
        **_numbers("id", "memory_start", "memory_limit", "file_offset", "filename", "build_id"),
        **_numbers("has_functions", "has_filenames", "has_line_numbers", "has_inline_frames"),
    },
    "location": {
        **_numbers("id", "mapping_id", "address"),
        "line": Shape.ENTRIES,
        "is_folded": Shape.NUMBER,
    },
    "line": _numbers("function_id", "line", "column"),
    "function": _numbers("id", "name", "system_name", "filename", "start_line"),
}
_SEAL_NUMBER = 2047  # far from any that pprof will use


def number_of(field: str, message: dict[str, Shape] = PROFILE) -> int:
    return list(message).index(field) + 1


def _declare() -> descriptor_pb2.FileDescriptorProto:
    # Unlike proto3, proto2 tells a zero from an absent field, so a merge lets the last one win.
    file = descriptor_pb2.FileDescriptorProto(name="pprof.proto", syntax="proto2")

    for name, fields in {"ValueType": _VALUE_TYPE, "Profile": PROFILE}.items():
        message = file.message_type.add(name=name)
        for number, (field_name, shape) in enumerate(fields.items(), 1):
            field = message.field.add(name=field_name, number=number)
            single = shape in (Shape.NUMBER, Shape.VALUE_TYPE)
            field.label = _Field.LABEL_OPTIONAL if single else _Field.LABEL_REPEATED
            if shape in (Shape.VALUE_TYPE, Shape.VALUE_TYPES):
                field.type, field.type_name = _Field.TYPE_MESSAGE, ".ValueType"
            else:
                field.type = _Field.TYPE_BYTES if shape is Shape.ENTRIES else _Field.TYPE_INT64

    # A table is read as one message in which every field is repeated: see columns.py.
    for name, fields in TABLES.items():
        message = file.message_type.add(name=name)
        for number, (field_name, shape) in enumerate(fields.items(), 1):
            field = message.field.add(name=field_name, number=number, label=_Field.LABEL_REPEATED)
            if shape is Shape.ENTRIES:
                field.type = _Field.TYPE_BYTES
            else:
                field.type, field.options.packed = _Field.TYPE_UINT64, True
        message.field.add(
            name="seal", number=_SEAL_NUMBER, label=_Field.LABEL_REPEATED, type=_Field.TYPE_FIXED64
        )
    return file


MESSAGES: dict[str, Any] = {
    name.removeprefix("."): message
    for name, message in message_factory.GetMessages(
        [_declare()], descriptor_pool.DescriptorPool()
    ).items()
}


def parse(name: str, data: bytes | memoryview) -> Any:
    try:
        return MESSAGES[name].FromString(data)
    except DecodeError:
        raise malformed() from None
