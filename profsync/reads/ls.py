"""`ls`: the profiles that there are, one by one or summed up by service."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import dropwhile, groupby, islice
from typing import TYPE_CHECKING, Any

from profsync.options import option
from profsync.profiles.text import counted
from profsync.profiles.times import DAY, format_second, format_timestamp
from profsync.reads.read import (
    AnyRead,
    Json,
    Listing,
    Page,
    Read,
    fields_of,
    limit_option,
    note_if_empty,
)
from profsync.terminal import print_table, size

if TYPE_CHECKING:
    from profsync.bucket.rows import Row
    from profsync.query.freshness import Freshness
    from profsync.query.query import Query
    from profsync.query.summary import Series

_PROFILES_IN_A_PAGE = 1_000
_VERSIONS_FOR_AGENTS = 3


@dataclass(frozen=True, kw_only=True)
class LsRead(Listing[Iterator["Row"]]):
    """List profiles, oldest first."""

    command = "ls"
    route = "/v1/profiles"
    is_cacheable = False
    examples = (
        "profsync ls --connection shop --summary",
        "profsync ls --repo acme/shop --type cpu --latest 10 --json",
    )

    summary: bool = option(False, "One row for each target, type and version, with gaps.")

    def variant(self) -> AnyRead:
        return ServicesRead(limit=self.limit, cursor=self.cursor) if self.summary else self

    def run(self, query: "Query") -> Iterator["Row"]:
        return query.rows()

    def can_run_on_server(self, query: "Query") -> bool:
        """A remote query pages through this read's route by itself."""
        return False

    @classmethod
    def row_fields(cls) -> Json:
        from profsync.bucket.rows import Row

        return fields_of(Row) | {"start_time": str | None}

    def rows(self, result: Iterator["Row"], query: "Query") -> Iterator[Json]:
        return (row.as_json() for row in result)

    def answer(self, query: "Query") -> Page:
        """A cursor is a start and the count of that start's earlier rows: a sync shifts neither."""
        start, _, seen = (self.cursor or "0").partition(".")
        first, skipped = min(int(start), 2**63 - 1), int(seen or 0)
        if first and not query.picks:
            query = query.select(since=format_timestamp(first))
        rest = dropwhile(lambda row: (row.start_nanos or 0) < first, query.rows())
        most = self.limit or _PROFILES_IN_A_PAGE
        rows = list(islice(islice(rest, min(skipped, 2**31), None), most + 1))
        cursor = None
        if len(rows) > most:
            following = rows.pop().start_nanos or 0
            before = sum((row.start_nanos or 0) == following for row in rows)
            cursor = f"{following}.{before + (skipped if following == first else 0)}"
        return Page([row.as_json() for row in rows], cursor=cursor)

    def print_text(self, result: Iterator["Row"], query: "Query") -> None:
        header = "START TARGET TYPE VERSION SAMPLES SIZE KEY"
        note_if_empty(print_table(header.split(), map(_profile_line, result)), query)


@dataclass(frozen=True, kw_only=True)
class ServicesRead(Listing[list["Series"]]):
    """As `ls --summary`: a row for each connection, target, type and version."""

    route = "/v1/services"
    tool = "services"

    limit: int | None = limit_option(default_for_agents=25)

    def run(self, query: "Query") -> list["Series"]:
        return query.summary()

    def result_type(self) -> Any:
        from profsync.query.summary import Series

        return list[Series]

    @classmethod
    def row_fields(cls) -> Json:
        from profsync.query.summary import Series

        seen = {"first_seen": str | None, "last_seen": str | None, "gaps": list[Json]}
        return fields_of(Series, "first_nanos", "last_nanos") | seen | {"symbolized": float | None}

    def rows(self, result: list["Series"], query: "Query") -> Iterator[Json]:
        return (series.as_json() for series in result)

    def print_text(self, result: list["Series"], query: "Query") -> None:
        header = "TARGET TYPE VERSION PROFILES FIRST LAST SIZE SYMBOLIZED GAPS"
        note_if_empty(print_table(header.split(), map(_series_line, result)), query)

    def for_agents(self, query: "Query") -> Json:
        """Start here. Lists the services that have profiles, with their types and newest versions.

        The other tools take a row's `target`, and one of its types as `type`.
        """
        grouped = defaultdict(list)
        for series in self.result(query):
            grouped[series.connection, series.target].append(series)
        return self.listed("services", list(grouped.values()), _service_for_agents)


class ReachRead(Read[tuple[bool, tuple["Freshness", ...]]]):
    """Tells a remote `Archive` whether its source has telemetry, and how fresh that is."""

    route = "/v1/reach"
    is_listed = is_cacheable = False

    def run(self, query: "Query") -> tuple[bool, tuple["Freshness", ...]]:
        return query.source.has_telemetry, query.freshness

    def result_type(self) -> Any:
        from profsync.query.freshness import Freshness

        return tuple[bool, tuple[Freshness, ...]]


def running_now(query: "Query") -> "Query":
    """Narrows a query to the last day of the versions that still run, and says so.

    A query that names a time or a version stays as it is.
    """
    from profsync.profiles.selector import literal_glob
    from profsync.query.versions import Deployment, still_running

    times = (time for each in query.selectors for time in (each.since_nanos, each.until_nanos))
    if query.picks or any(times) or any("version" in each.labels for each in query.selectors):
        return query
    runs = [
        Deployment("", each.version or "", each.first_nanos, each.last_nanos, each.profiles)
        for each in ServicesRead().result(query)
        if each.first_nanos is not None and each.last_nanos is not None
    ]
    if not runs:
        return query
    versions = sorted(still_running(runs))
    since = format_second(max(max(each.last for each in runs) - DAY, 0))
    labels = {"version": list(map(literal_glob, versions))} if all(versions) else None
    of_versions = f", of version {' and '.join(versions)}" if labels else ""
    query.reporter.note(
        f"This is what runs now: the profiles since {since}{of_versions}. "
        "Give `since` or a version `label` for others."
    )
    return query.select(since=since, labels=labels)


def note_if_of_several_versions(query: "Query") -> None:
    if (count := len({each.version for each in ServicesRead().result(query)})) > 1:
        query.reporter.note(
            f"This is the mean of {count} versions, so a cost may be mended already, or larger "
            'by now. For the newest, give `label: ["version=@latest"]`.'
        )


def _service_for_agents(series: Sequence["Series"]) -> Json:
    profiles: Counter[str] = Counter()
    for each in series:
        profiles[each.type] += each.profiles
    # Each type's series come in the order of their versions, which the merge keeps.
    by_type = (list(group) for _, group in groupby(series, lambda each: each.type))
    oldest_first = heapq.merge(*by_type, key=lambda each: each.first_nanos or 0)
    versions = list(dict.fromkeys(each.version for each in oldest_first if each.version))
    starts = [n for each in series for n in (each.first_nanos, each.last_nanos) if n is not None]
    return {
        "target": series[0].target,
        "connection": series[0].connection or None,
        "types": dict(profiles),
        "newest_versions": versions[::-1][:_VERSIONS_FOR_AGENTS],
        "versions": len(versions),
        "first_seen": format_second(min(starts)) if starts else None,
        "last_seen": format_second(max(starts)) if starts else None,
    }


def _profile_line(row: "Row") -> Sequence[object]:
    return (
        _time(row.start_nanos),
        row.target or "-",
        row.type or "-",
        row.labels.get("version", "-"),
        "-" if row.samples is None else row.samples,
        size(row.size),
        row.key if row.status == "stored" else f"{row.status}: {row.id} ({row.reason})",
    )


def _series_line(series: "Series") -> Sequence[object]:
    unreadable = f" (+{series.unreadable:,} unreadable)" if series.unreadable else ""
    return (
        series.target or "-",
        series.type or "-",
        series.version or "-",
        f"{series.profiles:,}{unreadable}",
        _time(series.first_nanos),
        _time(series.last_nanos),
        size(series.size),
        "-" if series.symbolized is None else f"{series.symbolized:.0%}",
        _gaps(series),
    )


def _gaps(series: "Series") -> str:
    remarks = []
    if series.gaps:
        start, end = max(series.gaps, key=lambda gap: gap.to_nanos - gap.from_nanos)
        days = (end - start) / DAY
        length = f"{days:.1f}d" if days >= 2 else f"{days * 24:.1f}h"
        remarks.append(f"{counted(len(series.gaps), 'gap')}, longest {length} from {_time(start)}")
    if series.went_quiet:
        remarks.append("went quiet")
    return "; ".join(remarks) or "-"


def _time(nanos: int | None) -> str:
    return "-" if nanos is None else format_second(nanos)
