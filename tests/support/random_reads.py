"""Seeded profiles that are awkward to index, and seeded questions to put to them."""

import base64
import json
import random
from dataclasses import asdict, replace
from unittest import mock

from profsync import Archive
from profsync.analysis.flame import differential_drawing, drawing
from profsync.analysis.view import Detail
from profsync.errors import ProfsyncError
from profsync.profiles.times import format_timestamp
from profsync.query import charts, from_listings
from profsync.query.query import Query
from profsync.query.usage import usage_by_target
from tests.support import reference
from tests.support.notes import Notes
from tests.support.uploads import DAY, HOUR, NOW, upload

SECRET = "hunter2"
# One function under several names and files, and several under one name
FRAMES = [
    ("main.main", "/build/main.go"),
    ("main.serve", "/build/serve.go"),
    ("main.serve", "/other/cmd/serve.go"),
    (f"main.login.{SECRET}", "/build/login.go"),
    ("net/http.(*conn).serve", "/go/src/net/http/server.go"),
    ("runtime.mallocgc", "/go/src/runtime/malloc.go"),
    ("get", "/app/orm.py"),
    ("get", "/app/cache.py"),
    ("com.shop.Cart$$Lambda$12/0x0000000800c0b000.run", ""),
    ("com.shop.Cart$$Lambda$57/0x0000000800d11440.run", ""),
    ("", ""),
]
_LOWEST_VALUES = [0, 0, -2_000]
_COLUMNS = {
    "CPU": [("samples/count", "cpu/nanoseconds")] * 8 + [("cpu/nanoseconds", "samples/count")],
    "HEAP": [("inuse_objects/count", "inuse_space/bytes")] * 8 + [("inuse_space/bytes",)],
}


def plain_profiles():
    """Within it, profiles have one layout and no negative value, as all of a real service's do."""
    columns = {kind: layouts[:1] for kind, layouts in _COLUMNS.items()}
    return mock.patch.multiple(__name__, _LOWEST_VALUES=[0], _COLUMNS=columns)


def random_profile(chance, kind):
    message, strings = reference.Profile(), {"": 0}

    def string(text):
        return strings.setdefault(text, len(strings))

    for column in (columns := chance.choice(_COLUMNS[kind])):
        message.sample_type.add(
            **dict(zip(("type", "unit"), map(string, column.split("/")), strict=True))
        )
    message.mapping.add(id=1, filename=string(chance.choice(["/bin/shop", "/bin/shop2"])))
    for number, (name, file) in enumerate(FRAMES, 1):
        message.function.add(id=number, name=string(name), filename=string(file))
    locations = range(1, 13)
    for number in locations:
        inlined = chance.choices(range(1, len(FRAMES) + 1), k=chance.choice([0, 1, 1, 1, 1, 2]))
        lines = [{"function_id": function, "line": chance.randint(1, 3)} for function in inlined]
        message.location.add(id=number, mapping_id=1, address=number, line=lines)
    keys = chance.choice([(), (), (), ("route",), ("zone",), ("pprof::base",)])
    lowest = chance.choice(_LOWEST_VALUES)
    for _ in range(chance.choice([0, 3, 8, 8, 15])):
        texts = {key: "true" if "base" in key else chance.choice("xy") for key in keys}
        message.sample.add(
            location_id=chance.choices(locations, k=chance.choice([0, 1, 2, 3, 3, 4, 6])),
            value=[chance.choice([0, 1, 1, 1]) * chance.randint(lowest, 9_000) for _ in columns],
            label=[{"key": string(k), "str": string(v)} for k, v in texts.items() if v != "y"],
        )
    message.drop_frames = string(chance.choice(["", "", "", "", "runtime.mallocgc"]))
    message.string_table.extend(strings)
    return message.SerializeToString()


def random_uploads(chance, count, days, prefix="p"):
    """Over the last days. Some start at the same moment, and a few cannot be read."""
    for number in range(count):
        kind = chance.choice(["CPU", "CPU", "CPU", "HEAP"])
        labels = {"version": chance.choice(["1", "2"]), "instance": f"{SECRET}-{number % 3}"}
        yield upload(
            f"{prefix}{number:04}",
            age=HOUR * chance.randint(1, 24 * days),
            target=chance.choice(["api", "api", "web"]),
            type=kind,
            data=random_profile(chance, kind) if chance.random() < 0.96 else b"not a profile",
            deployment_labels=labels | chance.choice([{"zone": "a"}, {"zone": "b"}, {}]),
        )


def random_selector(chance, days):
    def moment(low, high):
        nanos = NOW - HOUR * chance.randint(int(24 * days * low), int(24 * days * high))
        return format_timestamp(nanos - nanos % chance.choice([1, DAY]))

    choices = {
        "targets": lambda: chance.choice(["api", "w*", ["api", "web"]]),
        "labels": lambda: chance.choice(
            ["zone=a", "zone=*", ["zone=b", "version=2"], "instance=*-1", "version=1", "no=such"]
        ),
        "since": lambda: moment(0.7, 1),
        "until": lambda: moment(0, 0.3),
    }
    return {name: draw() for name, draw in choices.items() if chance.random() < 0.3}


def random_picks(chance):
    picks = {"latest": chance.randint(1, 40), "weight": "30%", "sample": chance.randint(1, 12)}
    return {name: value for name, value in picks.items() if chance.random() < 0.12}


def random_question(chance, days):
    """A selection, the name of a read, and its arguments."""
    types = chance.choice(["cpu"] * 7 + ["heap"] * 2 + [None])
    selection = {"types": types, **random_selector(chance, days), **random_picks(chance)}
    groupings = ["own", "file", "line", "line", "package", "target"]
    groupings += ["label:zone", "label:route", "label:version"]
    view = {
        "metric": chance.choice(["samples", "cpu", "inuse_objects"]),
        "by": chance.choice(groupings),
        "focus": chance.choice(["serve", "orm", "shop2"]),
        "ignore": "login",
        "hide": chance.choice(["^runtime", "main|get"]),
        "raw_names": True,
    }
    likelihood = chance.choice([0, 0.3])
    view = {name: value for name, value in view.items() if chance.random() < likelihood}
    read = chance.choice(["top", "top", "history", "history", "flame", "diff", "calls", "report"])
    arguments = {
        "history": {"every": chance.choice(["5h", "1d", "2d"]), **view},
        "diff": {"base": "version=1", "head": chance.choice(["version=@latest", "zone=a"]), **view},
        "calls": {"function": "main.serve", "lines_from": chance.choice([None, None, 3]), **view},
        "report": {},
    }
    return selection, read, arguments.get(read, view)


def zooms(graph):
    """The outline of a graph, and some zooms, searches and focuses, as if it were a large one."""
    chance = random.Random(0)
    with mock.patch.multiple(drawing, NODES_OF_A_SMALL_TREE=0, _NARROWEST=0.1):
        outline = graph.seen(Detail())
        details = [
            Detail(
                known=outline["contents"],
                zoom=chance.randrange(len(graph.tree.parent)),
                through=chance.choice([None, chance.randrange(len(graph.names))]),
                matches=base64.urlsafe_b64encode(chance.randbytes(6)).decode(),
            )
            for _ in range(3)
        ]
        return json.dumps([outline, *map(graph.seen, details)])


def answer(url, source, question, no_index):
    """All that a read gives, as plain values, with its notes."""
    selection, read, arguments = question
    notes = Notes()
    try:
        selected = source(Archive(url, notes)).select(**selection, no_index=no_index)
        result = getattr(selected, read)(**arguments)
    except ProfsyncError as error:
        return error.code
    if read == "flame":
        result = result.html(), list(result.folded()), zooms(result.drawing())
    elif read == "diff":
        drawn = zooms(differential_drawing(result)) if result.changes else None
        result = asdict(replace(result, tree=None)), drawn
    return result, [line for line in notes.text.splitlines() if "blobs" not in line]


def charted(url, source, selection, step, no_index):
    """All that the pages ask of catalog rows. Listings are used however few the rows are."""
    query = source(Archive(url, Notes())).select(**selection, no_index=no_index).query
    found = []
    with mock.patch.multiple(from_listings, _COST_OF_THE_MANIFESTS=0, _COST_OF_A_LISTING=-1e9):
        for read in (
            Query.summary,
            usage_by_target,
            charts.label_counts,
            charts.weights,
            lambda query: charts.timeline(query, step),
            lambda query: list(charts.versions(query)),
            lambda query: list(query.select(sample=7).rows()),
        ):
            try:
                found.append(read(query))
            except ProfsyncError as error:
                found.append(error.code)
    return found


def assert_same_answers(chance, sources, days, questions, url="never-made"):
    """Each source makes a `Selection` of an `Archive`. Returns how many had an answer."""
    whole = {"types": "cpu"}, "history", {"every": "1d"}  # which every day's sums take part in
    assert answer(url, sources[0], whole, False) == answer(url, sources[0], whole, True)
    whole = {"types": "cpu"}, "history", {"every": "1d", "by": "own", "cumulative": True}
    assert answer(url, sources[0], whole, False) == answer(url, sources[0], whole, True)
    assert charted(url, sources[0], {}, DAY, False) == charted(url, sources[0], {}, DAY, True)
    answered = 0
    for _ in range(questions):
        source, question = chance.choice(sources), random_question(chance, days)
        expected = answer(url, source, question, no_index=True)
        found = answer(url, source, question, no_index=False)
        asked = url, source, question[0], 5 * HOUR
        assert charted(*asked, no_index=False) == charted(*asked, no_index=True), question
        if isinstance(expected, str):  # of two reasons to refuse, either may be met first
            assert isinstance(found, str), question
        else:
            assert found == expected, question
            answered += 1
    return answered
