"""Reads an archive by the quickest way that is exact: sums, then packs, then blobs."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import chain, islice, repeat
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from profsync.analysis.batch import SMALLEST_SHARE, Batch, SummedBatch
from profsync.analysis.recordings import Recording
from profsync.analysis.view import View
from profsync.bucket.catalog.columns import NO_START, Coded, keys_of, starts_of
from profsync.bucket.catalog.tables import SCHEMA, has_status, to_rows
from profsync.bucket.rows import Row
from profsync.index.files import IndexFile
from profsync.index.records import Stream
from profsync.messages import Message
from profsync.query.catalog_rows import CatalogRows
from profsync.query.from_listings import listed
from profsync.query.from_packs import MANY_PACKS, PACKS_AHEAD, StreamDay, first_kind, read_packs
from profsync.query.from_sums import (
    SelectedGroup,
    StreamDayKey,
    are_of_one_period,
    read_sums,
    summed_days,
    wanted_streams,
)
from profsync.query.from_whole_days import WholeDay, read_whole_days, with_their_sums
from profsync.query.manifests import Manifests, month_key
from profsync.query.pack_batches import ALL_TIME
from profsync.query.picks import Picks
from profsync.query.plan import Cohort, ReadBlobs, Summing
from profsync.query.reporter import CATCHING_UP, Reporter, Work
from storage.base import begun

_MOST_DAYS_OF_AN_EXACT_TREE = 45
_ENDS_OF_A_RANGE = 2
_BLOBS_WORTH_A_NOTE = 200  # a few seconds' reading
_PROFILES_WORTH_A_RELEASE = 5_000  # of memory, which is slow to get again

Part = TypeVar("Part")


class _Rest(NamedTuple):
    """What a read takes from packs."""

    days: list[WholeDay]
    whole: Iterator[tuple[WholeDay, list[Batch]]]  # those of them that can be read
    others: set[StreamDayKey]  # that `found` leaves to whole days and to sums
    found: Iterator[Batch | StreamDay]
    is_under_way: bool  # whether the first packs of `found` were fetched ahead


@dataclass(frozen=True)
class IndexPlan:
    cohorts: list[Cohort]
    unreadable: int  # selected, but quarantined or missing
    _rows: CatalogRows
    _manifests: Manifests | None
    _groups: list[SelectedGroup]  # of the days that sums can answer for
    _other_days: set[date]  # that have stored profiles
    _reporter: Reporter
    _read_blobs: ReadBlobs
    _only_dated: bool = False

    @classmethod
    def of(
        cls, rows: CatalogRows, reporter: Reporter, read_blobs: ReadBlobs, view: View | None = None
    ) -> "IndexPlan":
        """`view` is that of the read which follows, if it is known."""
        manifests = None if rows.picks else Manifests(rows)
        summed = summed_days(rows, manifests) if manifests else {}
        if manifests and view and len(cut := rows.days.keys() - summed) <= _ENDS_OF_A_RANGE:
            packs = list(islice(_packs_of(cut, rows, manifests, view), PACKS_AHEAD + 1))
            manifests.fetch_ahead(packs if len(packs) <= PACKS_AHEAD else ())
        selected = [each for groups in summed.values() for each in groups]
        groups = [each for each in selected if each.group.state == "summed"]
        unreadable = sum(e.group.profiles for e in selected if e.group.state == "unreadable")
        cohorts, other_days = [each.cohort for each in groups], set()
        unsummed, columns = 0, ("connection", *Stream._fields, "totals", "status")
        for day, table in rows.tables(columns, rows.days.keys() - summed):
            unreadable += len(table) - len(stored := _stored(table))
            if len(stored):
                cohorts += _cohorts_of(stored)
                other_days.add(day)
                reporter.check(unsummed := unsummed + len(stored), Work.READING_THE_INDEX)
        cohorts.sort(key=lambda each: each.first_nanos or 0)
        return cls(cohorts, unreadable, rows, manifests, groups, other_days, reporter, read_blobs)

    def dated(self) -> "IndexPlan":
        cohorts = [each for each in self.cohorts if each.first_nanos is not None]
        return replace(self, cohorts=cohorts, _only_dated=True)

    def stored_rows(self) -> Iterator[Row]:
        return (row for _, table in self._tables() for row in to_rows(table))

    def sample(self, count: int) -> list[Row]:
        places = Picks(sample=count).places(sum(each.profiles for each in self.cohorts))
        rows: list[Row] = []
        for _, table in self._tables():
            rows += to_rows(table.take(places[(places >= 0) & (places < len(table))]))
            places = places - len(table)
        return rows

    def fields(self, *names: str) -> Iterator[tuple[Any, ...]]:
        for _, table in self._tables([*names, "status"]):
            yield from zip(*(table[name].to_pylist() for name in names), strict=True)

    def symbolized(self) -> list[float]:
        shares: list[float] = []
        for part in listed(self._rows, ("status", "symbolized"), self._manifests):
            shares += part.rows["symbolized"].filter(part.is_stored).drop_null().to_numpy().tolist()
        return shares

    def profiles(self, view: View) -> Iterator[Batch | Recording]:
        rest = self._begin(view, None, ())
        return self._from_packs_and_blobs(view, None, (), rest, rest.whole)

    def stacks(self, view: View) -> Iterator[Batch | Recording]:
        step = None if view.label else ALL_TIME
        rest = self._begin(view, step, ())
        yield from self._from_packs_and_blobs(view, step, (), rest, rest.whole)

    def batches(
        self, view: View, sums: Summing, step_nanos: int | None = None
    ) -> Iterator[Batch | Recording | SummedBatch]:
        groups = self._usable_groups(view, sums, step_nanos)
        keeps_labels = view.label or sums in (Summing.NONE, Summing.DEPLOYMENTS)
        step = None if keeps_labels else step_nanos or ALL_TIME
        rest = self._begin(view, step, {each.stream_day for each in groups})
        with_tree, done = sums is Summing.FUNCTIONS_AND_TREE, set[StreamDayKey]()
        for selected, batches in read_sums(self._rows, groups, view, with_tree, step):
            if with_tree and not done:
                self._reporter.note(
                    f"Over so long a range, calls under {SMALLEST_SHARE:.2%} of a day are joined "
                    "as (smaller calls). A shorter range shows all."
                )
            done |= {each.stream_day for each in selected}
            yield from batches
        whole: Iterable[tuple[WholeDay, Sequence[Batch | SummedBatch]]] = rest.whole
        if with_tree:
            whole = with_their_sums(self._rows, rest.days, rest.whole, view, step)
        yield from self._from_packs_and_blobs(view, step, done, rest, whole)

    def _begin(self, view: View, step: int | None, summed: Collection[StreamDayKey]) -> _Rest:
        """Starts on the packs, so that their requests wait for nothing."""
        whole = self._whole_days(view, step, summed)
        others = {*summed, *(day.groups[0].stream_day for day in whole)}
        days = self._other_days | {e.group.day for e in self._groups if e.stream_day not in others}
        found = self._from_packs(view, step, days, lambda key: key not in others)
        read = read_whole_days(self._rows.gate.bucket, whole, view, step)
        is_under_way = bool(self._manifests and self._manifests.ahead)
        read, found = begun(read) if whole else read, begun(found) if days else found
        return _Rest(whole, read, others, found, is_under_way)

    def _whole_days(
        self, view: View, step: int | None, done: Collection[StreamDayKey]
    ) -> list[WholeDay]:
        """Returns the days that can be read without the catalog."""
        if view.label or not self._manifests:
            return []
        by_day: dict[StreamDayKey, list[SelectedGroup]] = defaultdict(list)
        for each in self._groups:
            by_day[each.stream_day].append(each)
        days = (
            WholeDay(groups, self._manifests.packs(first_kind(view), *key), is_one_member)
            for key, groups in by_day.items()
            for is_one_member in [bool(step) and are_of_one_period(groups, step)]
            # Packs with lines have no listings.
            if key not in done and (is_one_member or view.by != "line")
        )
        return [day for day in days if day.is_readable]

    def _usable_groups(self, view: View, sums: Summing, step: int | None) -> list[SelectedGroup]:
        groupings = ("function",) if sums is Summing.FUNCTIONS_AND_TREE else ("function", "own")
        if sums is Summing.NONE or view not in (View(metric=view.metric, by=e) for e in groupings):
            return []
        if sums is Summing.FUNCTIONS_AND_TREE and self._allows_exact_tree():
            return []
        cut = {each.stream_day for each in self._groups if not are_of_one_period([each], step)}
        return [each for each in self._groups if each.stream_day not in cut]

    def _allows_exact_tree(self) -> bool:
        is_short = len({each.group.day for each in self._groups}) <= _MOST_DAYS_OF_AN_EXACT_TREE
        return is_short and self._reporter.allows(self._count_unsummed(()), Work.READING_THE_INDEX)

    def _from_packs(
        self,
        view: View,
        step: int | None,
        days: set[date],
        is_wanted: Callable[[StreamDayKey], bool],
    ) -> Iterator[Batch | StreamDay]:
        stream_days = (
            each
            for day, table in self._tables(days=days)
            for each in StreamDay.split(day, table, self._rows)
            if is_wanted((each.connection, day, each.stream))
        )
        return read_packs(self._rows.gate.bucket, stream_days, view, self._manifests, step)

    def _from_packs_and_blobs(
        self,
        view: View,
        step: int | None,
        summed: Collection[StreamDayKey],
        rest: _Rest,
        whole: Iterable[tuple[WholeDay, Sequence[Part]]],
    ) -> Iterator[Part | Batch | Recording]:
        total = self._count_unsummed(summed)
        progress = self._reporter.track(repeat(None, total), total, Work.READING_THE_INDEX)
        unread = rest.others.difference(summed)  # In the end, those whose files are gone.
        # The packs of a range's first day were asked for sooner than the others.
        found_first = list(islice(rest.found, rest.is_under_way))
        yield from (each for each in found_first if isinstance(each, Batch))
        for (groups, *_), batches in whole:
            unread.remove(groups[0].stream_day)
            deque(islice(progress, sum(each.group.profiles for each in groups)), 0)
            yield from batches
        again = self._from_packs(view, step, {day for _, day, _ in unread}, unread.__contains__)
        lacking, with_sample_labels = [], 0
        days = (each for each in found_first if isinstance(each, StreamDay))
        for found in chain(days, rest.found, again):
            if isinstance(found, Batch):
                yield found
                continue
            deque(islice(progress, len(found.rows)), 0)
            if not found.is_read.all():
                lacking.append(found.rows.filter(~found.is_read))
                with_sample_labels += found.with_sample_labels
                self._reporter.check(sum(map(len, lacking)), Work.READING)
        deque(progress, 0)
        if total >= _PROFILES_WORTH_A_RELEASE:  # The analysis needs most when it ends.
            pa.default_memory_pool().release_unused()
        rows = [row for table in lacking for row in to_rows(table)]
        if with_sample_labels:
            self._reporter.note(f"Sample labels are only in the blobs: reading {len(rows):,}.")
        elif len(rows) >= _BLOBS_WORTH_A_NOTE:
            self._reporter.note(
                Message(
                    f"The index lacks {len(rows):,} of these profiles, so their blobs are read. ",
                    CATCHING_UP,
                )
            )
        if rows:
            yield from self._read_blobs(rows, view)

    def _tables(
        self, columns: Sequence[str] = SCHEMA.names, days: set[date] | None = None
    ) -> Iterator[tuple[date, pa.Table]]:
        """The stored rows of these days, or of all."""
        if days is None:
            days = self._other_days | {each.group.day for each in self._groups}
        for day, table in self._rows.tables(columns, days):
            table = _stored(table)
            yield day, table.filter(table["start_nanos"].is_valid()) if self._only_dated else table

    def _count_unsummed(self, done: Collection[StreamDayKey]) -> int:
        summed = sum(each.group.profiles for each in self._groups if each.stream_day in done)
        return sum(each.profiles for each in self.cohorts) - summed


def _packs_of(
    days: set[date], rows: CatalogRows, manifests: Manifests, view: View
) -> Iterator[tuple[str, IndexFile]]:
    """Yields the packs that may hold selected profiles of these days, each with its connection."""
    for part in (part for day in days for part in rows.days[day]):
        name, manifest = part.grant.connection.name, manifests.by_month[month_key(part)]
        for stream in wanted_streams(manifest, part, rows.selectors):
            packs = manifests.packs(first_kind(view), name, part.day.day, manifest.streams[stream])
            if len(packs) < MANY_PACKS:  # Of many, the catalog may show that few are needed.
                yield from ((name, file) for file in packs)


def _stored(table: pa.Table) -> pa.Table:
    is_stored = has_status(table, "stored")
    return table if is_stored.all() else table.filter(is_stored)


def _cohorts_of(table: pa.Table) -> Iterator[Cohort]:
    starts = starts_of(table)
    texts = [Coded.of(table[name]) for name in ("connection", *Stream._fields)]
    is_dated = Coded([False, True], (starts != NO_START).astype(int))
    alike = Coded.zipped([*texts, keys_of(table["totals"]), is_dated])
    for (connection, project, target, kind, columns, dated), places in zip(
        alike.distinct, alike.rows(), strict=True
    ):
        first, last = starts[places[[0, -1]]].tolist() if dated else (None, None)
        yield Cohort(connection, project, target, kind, columns, len(places), first, last)
