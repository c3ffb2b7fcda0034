"""A connection's list requests for the day, counted across the fleet."""

from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from profiles.errors import QuotaError
from profiles.times import now
from storage.connections import Connection
from storage.runs import Run, Spend
from sync.board import Board

_PACIFIC = ZoneInfo("America/Los_Angeles")
_KEEP_SECONDS = 2 * 86_400


def quota_day() -> date:
    return now().astimezone(_PACIFIC).date()


def quota_returns_at() -> datetime:
    return datetime.combine(quota_day() + timedelta(days=1), time(), _PACIFIC).astimezone(UTC)


def spent_today(run: Run | None) -> int:
    """As of the record's last checkpoint."""
    return run.spend.requests if run and run.spend and run.spend.day == quota_day() else 0


class Budget:
    def __init__(self, board: Board, connection: Connection, latest: Run | None) -> None:
        self.charged = 0  # through this object
        self._board = board
        self._connection = connection
        self._latest = latest

    def charge(self) -> None:
        """Comes before each request, and raises if none may be made."""
        if refusal := self._board.get(self._refusal_key()):
            raise QuotaError(*refusal.split("\n"))
        if self.count(1) > self._connection.daily_requests:
            self.count(-1)
            name, limit = self._connection.name, self._connection.daily_requests
            raise QuotaError(
                "budget_spent",
                f"The connection's budget of {limit} list requests a day is spent.",
                "It returns at midnight Pacific; or raise it with "
                f"`profsync connection set {name} --daily-requests N`.",
            )
        self.charged += 1

    def count(self, requests: int) -> int:
        key = f"spend:{self._connection.name}:{quota_day()}"
        # After a flush, go on from what the bucket remembers.
        self._board.put_if_absent(key, str(spent_today(self._latest)), _KEEP_SECONDS)
        return self._board.add(key, requests, _KEEP_SECONDS)

    def spend(self) -> Spend:
        return Spend(quota_day(), self.count(0))

    def share_refusal(self, error: QuotaError) -> None:
        """Google's quota is the project's, so every connection to it has to stop."""
        if error.code == "daily_quota_spent":
            refusal = "\n".join((error.code, error.cause, error.fix))
            self._board.put(self._refusal_key(), refusal, _KEEP_SECONDS)

    def forget_refusal(self) -> None:
        self._board.remove(self._refusal_key())

    def _refusal_key(self) -> str:
        return f"quota:{self._connection.shown_install.project}:{quota_day()}"
