"""Reads both sides into tables of costs by profile, and into summed stacks.

Functions are numbered by size and name, so the order of reading never changes a result.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from profsync.analysis.batch import counts_from_start, is_snapshot
from profsync.analysis.diff.calls import Calls
from profsync.analysis.diff.changes import Caveat
from profsync.analysis.diff.counters import differences
from profsync.analysis.diff.estimates import Side
from profsync.analysis.diff.gathering import Gatherer, PartCosts, Parts, instance_of
from profsync.analysis.diff.judgement import FEWEST_PROFILES, Criteria
from profsync.analysis.diff.libraries import Costs, find_changed_libraries
from profsync.analysis.diff.pairing import find_cut_stacks, pair_functions
from profsync.analysis.diff.traffic import common_functions
from profsync.analysis.functions import Function
from profsync.analysis.functions.origins import RUNTIME
from profsync.analysis.lists import count
from profsync.analysis.stacks import Input, StackReader, ViewedBatch
from profsync.analysis.top import NO_METRIC
from profsync.analysis.view import View
from profsync.profiles.pprof import ValueType
from profsync.profiles.pprof.ragged import Array, Ragged, look_up
from storage.base import made_ahead

# With many profiles only the largest functions get a column. No other is near the threshold.
_MOST_CELLS, _FEWEST_COLUMNS = 1 << 22, 400
_FEWEST_WITNESSES = 3
_RUNTIME = Function(f"({RUNTIME.library})")


class StacksByProfile(NamedTuple):
    """The stacks of all of a side's profiles or, if it has very many, of some."""

    profiles: Array  # rows of the side
    entries: Ragged  # for each of those, rows of the summed stacks
    values: Array

    def costs(self, sets: Array) -> Array:
        """Returns what each profile spent on each set of stacks. `sets` has a row of flags each."""
        profiles = np.arange(len(self.entries)).repeat(self.entries.lengths)
        sums = (
            np.bincount(profiles, self.values * flags[self.entries.items], len(self.entries))
            for flags in sets
        )
        return np.column_stack(list(sums))


@dataclass(frozen=True)
class Evidence:
    metric: ValueType
    functions: Sequence[Function]  # the first of them are the sides' columns
    names: Sequence[str]
    base: Side
    head: Side
    witnesses: tuple[Side, Side] | None  # of the traffic, if the sides themselves will not do
    calls: Calls
    by_profile: Sequence[StacksByProfile]  # for each side
    caveats: Sequence[Caveat]


def gather(
    base: Input,
    head: Input,
    view: View,
    rules: Criteria,
    is_wall: bool = False,
    on_calls: Callable[[Calls], object] = lambda _: None,
) -> Evidence:
    """Reads both sides. Idle time is left out. `on_calls` gets those as soon as they are final."""
    same_traffic = rules.same_traffic
    reader = StackReader(view, with_charges=True, is_wall=is_wall, keeps_frames=True)
    gatherer, caveats = _read(base, head, reader, same_traffic)
    metric, functions = reader.metric or NO_METRIC, reader.functions
    is_own = np.isin(np.arange(len(functions)), list(gatherer.own_functions))
    rows = gatherer.rows()
    calls, parts = Calls(*gatherer.summed_stacks(), is_own), gatherer.parts()
    whole = [each.among(rows) for each in gatherer.whole]

    if view.by == "function" and (cut := find_cut_stacks(calls, functions)):
        caveats.append(Caveat.CUT_STACKS)
        calls.stacks.items[calls.stacks.bounds[:-1][cut.stacks]] = cut.library
        calls = replace(calls)  # which forgets the owners that it has looked up
        keys = parts.owner << 32 | parts.callee
        is_moved = np.isin(keys, cut.calls[:, 0] << 32 | cut.calls[:, 1])
        parts.owner[is_moved | np.isin(parts.owner, cut.libraries)] = cut.library

    in_base = pair_functions(calls, functions)
    names = reader.names + [each.name for each in functions[len(is_own) :]]
    is_own = np.append(is_own, np.ones(len(functions) - len(is_own), bool))
    sums = np.column_stack([side.sums(len(parts.owner)) for side in gatherer.sides])
    # Where each profile is the same work, a heap that holds nothing is a result like any other.
    tables = _Tables(gatherer.sides, is_snapshot(metric), same_traffic and is_snapshot(metric))
    owners = np.array([in_base[parts.owner], parts.owner])
    if view.by == "function" and not view.label and Caveat.FROM_START not in caveats:
        is_call = is_own[parts.owner] & (parts.callee >= 0)
        libraries = np.where(is_call, reader.libraries[parts.callee], parts.owner)
        costs = Costs(owners, parts.callee, libraries, sums, is_own[parts.owner], tables.of)
        if (is_moved := find_changed_libraries(costs, rules)).any():
            caveats.append(Caveat.LIBRARY)
            calls = _charged_to(calls, parts, is_moved, reader.libraries)
            owners[:, is_moved] = parts.owner[is_moved] = libraries[is_moved]
    sizes = _largest_share(owners, sums * parts.is_wanted[:, np.newaxis], len(functions))
    by_name = sorted(range(len(functions)), key=functions.__getitem__)
    order = np.array(by_name, int)[np.argsort(-sizes[by_name], kind="stable")]
    numbers = order.argsort()[np.array([in_base, np.arange(len(functions))])]  # by side
    functions = [functions[number] for number in order.tolist()]
    calls, base_rows = _renumbered(calls, numbers, is_own[order])
    on_calls(calls)

    owners, width = numbers[:, parts.owner], int(np.count_nonzero(sizes))
    before, after = tables.of(np.where(parts.is_wanted, owners, len(functions)), width)
    if _RUNTIME in functions[: len(before.mean)]:
        runtime = functions.index(_RUNTIME)
        before, after = replace(before, runtime=runtime), replace(after, runtime=runtime)
    callees = np.where(parts.callee < 0, -1, numbers[:, parts.callee])
    is_filtered = bool(view.focus or view.ignore)
    return Evidence(
        metric,
        functions,
        [names[number] for number in order.tolist()],
        before,
        after,
        _witnesses(tables, (before, after), owners, callees, sums, is_filtered),
        calls,
        [
            _by_profile(whole[0], tables.members[0], before, base_rows),
            _by_profile(whole[1], tables.members[1], after, np.arange(len(base_rows))),
        ],
        caveats,
    )


def _read(
    base: Input, head: Input, reader: StackReader, same_traffic: bool
) -> tuple[Gatherer, list[Caveat]]:
    """Counts from a process's start become differences, if both sides have enough of those."""
    gatherer = Gatherer(reader)
    held: tuple[list[ViewedBatch], ...] = ([], [])
    both = ((side, reader.read(each)) for side, its in enumerate((base, head)) for each in its)
    for side, viewed in made_ahead(both):
        duration = sum(each.duration_nanos for each in viewed.members)
        if not same_traffic and counts_from_start(reader.metric or NO_METRIC, duration):
            held[side].append(viewed)
        else:
            gatherer.add(viewed, side)
    if not any(held):
        return gatherer, []
    added = {side: _enough_differences(batches) for side, batches in enumerate(held) if batches}
    for side, chosen in added.items() if all(added.values()) else enumerate(held):
        for viewed in chosen:
            gatherer.add(viewed, side)
    return gatherer, [Caveat.DIFFERENCES if all(added.values()) else Caveat.FROM_START]


def _enough_differences(batches: list[ViewedBatch]) -> list[ViewedBatch]:
    added, profiles = differences(batches), sum(len(each.members) for each in batches)
    return [added] if added and len(added.members) >= max(FEWEST_PROFILES, profiles / 2) else []


def _charged_to(calls: Calls, parts: Parts, is_moved: Array, libraries: Array) -> Calls:
    """Makes their libraries pay for the stacks of the flagged parts."""
    called = calls.called()
    keys = calls.owners.astype(np.int64) << 32 | called
    flags = np.isin(keys, (parts.owner << 32 | parts.callee)[is_moved])
    calls.stacks.items[calls.stacks.bounds[:-1][flags]] = libraries[called[flags]]
    return replace(calls)  # which forgets the owners that it has looked up


def _renumbered(calls: Calls, numbers: Array, is_own: Array) -> tuple[Calls, Array]:
    """Gives the stacks each side's new numbers, and returns the base's new row for each stack.

    A stack that both sides have becomes two, if the sides mean different functions by its names.
    """
    stacks, values = calls.stacks, calls.values
    narrow = numbers.astype(np.min_scalar_type(-numbers.shape[1] - 1))
    renumbered = stacks.with_items(look_up(narrow[1], stacks.items))
    rows = np.arange(len(stacks))
    if (differs := numbers[0] != numbers[1]).any():
        split = np.flatnonzero(
            (count(stacks, look_up(differs, stacks.items)) > 0) & (values[:, 0] != 0)
        )
        of_base = stacks[split].with_items(narrow[0][stacks[split].items])
        renumbered = Ragged.concatenate([renumbered, of_base])
        values = np.concatenate([values, values[split] * [1, 0]])
        values[split, 0] = 0
        rows[split] = len(stacks) + np.arange(len(split))
    return Calls(renumbered, values, is_own), rows


def _by_profile(
    whole: dict[int, tuple[Array, Array]], members: Array, side: Side, rows: Array
) -> StacksByProfile:
    """`members` has the number of each row's profile. One with no samples has no stacks."""
    nothing = np.empty(0, np.int64)
    profiles = np.flatnonzero(np.isin(members, list(whole)) | (side.totals == 0))
    kept = [whole.get(member, (nothing, nothing)) for member in members[profiles].tolist()]
    stacks, values = (np.concatenate([nothing, *(each[n] for each in kept)]) for n in (0, 1))
    lengths = np.array([len(each[0]) for each in kept], int)
    return StacksByProfile(profiles, Ragged.from_lengths(rows[stacks], lengths), values)


class _Tables:
    """Makes the two sides' tables, with their profiles in an order that no reading changes."""

    def __init__(self, sides: Sequence[PartCosts], is_snapshot: bool, with_empty: bool) -> None:
        self._sides = sides
        self.members: list[Array] = []  # for each side, the number of each row's profile
        self._blanks: list[Side] = []
        machines = [{each.labels.get("instance") for each in side.members} for side in sides]
        for side, own in zip(sides, machines, strict=True):
            names = [instance_of(member.labels) for member in side.members]
            numbers = {name: number for number, name in enumerate(sorted(set(names)))}
            instances = np.array([numbers[name] for name in names], int)
            starts = np.array([member.start_nanos or 0 for member in side.members], float)
            durations = np.array([member.duration_nanos for member in side.members], float)
            totals = side.totals()
            rows = np.lexsort((totals, starts, instances))
            rows = rows[(totals[rows] > 0) | with_empty]
            blank = Side(
                np.empty((len(rows), 0)),
                totals[rows],
                instances[rows],
                is_one_machine=len(own) == 1 and None not in own and machines[0] != machines[1],
                durations=None if is_snapshot or (durations[rows] <= 0).any() else durations[rows],
            )
            self.members.append(rows)
            self._blanks.append(blank)

    def of(self, columns: Array, width: int) -> tuple[Side, Side]:
        """`columns` has each part's column on each side. The largest columns come first."""
        profiles = sum(map(len, self.members))
        width = min(width, max(_MOST_CELLS // max(profiles, 1), _FEWEST_COLUMNS))
        base, head = (
            replace(blank, costs=self._sides[n].table(columns[n], width, self.members[n]))
            for n, blank in enumerate(self._blanks)
        )
        return base, head


def _witnesses(
    tables: _Tables,
    sides: tuple[Side, Side],
    owners: Array,
    callees: Array,
    sums: Array,
    is_filtered: bool,
) -> tuple[Side, Side] | None:
    """Returns other columns to estimate the traffic from, if the judged ones will not do.

    Traffic also shows in what the filters leave out. If few functions pay, their callees vote.
    """

    def by(keys: Array) -> tuple[Side, Side]:
        distinct, places = np.unique(keys, return_inverse=True)
        places = places.reshape(keys.shape)
        sizes = _largest_share(places, sums, len(distinct))
        columns = np.argsort(-sizes, kind="stable").argsort()[places]
        return tables.of(columns, int(np.count_nonzero(sizes)))

    whole = by(owners) if is_filtered else None
    if len(common_functions(*(whole or sides))) >= _FEWEST_WITNESSES:
        return whole
    return by(owners << 32 | callees + 1)


def _largest_share(groups: Array, sums: Array, width: int) -> Array:
    """Returns each group's share on the side where that is larger. `groups` has a row for each."""
    sizes = np.array([np.bincount(groups[side], abs(sums[:, side]), width) for side in (0, 1)])
    largest: Array = (sizes / sizes.sum(axis=1, keepdims=True).clip(min=1)).max(axis=0)
    return largest
