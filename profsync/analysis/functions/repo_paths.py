"""Where a source file lies in its repo, as far as the path that a profile recorded tells."""

import posixpath
import re
from collections.abc import Iterable
from typing import NamedTuple

from profsync.analysis.batch import Frame
from profsync.analysis.functions.origins import Kind, origin_of_symbol
from profsync.profiles.symbols import LONGEST_GUESSED, Language, Symbol, symbol_of

_HOSTED = r"(?:github\.com|gitlab\.com|bitbucket\.org)/[^/]+/[^/]+"
# Where CI systems, images and deploy tools put a checkout. The first that fits counts.
_CHECKOUT = re.compile(
    rf"(?:.*/)?{_HOSTED}(?:/v\d+)?/"
    r"|/(?:home/runner/work|__w)/[^/]+/[^/]+/"
    r"|/(?:srv|opt|var/www|home)/.*?/(?:releases/[^/]+|current)/"
    r"|/(?:usr/src/app|go/src/app|home/node/app|var/www/html|var/task|app|workspace|code)/"
)
_GO_MODULE = re.compile(rf"{_HOSTED}(?:/v\d+)?(?:/(?P<folder>.+))?")


class OwnFile(NamedTuple):
    """All that decides where a frame of own code lies. Many functions share one."""

    path: str  # as it was recorded
    language: Language
    package: str

    @classmethod
    def of(cls, symbol: Symbol, binary: str) -> "OwnFile | None":
        kind, package = origin_of_symbol(symbol, binary)
        return cls(symbol.file, symbol.language, package) if kind is Kind.OWN else None


class RepoPaths:
    def __init__(self, frames: Iterable[Frame] = (), files: Iterable[OwnFile] = ()) -> None:
        """Go's import paths show where the checkout was, which then also places package main."""
        known = {*files, *filter(None, map(_file_of, frames))}
        self._roots = sorted(set(filter(None, map(_go_root, known))), key=len)

    def of(self, frame: Frame) -> str | None:
        """Returns the frame's path in its repo, or None for a library or an unclear path."""
        return self.of_file(file) if (file := _file_of(frame)) else None

    def of_file(self, file: OwnFile) -> str | None:
        if len(file.path) > LONGEST_GUESSED:
            return None
        path = posixpath.normpath(file.path.removeprefix("file://"))
        for root in self._roots:
            if path.startswith(root):
                return path.removeprefix(root)
        if checkout := _CHECKOUT.match(path):
            return path[checkout.end() :]
        # Go's relative paths start with the module's name, and Java's with the package's.
        is_relative = "/" in path and not re.match(r"/|\.\./|\w+:", path)
        return path if is_relative and file.language not in (Language.GO, Language.JAVA) else None


def recorded_path(frame: Frame) -> str:
    """Java records a bare file name, which its package makes into the end of a path."""
    symbol = symbol_of(frame)
    if symbol.language is Language.JAVA and symbol.file and "/" not in symbol.file:
        folders = re.match(r"(?:[a-z_]\w*[./])*", symbol.name[:LONGEST_GUESSED])
        return f"{folders[0].replace('.', '/') if folders else ''}{symbol.file}"
    return symbol.file


def _file_of(frame: Frame) -> OwnFile | None:
    return OwnFile.of(symbol_of(frame), frame.binary)


def _go_root(file: OwnFile) -> str | None:
    if not (file.language is Language.GO and (module := _GO_MODULE.fullmatch(file.package))):
        return None
    folder, below = posixpath.dirname(file.path), f"/{module['folder'] or ''}".rstrip("/")
    return f"{folder.removesuffix(below)}/" if folder and folder.endswith(below) else None
