"""Opening and closing a run."""

import secrets

import msgspec
import structlog

from profiles.times import now
from storage.connections import Connection
from storage.edits import Install
from storage.problems import Problem
from storage.requests import Request, result_of
from storage.runs import Run, RunState
from sync.budget import Budget
from sync.fleet import Fleet
from sync.schedule import is_scattered

_log = structlog.get_logger()


def open_run(
    fleet: Fleet, connection: Connection, install: Install, last: Run | None, asked: list[Request]
) -> Run:
    """One run serves every request that is waiting, since each needs the same walk."""
    records = fleet.archive.runs(connection.name)
    resync = [request.resync for request in asked if request.resync is not None]
    run = Run(
        connection=connection.name,
        number=records.next_number(),
        id=secrets.token_hex(6),
        project=install.project,
        reader=install.reader,
        trigger="resync" if resync else "sync" if asked else "schedule",
        request_ids=[request.id for request in asked],
        resync=resync,
        may_defer=not asked and is_scattered(last),
        started_at=now(),
        revision=connection.revision,
    )
    if last:
        run.spend = last.spend
    if last and last.project == run.project:
        run.last_success = last.last_success
        run.unsuccessful_runs = last.unsuccessful_runs
        run.unrecorded = last.unrecorded
        run.pages_per_walk = last.pages_per_walk
    records.save(run)
    _log.info("run started", run=run.number, trigger=run.trigger)
    return run


def save_run(fleet: Fleet, run: Run, budget: Budget) -> None:
    run.requests += budget.charged
    budget.charged = 0
    run.spend = budget.spend()
    fleet.archive.runs(run.connection).save(run)


def close_run(
    fleet: Fleet, run: Run, budget: Budget, state: RunState, error: Problem | None
) -> None:
    walk = run.walk
    walk.missing += run.outstanding + len(walk.shifted)
    walk.unrecorded += run.outstanding + len(walk.shifted)
    run.pending, walk.shifted = [], []
    run.state, run.error, run.finished_at, run.resume_at = state, error, now(), None
    # A walk that stopped short knows no better than the one before it.
    run.unrecorded = walk.unrecorded if walk.done else max(walk.unrecorded, run.unrecorded)
    run.pages_per_walk = walk.pages if walk.done else max(walk.pages, run.pages_per_walk)
    if state == "complete":
        run.last_success, run.unsuccessful_runs = run.finished_at, 0
    else:
        run.unsuccessful_runs += 1
    save_run(fleet, run, budget)

    # The record comes first: a request that a crash leaves unanswered is served by the next run.
    for request_id in run.request_ids:
        fleet.archive.requests(run.connection).answer(result_of(run, request_id))
    summary = msgspec.to_builtins(result_of(run, ""))
    del summary["request"], summary["resume_at"]
    (_log.info if state == "complete" else _log.warning)("run finished", **summary)
