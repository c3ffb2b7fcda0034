"""The rows of an archive that a query selects and picks, as Arrow tables of a day each."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from datetime import date
from functools import cached_property, partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from profsync.bucket.catalog.columns import (
    Coded,
    columns_for,
    label_values,
    places_of_key,
    starts_of,
    whole,
)
from profsync.bucket.catalog.files import Catalog, CatalogDay, CatalogFile, within_budget
from profsync.bucket.catalog.tables import SCHEMA, has_status, to_rows
from profsync.bucket.gate import Gate, Grant
from profsync.bucket.pending_rules import read_redacted_day
from profsync.bucket.rows import Row
from profsync.index.listings import Listings
from profsync.profiles.pprof.ragged import Array
from profsync.profiles.selector import Selector
from profsync.profiles.times import day_of
from profsync.query.picks import HEAVIEST, WEIGHED_BY, Picks
from profsync.query.shared_reads import Found, SharedReads
from storage.base import in_parallel

_BYTES_AT_ONCE = 3 * 2**20  # as stored; in memory, rows take many times that


class GrantedDay(NamedTuple):
    grant: Grant
    cutoff_nanos: int
    catalog: Catalog
    day: CatalogDay


class _Picked(NamedTuple):
    """Rows by their start, and their place among those that start at the same moment.

    Unlike their places in the day, these stay true when a sync adds rows between two readings.
    """

    starts: Array
    ranks: Array


class CatalogRows:
    """Reads the selected rows a few days at a time. A pick also keeps 17 bytes of each row."""

    def __init__(
        self,
        gate: Gate,
        selectors: Sequence[Selector],
        picks: Picks,
        uses_index: bool = True,
        shared: SharedReads | None = None,
    ) -> None:
        self.gate = gate
        self.selectors = selectors
        self.picks = picks
        self.uses_index = uses_index
        self._shared = shared or SharedReads()

    def once(self, key: Hashable, find: Callable[[], Found]) -> Found:
        """Finds a thing, unless another read behind the same answer has."""
        return self._shared.once(key, find)

    def first_listing(self, grant: Grant) -> list[CatalogFile]:
        """Lists a connection's catalog. `days` goes on from this listing."""
        return self.once(("files", grant.connection.name), self.gate.catalog(grant).files)

    def trust_first_listings(self) -> Callable[[], bool]:
        """Lets `days` do without a second listing, and returns the check that has to follow."""
        firsts = [(grant, self.first_listing(grant)) for grant in self.gate.grants]
        for grant, files in firsts:
            self.once(("stable files", grant.connection.name), files.copy)
        return lambda: all(in_parallel(lambda e: self.gate.catalog(e[0]).files() == e[1], firsts))

    @cached_property
    def days(self) -> dict[date, list[GrantedDay]]:
        """The catalog's days within the selectors' times, oldest first."""
        sinces = [s.since_nanos for s in self.selectors if s.since_nanos is not None]
        untils = [s.until_nanos for s in self.selectors if s.until_nanos is not None]
        first = day_of(max(sinces)) if sinces else date.min
        last = day_of(min(untils) - 1) if untils else date.max

        def days_of(grant: Grant) -> list[GrantedDay]:
            name, cutoff = grant.connection.name, grant.connection.cutoff_nanos()
            catalog, earlier = self.gate.catalog(grant), self.first_listing(grant)
            listed = self.once(("stable files", name), partial(catalog.stable_files, earlier))
            found = self.once(
                ("days", name, first, last), partial(catalog.by_day, first, last, listed)
            )
            return [GrantedDay(grant, cutoff, catalog, files) for files in found.values()]

        days: dict[date, list[GrantedDay]] = {}
        grants = self.gate.grants
        for each in (in_parallel if len(grants) > 1 else map)(days_of, grants):
            for part in each:
                days.setdefault(part.day.day, []).append(part)
        return dict(sorted(days.items()))

    def of_days(self, days: dict[date, list[GrantedDay]]) -> "CatalogRows":
        """Returns the same selection within a part of `days`."""
        part = CatalogRows(self.gate, self.selectors, self.picks, self.uses_index, self._shared)
        part.days = {day: granted for day, granted in days.items() if granted}
        return part

    def tables(
        self, columns: Sequence[str] = SCHEMA.names, days: Iterable[date] | None = None
    ) -> Iterator[tuple[date, pa.Table]]:
        """Each day's rows, oldest first."""
        days = sorted(self.days if days is None else days)
        if self.picks:
            days = [day for day in days if day in self._picked]
        return self._read(days, columns, self._picked if self.picks else {})

    def rows(self) -> Iterator[Row]:
        for _, table in self.tables():
            yield from to_rows(table)

    @property
    def most_stored(self) -> int:
        """An upper bound on the stored profiles that are selected, from the names of files."""
        return sum(each.day.most_stored for parts in self.days.values() for each in parts)

    def running_counts(self) -> Iterator[int]:
        """Yields the number of stored profiles that are selected up to each day."""
        return accumulate(int(has_status(t, "stored").sum()) for _, t in self.tables(["status"]))

    def with_id(self, profile_id: str) -> Iterator[Row]:
        """Finds the rows with this id. Of the days that lack it, only the ids are read."""
        for day, ids in self.tables(["id"]):
            if pc.any(pc.equal(ids["id"], profile_id)).as_py():
                for _, table in self.tables(days=[day]):
                    yield from to_rows(table.filter(pc.equal(table["id"], profile_id)))

    def examples(self, label: str) -> Iterator[Row]:
        """Each day's first row of each target, status and value of the label."""
        for _, table in self.tables():
            columns = [Coded.of(table["target"]), Coded.of(table["status"])]
            alike = Coded.zipped([*columns, label_values(table, label)])
            yield from to_rows(table.take(np.sort(np.unique(alike.places, return_index=True)[1])))

    def _read(
        self, days: Sequence[date], columns: Sequence[str], picked: dict[date, _Picked]
    ) -> Iterator[tuple[date, pa.Table]]:
        largest = max((sum(each.day.size for each in self.days[day]) for day in days), default=0)
        read = partial(self._read_day, columns=columns, picked=picked)
        tables = zip(days, within_budget(_BYTES_AT_ONCE, largest, read, days), strict=True)
        return ((day, table) for day, table in tables if len(table))

    def _read_day(self, day: date, columns: Sequence[str], picked: dict[date, _Picked]) -> pa.Table:
        """Reads a day's selected rows in order of time, with these columns and `start_nanos`."""
        wanted = list(dict.fromkeys([*columns, "start_nanos"]))
        tables, places, rows = [], [], 0
        for granted in self.days[day]:
            selectors = [*self.selectors, *(granted.grant.scopes or ())]
            needed = list(dict.fromkeys([*wanted, "status", *columns_for(selectors)]))
            table = self.rows_of(granted, needed)
            places.append(rows + np.flatnonzero(self.selected(granted, Listings.of_catalog(table))))
            tables.append(table.select(wanted))
            rows += len(table)
        table, chosen = pa.concat_tables(tables), np.concatenate(places)
        # A day's rows come in the order of their ids, which settles ties.
        starts = starts_of(table)[chosen]
        order = starts.argsort(kind="stable")
        if day in picked:
            found = starts[order].searchsorted(picked[day].starts) + picked[day].ranks
            is_there = (
                np.append(starts[order], -1)[found.clip(max=len(order))] == picked[day].starts
            )
            order = order[found[is_there]]
        return table.take(chosen[order])

    def rows_of(self, granted: GrantedDay, columns: Sequence[str]) -> pa.Table:
        """Reads a day's rows before any scope or selector, with at least these columns."""
        connection = granted.grant.connection

        def read(columns: Sequence[str] = SCHEMA.names) -> pa.Table:
            return read_redacted_day(granted.catalog, granted.day, columns, connection.rules)

        held = self._shared.rows_of((connection.name, granted.day.day), read)
        return read(columns) if held is None else held

    def selected(self, granted: GrantedDay, rows: Listings) -> Array:
        """Returns which of a connection's rows the grant and the selectors admit."""
        grant, projects = granted.grant, Coded.of(rows.kinds["project"])
        admitted = np.array(list(map(grant.admits_project, projects.distinct)), bool)
        is_selected = rows.by_row(admitted[projects.places])
        is_selected &= rows.starts >= granted.cutoff_nanos
        if grant.scopes is not None:
            in_scope = np.zeros(len(rows), bool)
            for scope in grant.scopes:
                in_scope |= rows.matching(scope)
            is_selected &= in_scope
        for selector in self.selectors:
            is_selected &= rows.matching(selector)
        if self.picks:
            is_selected &= rows.is_stored
        return is_selected

    @cached_property
    def _picked(self) -> dict[date, _Picked]:
        starts, weighed = self._to_pick_from()
        days = sorted(starts)
        bounds = np.cumsum([0, *(len(starts[day]) for day in days)])
        columns = zip(*(weighed.pop(day) for day in sorted(weighed)), strict=True)
        chosen = self.picks.places(int(bounds[-1]), *map(np.concatenate, columns))
        picked = {}
        for number, places in enumerate(np.split(chosen, chosen.searchsorted(bounds[1:-1]))):
            if len(places):
                day, places = days[number], places - bounds[number]
                ranks = places - starts[day].searchsorted(starts[day][places])
                picked[day] = _Picked(starts[day][places], ranks)
        return picked

    def _to_pick_from(self) -> tuple[dict[date, Array], dict[date, tuple[Array, Array]]]:
        """Returns each day's starts in order, and for a pick by weight its weights and types."""
        if not (self.picks.latest or self.picks.weight):
            from profsync.query.from_listings import stored_starts

            unpicked = self.of_days(self.days)
            unpicked.picks = Picks()
            return stored_starts(unpicked), {}
        starts: dict[date, Array] = {}
        weighed: dict[date, tuple[Array, Array]] = {}
        types: dict[str, int] = {}
        for day, table in self._candidates(("type", "totals") if self.picks.weight else ()):
            starts[day] = starts_of(table).copy()
            if self.picks.weight:
                coded = Coded.of(table["type"])
                numbers = [types.setdefault(name, len(types)) for name in coded.distinct]
                weighed[day] = weights_of(table, coded), np.array(numbers, np.uint8)[coded.places]
        return starts, weighed

    def _candidates(self, columns: Sequence[str]) -> Iterator[tuple[date, pa.Table]]:
        """Yields the days to pick from, newest first, and no further back than `latest` needs."""
        days, found = list(reversed(self.days)), 0
        at_once = 1 if self.picks.latest else len(days)
        while days and not (self.picks.latest and found >= self.picks.latest):
            for day, table in self._read(days[:at_once], columns, {}):
                found += len(table)
                yield day, table
            days, at_once = days[at_once:], 4 * at_once


def weights_of(table: pa.Table, types: Coded) -> Array:
    """Returns the total of the column that each profile is about, as `weight_of` does for one."""
    totals = whole(table["totals"])
    bounds = np.asarray(totals.offsets)
    places = np.where(bounds[1:] > bounds[:-1], bounds[1:] - 1, -1)
    for number, name in enumerate(types.distinct):
        named = places_of_key(totals, WEIGHED_BY.get(name, ""))
        places = np.where((types.places == number) & (named >= 0), named, places)
    weights = abs(np.asarray(pc.fill_null(totals.items, 0))).view(np.uint64)
    weights[np.asarray(totals.items.is_null())] = HEAVIEST
    return np.append(weights, np.uint64(0))[places]
