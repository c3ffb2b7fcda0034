"""A slow and plain pprof reader to judge ours by. It shares no code with `profiles.pprof`."""

import gzip
from collections import namedtuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# "name:type", with a star if repeated. Fields are numbered from 1.
SCHEMA = {
    "Profile": """sample_type:ValueType* sample:Sample* mapping:Mapping* location:Location*
        function:Function* string_table:text* drop_frames:int64 keep_frames:int64 time_nanos:int64
        duration_nanos:int64 period_type:ValueType period:int64 comment:int64*
        default_sample_type:int64 doc_url:int64""",
    "ValueType": "type:int64 unit:int64",
    "Sample": "location_id:uint64* value:int64* label:Label*",
    "Label": "key:int64 str:int64 num:int64 num_unit:int64",
    "Mapping": """id:uint64 memory_start:uint64 memory_limit:uint64 file_offset:uint64
        filename:int64 build_id:int64 has_functions:bool has_filenames:bool has_line_numbers:bool
        has_inline_frames:bool""",
    "Location": "id:uint64 mapping_id:uint64 address:uint64 line:Line* is_folded:bool",
    "Line": "function_id:uint64 line:int64 column:int64",
    "Function": "id:uint64 name:int64 system_name:int64 filename:int64 start_line:int64",
}
NANOSECONDS = {
    "microseconds": 10**3,
    "us": 10**3,
    "milliseconds": 10**6,
    "ms": 10**6,
    "seconds": 10**9,
    "s": 10**9,
    "minutes": 60 * 10**9,
    "hours": 3600 * 10**9,
}

Frame = namedtuple("Frame", "mapping address lines is_folded")
Mapping = namedtuple("Mapping", "start limit offset filename build_id flags")
Line = namedtuple("Line", "name system_name filename start_line line column")
Label = namedtuple("Label", "key text number unit")


def _profile_class(text_type):
    field_type = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="profile.proto", syntax="proto3")
    for message_name, fields in SCHEMA.items():
        message = file.message_type.add(name=message_name)
        for number, declaration in enumerate(fields.split(), 1):
            name, kind = declaration.rstrip("*").replace(":text", f":{text_type}").split(":")
            field = message.field.add(name=name, number=number, label=field_type.LABEL_OPTIONAL)
            if declaration.endswith("*"):
                field.label = field_type.LABEL_REPEATED
            if kind in SCHEMA:
                field.type, field.type_name = field_type.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(field_type, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Profile"))


Profile = _profile_class("string")
RawProfile = _profile_class("bytes")


def inflate(data):
    while data.startswith(b"\x1f\x8b"):
        data = gzip.decompress(data)
    return data


def read(data):
    """The message as a stock library gives it. Its strings are `str`: invalid UTF-8 is an error."""
    return Profile.FromString(inflate(data))


def read_raw(data):
    """The same with its strings as `bytes`, for profiles as their agents wrote them."""
    return RawProfile.FromString(inflate(data))


def comments(data):
    profile = read(data)
    return [profile.string_table[index] for index in profile.comment]


def _by_id(entries, references):
    if not any(entry.id for entry in entries) and 0 not in references:
        return dict(enumerate(entries, 1))
    return {entry.id: entry for entry in entries}


def _frames(profile, text):
    mappings = {0: None}
    for m in profile.mapping:
        flags = (m.has_functions, m.has_filenames, m.has_line_numbers, m.has_inline_frames)
        mappings[m.id] = Mapping(
            m.memory_start, m.memory_limit, m.file_offset, text[m.filename], text[m.build_id], flags
        )
    functions = _by_id(
        profile.function,
        (line.function_id for location in profile.location for line in location.line),
    )
    locations = _by_id(
        profile.location, (each for sample in profile.sample for each in sample.location_id)
    )
    frames = {}
    for location_id, location in locations.items():
        lines = []
        for line in location.line:
            f = functions[line.function_id]
            names = text[f.name], text[f.system_name], text[f.filename]
            lines.append(Line(*names, f.start_line, line.line, line.column))
        frames[location_id] = Frame(
            mappings[location.mapping_id], location.address, tuple(lines), location.is_folded
        )
    return frames


def weights(data):
    """Maps each (stack of `Frame`s, `Label`s) to its summed values, with times in nanoseconds."""
    profile = read_raw(data)
    text = [string.decode(errors="backslashreplace") for string in profile.string_table]
    factors = [NANOSECONDS.get(text[each.unit].lower(), 1) for each in profile.sample_type]
    frames = _frames(profile, text)
    sums = {}
    for sample in profile.sample:
        stack = tuple(frames[location_id] for location_id in sample.location_id)
        labels = [Label(text[x.key], text[x.str], x.num, text[x.num_unit]) for x in sample.label]
        labels.sort(key=lambda label: label.key)  # the values under one key keep their order
        total = sums.setdefault((stack, tuple(labels)), [0] * len(factors))
        for column, (value, factor) in enumerate(zip(sample.value, factors, strict=True)):
            total[column] += value * factor
    return {key: tuple(total) for key, total in sums.items() if any(total)}
