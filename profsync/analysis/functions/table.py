"""All that one read needs to know of each distinct frame, worked out once."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property, lru_cache
from itertools import count, repeat
from typing import NamedTuple

import numpy as np

from profsync.analysis.batch import Frame
from profsync.analysis.functions.dependencies import library_of
from profsync.analysis.functions.identity import Function, identity_of, name_of_binary
from profsync.analysis.functions.origins import (
    RUNTIME,
    UNATTRIBUTED,
    Kind,
    Origin,
    is_a_stub,
    is_collector,
    is_of_a_virtual_machine,
    origin_of_symbol,
)
from profsync.analysis.functions.paths import ending_of
from profsync.analysis.functions.repo_paths import OwnFile, RepoPaths
from profsync.analysis.functions.waits import Wait, wait_of
from profsync.analysis.view import View
from profsync.profiles.patterns import Pattern
from profsync.profiles.pprof.ragged import Array
from profsync.profiles.symbols import Language, Symbol, symbol_of, without_arguments

_NATIVE = (Language.NATIVE, Language.UNKNOWN, Language.RUST)
_LONGEST_REMEMBERED = 1_000  # characters of a frame


class Columns(NamedTuple):
    """Each has a value for each frame. From `kind` on they are zero unless origins are wanted."""

    number: Array  # of the name that the view groups it under
    focused: Array
    ignored: Array
    hidden: Array
    kind: Array
    library: Array  # the number of its library's name
    is_managed: Array  # of a language whose own code never comes without a file or a package
    is_collector: Array
    wait: Array  # outside wall time, only `Wait.UNATTRIBUTED`


_TYPES = (np.int32, bool, bool, bool, np.int8, np.int32, bool, bool, np.int8)


class _Facts:
    """What is true of a frame in any view."""

    def __init__(self, name: str, file: str, binary: str) -> None:
        self.symbol = symbol = symbol_of(Frame(name, file))
        self.function = identity_of(symbol, binary)
        self.ending = ending_of(symbol.file)
        self._binary = binary

    @cached_property
    def own_file(self) -> OwnFile | None:
        return OwnFile.of(self.symbol, self._binary)

    @cached_property
    def origin(self) -> tuple[Origin, bool, bool]:
        """With it comes whether the frame is a garbage collector's, and whether it is managed."""
        symbol = self.symbol
        origin = origin_of_symbol(symbol, self._binary)
        # A program may have a function of a collector's name, but then it has a file too.
        collects = origin.kind is not Kind.OWN and is_collector(symbol)
        return origin, collects, symbol.language not in _NATIVE or is_of_a_virtual_machine(symbol)


_remembered_facts = lru_cache(maxsize=1 << 14)(_Facts)


def _facts_of(frame: Frame) -> _Facts:
    """A server meets the same frames in read after read."""
    name, file, binary, _ = frame
    is_short = len(name) + len(file) + len(binary) <= _LONGEST_REMEMBERED
    return (_remembered_facts if is_short else _Facts)(name, file, binary)


class FrameTable:
    def __init__(self, view: View, with_origins: bool, with_versions: bool = False) -> None:
        self.columns = Columns(*(np.empty(0, each) for each in _TYPES))
        self.is_wall = False  # has to be set before the first frame comes
        self._view = view
        self._with_origins = with_origins
        self._with_versions = with_versions
        self._filters = [
            Pattern(each) if each else None for each in (view.focus, view.ignore, view.hide)
        ]
        self._is_filtered = any(self._filters)
        self._is_named = not view.label and view.by != "library"
        self._own = Pattern(view.own) if view.own else None
        self._rows: dict[Frame, int] = defaultdict(count().__next__)
        self._numbers: dict[Function, int] = {}
        self._files: dict[int, str] = {}  # of the functions whose identity has none
        self._samples: dict[int, tuple[Frame, _Facts]] = {}  # of each function that has a file
        self._paths: dict[int, str] | None = None  # until another frame comes

    def rows_of(self, frames: Iterable[Frame]) -> Array:
        rows, known = self._rows, len(self._rows)
        found = np.fromiter(map(rows.__getitem__, frames), np.int32)
        if len(rows) > known:
            self._paths = None
            newest_first = zip(range(len(rows) - known), reversed(rows), strict=False)
            added = np.array([self._describe(frame) for _, frame in newest_first])[::-1].T
            pairs = zip(self.columns, added, strict=True)
            self.columns = Columns(*(np.append(old, new.astype(old.dtype)) for old, new in pairs))
        return found

    def numbers_of(self, names: Iterable[str]) -> Array:
        return np.array([self._number(Function(name)) for name in names], np.int32)

    def frames(self) -> list[Frame]:
        return list(self._rows)

    def functions(self) -> list[Function]:
        files = self._files
        pairs = [(name, files.get(n, file)) for n, (name, file) in enumerate(self._numbers)]
        return list(map(tuple.__new__, repeat(Function), pairs))  # `Function()` runs Python

    def paths(self) -> dict[int, str]:
        """Has each own function's path in its repo, where the recorded path tells it."""
        if self._paths is None:
            files = {n: f.own_file for n, (_, f) in self._samples.items() if f.own_file}
            distinct = set(files.values())
            repo = RepoPaths(files=distinct)
            paths = {file: repo.of_file(file) for file in distinct}
            self._paths = {n: path for n, file in files.items() if (path := paths[file])}
        return self._paths

    def names(self) -> list[str]:
        uses = Counter(each.name for each in self._numbers)
        return [
            f"{name} ({file})" if file and uses[name] > 1 else name for name, file in self._numbers
        ]

    def _describe(self, frame: Frame) -> tuple[int, ...]:
        facts = _facts_of(frame)
        symbol, matches = facts.symbol, [False, False, False]
        number = self._number_of_frame(frame, facts) if self._is_named else 0
        if self._is_filtered:
            matches = [_matches(pattern, frame, symbol) for pattern in self._filters]
        if not self._with_origins:
            return number, *matches, 0, 0, 0, 0, 0
        origin, collects, is_managed = facts.origin
        kind, library = RUNTIME if collects else origin
        wait = wait_of(symbol) if self.is_wall else Wait.NONE
        if origin == UNATTRIBUTED:
            wait = Wait.UNATTRIBUTED
        elif self._own and not collects:
            texts = filter(None, (without_arguments(symbol.name), symbol.file, frame.binary))
            kind = Kind.OWN if any(map(self._own.search, texts)) else min(kind, Kind.DEPENDENCY)
        if self._view.by == "library":
            if kind is Kind.DEPENDENCY and is_a_stub(symbol):  # It bears its caller's package.
                kind, library = RUNTIME
            name, version = library_of(symbol, Origin(kind, library))
            number = self._number(Function(name, version if self._with_versions else ""))
        holder = number if kind is Kind.OWN else self._number(Function(f"({library})"))
        return number, *matches, kind, holder, is_managed, collects, wait

    def _number_of_frame(self, frame: Frame, facts: _Facts) -> int:
        view, symbol, function = self._view, facts.symbol, facts.function
        if view.by in ("line", "file"):
            name = posixpath.normpath(frame.file) if frame.file else ""
            if view.by == "line":
                place = f"{name}:{frame.line}" if frame.line else name
                name = " ".join(filter(None, (frame.name, place)))
            return self._number(Function(name or name_of_binary(frame.binary)))
        if view.by == "package":
            package = origin_of_symbol(symbol, frame.binary).library
            return self._number(Function(package or name_of_binary(frame.binary)))
        if view.raw_names:
            return self._number(Function(frame.name or name_of_binary(frame.binary)))
        number = self._number(function)
        if symbol.name and symbol.file:
            # Of several frames and files, the same one wins in any order of reading.
            if number not in self._samples or frame < self._samples[number][0]:
                self._samples[number] = frame, facts
            if not function.file:
                self._files[number] = min(facts.ending, self._files.get(number, facts.ending))
        return number

    def _number(self, function: Function) -> int:
        return self._numbers.setdefault(function, len(self._numbers))


def _matches(pattern: Pattern | None, frame: Frame, symbol: Symbol) -> bool:
    """Searches the name, file and binary, as pprof's filters do, and the cleaned name too.

    A pattern for `name (file)`, as namesakes are shown, picks one of them.
    """
    if pattern is None:
        return False
    texts = {frame.name, frame.file, symbol.name} if frame.name or frame.file else set()
    if r" \(" in pattern.text:
        name, file = identity_of(symbol, frame.binary)
        if pattern.fullmatch(f"{name} ({file})"):
            return True
    return any(map(pattern.search, texts | {frame.binary} if frame.binary else texts))
