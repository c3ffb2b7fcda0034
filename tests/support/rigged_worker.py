"""The real app, with a clock that tests can move, and a profile that crashes whoever reads it."""

import os
import signal
from pathlib import Path

import storage.writer
from tests.support.clock import Clock
from worker.celery import app

__all__ = ["app"]

real_decode = storage.writer.decode


def decode_or_die(data):
    if data == b"deadly":
        os.kill(os.getpid(), signal.SIGKILL)
    return real_decode(data)


storage.writer.decode = decode_or_die
Clock(Path(os.environ["TEST_CLOCK"])).in_this_process().start()
