"""Reads days whose profiles are all selected, with no catalog file.

A pack's name has the fingerprint of its rows, so the names alone show that some packs hold a day.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from profsync.analysis.batch import Batch, SummedBatch
from profsync.analysis.view import View
from profsync.bucket.bucket import Bucket
from profsync.index.files import Index, IndexFile, decoded
from profsync.index.inputs import sums_fingerprint
from profsync.index.packs import Pack, as_one_member, listings_in
from profsync.index.stack_table import KnownFrames
from profsync.query.catalog_rows import CatalogRows
from profsync.query.from_packs import PACKS_AHEAD
from profsync.query.from_sums import SelectedGroup, as_member, read_sums_by_day
from profsync.query.pack_batches import Facts, as_frames, batch_of, known_frames
from storage.base import in_parallel

_MOST_PACKS = 4  # of a day, which are all in memory at once
_DAYS_WORTH_THEIR_SUMS = 4


class WholeDay(NamedTuple):
    """One stream's selected groups of one day, and the packs that the manifest names for it."""

    groups: Sequence[SelectedGroup]
    packs: Sequence[IndexFile]
    is_one_member: bool  # which needs no value of any single profile

    @property
    def is_readable(self) -> bool:
        """Whether the packs hold just the profiles of these groups, all with the same columns."""
        groups = [each.group for each in self.groups]
        packed = np.array([int(file.fingerprint, 16) for file in self.packs], np.uint64)
        return (
            len(self.packs) <= _MOST_PACKS
            and sums_fingerprint(packed) == groups[0].inputs
            and sum(file.profiles for file in self.packs) == sum(each.profiles for each in groups)
            and len({each.header for each in groups}) == 1
        )


def read_whole_days(
    bucket: Bucket, days: Iterable[WholeDay], view: View, step: int | None
) -> Iterator[tuple[WholeDay, list[Batch]]]:
    """Skips the days of which a pack is gone, damaged or without the listings that it needs."""
    known = known_frames(bucket)

    def get(day: WholeDay) -> tuple[WholeDay, list[bytes | None]]:
        index = Index(bucket, day.groups[0].connection, cached=True)
        return day, [index.get(file.key) for file in day.packs]

    def parse(fetched: tuple[WholeDay, list[bytes | None]]) -> tuple[WholeDay, list[Batch]]:
        day, files = fetched
        if day.is_one_member:
            return day, _as_one_member(day, files, view, known)
        batches = [decoded(data, partial(_by_profile, day, view, step, known)) for data in files]
        return day, list(filter(None, batches)) if all(batches) else []

    # Parquet is parsed on one thread while the caller works on the last day.
    return (each for each in in_parallel(parse, in_parallel(get, days, PACKS_AHEAD), 1) if each[1])


def with_their_sums(
    rows: CatalogRows,
    days: Sequence[WholeDay],
    read: Iterable[tuple[WholeDay, list[Batch]]],
    view: View,
    step: int | None,
) -> Iterator[tuple[WholeDay, Sequence[Batch | SummedBatch]]]:
    """Gives each day's tree the day's sums, which spare a graph the sorting of its stacks."""
    days = [day for day in days if day.is_one_member and len(day.packs) == 1]
    is_worth_it = view == View(metric=view.metric) and len(days) >= _DAYS_WORTH_THEIR_SUMS
    groups = [each for day in days for each in day.groups] if is_worth_it else []
    sums = read_sums_by_day(rows, groups, view, step)
    for day, batches in read:
        its = sums.pop(day.groups[0].stream_day, None)
        yield day, [its._replace(tree=batches[0])] if its else batches


def _by_profile(
    day: WholeDay, view: View, step: int | None, known: KnownFrames, data: bytes
) -> Batch | None:
    if not (listings := listings_in(data)):
        return None
    first = day.groups[0]
    facts, metric = Facts.of_listings(first.stream.target, listings), first.metric(view)
    return batch_of(Pack.decode(data, known), np.arange(len(listings)), facts, metric, step)


def _as_one_member(
    day: WholeDay, files: Sequence[bytes | None], view: View, known: KnownFrames
) -> list[Batch]:
    column, metric = day.groups[0].metric(view)
    member = as_member(day.groups, column)._replace(labels={})
    batches = []
    for data in files:
        if (table := decoded(data, partial(as_one_member, column=column, known=known))) is None:
            return []
        parts = as_frames(table.frames), table.stacks, [member], table.entries, table.values[0]
        batches.append(Batch(metric, *parts, is_trimmed=True))
        member = member._replace(duration_nanos=0, total=0, profiles=0)  # The day counts once.
    return batches
