"""Runs a command, and writes what it and its children used to a file.

A child inherits its parent's peak memory, so the parent has to be a program as small as this one.
"""

import json
import os
import signal
import sys
import time

report, cores, *command = sys.argv[1:]
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-int(cores) :])
began = time.perf_counter()
child = os.posix_spawnp(command[0], command, os.environ)
signal.signal(signal.SIGTERM, lambda *_: os.kill(child, signal.SIGTERM))
_, status, usage = os.wait4(child, 0)
used = {
    "seconds": time.perf_counter() - began,
    "cpu_seconds": usage.ru_utime + usage.ru_stime,
    "megabytes": usage.ru_maxrss * 1024 / 1e6,
}
with open(report, "w") as file:  # noqa: PTH123 (pathlib would add to the memory)
    json.dump(used, file)
sys.exit(os.waitstatus_to_exitcode(status))
