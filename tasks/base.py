"""What every task has in common."""

import logging
from typing import Any, Protocol, cast

import structlog
from celery import Task

from profiles.errors import ProfsyncError
from sync.fleet import Fleet

_log = structlog.wrap_logger(logging.getLogger(__name__))


class FleetApp(Protocol):
    def fleet(self) -> Fleet: ...


class FleetTask(Task):  # type: ignore[type-arg]
    throws = (ProfsyncError,)  # logged without a traceback
    default_retry_delay = 1  # only a task whose process died is retried by Celery
    max_retries = 5

    @property
    def fleet(self) -> Fleet:
        return cast(FleetApp, self.app).fleet()

    def on_failure(self, exc: Exception, *_: Any, **__: Any) -> None:
        if isinstance(exc, ProfsyncError):
            _log.warning("task failed", task=self.name, code=exc.code, cause=exc.cause, fix=exc.fix)
