"""Writes small profiles from folded stacks, such as {"main;parse": 3}."""

from tests.support import reference

CPU = ("cpu/nanoseconds",)


def profile_of(stacks, types=CPU, *, time_nanos=0, drop_frames=""):
    """Stacks are text or tuples, from the root. `a+b` is one location with `b` inlined in `a`."""
    strings, functions, locations = {"": 0}, {}, {}
    message = reference.Profile(time_nanos=time_nanos)

    def string(text):
        return strings.setdefault(text, len(strings))

    def function(name):
        if name not in functions:
            functions[name] = len(functions) + 1
            file = string(f"{name[0]}.go")
            message.function.add(id=functions[name], name=string(name), filename=file, start_line=1)
        return functions[name]

    def location(text):
        if text not in locations:
            locations[text] = len(locations) + 1
            lines = [{"function_id": function(name), "line": 7} for name in text.split("+")[::-1]]
            message.location.add(id=locations[text], line=lines)
        return locations[text]

    for name in types:
        kind, unit = map(string, name.split("/"))
        message.sample_type.add(type=kind, unit=unit)
    for stack, value in stacks.items():
        frames = stack.split(";") if isinstance(stack, str) else stack
        ids = [location(frame) for frame in reversed(frames)]
        message.sample.add(location_id=ids, value=[int(value)] * len(types))
    message.drop_frames = string(drop_frames)
    message.string_table.extend(strings)
    return message.SerializeToString()


def write_profiles(folder, each_ones_stacks, **options):
    folder.mkdir(parents=True)
    for number, stacks in enumerate(each_ones_stacks):
        (folder / f"{number:04}.pb").write_bytes(profile_of(stacks, **options))
    return folder
