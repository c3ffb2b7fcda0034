"""Answers for whole days from the index's sums, without opening their catalog files."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec import structs

from profsync.analysis.batch import Batch, Member, SummedBatch
from profsync.analysis.lists import only
from profsync.analysis.view import View
from profsync.bucket.catalog.columns import Traits, timeless
from profsync.index.files import Index, decoded
from profsync.index.parquet import ColumnFile
from profsync.index.records import Group, LazyManifest, Stream, SumsFile
from profsync.index.stack_table import KnownFrames, StackTable
from profsync.index.sums import FUNCTIONS, OWN, TREE, function_columns, own_columns
from profsync.profiles.pprof import ValueType
from profsync.profiles.selector import Selector, any_glob
from profsync.profiles.times import day_of
from profsync.query.catalog_rows import CatalogRows, GrantedDay
from profsync.query.manifests import Manifests, month_key
from profsync.query.pack_batches import as_frames, known_frames, metric_of
from profsync.query.plan import Cohort
from storage.base import in_parallel

StreamDayKey = tuple[str, date, Stream]  # with the connection

_FILES_AHEAD = 13  # a year of one service


class SelectedGroup(NamedTuple):
    connection: str
    stream: Stream
    file: SumsFile
    place: int  # among that file's groups
    group: Group

    @property
    def stream_day(self) -> StreamDayKey:
        return self.connection, self.group.day, self.stream

    def metric(self, view: View) -> tuple[int, ValueType]:
        assert self.group.header
        return metric_of(self.group.header, view.metric)

    @property
    def cohort(self) -> Cohort:
        group = self.group
        assert group.header
        facts = group.header.column_names, group.profiles, group.first_nanos, group.last_nanos
        project, target, kind = self.stream
        return Cohort(self.connection, project, target, kind, *facts)


class _Members(NamedTuple):
    """What to take of one column of a file. Each member stands under its place in its table."""

    column: int
    metric: ValueType
    of_functions: dict[int, Member]
    of_tree: dict[int, Member]


_Choice = list[_Members]
_Summed = tuple[list[SelectedGroup], list[SummedBatch]]


def summed_days(rows: CatalogRows, manifests: Manifests) -> dict[date, list[SelectedGroup]]:
    """The days whose sums are fresh and that the selection cuts no group of, with its groups."""
    months = {key: _Month(manifest) for key, manifest in manifests.by_month.items()}
    days = {}
    for day, parts in rows.days.items():
        found = [
            month.selected(part, rows.selectors) if (month := months.get(month_key(part))) else None
            for part in parts
        ]
        if None not in found:
            days[day] = [group for groups in found for group in groups or ()]
    return days


def read_sums(
    rows: CatalogRows,
    groups: Iterable[SelectedGroup],
    view: View,
    with_tree: bool,
    step: int | None,
) -> Iterator[_Summed]:
    """Yields each file's groups with their sums, and skips files that are gone or damaged.

    With `step`, a day between two of its multiples may be one member, without labels.
    """
    known = known_frames(rows.gate.bucket)
    by_file: dict[str, list[SelectedGroup]] = defaultdict(list)
    for each in groups:
        by_file[each.file.key].append(each)

    def get(selected: list[SelectedGroup]) -> tuple[list[SelectedGroup], _Choice, bytes | None]:
        # In the file's order, so that its columns need no copy if all its groups are selected.
        selected.sort(key=lambda each: each.place)
        index, file = Index(rows.gate.bucket, selected[0].connection, cached=True), selected[0].file
        choice = _in_the_overview(selected, view, with_tree, step)
        if choice and file.overview and (data := index.get(file.overview)):
            return selected, choice, data
        return selected, _in_the_sums(selected, view), index.get(file.key)

    def parse(fetched: tuple[list[SelectedGroup], _Choice, bytes | None]) -> _Summed:
        selected, choice, data = fetched
        return selected, decoded(data, partial(_batches, choice, view, with_tree, known)) or []

    # Parquet is parsed on two threads while the caller works on the last file.
    files = in_parallel(get, by_file.values(), _FILES_AHEAD)
    return (each for each in in_parallel(parse, files, 2) if each[1])


def read_sums_by_day(
    rows: CatalogRows, groups: Iterable[SelectedGroup], view: View, step: int | None
) -> dict[StreamDayKey, SummedBatch]:
    """Returns each day's sums apart. It leaves out the files whose groups differ in columns."""
    found = {}
    for (first, *_), (batch, *others) in read_sums(rows, groups, view, False, step):
        if others:
            continue
        members: dict[StreamDayKey, list[int]] = defaultdict(list)
        for number, each in enumerate(batch.members):
            members[first.connection, day_of(each.start_nanos), first.stream].append(number)
        cells = batch.entries.with_items(np.arange(len(batch.flat)))
        for key, numbers in members.items():
            its = cells[np.array(numbers)]
            found[key] = batch._replace(
                members=[batch.members[number] for number in numbers],
                entries=its.with_items(batch.entries.items[its.items]),
                flat=batch.flat[its.items],
                cum=batch.cum[its.items],
            )
    return found


def are_of_one_period(groups: Sequence[SelectedGroup], step: int | None) -> bool:
    ends = (end for each in groups for end in (each.group.first_nanos, each.group.last_nanos))
    return not step or len({end // step for end in ends}) == 1


def as_member(groups: Sequence[SelectedGroup], column: int) -> Member:
    """Adds up groups of one stream. Several have no labels."""
    alike = [each.group for each in groups]
    return Member(
        alike[0].labels if len(alike) == 1 else {},
        min(each.first_nanos for each in alike),
        sum(each.duration_nanos for each in alike),
        sum(each.totals[column] for each in alike),
        sum(each.profiles for each in alike),
        groups[0].stream.target,
    )


def _in_the_sums(groups: Sequence[SelectedGroup], view: View) -> _Choice:
    by_column: dict[tuple[int, ValueType], dict[int, Member]] = defaultdict(dict)
    for each in groups:
        column, metric = each.metric(view)
        by_column[column, metric][each.place] = as_member([each], column)
    return [_Members(*key, members, members) for key, members in by_column.items()]


def _in_the_overview(
    groups: Sequence[SelectedGroup], view: View, with_tree: bool, step: int | None
) -> _Choice:
    """Returns nothing unless whole days are selected, or for a tree all of the file's days."""
    if not (step and groups[0].file.overview and view.by == "function"):
        return []
    sizes = Counter(each.day for each in groups[0].file.groups if each.state == "summed")
    days: dict[date, list[SelectedGroup]] = defaultdict(list)
    for each in groups:
        days[each.group.day].append(each)
    are_whole = all(
        len(its) == sizes[day] and are_of_one_period(its, step) for day, its in days.items()
    )
    if not are_whole or (with_tree and len(days) < len(sizes)):
        return []
    column, metric = groups[0].metric(view)
    places = {day: place for place, day in enumerate(sorted(sizes))}
    members = {places[day]: as_member(days[day], column) for day in sorted(days)}
    return [_Members(column, metric, members, {0: as_member(groups, column)})]


def _batches(
    choice: _Choice, view: View, with_tree: bool, known: KnownFrames, data: bytes
) -> list[SummedBatch]:
    file = ColumnFile(data)
    is_by_own = view.by == "own"
    functions = StackTable.read(file, OWN if is_by_own else FUNCTIONS, known)
    trees = StackTable.read(file, TREE, known) if with_tree else None
    batches = []
    for column, metric, of_functions, of_tree in choice:
        tree = None
        if trees:
            part, members = trees.take(np.array(list(of_tree)), [column]), list(of_tree.values())
            frames = as_frames(part.frames)
            tree = Batch(metric, frames, part.stacks, members, part.entries, part.values[0])
            tree = tree._replace(is_trimmed=len(members) == len(trees.entries))
        places, members = np.array(list(of_functions)), list(of_functions.values())
        part = functions.take(places, (own_columns if is_by_own else function_columns)(column))
        flat, cum, is_seen = part.values[0], part.values[1], part.values[2] > 0
        library = part.values[3][is_seen] if is_by_own else None
        entries = part.entries.with_items(part.stacks.items[part.entries.items])
        if not is_seen.all():
            entries, flat, cum = only(entries, is_seen), flat[is_seen], cum[is_seen]
        frames = as_frames(part.frames)
        batches.append(SummedBatch(metric, frames, members, entries, flat, cum, tree, library))
    return batches


class _Month:
    def __init__(self, manifest: LazyManifest) -> None:
        self._manifest = manifest
        self._groups: dict[str, dict[date, list[tuple[int, Group]]]] = {}
        self._files: dict[str, SumsFile] = {}
        self._wanted: set[str] | None = None

    def selected(
        self, part: GrantedDay, selectors: Sequence[Selector]
    ) -> list[SelectedGroup] | None:
        if (indexed := self._manifest.fresh_day(part.day, part.grant.connection.rules)) is None:
            return None
        selected, connection = [], part.grant.connection.name
        if self._wanted is None:
            self._wanted = wanted_streams(self._manifest, part, selectors)
        for name in filter(self._wanted.__contains__, indexed.inputs):
            stream, inputs = self._manifest.streams[name], indexed.inputs[name]
            if not (groups := self._groups_of(name).get(part.day.day)):
                return None
            for place, group in groups:
                is_admitted = _admits(part, selectors, stream, group)
                if group.inputs != inputs or is_admitted is None:
                    return None
                if is_admitted and group.state == "unpacked":
                    return None
                if is_admitted:
                    file = self._files[name]
                    selected.append(SelectedGroup(connection, stream, file, place, group))
        return selected

    def _groups_of(self, stream: str) -> dict[date, list[tuple[int, Group]]]:
        if stream not in self._groups:
            by_day = self._groups[stream] = {}
            if sums := self._manifest.sums_of(stream):
                self._files[stream] = sums
                for place, group in enumerate(sums.groups):
                    by_day.setdefault(group.day, []).append((place, group))
        return self._groups[stream]


def wanted_streams(
    manifest: LazyManifest, part: GrantedDay, selectors: Sequence[Selector]
) -> set[str]:
    """Returns the names of the streams that may have selected profiles, on any day."""
    streams = list(manifest.streams.items())
    for targets in (each.targets for each in selectors if each.targets):  # which rule out most
        streams = [(name, each) for name, each in streams if any_glob(each.target, targets)]
    return {name for name, each in streams if _admits(part, selectors, each, None) is not False}


def _admits(
    part: GrantedDay, selectors: Sequence[Selector], stream: Stream, group: Group | None
) -> bool | None:
    """Whether all of the group's profiles are selected, or none; None if it cannot be told.

    With no group, it judges the stream.
    """
    grant, unexpired = part.grant, Selector(since_nanos=part.cutoff_nanos)
    verdicts = [_covers(each, stream, group) for each in (*selectors, unexpired)]
    verdicts.append(grant.admits_project(stream.project))
    if grant.scopes is not None:
        scopes = [_covers(scope, stream, group) for scope in grant.scopes]
        verdicts.append(True if True in scopes else None if None in scopes else False)
    return False if False in verdicts else None if None in verdicts else True


def _covers(selector: Selector, stream: Stream, group: Group | None) -> bool | None:
    sure = {
        key: globs for key, globs in selector.labels.items() if group and key not in group.varying
    }
    traits = Traits(*stream, group.labels if group else {})
    if not structs.replace(timeless(selector), labels=sure).matches(traits):
        return False
    if group is None:
        return None
    since = group.first_nanos if selector.since_nanos is None else selector.since_nanos
    until = group.last_nanos + 1 if selector.until_nanos is None else selector.until_nanos
    if group.last_nanos < since or until <= group.first_nanos:
        return False
    is_within = since <= group.first_nanos and group.last_nanos < until
    return (is_within and len(sure) == len(selector.labels)) or None
