"""Release 0.2, from this repository's history, as the base that speed is measured against."""

import io
import os
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Mapping
from pathlib import Path

from benchmarks.measure import Usage, Word, require, run
from benchmarks.rig import CONNECTION, CORES
from benchmarks.service_year import STREAM, day_ago
from profsync.bucket.bucket import Bucket
from profsync.index.files import Index
from profsync.index.packs import Pack, PackBuilder
from storage.folder import FolderStore
from tests.support.samples import ROOT

_COMMIT = "0212a11"
_PACKAGES = [
    "analysis",
    "cloudprofiler",
    "profiles",
    "profsync",
    "query",
    "storage",
    "sync",
    "tasks",
    "worker",
]
_BUILD_INDEX = f"""
import pathlib, sys
from storage.bucket import Bucket
from storage.stores.folder import FolderStore
from sync.indexing.builder import build_index
from sync.indexing.time_limit import TimeLimit
bucket = Bucket(FolderStore(pathlib.Path(sys.argv[1])))
assert not build_index(bucket, bucket.connections.get({CONNECTION!r}), TimeLimit())
"""


class OldRelease:
    """It borrows this environment's libraries, so installing it needs no network."""

    def __init__(self, folder: Path) -> None:
        command = ["git", "archive", "--format=zip", _COMMIT, *_PACKAGES]
        archived = subprocess.run(command, cwd=ROOT, capture_output=True)
        require(archived.returncode == 0, "0.2 is not in the history: run `git fetch --unshallow`.")
        zipfile.ZipFile(io.BytesIO(archived.stdout)).extractall(folder)
        self.environment = {"PYTHONPATH": str(folder)}  # which outranks the installed packages
        self.python("-m", "compileall", "-q", folder)
        self.python("-c", "import profsync; print(profsync.__file__)", prints=str(folder))

    def python(
        self, *words: Word, environment: Mapping[str, str] | None = None, prints: str = ""
    ) -> Usage:
        environment = {**(environment or {}), **self.environment}
        return run(sys.executable, *words, cores=CORES, environment=environment, prints=prints)

    def copy_of(self, archive: Path, copy: Path) -> Path:
        """Gives a copy 0.2's own index, without findings. Its open day has a pack for each run."""
        shutil.copytree(archive, copy, copy_function=os.link)
        index, day = Index(Bucket(FolderStore(copy)), CONNECTION), day_ago(0)
        index.delete([*index.manifests(), *index.packs("pack", day, STREAM.name)])
        for file in index.packs("lines", day, STREAM.name):
            builder = PackBuilder()
            builder.add(Pack.decode(index.get(file.key) or b"").without_lines())
            index.write_pack("pack", day, STREAM.name, builder.build())
        self.python("-c", _BUILD_INDEX, copy)
        return copy
