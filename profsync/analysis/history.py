"""The top functions over time, which is how a leak or a slow creep shows."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from profsync.analysis.batch import SAME_LENGTH, counts_from_start, is_snapshot
from profsync.analysis.stacks import (
    FunctionSums,
    InputWithSums,
    StackReader,
    ViewedBatch,
    ViewedSums,
)
from profsync.analysis.top import NO_METRIC, Cost, Tally, by_function
from profsync.analysis.view import View
from profsync.errors import UsageError
from profsync.messages import Flag, Message
from profsync.profiles.pprof import ValueType
from profsync.profiles.pprof.ragged import Array
from profsync.profiles.times import DAY, SECOND

MOST_PERIODS = 1_000

_MINUTE = 60 * SECOND
_ROUND_STEPS = [*(minutes * _MINUTE for minutes in (1, 10, 60, 360)), DAY, 7 * DAY, 30 * DAY]
_PERIODS_IN_A_PLOT = 60
_PERIODS_AT_ONCE = 6  # Neighbours share many stacks, but each is added up over all of them.


@dataclass(frozen=True)
class Period:
    start_nanos: int
    profiles: int
    total: int
    costs: list[Cost]  # the same functions, in the same order, in every period
    # How long its profiles ran together, and those of each cost's group. None if one period's
    # profiles have no duration, and for snapshots such as a heap's.
    seconds: float | None = None
    cost_seconds: list[float] | None = None

    def rates(self) -> list[tuple[float, float] | tuple[None, None]]:
        """Returns each function's flat and cumulative cost per second, where that is known."""
        pairs = zip(self.costs, self.cost_seconds or [0] * len(self.costs), strict=True)
        return [(c.flat / s, c.cum / s) if s else (None, None) for c, s in pairs]


@dataclass(frozen=True)
class History:
    metric: ValueType
    step_nanos: int
    periods: list[Period]  # oldest first; those without profiles are left out
    from_start: bool = False  # the counts run from the start of each process

    @property
    def lengths_differ(self) -> bool:
        """Whether some profiles ran longer than others, so that only rates can be compared."""
        lengths = [
            seconds / (cost.group_profiles or period.profiles)
            for period in self.periods
            for cost, seconds in zip(period.costs, period.cost_seconds or (), strict=False)
            if seconds
        ]
        return bool(lengths) and max(lengths) > SAME_LENGTH * min(lengths)


class Timeline:
    """Keeps a tally for each period. Profiles without a start time are tallied apart."""

    def __init__(self, step_nanos: int) -> None:
        if step_nanos < SECOND:
            raise UsageError("bad_period", "A period cannot be under a second.", "Try 1h or 1d.")
        self._step = step_nanos
        self._tallies: dict[int, Tally] = defaultdict(Tally)
        self._undated = Tally()

    def add(self, viewed: ViewedBatch | ViewedSums) -> None:
        periods, undated = defaultdict(list), []
        for number, member in enumerate(viewed.members):
            if member.start_nanos is None:
                undated.append(number)
            else:
                periods[member.start_nanos - member.start_nanos % self._step].append(number)
        if len(self._tallies.keys() | periods.keys()) > MOST_PERIODS:
            raise UsageError(
                "bad_period",
                f"The history has more than {MOST_PERIODS:,} periods.",
                Message("Make them longer, or narrow the time with ", Flag("since"), "."),
            )
        tallies = [self._tallies[start] for start in periods] + [self._undated] * bool(undated)
        parts = [np.array(members) for members in (*periods.values(), undated) if members]
        for tally, sums in zip(tallies, _summed_apart(viewed, parts), strict=True):
            tally.add(sums)

    def tallies(self) -> dict[int, Tally]:
        """Returns the tallies by the start of their period, oldest first."""
        return dict(sorted(self._tallies.items()))

    def overall(self) -> Tally:
        """Returns one tally of all profiles, with or without a start time."""
        tally = Tally()
        for each in (*self._tallies.values(), self._undated):
            tally.absorb(each)
        return tally

    def history(self, reader: StackReader, limit: int, cumulative: bool = False) -> History:
        names, paths = reader.functions, reader.paths
        # Functions are chosen by their highest period, to include those that just began to grow.
        peaks = np.zeros(len(names))
        for tally in self._tallies.values():
            sums = tally.sums(len(names))[int(cumulative)]
            peaks = np.maximum(peaks, abs(sums) / tally.divisors(len(names)))
        highest = np.lexsort((reader.ranks(), -peaks))[: min(limit, int(np.count_nonzero(peaks)))]
        metric, durations = (
            reader.metric or NO_METRIC,
            [t.duration_nanos for t in self._tallies.values()],
        )
        has_rates = all(durations) and not is_snapshot(metric)
        periods = [
            Period(
                start,
                tally.profiles,
                tally.total,
                tally.costs(names, highest, paths),
                tally.duration_nanos / SECOND if has_rates else None,
                list(map(tally.seconds, highest.tolist())) if has_rates else None,
            )
            for start, tally in self.tallies().items()
        ]
        return History(metric, self._step, periods, counts_from_start(metric, sum(durations)))


def _summed_apart(viewed: ViewedBatch | ViewedSums, parts: list[Array]) -> Iterator[FunctionSums]:
    if isinstance(viewed, ViewedSums):
        yield from map(viewed.summed, parts)
        return
    for start in range(0, len(parts), _PERIODS_AT_ONCE):
        yield from by_function(viewed.summed_apart(parts[start : start + _PERIODS_AT_ONCE]))


def history(
    batches: InputWithSums, view: View, step_nanos: int, limit: int, cumulative: bool
) -> History:
    reader, timeline = StackReader(view), Timeline(step_nanos)
    for batch in batches:
        timeline.add(reader.read_any(batch))
    return timeline.history(reader, limit, cumulative)


def step_for_plot(span_nanos: int) -> int:
    least = span_nanos // _PERIODS_IN_A_PLOT
    return next((step for step in _ROUND_STEPS if step >= least), least)
