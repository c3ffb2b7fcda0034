"""What the catalog alone says of the selected profiles: cost over time, versions and so on."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from msgspec import structs

from profsync.analysis.diff.judgement import FEWEST_PROFILES
from profsync.bucket.catalog.columns import (
    NO_START,
    Coded,
    durations_of,
    keys_of,
    starts_of,
    whole,
)
from profsync.bucket.catalog.tables import has_status
from profsync.bucket.gate import Gate
from profsync.errors import UsageError
from profsync.index.listings import Listings
from profsync.messages import Flag, Message
from profsync.profiles.pprof.ragged import Array
from profsync.profiles.selector import Selector, literal_glob
from profsync.profiles.times import SECOND, day_of, format_timestamp
from profsync.query.catalog_rows import CatalogRows
from profsync.query.from_listings import listed, runs
from profsync.query.picks import WEIGHED_BY, Picks, heaviest_of
from profsync.query.query import Query
from profsync.query.sides import like_with_like
from profsync.query.versions import Deployment, joined, order_versions, previous_of, still_running

MOST_POINTS = 200_000

_WEIGHTS = (100, 50, 25, 10, 5, 1)
# These types add up over a profile's duration. The others are what is held at one moment.
_FLOWS = ("cpu", "wall", "heap_alloc", "contention")
_TIME_A_SECOND = {"cpu": "cores", "wall": "seconds/second"}


@dataclass(frozen=True)
class Point:
    """The profiles of one version that began in one period."""

    connection: str
    target: str
    type: str
    version: str | None
    start_time: str
    metric: str  # the column that the type is about
    unit: str
    profiles: int
    mean: float  # of their totals
    duration_seconds: float  # a mean, too
    # What to plot, in one unit for the whole service and type. None if it has another metric.
    value: float | None = None
    value_unit: str = ""  # such as cores, bytes, objects/second or samples/profile


@dataclass(frozen=True)
class Undated:
    """A service's profiles that have no start time, and so lie in no range."""

    connection: str
    target: str
    type: str
    profiles: int


class Timeline(NamedTuple):
    points: list[Point]
    undated: list[Undated]


@dataclass(frozen=True)
class ServiceVersion:
    connection: str
    target: str
    version: str
    previous_version: str | None  # the one that it replaced
    previous_zones: list[str]  # Globs of the zones in which it did, unless that is all of them.
    first_seen: str | None
    last_seen: str | None
    is_running: bool  # at the end of the range


@dataclass(frozen=True)
class LabelCount:
    key: str
    value: str
    profiles: int


@dataclass(frozen=True)
class WeightRange:
    """The totals of the profiles that `--weight` picks."""

    weight: str
    profiles: int
    least: float
    most: float
    unit: str
    can_compare: bool  # whether these profiles, and the rest, are enough for a verdict


class Weights(NamedTuple):
    ranges: list[WeightRange]
    metrics: list[str]  # that every profile has, with the one that they are about first


def timeline(query: Query, step_nanos: int, metric: str | None = None) -> Timeline:
    """Returns the mean total in each period. Periods begin at multiples of the step."""
    if not SECOND <= step_nanos < 2**63:
        raise UsageError("bad_duration", "That is no period.", "Give one such as 1h or 1d.")
    sums: dict[tuple[Any, ...], Array] = defaultdict(lambda: np.zeros(3))
    for part in _stored(query, ("connection", "target", "labels", "duration_seconds", "totals")):
        if not len(part := part.only(part.starts != NO_START)):
            continue
        columns, totals = _totals(part, metric)
        periods = Coded.of(pa.array(part.starts // step_nanos * step_nanos))
        names = part.coded("connection", "target", "type", labels=["version"])
        alike = Coded.zipped([periods, names, columns])
        is_known = np.isfinite(totals)
        # Whole numbers add up to the same in any order, and seconds would not.
        parts = (is_known, np.where(is_known, totals, 0), is_known * durations_of(part.rows))
        added = np.column_stack([np.bincount(alike.places, each) for each in parts])
        for key, each in zip(alike.distinct, added, strict=True):
            sums[key] += each
        if len(sums) > MOST_POINTS:
            cause = f"This timeline has more than {MOST_POINTS:,} points."
            raise UsageError("too_much_work", cause, "Choose a longer period, or fewer services.")
    points = [_point(key, *each.tolist()) for key, each in sums.items() if each[0]]
    points.sort(key=_in_order)
    return Timeline(_with_values(points, query), _undated(query))


def _in_order(point: Point) -> tuple[str, ...]:
    names = point.connection, point.target, point.type, point.version or ""
    return point.start_time, *names, point.metric, point.unit


def _with_values(points: Sequence[Point], query: Query) -> list[Point]:
    """Gives each service and type the unit of most of its profiles, as a rate where it can."""
    series = defaultdict(list)
    for each in points:
        series[each.connection, each.target, each.type].append(each)
    valued = {}
    for (_, target, kind), own in series.items():
        profiles: Counter[tuple[str, str]] = Counter()
        for each in own:
            profiles[each.metric, each.unit] += each.profiles
        ((metric, unit), count), *_ = profiles.most_common()
        if others := profiles.total() - count:
            said = f"Profiles of {target} that have no {metric}, and are not plotted: {others:,}."
            query.reporter.note(said)
        alike = [each for each in own if (each.metric, each.unit) == (metric, unit)]
        # Samples come at a rate that the agent chooses, so a rate of them would mean little.
        is_rate = kind in _FLOWS and metric != "samples" and all(e.duration_seconds for e in alike)
        scale, name = 1, metric.rpartition("_")[2] if unit == "count" else unit
        if is_rate and unit == "nanoseconds" and kind in _TIME_A_SECOND:
            scale, name = SECOND, _TIME_A_SECOND[kind]
        elif kind in _FLOWS:
            name += "/second" if is_rate else "/profile"
        for each in alike:
            value = each.mean / scale / (each.duration_seconds if is_rate else 1)
            valued[each] = replace(each, value=value, value_unit=name)
    return [valued.get(each, each) for each in points]


def _undated(query: Query) -> list[Undated]:
    catalog = CatalogRows(_gate(query), _timeless(query.selectors), Picks())
    names, counts = ("connection", "target", "type"), Counter[tuple[str, str, str]]()
    for _, table in catalog.tables((*names, "status"), catalog.days.keys() & {day_of(None)}):
        rows = table.filter(has_status(table, "stored") & (starts_of(table) == NO_START))
        counts.update(zip(*(rows[name].to_pylist() for name in names), strict=True))
    return [Undated(*key, count) for key, count in sorted(counts.items())]


def versions(query: Query, only_running: bool = False) -> Iterator[ServiceVersion]:
    """Yields each service's versions, oldest first. The order comes from all time."""
    gate = _gate(query)
    for grant in gate.grants:
        one = Gate(gate.bucket, [grant])
        in_range = _deployments(replace(query, source=one))
        running = {target: still_running(each) for target, each in in_range.items()}
        shown = (
            running if only_running else {t: {e.version for e in r} for t, r in in_range.items()}
        )
        # A range that begins within a rollout cannot tell which version came first.
        several = tuple(literal_glob(target) for target in shown if len(shown[target]) > 1)
        always, timeless = {}, _timeless(query.selectors)
        if several and timeless != list(query.selectors):
            always = _deployments(
                replace(query, source=one, selectors=(*timeless, Selector(targets=several)))
            )
        for target, deployments in sorted(in_range.items()):
            ever = always.get(target, deployments)
            ordered = order_versions(each for each in ever if each.version in shown[target])
            for version in ordered:
                previous = previous_of(version, ordered)
                zones = like_with_like(previous, version) if previous else None
                own = [each for each in deployments if each.version == version.name]
                first, last = min(each.first for each in own), max(each.last for each in own)
                yield ServiceVersion(
                    connection=grant.connection.name,
                    target=target,
                    version=version.name,
                    previous_version=previous.name if previous else None,
                    previous_zones=list(zones.labels["zone"]) if zones else [],
                    first_seen=format_timestamp(first) if first else None,
                    last_seen=format_timestamp(last) if last else None,
                    is_running=version.name in running[target],
                )


def _deployments(query: Query) -> dict[str, list[Deployment]]:
    by_target = defaultdict(list)
    for target, run in runs(_catalog(replace(query, picks=Picks())), "version"):
        by_target[target].append(run)
    return {target: joined(each) for target, each in by_target.items()}


def own_pattern(query: Query) -> str | None:
    """Returns what the connection takes for own code, unless several connections disagree."""
    patterns = {grant.connection.options.own for grant in _gate(query).grants}
    return patterns.pop() if len(patterns) == 1 else None


def _timeless(selectors: Sequence[Selector]) -> list[Selector]:
    return [structs.replace(each, since_nanos=None, until_nanos=None) for each in selectors]


def _gate(query: Query) -> Gate:
    assert isinstance(query.source, Gate), "only an archive has a catalog"
    return query.source


def label_counts(query: Query) -> list[LabelCount]:
    counts: Counter[tuple[str, str]] = Counter()
    for part in _stored(query, ("labels",)):
        labels = whole(part.kinds["labels"])
        pairs = Coded.zipped([Coded.of(labels.keys), Coded.of(labels.items)])
        profiles = np.bincount(part.kind, minlength=len(labels)).repeat(np.diff(labels.offsets))
        sums = np.bincount(pairs.places, profiles).astype(int).tolist()
        counts.update(dict(zip(pairs.distinct, sums, strict=True)))
    return [LabelCount(*pair, count) for pair, count in sorted(counts.items())]


def weights(query: Query) -> Weights:
    parts, types, subjects, layouts = [], set[str](), Counter[str](), set[tuple[str, ...]]()
    for part in _stored(query, ("totals",)):
        columns, totals = _totals(part)
        parts.append(totals[np.isfinite(totals)])
        types.update(Coded.of(part.kinds["type"]).distinct)
        subjects.update(dict(zip(columns.distinct, np.bincount(columns.places), strict=True)))
        layouts.update(keys_of(part.kinds["totals"]).distinct)
    if len(types) > 1:
        cause = "The selection mixes types of profile, whose weights do not compare."
        raise UsageError(
            "mixed_sample_types", cause, Message("Narrow it to one, with ", Flag("type"), ".")
        )
    if not sum(map(len, parts)):
        return Weights([], [])

    totals, subject = np.concatenate(parts), max(sorted(subjects), key=subjects.__getitem__)
    totals.sort()
    ranges = []
    for percent in _WEIGHTS:
        picked = heaviest_of(totals, percent / 100)
        least, most, unit = float(picked[0]), float(picked[-1]), subject.partition("/")[2]
        is_enough = min(len(picked), len(totals) - len(picked)) >= FEWEST_PROFILES
        ranges.append(WeightRange(f"{percent}%", len(picked), least, most, unit, is_enough))
    shared = set.intersection(*map(set, layouts)) - {subject}
    return Weights(ranges, [column.partition("/")[0] for column in (subject, *sorted(shared))])


def _catalog(query: Query) -> CatalogRows:
    catalog = query.catalog_rows()
    assert catalog, "only an archive has a catalog"
    return catalog


def _stored(query: Query, columns: Sequence[str]) -> Iterator[Listings]:
    parts = listed(_catalog(query), (*columns, "type", "status"))
    return filter(len, (part.only(part.is_stored) for part in parts))


def _totals(part: Listings, metric: str | None = None) -> tuple[Coded, Array]:
    """Returns each row's column and its total, which is NaN if it has none or passes 64 bits.

    The column is that of `metric`, or else the one that the row's type is about.
    """
    alike, columns, places = part.coded("type", "totals"), [], []
    for kind, layout in alike.distinct:
        usual = WEIGHED_BY.get(kind, "")
        if metric:
            columns.append(next((e for e in layout if metric in (e, e.partition("/")[0])), ""))
        else:
            columns.append(usual if usual in layout else (layout or ("",))[-1])
        places.append(layout.index(columns[-1]) if columns[-1] in layout else -1)
    coded = Coded.of(pa.array(columns))
    totals = abs(part.amounts(np.array(places)[alike.places]))
    return Coded(coded.distinct, coded.places[alike.places]), totals


def _point(key: tuple[Any, ...], profiles: float, total: float, nanos: float) -> Point:
    start, (connection, target, kind, version), column = key
    metric, _, unit = column.partition("/")
    return Point(
        connection=connection,
        target=target,
        type=kind,
        version=version,
        start_time=format_timestamp(start),
        metric=metric,
        unit=unit,
        profiles=int(profiles),
        mean=total / profiles,
        duration_seconds=nanos / SECOND / profiles,
    )
