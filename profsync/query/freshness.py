"""How current a connection's profiles are, as far as the bucket tells."""

from collections.abc import Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Literal

from profsync.errors import ProfsyncError
from profsync.profiles.times import now

if TYPE_CHECKING:  # it brings pyarrow, which local files can do without
    from profsync.bucket.bucket import Bucket
    from profsync.bucket.connections import Connection
    from profsync.bucket.runs import Run

Staleness = Literal["paused", "removed", "failing", "overdue"]

_INTERVALS_UNTIL_OVERDUE = 2
_SOONEST_OVERDUE = timedelta(minutes=15)  # a run takes time too, however short the interval


@dataclass(frozen=True)
class Freshness:
    """When a connection last synced. It holds no error or setting, so any reader may see it."""

    connection: str
    synced_at: datetime | None  # its last complete sync
    stale: Staleness | None

    @property
    def note(self) -> str | None:
        if self.stale is None:
            return None
        last = f"was at {self.synced_at:%Y-%m-%d %H:%M}Z" if self.synced_at else None
        since = f"Its last complete sync {last}." if last else "It has had no complete sync."
        return f"The data is stale: connection {self.connection} is {self.stale}. {since}"


def freshness_of(
    bucket: "Bucket", connection: "Connection", latest: "Future[Run | None] | None" = None
) -> Freshness:
    """`latest` is the connection's last run, if that has already been asked for."""
    try:
        run = latest.result() if latest else bucket.runs(connection.name).latest()
    except ProfsyncError:
        # Whoever may read the profiles but not the run records still gets an answer.
        return Freshness(connection.name, None, _stopped(connection))
    stale = _stopped(connection) or _behind(connection, run)
    return Freshness(connection.name, run.last_success if run else None, stale)


def synced_at(connections: Iterable[Freshness]) -> datetime | None:
    """Returns the time up to which all these connections are complete."""
    times = [each.synced_at for each in connections]
    return min(filter(None, times)) if times and all(times) else None


def _stopped(connection: "Connection") -> Staleness | None:
    return "removed" if connection.removed else "paused" if connection.paused else None


def _behind(connection: "Connection", run: "Run | None") -> Staleness | None:
    from profsync.bucket.runs import interval_seconds  # Local files do without the bucket.

    if (
        run
        and run.error
        and run.error.kind != "quota"
        and run.state not in ("complete", "cancelled")
    ):
        return "failing"
    allowed = timedelta(seconds=_INTERVALS_UNTIL_OVERDUE * interval_seconds(connection, run))
    since = (run and run.last_success) or connection.shown_install.at
    return "overdue" if now() - since > max(allowed, _SOONEST_OVERDUE) else None
