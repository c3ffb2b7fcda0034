"""Where `celery -A worker worker` and `celery -A worker beat` find the app."""

import gc
import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from typing import Any

from celery import signals

from profsync.clients import open_bucket, open_coordination
from profsync.errors import ProfsyncError, UsageError
from profsync.google.identity import fleet_credentials
from profsync.logs import get_logger, set_up_logs
from profsync.memory import keep_arrow_on_the_heap, reuse_blocks
from profsync.settings import Settings
from profsync.startup import reset_health, wait_for
from worker.app import ProfsyncApp
from worker.celery_patches.countdown import count_down_from_now
from worker.celery_patches.output import drop_banners, log_stray_output
from worker.heartbeats import WorkerHeartbeat

_log = get_logger(__name__)

keep_arrow_on_the_heap()


@contextmanager
def _exiting_in_one_line() -> Iterator[None]:
    try:
        yield
    except ProfsyncError as error:
        print(f"error [{error.code}]: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)


def _fleet_settings() -> Settings:
    settings = Settings.load()
    if settings.broker_url is None:
        raise UsageError(
            "bad_setting",
            "PROFSYNC_BROKER_URL is not set, and a fleet needs Redis.",
            "Set it like redis://host:6379/0, or run `profsync sync` to work in one process.",
        )
    return settings


with _exiting_in_one_line():
    app = ProfsyncApp(_fleet_settings())
app.set_current()
app.steps["worker"].add(WorkerHeartbeat)
drop_banners(app)
signals.task_received.connect(count_down_from_now)


@signals.setup_logging.connect
def _take_over_logging(loglevel: int, logfile: str | None, **_: Any) -> None:
    set_up_logs(loglevel, logfile)


@signals.celeryd_init.connect
def _check_worker_settings(**_: Any) -> None:
    set_up_logs(logging.WARNING)  # until Celery gets round to it
    log_stray_output()
    # These clients are dropped again before the pool forks.
    with _exiting_in_one_line():
        reset_health(app.settings)
        if app.settings.metrics_port:
            from worker.metrics.server import check_metrics_address

            check_metrics_address(app.settings)
        wait_for(app.settings, open_coordination, open_bucket)


@signals.worker_process_init.connect
def _spend_less_on_memory(**_: Any) -> None:
    # Profiles make many objects and few cycles, and a collection would walk all the libraries.
    gc.freeze()
    gc.set_threshold(50_000)
    reuse_blocks()


@signals.celeryd_after_setup.connect
@signals.worker_process_init.connect
@signals.beat_init.connect
def _keep_the_log_uniform(**_: Any) -> None:
    log_stray_output()


@signals.worker_ready.connect
def _hand_work_back_on_sigterm(**_: Any) -> None:
    # Celery would wait for the running tasks, which can outlast any grace period. On SIGQUIT it
    # stops them instead: a fetch catalogs what it has, and its message goes back on the queue.
    signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGQUIT))


@signals.worker_ready.connect
def _serve_metrics(**_: Any) -> None:
    # Only now that the pool has forked, since threads and forks mix badly.
    if app.settings.metrics_port:
        from worker.metrics.server import MetricsServer

        tasks = sorted(name for name in app.tasks if not name.startswith("celery."))
        MetricsServer(app.settings, tasks).start()


@signals.worker_ready.connect
def _check_identity(**_: Any) -> None:
    # Not fatal: on Google Cloud a new pod's metadata server can take a moment to answer.
    try:
        fleet_credentials()
    except UsageError as error:
        _log.error("no Google identity", code=error.code, cause=error.cause, fix=error.fix)


@signals.worker_ready.connect
def _announce_worker(sender: Any, **_: Any) -> None:
    announce = partial(
        _log.info,
        "worker ready",
        name=sender.hostname,
        queues=sorted(sender.app.amqp.queues.consume_from),
        concurrency=sender.controller.concurrency,
        storage=str(app.settings.storage),
        version=version("profsync"),
    )
    sender.controller.once_ready(announce)


@signals.beat_init.connect
def _check_beat_settings(**_: Any) -> None:
    with _exiting_in_one_line():
        reset_health(app.settings)
        wait_for(app.settings, open_coordination)
    _log.info("beat ready", tick_seconds=app.settings.tick_seconds, version=version("profsync"))
