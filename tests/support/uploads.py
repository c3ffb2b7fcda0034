"""Small, distinct profiles for the emulator to serve."""

import time
from functools import cache

from cloudprofiler.emulator import Upload
from tests.support.samples import EDGE, OWN_CORPUS

HOUR = 3_600 * 10**9
DAY = 24 * HOUR

NOW = time.time_ns()


@cache
def edge(name):
    return (EDGE / f"{name}.pprof").read_bytes()


@cache
def real_cpu_profile():
    return (OWN_CORPUS / "gen-go-cpu-labels.pb.gz").read_bytes()


def upload(id, *, age=HOUR, **fields):
    defaults = {"target": "api", "type": "CPU", "data": edge("gzip-two-members")}
    return Upload(id=id, **{"start_nanos": NOW - age, **defaults, **fields})


def uploads(count, prefix="p", *, newest=HOUR, every=5 * HOUR, **fields):
    """Oldest first, and spread over days."""
    return [
        upload(f"{prefix}{index:04}", age=newest + (count - 1 - index) * every, **fields)
        for index in range(count)
    ]
