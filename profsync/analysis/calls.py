"""Who calls a function, what it calls, and which of its lines cost most."""

from collections import Counter, defaultdict
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from profsync.analysis.batch import Batch, Frame
from profsync.analysis.functions import Function, identify
from profsync.analysis.functions.paths import ending_of
from profsync.analysis.lists import count, only
from profsync.analysis.lookup import FunctionLookup
from profsync.analysis.recordings import Recording, batch_of
from profsync.analysis.stacks import Input, StackReader, Stacks
from profsync.analysis.top import NO_METRIC, Cost, Tally
from profsync.analysis.tree import TreeBuilder
from profsync.analysis.view import View
from profsync.profiles.pprof import ValueType
from profsync.profiles.pprof.ragged import Array, Ragged
from profsync.profiles.symbols import symbol_of


@dataclass(frozen=True, slots=True)
class LineCost(Cost):
    line: int = 0


@dataclass(frozen=True)
class FunctionCalls:
    """A call's `cum` is all cost that passes through it; its `flat` is the callee's own cost."""

    metric: ValueType
    profiles: int
    total: int
    function: Cost | None = None  # None if there are no profiles
    callers: list[Cost] = field(default_factory=list)  # each list has the largest first
    callees: list[Cost] = field(default_factory=list)
    lines: list[LineCost] = field(default_factory=list)
    line_profiles: int = 0  # that the lines are taken from

    def as_json(self, limit: int | None = None) -> list[dict[str, Any]]:
        about = {"metric": self.metric.type, "unit": self.metric.unit}
        return [
            {"relation": relation, "line": None, **asdict(cost), **about, "profiles": profiles}
            for relation, costs, profiles in (
                ("self", [self.function] if self.function else [], self.profiles),
                ("caller", self.callers, self.profiles),
                ("callee", self.callees, self.profiles),
                ("line", self.lines, self.line_profiles),
            )
            for cost in costs[:limit]
        ]


def calls(batches: Input, view: View, name: str, has_lines: bool = False) -> FunctionCalls:
    """Finds the function that a person means by `name`, with its callers and callees.

    It gives the function's lines too, if `has_lines` says that the batches were read by line.
    """
    lookup = FunctionLookup(name)
    reader, by_frame = _gather(batches, view, lookup, has_lines)
    if not by_frame.profiles:
        return FunctionCalls(NO_METRIC, 0, 0)

    frames = by_frame.frames.with_items(reader.numbers[by_frame.frames.items])
    stacks, functions = by_frame._replace(frames=frames), reader.functions
    tally = Tally()
    tally.add(stacks)
    number = lookup.choose(functions, tally.sums(len(functions))[1])
    is_it, paths = frames.items == number, reader.paths
    depths = frames.positions()
    called = np.flatnonzero(is_it & (depths < frames.lengths.repeat(frames.lengths) - 1))
    calling = np.flatnonzero(is_it & (depths > 0))
    result = FunctionCalls(
        reader.metric or NO_METRIC,
        stacks.profiles,
        stacks.total,
        function=tally.costs(functions, np.array([number]), paths)[0],
        callers=_by_call(stacks, functions, paths, called + 1, is_flat=depths[called] == 0),
        callees=_by_call(stacks, functions, paths, calling - 1, is_flat=depths[calling] == 1),
    )
    return _with_lines(result, reader, by_frame, view) if has_lines else result


def with_lines_from(result: FunctionCalls, sample: Input, view: View, name: str) -> FunctionCalls:
    """Adds the function's lines from some of the profiles that the rest is from."""
    return _with_lines(result, *_gather(sample, view, FunctionLookup(name), has_lines=True), view)


def _gather(
    batches: Input, view: View, lookup: FunctionLookup, has_lines: bool
) -> tuple[StackReader, Stacks]:
    """Sums the stacks around each function that may be meant. They hold the reader's frames."""
    reader, builder = StackReader(view, keeps_frames=True), TreeBuilder()
    profiles, total, is_candidate = 0, 0, np.zeros(0, bool)
    for batch in batches:
        if has_lines and isinstance(batch, Recording):
            batch = batch_of(batch, replace(view, by="line"))
        stacks = reader.read(batch).summed()
        profiles, total = profiles + stacks.profiles, total + stacks.total
        if len(is_candidate) < len(reader.numbers):  # Most batches bring no new frame.
            is_candidate = lookup.candidates(reader.functions)[reader.numbers]
        builder.add(_around(stacks, is_candidate))
    frames, values = builder.distinct_stacks()
    return reader, Stacks(frames, values[:, 0], total, profiles)


def _with_lines(
    result: FunctionCalls, reader: StackReader, stacks: Stacks, view: View
) -> FunctionCalls:
    assert result.function
    wanted = Function(result.function.function, result.function.file)

    def is_wanted(frame: Frame) -> bool:
        if view.raw_names:
            return frame.name == wanted.name
        return identify(frame) in (wanted, Function(wanted.name))

    # A file may lie in another folder in each deploy. Number 0 stands for all other frames.
    places: dict[tuple[str, int], int] = {}
    frames = reader.frames
    numbers = np.zeros(len(frames), np.int32)
    for row in np.unique(stacks.frames.items).tolist():
        if (frame := frames[row]).line and is_wanted(frame):
            place = ending_of(symbol_of(frame).file), frame.line
            numbers[row] = places.setdefault(place, len(places) + 1)
    tally = Tally()
    tally.add(stacks._replace(frames=stacks.frames.with_items(numbers[stacks.frames.items])))
    path = {wanted.file: result.function.path}.get  # Inlined code may lie in another file.
    lines = [
        LineCost(
            **asdict(
                _cost(Function(wanted.name, file), both, tally.total, tally.profiles, path(file))
            ),
            line=line,
        )
        for (file, line), both in zip(places, tally.sums(len(places) + 1).T[1:], strict=True)
        if both.any()
    ]
    lines.sort(key=lambda each: (-abs(each.cum), each.file, each.line))
    return replace(result, lines=lines, line_profiles=tally.profiles)


def costliest_lines(batches: Input, view: View) -> list[Frame]:
    """Returns each function's costliest frame, in the newest version that has the function.

    Lines move between versions, and that one is the likeliest to fit a checkout.
    """
    costs: dict[str, Counter[Frame]] = defaultdict(Counter)
    first_starts: dict[str, int] = {}
    for source in batches:
        batch = batch_of(source, view) if isinstance(source, Recording) else source
        versions = [member.labels.get("version", "") for member in batch.members]
        for version, member in zip(versions, batch.members, strict=True):
            start = member.start_nanos or 0
            first_starts[version] = min(start, first_starts.get(version, start))
        for version in set(versions):
            is_chosen = np.array([each == version for each in versions])
            costs[version].update(_cost_by_frame(batch, is_chosen))
    found: dict[Function, Frame] = {}
    for version in sorted(costs, key=lambda each: (first_starts[each], each), reverse=True):
        for frame, _ in sorted(costs[version].items(), key=lambda pair: (-abs(pair[1]), pair[0])):
            found.setdefault(identify(frame), frame)
    return list(found.values())


def _cost_by_frame(batch: Batch, is_chosen: Array) -> Counter[Frame]:
    """Adds up what passes through each frame, in the chosen members."""
    values = batch.values * is_chosen.repeat(batch.entries.lengths)
    by_stack = np.bincount(batch.entries.items, values, len(batch.stacks))
    sums = np.bincount(batch.stacks.items, by_stack.repeat(batch.stacks.lengths), len(batch.frames))
    costs: Counter[Frame] = Counter()
    for row in np.flatnonzero(sums).tolist():
        costs[batch.frames[row]] += sums[row]  # Redaction can make two frames equal.
    return costs


def _around(stacks: Stacks, is_candidate: Array) -> Stacks:
    """Cuts stacks down to candidates, their neighbours and the leaf, so that most can merge."""
    flags = is_candidate[stacks.frames.items]
    rows = np.flatnonzero(count(stacks.frames, flags))
    frames = stacks.frames[rows]
    flags = is_candidate[frames.items]
    kept = flags | np.roll(flags, 1) | np.roll(flags, -1)
    kept[frames.bounds[:-1]] = True
    return stacks._replace(frames=only(frames, kept), values=stacks.values[rows])


def _by_call(
    stacks: Stacks, functions: list[Function], paths: dict[int, str], places: Array, is_flat: Array
) -> list[Cost]:
    """Adds up calls by their other function, whose frames are at `places` in the stacks."""
    frames: Ragged = stacks.frames
    rows, others = frames.bounds.searchsorted(places, "right") - 1, frames.items[places]
    sums = np.zeros((2, len(functions)), np.int64)
    np.add.at(sums[0], others[is_flat], stacks.values[rows[is_flat]])
    # With recursion a stack holds one call many times, but the sample counts for it once.
    pairs = np.unique(rows << 32 | others)
    np.add.at(sums[1], pairs & 0xFFFFFFFF, stacks.values[pairs >> 32])
    costs = [
        _cost(functions[number], sums[:, number], stacks.total, stacks.profiles, paths.get(number))
        for number in np.flatnonzero(sums.any(axis=0)).tolist()
    ]
    return sorted(costs, key=lambda cost: (-abs(cost.cum), cost.function, cost.file))


def _cost(function: Function, sums: Array, total: int, profiles: int, path: str | None) -> Cost:
    flat, cum = sums.tolist()
    shares = flat / (total or 1), cum / (total or 1)
    return Cost(
        function.name, flat, cum, *shares, flat / profiles, cum / profiles, function.file, path=path
    )
