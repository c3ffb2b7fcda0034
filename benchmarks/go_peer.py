"""Builds peer/main.go against the pprof package that ships inside the Go toolchain."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

from benchmarks.measure import require
from tests.support.programs import find_program

_OFFLINE = {"CGO_ENABLED": "0", "GOFLAGS": "", "GOPROXY": "off", "GOTOOLCHAIN": "local"}


@cache
def go_peer(folder: Path) -> Path:
    module = Path(shutil.copytree(Path(__file__).with_name("peer"), folder / "peer"))
    package = Path(_go("env", "GOROOT"), "src/cmd/vendor/github.com/google/pprof/profile")
    shutil.copytree(package, module / "profile")
    (module / "go.mod").write_text("module peer\ngo 1.19\n")
    _go("build", "-o", "peer", ".", folder=module)
    return module / "peer"


def go_version() -> str:
    return _go("env", "GOVERSION")


def _go(*words: str, folder: Path | None = None) -> str:
    go = find_program("go")
    require(go, "Go is not installed. scripts/install-test-tools installs it.")
    command = [str(go), *words]
    return subprocess.check_output(
        command, cwd=folder, env=os.environ | _OFFLINE, text=True
    ).strip()
