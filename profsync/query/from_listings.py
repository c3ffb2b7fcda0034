"""Reads the selected rows from the index's listings, and the other days from the catalog."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from itertools import chain, groupby, pairwise
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from profsync.analysis.lists import starts_a_run
from profsync.bucket.catalog.columns import NO_START, Array
from profsync.index.files import Index, decoded
from profsync.index.listings import Listings
from profsync.index.records import Stream, inputs_of
from profsync.profiles.times import DAY, day_of
from profsync.query.catalog_rows import CatalogRows, GrantedDay
from profsync.query.from_sums import wanted_streams
from profsync.query.manifests import Manifests, month_key
from profsync.query.summary import SummaryColumns
from profsync.query.versions import Deployment, runs_in
from storage.base import in_parallel

# Costs are counted in rows of the catalog.
_COST_OF_A_FILE, _COST_OF_A_LISTING = 1_000, 0.05
_COST_OF_THE_MANIFESTS = 20_000
_SERVICES_AHEAD = 13
_TARGET = attrgetter("target")


class _ServiceMonth(NamedTuple):
    """The days of one month that the index has listed, for one target."""

    days: list[GrantedDay]
    keys: dict[Stream, str]


def listed(
    rows: CatalogRows, columns: Sequence[str], manifests: Manifests | None = None
) -> Iterator[Listings]:
    """Yields the selected rows with at least these columns, in any order.

    One part has all the rows of a connection's target on any day that it has.
    """
    services: list[_ServiceMonth] = []
    done: set[tuple[str, date]] = set()
    for days, keys in _months_listed(rows, manifests):
        done |= {(part.grant.connection.name, part.day.day) for part in days}
        for _, streams in groupby(sorted(keys, key=_TARGET), _TARGET):
            services.append(_ServiceMonth(days, {stream: keys[stream] for stream in streams}))

    def get(service: _ServiceMonth) -> tuple[_ServiceMonth, list[bytes | None]]:
        index = Index(rows.gate.bucket, service.days[0].grant.connection.name, cached=True)
        return service, list(in_parallel(index.get, service.keys.values()))

    def parse(fetched: tuple[_ServiceMonth, list[bytes | None]]) -> list[Listings]:
        return list(filter(len, _of_service(rows, *fetched, columns)))

    # Parquet is parsed on two threads while the caller works on the last part.
    yield from chain.from_iterable(
        in_parallel(parse, in_parallel(get, services, _SERVICES_AHEAD), 2)
    )
    rest = {
        day: [part for part in parts if (part.grant.connection.name, day) not in done]
        for day, parts in rows.days.items()
    }
    for _, table in (rows.of_days(rest) if done else rows).tables(columns):
        yield Listings.of_catalog(table)


def runs(
    rows: CatalogRows, key: str, with_unlabelled: bool = False
) -> Iterator[tuple[str, Deployment]]:
    """Yields each target's runs of stored profiles with one zone and one value of the label."""
    for part in listed(rows, ("target", "status", "labels")):
        if len(part := part.only(part.is_stored)):
            alike = part.coded("target", labels=("" if key == "zone" else "zone", key))
            starts = np.where(part.starts == NO_START, 0, part.starts)
            for place, *run in runs_in(starts, alike.places):
                target, zone, value = alike.distinct[place]
                if value is not None or with_unlabelled:
                    yield target, Deployment(zone or "", value or "", *run)


def stored_starts(rows: CatalogRows) -> dict[date, Array]:
    """Returns the starts of the stored profiles in order, by the catalog's day."""
    by_day: dict[date, list[Array]] = defaultdict(list)
    for part in listed(rows, ["status"]):
        starts = np.sort(part.starts[part.is_stored])
        days = np.where(starts == NO_START, 0, starts // DAY)
        for first, end in pairwise([*np.flatnonzero(starts_a_run(days)), len(days)]):
            by_day[day_of(int(days[first]) * DAY)].append(starts[first:end])
    return {day: np.sort(np.concatenate(by_day.pop(day))) for day in list(by_day)}


def summary_columns(rows: CatalogRows) -> Iterator[SummaryColumns]:
    names = ("connection", "target", "type")
    for part in listed(rows, (*names, "labels", "status", "size", "symbolized")):
        zones = part.coded(labels=["zone"])
        yield SummaryColumns(
            *part.coded(*names, labels=["version"]),
            zones=[zone for (zone,) in zones.distinct],
            zone=zones.places,
            is_stored=part.is_stored,
            size=np.asarray(part.rows["size"].fill_null(0)),
            symbolized=part.rows["symbolized"].to_numpy(),
            start_nanos=part.starts,
            is_dated=part.starts != NO_START,
        )
    # Finding the gaps needs room. What Arrow has freed on the common heap is there already.
    if (pool := pa.default_memory_pool()).backend_name != "system":
        pool.release_unused()


def _cost_of(days: Iterable[GrantedDay]) -> int:
    return sum(_COST_OF_A_FILE + each.day.most_stored for each in days)


def _months_listed(
    rows: CatalogRows, manifests: Manifests | None
) -> Iterator[tuple[list[GrantedDay], dict[Stream, str]]]:
    """Yields the days of each month that listings answer for more quickly, with their files."""
    months: dict[tuple[str, str], list[GrantedDay]] = defaultdict(list)
    for part in chain.from_iterable(rows.days.values()):
        months[month_key(part)].append(part)
    is_little = not manifests and sum(map(_cost_of, months.values())) < _COST_OF_THE_MANIFESTS
    if rows.picks or not rows.uses_index or is_little:
        return
    for key, manifest in (manifests or Manifests(rows)).by_month.items():
        parts = months[key]
        names = sorted(wanted_streams(manifest, parts[0], rows.selectors))
        wanted = {name: manifest.sums_of(name) for name in names}
        files = {name: each for name, each in wanted.items() if each and each.listings}
        summed = {name: inputs_of(each.groups) for name, each in files.items()}
        days = [
            part
            for part in parts
            if (indexed := manifest.fresh_day(part.day, part.grant.connection.rules))
            and all(
                summed.get(name, {}).get(part.day.day) == indexed.inputs.get(name)
                for name in wanted
            )
        ]
        profiles = sum(group.profiles for each in files.values() for group in each.groups)
        cost = _COST_OF_A_FILE * len(files) + _COST_OF_A_LISTING * profiles
        if days and cost < _cost_of(days):
            yield days, {manifest.streams[name]: each.listings for name, each in files.items()}


def _of_service(
    rows: CatalogRows, service: _ServiceMonth, files: Sequence[bytes | None], columns: Sequence[str]
) -> Iterator[Listings]:
    first, parts = service.days[0], []
    for stream, data in zip(service.keys, files, strict=True):
        if (part := decoded(data, partial(Listings.decode, columns=columns))) is None:
            days = rows.of_days({each.day.day: [each] for each in service.days})
            for _, table in days.tables([*columns, "target"]):
                yield Listings.of_catalog(table.filter(pc.equal(table["target"], stream.target)))
            return
        kinds = part.kinds
        for name, text in (stream._asdict() | {"connection": first.grant.connection.name}).items():
            kinds = kinds.append_column(name, pa.repeat(text, len(kinds)))
        parts.append(replace(part, kinds=kinds))
    whole = Listings.concatenate(parts)
    yield whole.only(whole.is_of([e.day.day for e in service.days]) & rows.selected(first, whole))
