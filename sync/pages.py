"""Pages in flight: how a fetch claims one and reports on it, and how its run keeps track."""

from contextlib import AbstractContextManager
from datetime import timedelta
from typing import Literal

import msgspec
from msgspec import Struct

from profiles.times import now
from storage.problems import Problem
from storage.runs import Page, Run, Wanted
from sync.fleet import Fleet
from sync.lease import lease

# Longer than any message waits, so that a late duplicate finds its page done.
_REPORT_SECONDS = 86_400
_LONGEST_QUEUE_SECONDS = 3_600


class Report(Struct, kw_only=True):
    """How a fetch went."""

    stored: int = 0
    quarantined: int = 0
    empty: int = 0  # came without bytes, and have a row that says so
    requests: int = 0
    bytes_downloaded: int = 0
    unfetched: list[Wanted] = []
    error: Problem | None = None  # with none, the unfetched have shifted off the page
    retry_after: float = 0
    token_refused: Literal["dead", "without_mask"] | None = None


def claim(fleet: Fleet, page: Page) -> AbstractContextManager[bool]:
    return lease(fleet.board, f"page:{page.id}:claim", fleet.lease_seconds)


def count_start(fleet: Fleet, page: Page) -> int:
    """Counted before the work, because a page that kills its worker cannot count afterwards."""
    fleet.board.put(f"page:{page.id}:where", "worker", _REPORT_SECONDS)
    return fleet.board.add(f"page:{page.id}:starts", 1, _REPORT_SECONDS)


def post_report(fleet: Fleet, page: Page, report: Report) -> None:
    fleet.board.put(f"page:{page.id}:report", msgspec.json.encode(report).decode(), _REPORT_SECONDS)


def read_report(fleet: Fleet, page: Page) -> Report | None:
    report = fleet.board.get(f"page:{page.id}:report")
    return msgspec.json.decode(report, type=Report) if report else None


def send_page(fleet: Fleet, run: Run, page: Page, countdown: float = 0) -> None:
    page.sent_at = now() + timedelta(seconds=countdown)
    fleet.board.put(f"page:{page.id}:where", "queue", _REPORT_SECONDS)
    fleet.send.fetch(run.connection, run.id, page, countdown=countdown)


def resend_if_lost(fleet: Fleet, run: Run, page: Page) -> None:
    """A second message is harmless, since a fetch claims its page first."""
    if page.sent_at is None or fleet.board.get(f"page:{page.id}:claim") or read_report(fleet, page):
        return
    if fleet.board.get(f"page:{page.id}:where") == "queue":
        # Probably just a long queue, which more messages would only lengthen.
        patience = min(fleet.lease_seconds * 2 ** min(page.resends, 16), _LONGEST_QUEUE_SECONDS)
        if (now() - page.sent_at).total_seconds() < patience:
            return
    page.resends += 1
    send_page(fleet, run, page)
