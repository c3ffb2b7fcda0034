"""What an archive holds, by target, type and version, and when its agents went quiet."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from profsync.bucket.rows import Row
from profsync.profiles.pprof.ragged import Array
from profsync.profiles.times import SECOND, format_timestamp
from profsync.query.versions import Deployment, joined, order_versions, previous_of, runs_in

# A silence is a gap if it is this many times the median one, and this long.
_TIMES_THE_USUAL = 5
_SHORTEST_GAP = 600 * SECOND
_ROWS_AT_ONCE = 5_000
_PARTS = 10**12  # Shares are summed as whole numbers of these, so that their order does not matter.


class Gap(NamedTuple):
    """A long silence, from one profile's start to the next one's."""

    from_nanos: int
    to_nanos: int


@dataclass
class Series:
    connection: str
    target: str
    type: str
    version: str | None
    profiles: int = 0  # that are stored
    unreadable: int = 0  # quarantined or missing
    first_nanos: int | None = None
    last_nanos: int | None = None
    size: int = 0
    gaps: list[Gap] = field(default_factory=list)  # that began while this version ran
    went_quiet: bool = False  # no version followed it, though other profiles kept coming
    previous_version: str | None = None  # the one that it replaced
    _symbolized: tuple[int, int] = field(default=(0, 0), repr=False)

    @property
    def symbolized(self) -> float | None:
        """The mean over the profiles that hold samples."""
        total, count = self._symbolized
        return total / count / _PARTS if count else None

    def as_json(self) -> dict[str, Any]:
        names = ("connection", "target", "type", "version", "profiles", "unreadable", "size")
        return {
            **{name: getattr(self, name) for name in names},
            "first_seen": _time(self.first_nanos),
            "last_seen": _time(self.last_nanos),
            "symbolized": self.symbolized,
            "gaps": [
                {"from": _time(start), "to": _time(end), "seconds": (end - start) / SECOND}
                for start, end in self.gaps
            ],
            "went_quiet": self.went_quiet,
            "previous_version": self.previous_version,
        }


class SummaryColumns(NamedTuple):
    """The columns that a summary needs of some catalog rows."""

    keys: Sequence[tuple[str, str, str, str | None]]  # connection, target, type and version
    key: Array  # each row's place among them
    zones: Sequence[str | None]
    zone: Array
    is_stored: Array
    size: Array
    symbolized: Array  # NaN where it is not known
    start_nanos: Array
    is_dated: Array

    def only(self, flags: Array) -> "SummaryColumns":
        return self if flags.all() else self.take(np.flatnonzero(flags))

    def take(self, rows: Array) -> "SummaryColumns":
        """Takes rows in ascending order. Rows come by time, so these are often a run."""
        is_a_run = len(rows) and rows[-1] - rows[0] == len(rows) - 1
        chosen = slice(rows[0], rows[-1] + 1) if is_a_run else rows
        fields: list[Any] = [
            each[chosen] if isinstance(each, np.ndarray) else each for each in self
        ]
        return SummaryColumns(*fields)

    @classmethod
    def of(cls, all_rows: Iterable[Row]) -> Iterator["SummaryColumns"]:
        unread = iter(all_rows)
        while rows := list(islice(unread, _ROWS_AT_ONCE)):
            keys: dict[tuple[str, str, str, str | None], int] = {}
            each = ((r.connection, r.target, r.type, r.labels.get("version")) for r in rows)
            places = np.array([keys.setdefault(key, len(keys)) for key in each], int)
            zones: dict[str | None, int] = {}
            zone = np.array([zones.setdefault(r.labels.get("zone"), len(zones)) for r in rows], int)
            yield cls(
                list(keys),
                places,
                list(zones),
                zone,
                np.array([row.status == "stored" for row in rows], bool),
                np.array([row.size or 0 for row in rows], np.int64),
                np.array([row.symbolized for row in rows], float),
                np.array([row.start_nanos or 0 for row in rows], np.int64),
                np.array([row.start_nanos is not None for row in rows], bool),
            )


class _Agent:
    """The profiles of one target and type, across versions: a rollback is no silence."""

    def __init__(self) -> None:
        self.versions: dict[str | None, Series] = {}
        self._starts: list[Array] = [np.zeros(0, np.int64)]
        self._version_at: list[Array] = [np.zeros(0, np.uint8)]
        self._runs: list[Deployment] = []

    def add(self, part: SummaryColumns) -> None:
        numbers = np.zeros(len(part.keys), np.intc)
        for place in np.flatnonzero(np.bincount(part.key)).tolist():
            key = part.keys[place]
            _add(self.versions.setdefault(key[3], Series(*key)), part.only(part.key == place))
            numbers[place] = list(self.versions).index(key[3])
        dated, stored, count = part.only(part.is_dated), part.only(part.is_stored), len(part.zones)
        self._starts.append(dated.start_nanos)
        self._version_at.append(numbers.astype(np.min_scalar_type(numbers.max())).take(dated.key))
        starts = stored.start_nanos if dated is part else stored.start_nanos * stored.is_dated
        for place, *run in runs_in(starts, stored.key * count + stored.zone):
            if (version := part.keys[place // count][3]) is not None:
                self._runs.append(Deployment(part.zones[place % count] or "", version, *run))

    def in_order(self) -> list[Series]:
        """Returns the series in the order of their versions, each with the one that it replaced."""
        versions = order_versions(joined(self._runs))
        for version in versions:
            previous = previous_of(version, versions)
            self.versions[version.name].previous_version = previous.name if previous else None
        names = [each.name for each in versions]
        ordered, known = iter(names), set(names)
        by_age = (each.version for each in sorted(self.versions.values(), key=_age))
        return [self.versions[next(ordered) if each in known else each] for each in by_age]

    def mark_gaps(self, newest_nanos: int) -> None:
        starts, version_at = np.concatenate(self._starts), np.concatenate(self._version_at)
        self._starts.clear()
        # In place: at millions of profiles, each copy counts.
        if (starts[1:] < starts[:-1]).any():
            version_at[:] = version_at[starts.argsort(kind="stable")]
            starts.sort(kind="stable")
        silences = np.diff(starts)
        if not silences.any():
            return
        silences.sort()
        usual = float(np.median(silences[silences.searchsorted(1) :], overwrite_input=True))
        np.subtract(starts[1:], starts[:-1], out=silences)
        longest, series = max(_TIMES_THE_USUAL * usual, _SHORTEST_GAP), [*self.versions.values()]

        def ran_last(place: int) -> Series:
            """Of the versions with a profile at that moment, the newest counts."""
            tied = version_at[starts.searchsorted(starts[place]) : place + 1]
            return max(map(series.__getitem__, set(tied.tolist())), key=_age)

        for place in np.flatnonzero(silences > longest).tolist():
            ran_last(place).gaps.append(Gap(*starts[place : place + 2].tolist()))
        ran_last(len(starts) - 1).went_quiet = newest_nanos - int(starts[-1]) > longest


def _age(series: Series) -> tuple[bool, int, str]:
    return series.first_nanos is None, series.first_nanos or 0, series.version or ""


def _add(series: Series, part: SummaryColumns) -> None:
    stored = part.only(part.is_stored)
    series.profiles += len(stored.key)
    series.unreadable += len(part.key) - len(stored.key)
    series.size += int(stored.size.sum())
    shares, (total, count) = part.symbolized[~np.isnan(part.symbolized)], series._symbolized
    series._symbolized = (
        total + int(np.rint(shares * _PARTS).astype(np.int64).sum()),
        count + len(shares),
    )
    if len(starts := part.only(part.is_dated).start_nanos):
        known = [each for each in (series.first_nanos, series.last_nanos) if each is not None]
        series.first_nanos = min([int(starts.min()), *known])
        series.last_nanos = max([int(starts.max()), *known])


def summarize(parts: Iterable[SummaryColumns], find_gaps: bool) -> list[Series]:
    """Returns a series for each target, type and version."""
    agents: dict[tuple[str, str, str], _Agent] = defaultdict(_Agent)
    for part in parts:
        numbers: dict[tuple[str, str, str], int] = {}
        of_keys = [numbers.setdefault(key[:3], len(numbers)) for key in part.keys]
        if len(numbers) == 1:
            agents[part.keys[0][:3]].add(part)
            continue
        of_rows = np.array(of_keys, np.min_scalar_type(len(numbers)))[part.key]
        ends = np.bincount(of_rows, minlength=len(numbers)).cumsum()
        for agent, rows in zip(
            numbers, np.split(of_rows.argsort(kind="stable"), ends), strict=False
        ):
            agents[agent].add(part.take(rows))
    if find_gaps:
        newest = max(
            (each.last_nanos or 0 for a in agents.values() for each in a.versions.values()),
            default=0,
        )
        for each in agents.values():
            each.mark_gaps(newest)
    return [series for key in sorted(agents) for series in agents[key].in_order()]


def _time(nanos: int | None) -> str | None:
    return None if nanos is None else format_timestamp(nanos)
