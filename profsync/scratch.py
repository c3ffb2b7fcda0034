"""Temporary folders that are removed even if the command line ends without Python's clean-up."""

import shutil
import tempfile
import weakref
from collections.abc import Callable
from pathlib import Path

_removals: dict[Path, Callable[[], object]] = {}


def scratch_folder(owner: object, prefix: str) -> Path:
    """Makes a folder that lasts as long as its owner."""
    folder = Path(tempfile.mkdtemp(prefix=prefix))
    _removals[folder] = weakref.finalize(owner, _remove, folder)
    return folder


def remove_scratch_folders() -> None:
    for remove in list(_removals.values()):
        remove()


def _remove(folder: Path) -> None:
    del _removals[folder]
    shutil.rmtree(folder, ignore_errors=True)
