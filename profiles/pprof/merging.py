"""Adds profiles together, exactly, in memory that grows with the result and not with their number.

Profiles are laid end to end and then compacted, which is all that a merge is.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from profiles.errors import UsageError
from profiles.pprof.arithmetic import require_int64
from profiles.pprof.compaction import compact
from profiles.pprof.model import NO_MAPPING, REFERENCES, Profile
from profiles.pprof.normalization import COMMENT_PREFIX
from profiles.pprof.ragged import Array, Ragged

_SMALLEST_BATCH = 1 << 20  # in the units of `_bulk`


def merge(profiles: Iterable[Profile]) -> Profile | None:
    """The sum of the profiles, or None if there are none. They are left as they are."""
    batch: list[Profile] = []
    room = _SMALLEST_BATCH
    for profile in profiles:
        if batch:
            _require_same_columns(batch[0], profile)
        batch.append(profile)
        room -= _bulk(profile)
        if room <= 0:
            batch = [_sum_of(batch)]
            # Batches grow with the result, or going over it again would take most of the time.
            room = max(_SMALLEST_BATCH, _bulk(batch[0]))
    return _sum_of(batch) if batch else None


def _bulk(profile: Profile) -> int:
    """Roughly its memory, in stack frames."""
    rows = len(profile.strings) + len(profile.locations.address) + len(profile.samples.values)
    return len(profile.samples.stack.items) + 8 * rows + 2_000


def _require_same_columns(first: Profile, other: Profile) -> None:
    if first.sample_types != other.sample_types:
        these, those = (", ".join(map("/".join, each.sample_types)) for each in (first, other))
        raise UsageError(
            "mixed_sample_types",
            f"Some of the profiles measure {these}, and others {those}.",
            "Narrow the selection to one kind with --type, --target or --label.",
        )


def _sum_of(batch: list[Profile]) -> Profile:
    """Empties the batch, so that its memory is free before compacting begins."""
    comments = dict.fromkeys(chain.from_iterable(each.comments for each in batch))
    duration = sum(each.duration_nanos for each in batch)
    joined = replace(
        batch[0],
        **_joined_tables(batch),
        period=max(each.period for each in batch),
        time_nanos=min((each.time_nanos for each in batch if each.time_nanos), default=0),
        duration_nanos=require_int64(duration, "The sum of the durations"),
        # Ours describes one profile, and would be untrue of the sum.
        comments=[text for text in comments if not text.startswith(COMMENT_PREFIX)],
    )
    batch.clear()
    compact(joined)
    return joined


def _joined_tables(batch: Sequence[Profile]) -> dict[str, Any]:
    targets = {
        (referrer, name): table
        for table, referrers in REFERENCES.items()
        for referrer, names in referrers.items()
        for name in names
    }
    tables: dict[str, Any] = {"strings": list(chain.from_iterable(p.strings for p in batch))}
    for name in ("samples", "labels", "mappings", "locations", "lines", "functions"):
        parts = [getattr(profile, name) for profile in batch]
        columns = []
        for field, pieces in zip(parts[0]._fields, zip(*parts, strict=True), strict=True):
            target = targets.get((name, field))
            shifts = _first_rows(batch, target) if target else None
            columns.append(_joined_column(pieces, shifts))
        tables[name] = parts[0]._make(columns)
    return tables


def _first_rows(batch: Sequence[Profile], table: str) -> Array:
    """Where each profile's rows begin in the joined table."""
    parts = [getattr(profile, table) for profile in batch]
    counts = [len(part if table == "strings" else part[0]) for part in parts]
    return np.cumsum([0, *counts[:-1]], dtype=np.int32)


def _joined_column(pieces: Sequence[Any], shifts: Array | None) -> Array | Ragged:
    if isinstance(pieces[0], Ragged):
        items = _joined_array([piece.items for piece in pieces], shifts)
        return Ragged.from_lengths(items, np.concatenate([piece.lengths for piece in pieces]))
    return _joined_array(pieces, shifts)


def _joined_array(pieces: Sequence[Array], shifts: Array | None) -> Array:
    if shifts is None:
        return np.concatenate(pieces)
    rows: Array = np.concatenate(pieces, dtype=np.int32)
    offsets = shifts.repeat([len(piece) for piece in pieces])
    np.add(rows, offsets, out=rows, where=rows != NO_MAPPING)
    return rows
