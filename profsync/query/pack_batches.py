"""Turns some of a pack's profiles into a batch, one by one or added up by period."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import repeat
from operator import add
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa

from profsync.analysis.batch import Batch, Frame, Member, column_of
from profsync.bucket.bucket import Bucket
from profsync.bucket.catalog.columns import NO_START, Coded, durations_of, labels_of, starts_of
from profsync.index.listings import Listing
from profsync.index.packs import Pack
from profsync.index.records import Header
from profsync.index.stack_table import FrameText, KnownFrames
from profsync.profiles.pprof import ValueType
from profsync.profiles.pprof.ragged import Array

ALL_TIME = 2**63 - 1  # as a step

_MOST_BYTES_OF_FRAMES = 6 * 2**20


class Facts(NamedTuple):
    """What the catalog says of some profiles of one target."""

    target: str
    starts: Array
    durations: Array
    labels: Callable[[], Sequence[dict[str, str]]]

    @classmethod
    def of_rows(cls, target: str, rows: pa.Table) -> "Facts":
        return cls(target, starts_of(rows), durations_of(rows), partial(labels_of, rows))

    @classmethod
    def of_listings(cls, target: str, listings: Sequence[Listing]) -> "Facts":
        labels, starts, durations, *_ = zip(*listings, strict=True)
        return cls(target, np.array(starts), np.array(durations), lambda: labels)


def batch_of(
    pack: Pack, places: Array, facts: Facts, metric: tuple[int, ValueType], step: int | None
) -> Batch:
    """With `step`, the profiles between two of its multiples may be one member, without labels."""
    column, kind = metric
    totals = [pack.profiles[place].totals[column] for place in places.tolist()]
    periods = by_period(facts.starts, step) if step else []
    if periods and (part := pack.table.added_up([places[at] for at in periods], column)):
        members = list(_joined_members(facts, totals, periods))
    else:
        members, part = _members(facts, totals), pack.table.take(places, [column])
    if is_a_part := len(places) < len(pack.profiles):
        part = part.trimmed()  # The others may be out of scope, or unredacted.
    entries = members, part.entries, part.values[0]
    is_trimmed = is_a_part or not periods  # A stack whose sum is 0 has lost its entries.
    return Batch(kind, as_frames(part.frames), part.stacks, *entries, is_trimmed=is_trimmed)


def by_period(starts: Array, step: int) -> list[Array]:
    """Returns the rows of each period. Those without a start are one more."""
    periods = np.where(starts == NO_START, -1, starts // step)
    distinct, places = np.unique(periods, return_inverse=True)
    return Coded(distinct.tolist(), places).rows()


def known_frames(bucket: Bucket) -> KnownFrames:
    """Returns the frames of the last reads, unless those have become many."""
    known: KnownFrames | None = bucket.index_cache.parsed("frames")
    if known is None or known.size > _MOST_BYTES_OF_FRAMES:
        known = KnownFrames()
    bucket.index_cache.keep("frames", known, known.size)
    return known


def as_frames(texts: Sequence[FrameText]) -> list[Frame]:
    if texts and isinstance(texts[0], Frame):
        return cast(list[Frame], list(texts))
    if texts and len(texts[0]) < len(Frame._fields):
        texts = list(map(add, texts, repeat((0,))))
    return list(map(tuple.__new__, repeat(Frame), texts))  # `Frame()` runs Python for each


@lru_cache(maxsize=256)
def metric_of(header: Header, asked: str | None) -> tuple[int, ValueType]:
    """Returns the number and the type of the column that was asked for, or of the default one."""
    types = list(map(ValueType._make, header.sample_types))
    column = column_of(types, header.default_column, asked)
    return column, types[column]


def _members(facts: Facts, totals: Sequence[int]) -> list[Member]:
    starts = [None if start == NO_START else start for start in facts.starts.tolist()]
    rest = facts.durations.tolist(), totals, repeat(1), repeat(facts.target)
    fields = zip(facts.labels(), starts, *rest, strict=False)
    return list(map(tuple.__new__, repeat(Member), fields))  # `Member()` runs Python for each


def _joined_members(
    facts: Facts, totals: Sequence[int], periods: Sequence[Array]
) -> Iterator[Member]:
    for rows in periods:
        start, total = int(facts.starts[rows].min()), sum(map(totals.__getitem__, rows.tolist()))
        duration = sum(facts.durations[rows].tolist())
        first = None if start == NO_START else start
        yield Member({}, first, duration, total, len(rows), facts.target)
