"""Checks that must run on a worker, since it is the worker's credentials that count."""

from typing import Any

import msgspec
from celery import shared_task

from sync.probe import probe
from tasks.base import FleetTask


# Never delivered twice: that would break the promise of at most ten requests.
@shared_task(name="admin.probe", base=FleetTask, bind=True, acks_late=False)
def probe_task(task: FleetTask, connection: str) -> Any:
    return msgspec.to_builtins(probe(task.fleet, connection))
