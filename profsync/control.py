"""Asks the fleet for work through the admin queue, and follows it in the bucket."""

import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec
from celery import states
from kombu.exceptions import OperationalError
from redis import RedisError

from profiles.errors import NeedsPersonError, ProfsyncError, TransientError, UsageError
from profiles.times import now
from storage.archive import Archive
from storage.connections import Connection
from storage.problems import Problem
from storage.requests import Result, ResultState, result_of
from storage.runs import Run
from sync.board import Board, BrokerUnavailableError
from sync.faults import fault
from sync.installs import Validation, paused, require_syncable
from worker.app import ProfsyncApp
from worker.clients import open_archive, open_board
from worker.embedded import embedded_worker
from worker.settings import Settings

_REMINDER_SECONDS = 5
_VALIDATE_AGAIN_SECONDS = 10
_SLOW_PICKUP_SECONDS = 5
_LONGEST_TASK_SECONDS = 900


@dataclass(frozen=True)
class Ticket:
    """A request for a sync, or with `resync` arguments for a resync."""

    connection: str
    resync: Mapping[str, Any] | None = None
    id: str = field(default_factory=lambda: str(uuid.uuid4()))


@contextmanager
def open_control(settings: Settings, notify: Callable[[str], None]) -> Iterator["Control"]:
    """With no broker set, the tasks run in this process for as long as the block lasts."""
    app = ProfsyncApp(settings)
    if settings.broker_url:
        board, archive = open_board(settings), open_archive(settings)
    else:
        board, archive = app.fleet().board, app.fleet().archive
    with app, nullcontext() if settings.broker_url else embedded_worker(app):
        yield Control(app, archive, board, notify)


class Control:
    def __init__(
        self, app: ProfsyncApp, archive: Archive, board: Board, notify: Callable[[str], None]
    ) -> None:
        self.archive = archive
        self._app = app
        self._board = board
        self._notify = notify

    def validate(self, name: str, wait_seconds: float = 0) -> Validation:
        """Keeps trying for `wait_seconds`, since a new grant takes minutes to apply."""
        name = self.archive.connections.get(name).name
        deadline = time.monotonic() + wait_seconds
        while True:
            task_id = str(uuid.uuid4())
            self._send("admin.validate", task_id, {"connection": name})
            try:
                return msgspec.convert(self._reply(task_id), Validation)
            except (NeedsPersonError, TransientError) as error:
                if (left := deadline - time.monotonic()) <= 0:
                    raise
                self._notify(f"{error.cause} Trying again for another {left:.0f} s.")
                time.sleep(min(left, _VALIDATE_AGAIN_SECONDS))

    def request(self, ticket: Ticket) -> Result:
        require_syncable(self.archive.connections.get(ticket.connection))
        task = "admin.sync" if ticket.resync is None else "admin.resync"
        self._send(task, ticket.id, {"connection": ticket.connection, **(ticket.resync or {})})
        return Result(request=ticket.id, connection=ticket.connection, state="queued")

    def follow(
        self, tickets: Sequence[Ticket], on_progress: Callable[[Run], None]
    ) -> Iterator[Result]:
        """Yields each request's result, or where it stands if its run has to wait."""
        for ticket in tickets:
            self._reply(ticket.id)
        watches = [_Watch(self.archive, self._board, ticket) for ticket in tickets]
        reminded_at = time.monotonic()
        for _ in _polls(longest_pause=1 if self._app.settings.broker_url else 0.1):
            for watch in list(watches):
                if result := watch.look(on_progress, self._patience_with_runs()):
                    watches.remove(watch)
                    yield result
            if not watches:
                return
            # Stands in for the tick, so that a lost message is made up for even without Beat.
            if time.monotonic() - reminded_at > _REMINDER_SECONDS:
                reminded_at = time.monotonic()
                for watch in watches:
                    with suppress(UsageError):
                        self._send("list", None, {"connection": watch.ticket.connection})

    def _patience_with_runs(self) -> float:
        return max(15 * self._app.settings.lease_seconds, 600)

    def _send(self, task: str, task_id: str | None, arguments: dict[str, Any]) -> None:
        with _explaining_broker_errors():
            self._app.send_task(task, kwargs=arguments, task_id=task_id, ignore_result=not task_id)

    def _reply(self, task_id: str) -> Any:
        asked_at, told = time.monotonic(), not self._app.settings.broker_url
        polls = _polls(longest_pause=0.25)
        while True:
            next(polls)
            with _explaining_broker_errors():
                reply = self._app.backend.get_task_meta(task_id)
            if reply["status"] == states.SUCCESS:
                return reply["result"]
            if reply["status"] in states.READY_STATES:
                raise Problem.of(reply["result"]).as_error()

            waited, is_queued = time.monotonic() - asked_at, reply["status"] == states.PENDING
            patience = max(self._app.settings.lease_seconds, 20)
            if waited > (patience if is_queued else _LONGEST_TASK_SECONDS):
                raise ProfsyncError(
                    "no_worker",
                    f"No worker answered on the admin queue within {waited:.0f} s.",
                    "Start one with `celery -A worker worker`, on the same PROFSYNC_BROKER_URL; "
                    "the request stays queued.",
                )
            if is_queued and waited > _SLOW_PICKUP_SECONDS and not told:
                told = True
                self._notify("Waiting for a worker to take the request from the admin queue.")


class _Watch:
    """Follows one request."""

    def __init__(self, archive: Archive, board: Board, ticket: Ticket) -> None:
        self.ticket = ticket
        self._archive = archive
        self._board = board
        self._seen: tuple[str, int] | None = None
        self._changed_at = time.monotonic()

    def look(self, on_progress: Callable[[Run], None], patience: float) -> Result | None:
        name, request_id = self.ticket.connection, self.ticket.id
        if result := self._archive.requests(name).result(request_id):
            return result
        run = self._archive.runs(name).latest()
        connection = self._archive.connections.get(name)
        if run and run.is_open:
            on_progress(run)
            if self._has_to_wait(run, connection):
                return result_of(run, request_id)
        elif connection.paused:
            return self._unfinished("queued", Problem.of(paused(name)))

        with suppress(BrokerUnavailableError):
            if problem := fault(self._board, name):
                return self._unfinished("failed", problem)
        if (seen := (run.id, run.checkpoint) if run else None) != self._seen:
            self._seen, self._changed_at = seen, time.monotonic()
        if time.monotonic() - self._changed_at > patience:
            cause = f"The run has made no progress for {patience / 60:.0f} minutes."
            fix = "Check that workers serve the list and fetch queues; the request stays queued."
            return self._unfinished("queued", Problem("transient", "no_progress", cause, fix))
        return None

    def _has_to_wait(self, run: Run, connection: Connection) -> bool:
        """Whether the run is waiting, and knows all that could make it go on sooner."""
        return (
            run.resume_at is not None
            and run.resume_at > now()
            and run.revision == connection.revision
            and not any(page.sent_at for page in run.pending)
            and (run.was_told_to_wait or self.ticket.id in run.request_ids + run.requests_heard)
        )

    def _unfinished(self, state: ResultState, problem: Problem) -> Result:
        ticket = self.ticket
        return Result(request=ticket.id, connection=ticket.connection, state=state, error=problem)


def _polls(longest_pause: float) -> Iterator[None]:
    pause = 0.02
    while True:
        yield
        time.sleep(pause)
        pause = min(pause * 1.3, longest_pause)


@contextmanager
def _explaining_broker_errors() -> Iterator[None]:
    try:
        yield
    except (OperationalError, RedisError):
        cause = "Redis stopped answering."
        raise UsageError("broker_unavailable", cause, "Check PROFSYNC_BROKER_URL.") from None
