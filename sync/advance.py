"""The list step: carries a connection's run one slice further, or starts one.

All that it knows comes from the run record, so any worker can take over from any other.
"""

import secrets
import time
from datetime import timedelta

import msgspec
import structlog

from profiles.errors import NeedsPersonError, ProfsyncError, QuotaError, TransientError
from profiles.times import now
from storage.connections import Connection
from storage.problems import Problem
from storage.runs import Page, Run
from sync import retry
from sync.budget import Budget, quota_returns_at
from sync.fleet import Fleet
from sync.installs import paused
from sync.lifecycle import close_run, open_run, save_run
from sync.pages import Report, read_report, resend_if_lost, send_page
from sync.schedule import next_run_at
from sync.turn import Next, take_turn
from sync.walk import Walker, restart_walk

PAGES_IN_FLIGHT = 8  # keeps tokens fresh, and gives other connections their turn

_SLICE_SECONDS = 20
_SLICE_PAGES = 250
_MAX_SURPLUS_CATALOG_FILES = 200
_MAX_SHIFTED = 5_000

_log = structlog.get_logger()


def advance(fleet: Fleet, name: str, *, scheduled: bool) -> None:
    """Only a `scheduled` call may start a run that nobody asked for."""
    take_turn(fleet, name, lambda connection: _advance(fleet, connection, scheduled))


def _advance(fleet: Fleet, connection: Connection, scheduled: bool) -> Next:
    run = fleet.archive.runs(connection.name).latest()
    if run is None or not run.is_open:
        due = next_run_at(connection, run, fleet.lease_seconds)
        if due is None or connection.install is None:
            return Next("rest", float("inf"))
        asked = fleet.archive.requests(connection.name).unanswered()
        if not asked and not (scheduled and due <= now()):
            return Next("rest", (due - now()).total_seconds())
        run = open_run(fleet, connection, connection.install, run, asked)
    with structlog.contextvars.bound_contextvars(run=run.number):
        return _Slice(fleet, connection, run).work()


def interruption(connection: Connection, run: Run) -> Problem | None:
    """Why the run must not go on, if it must not."""
    if connection.paused:
        return Problem.of(paused(connection.name))
    if connection.install is None or connection.install.reader != run.reader:
        cause = "The connection got a new reader during the run."
        return Problem("transient", "connection_replaced", cause, "Sync again.")
    return None


class _Slice:
    def __init__(self, fleet: Fleet, connection: Connection, run: Run) -> None:
        self._fleet = fleet
        self._connection = connection
        self._run = run
        self._budget = Budget(fleet.board, connection, run)

    def work(self) -> Next:
        fleet, run = self._fleet, self._run
        if problem := interruption(self._connection, run):
            close_run(fleet, run, self._budget, "cancelled", problem)
            return Next("list")

        as_found = msgspec.json.encode(run)
        try:
            self._resume_if_due()
            following = self._carry_on()
        except QuotaError as error:
            self._budget.share_refusal(error)
            following = self._park(Problem.of(error))
        except TransientError as error:
            run.failures_in_a_row += 1
            if run.failures_in_a_row >= retry.ROUNDS:
                close_run(fleet, run, self._budget, "incomplete", Problem.of(error))
                return Next("list")
            following = self._back_off(error)
        except ProfsyncError as error:
            close_run(fleet, run, self._budget, "failed", Problem.of(error))
            return Next("list")
        if self._budget.charged or msgspec.json.encode(run) != as_found:
            save_run(fleet, run, self._budget)
        return following

    def _carry_on(self) -> Next:
        run = self._run
        self._collect_reports()
        for page in run.pending:
            if page.sent_at:
                resend_if_lost(self._fleet, run, page)
            elif run.state == "running":
                send_page(self._fleet, run, page)

        if self._may_list():
            catalog = self._fleet.archive.catalog(run.connection)
            if run.stored and catalog.surplus_files() > _MAX_SURPLUS_CATALOG_FILES:
                catalog.compact()  # or each page of a backfill would be slower than the last
            self._walk()
        if self._may_list():
            return Next("list")
        if run.walk.is_over and not run.pending and run.state == "running":
            return Next("finish")
        return self._rest()

    def _walk(self) -> None:
        run = self._run
        walker = Walker(self._fleet, run, self._budget)
        deadline = time.monotonic() + _SLICE_SECONDS
        for _ in range(_SLICE_PAGES):
            if page := walker.step():
                run.pending.append(page)
                send_page(self._fleet, run, page)
            run.failures_in_a_row = 0
            self._collect_reports()
            if not self._may_list() or time.monotonic() > deadline:
                return

    def _may_list(self) -> bool:
        run = self._run
        return (
            run.state == "running"
            and not run.walk.is_over
            and len(run.pending) < PAGES_IN_FLIGHT
            # After a restart, let the old fetches land first, or their pages come twice.
            and all(page.walk == run.walk.number for page in run.pending)
        )

    def _collect_reports(self) -> None:
        for page in list(self._run.pending):
            if page.sent_at and (report := read_report(self._fleet, page)):
                self._run.pending.remove(page)
                self._absorb(page, report)

    def _absorb(self, page: Page, report: Report) -> None:
        run, walk, error = self._run, self._run.walk, report.error
        run.stored += report.stored
        run.quarantined += report.quarantined
        run.requests += report.requests
        run.bytes_downloaded += report.bytes_downloaded
        if page.walk != walk.number:
            return  # the new walk will come to whatever this page left
        walk.missing += report.empty

        rest = Page(
            id=secrets.token_hex(8),
            number=page.number,
            token=page.token,
            wanted=report.unfetched,
            walk=page.walk,
            failures=page.failures,
        )
        if report.token_refused:
            restart_walk(run, masked=walk.masked and report.token_refused == "dead")
        elif error is None:
            room = _MAX_SHIFTED - len(walk.shifted)
            walk.shifted += report.unfetched[:room]
            self._count_missing(len(report.unfetched[room:]))
        elif error.kind == "quota":
            run.pending.append(rest)
            self._park(error)
        elif error.kind == "transient" and page.failures + 1 < retry.ROUNDS:
            rest.failures += 1
            run.pending.append(rest)
            seconds = retry.countdown(rest.failures, self._fleet.lease_seconds, report.retry_after)
            send_page(self._fleet, run, rest, seconds)
        else:
            self._count_missing(sum(wanted.copies for wanted in report.unfetched))
            self._give_up(page, error)

    def _give_up(self, page: Page, error: Problem) -> None:
        """One bad page spoils no other. A cause that all pages share ends the run."""
        if error.kind in ("needs_person", "settings"):
            raise error.as_error()
        _log.warning("page given up", page=page.number, code=error.code, cause=error.cause)
        walk = self._run.walk
        walk.page_error = error
        walk.pages_given_up += 1
        if walk.pages_given_up >= PAGES_IN_FLIGHT and not self._run.stored:
            raise NeedsPersonError(error.code, error.cause, error.fix)

    def _count_missing(self, profiles: int) -> None:
        self._run.walk.missing += profiles
        self._run.walk.unrecorded += profiles

    def _park(self, error: Problem) -> Next:
        run = self._run
        if run.error != error:
            _log.warning("run parked", code=error.code, cause=error.cause, fix=error.fix)
        run.state, run.error, run.resume_at = "waiting", error, quota_returns_at()
        return self._rest()

    def _back_off(self, error: TransientError) -> Next:
        run = self._run
        seconds = retry.countdown(
            run.failures_in_a_row, self._fleet.lease_seconds, error.retry_after
        )
        run.state, run.error = "waiting", Problem.of(error)
        run.resume_at = now() + timedelta(seconds=seconds)
        _log.warning("run waiting", code=error.code, cause=error.cause, seconds=seconds)
        return Next("list", seconds)

    def _resume_if_due(self) -> None:
        run = self._run
        edited, run.revision = run.revision != self._connection.revision, self._connection.revision
        if run.resume_at is None:
            return
        if edited:
            self._budget.forget_refusal()
        if edited or now() >= run.resume_at or self._is_asked_to_try_again():
            run.state, run.error, run.resume_at = "running", None, None

    def _is_asked_to_try_again(self) -> bool:
        """Somebody who asks during an outage may know that it is over."""
        run = self._run
        if run.was_told_to_wait:
            return False
        waiting = self._fleet.archive.requests(run.connection).unanswered()
        newcomers = [
            each.id for each in waiting if each.id not in run.requests_heard + run.request_ids
        ]
        if newcomers:
            run.requests_heard += newcomers
            run.failures_in_a_row = 0
        return bool(newcomers)

    def _rest(self) -> Next:
        run = self._run
        if run.resume_at and not any(page.sent_at for page in run.pending):
            return Next("rest", (run.resume_at - now()).total_seconds())
        return Next("rest", self._fleet.lease_seconds / 4)  # then look for lost fetches
