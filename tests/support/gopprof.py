"""Asks Go's own pprof what a file holds."""

import functools
import os
import re
import subprocess

from tests.support.programs import require_program

_OFFLINE = {"CGO_ENABLED": "0", "GOTOOLCHAIN": "local", "GOPROXY": "off"}
_SAMPLE = re.compile(rb"([-\d ]+): [\d ]*")  # values, then location ids


def _run(*command):
    done = subprocess.run(command, env={**os.environ, **_OFFLINE}, capture_output=True)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout


@functools.cache
def _binary():
    """Go builds the tool on first use, and takes longer to find it than the tool takes to run."""
    return _run(require_program("go"), "tool", "-n", "pprof").decode().strip()


def totals(path):
    """The total of each column, in the file's own units."""
    lines = iter(_run(_binary(), "-symbolize=none", "-raw", str(path)).split(b"\n"))
    for line in lines:
        if line == b"Samples:":
            break
    sums = [0] * next(lines).count(b"/")
    for line in lines:
        if line == b"Locations":
            return sums
        if sample := _SAMPLE.fullmatch(line):
            sums = [a + int(b) for a, b in zip(sums, sample[1].split(), strict=True)]
    raise AssertionError("pprof printed no locations")
