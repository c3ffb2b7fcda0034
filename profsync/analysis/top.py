"""Flat and cumulative cost by name, over all profiles or period by period."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from profsync.analysis.batch import counts_from_start
from profsync.analysis.functions import Function
from profsync.analysis.lists import once_in_each_row
from profsync.analysis.stacks import NO_GROUP, FunctionSums, InputWithSums, StackReader, Stacks
from profsync.analysis.view import View
from profsync.profiles.pprof import ValueType
from profsync.profiles.pprof.ragged import Array, highest
from profsync.profiles.times import SECOND

NO_METRIC = ValueType("", "")


@dataclass(frozen=True)
class Cost:
    """Sums are exact. Shares are of the total before any filter, and means are per profile."""

    function: str  # or the line, file or label value that costs are grouped by
    flat: int
    cum: int
    flat_share: float
    cum_share: float
    flat_mean: float
    cum_mean: float
    file: str = ""  # the end of its path; a row is unique by function and file
    group_profiles: int | None = None  # what the means divide by, if groups divide the profiles
    path: str | None = field(default=None, compare=False)  # of own code, from its repo's root


@dataclass(frozen=True)
class Top:
    metric: ValueType
    profiles: int
    total: int
    costs: list[Cost]  # the largest first
    from_start: bool = False  # the counts run from the start of each process


class Tally:
    """Adds up the flat and cumulative cost of each numbered name."""

    def __init__(self) -> None:
        self.profiles = 0
        self.total = 0
        self.duration_nanos = 0
        self._sums = np.zeros((2, 0), np.int64)
        self._groups: Counter[int] = Counter()
        self._group_durations: Counter[int] = Counter()

    def add(self, stacks: Stacks | FunctionSums) -> None:
        if isinstance(stacks, Stacks):
            (stacks,) = by_function([stacks])
        self.profiles += stacks.profiles
        self.total += stacks.total
        self.duration_nanos += stacks.duration_nanos
        self._groups.update(stacks.groups)
        self._group_durations.update(stacks.group_durations)
        flat, cum = self.sums(int(stacks.names.max(initial=-1)) + 1)
        np.add.at(flat, stacks.names, stacks.flat)
        np.add.at(cum, stacks.names, stacks.cum)

    def absorb(self, other: "Tally") -> None:
        self.profiles += other.profiles
        self.total += other.total
        self.duration_nanos += other.duration_nanos
        self._groups.update(other._groups)
        self._group_durations.update(other._group_durations)
        self.sums(other._sums.shape[1])[:] += other._sums

    def sums(self, names: int) -> Array:
        """Returns the flat and the cumulative sums as two rows, padded to that many names."""
        if (missing := names - self._sums.shape[1]) > 0:
            self._sums = np.pad(self._sums, ((0, 0), (0, missing)))
        return self._sums[:, :names]

    def divisors(self, names: int) -> Array:
        """Returns how many profiles each name's mean divides by: its group's, or else all."""
        divisors = np.full(names, self.profiles)
        if self._is_grouped:
            divisors[list(self._groups)] = list(self._groups.values())
        return divisors

    def seconds(self, name: int) -> float:
        """Returns how long the profiles that a name's mean divides by ran, all together."""
        return (self._group_durations[name] if self._is_grouped else self.duration_nanos) / SECOND

    @property
    def _is_grouped(self) -> bool:
        """Whether each profile is in one group. It is not if the label varies between samples."""
        return bool(self._groups) and NO_GROUP not in self._groups

    def costs(
        self, functions: Sequence[Function], numbers: Array, paths: Mapping[int, str] = {}
    ) -> list[Cost]:
        total = self.total or 1
        flats, cums = self.sums(len(functions))[:, numbers].tolist()
        chosen = map(functions.__getitem__, numbers.tolist())
        counts = self.divisors(len(functions))[numbers].tolist()
        sizes = [self._groups[each] if self._is_grouped else None for each in numbers.tolist()]
        return [
            Cost(name, flat, cum, flat / total, cum / total, flat / n, cum / n, file, size, path)
            for (name, file), flat, cum, n, size, path in zip(
                chosen, flats, cums, counts, sizes, map(paths.get, numbers.tolist()), strict=True
            )
        ]

    def top(self, reader: StackReader, cumulative: bool = False) -> Top:
        functions = reader.functions
        used = np.flatnonzero(self.sums(len(functions)).any(axis=0))
        by_name = np.array(sorted(used.tolist(), key=functions.__getitem__), int)
        sizes = abs(self.sums(len(functions))[int(cumulative), by_name])
        costs = self.costs(functions, by_name[(-sizes).argsort(kind="stable")], reader.paths)
        metric = reader.metric or NO_METRIC
        from_start = counts_from_start(metric, self.duration_nanos)
        return Top(metric, self.profiles, self.total, costs, from_start)


def by_function(parts: Sequence[Stacks]) -> list[FunctionSums]:
    """Adds up each part's flat and cumulative costs. All have the same `frames`, sorted once."""
    frames = parts[0].frames
    width = highest(frames.items) + 1 if len(frames) else 0
    sums = np.zeros((len(parts), 2, width + 1), np.int64)
    for rows, block in frames.blocks():
        leaves, lengths = block.items[block.bounds[:-1]], block.lengths
        names = once_in_each_row(block, spare=width)
        for part, (flat, cum) in zip(parts, sums, strict=True):
            np.add.at(flat, leaves, part.values[rows])
            np.add.at(cum, names, part.values[rows].repeat(lengths))
    return [
        FunctionSums(np.arange(width), flat[:width], cum[:width], *part[2:])
        for part, (flat, cum) in zip(parts, sums, strict=True)
    ]


def top(batches: InputWithSums, view: View, cumulative: bool = False) -> Top:
    reader, tally = StackReader(view), Tally()
    for batch in batches:
        tally.add(reader.read_any(batch).summed())
    found = tally.top(reader, cumulative)
    if view.by == "target":  # A service's sum says mostly how many profiles were taken of it.
        found.costs.sort(key=lambda cost: -abs(cost.flat_mean))
    return found
