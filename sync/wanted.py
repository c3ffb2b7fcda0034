"""Which profiles a run has to fetch, and which of those may wait."""

from collections.abc import Iterable

from profiles.metadata import Metadata
from profiles.times import DAY, now, to_nanos
from storage.known import KnownRow
from storage.runs import Run, Wanted
from storage.writer import RELEASE

_DEFERRABLE_AGE = 3 * DAY


def is_settled(row: KnownRow, run: Run, *, replace: bool) -> bool:
    """Whether the run has nothing more to do about this row."""
    if row.run == run.id:
        return True
    if replace or row.status == "missing":
        return False
    return row.status == "stored" or row.release == RELEASE  # an upgrade may read what we could not


def settled_copies(rows: Iterable[KnownRow], run: Run, *, replace: bool) -> int:
    return sum(row.copies for row in rows if is_settled(row, run, replace=replace))


def is_resynced(metadata: Metadata, run: Run) -> bool:
    return any(selector.matches(metadata) for selector in run.resync)


def may_wait(profile: Wanted) -> bool:
    """Young enough that many more runs will come before Google forgets it."""
    start = profile.start_nanos
    return start is not None and to_nanos(now()) - start < _DEFERRABLE_AGE
