"""The frames of one profile: what they are called, and which of them a pattern matches.

A frame is a line of a location, so an inlined call counts as any other. A location with no lines
is one frame, named after its binary. All of this follows `go tool pprof`.
"""

import posixpath
import re
from collections.abc import Callable
from functools import cache, cached_property

import numpy as np

from profiles.pprof import Profile
from profiles.pprof.ragged import Array, Ragged

UNKNOWN = "<unknown>"

_UP_TO_ARGUMENTS = re.compile(r"(?:\(anonymous namespace\)|operator\(\)|[^(])*")
_REPEATED_GROUP = re.compile(r"\)[*+{]")


class Frames:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        lines = profile.locations.lines
        counts = lines.lengths.clip(min=1)
        self._of_location = Ragged.from_lengths(np.arange(counts.sum(), dtype=np.int32), counts)
        self._location = np.arange(len(lines)).repeat(counts)
        self._has_line = (lines.lengths > 0)[self._location]

    def stacks(self) -> Ragged:
        """Each sample's frames, leaf first."""
        stack = self._profile.samples.stack
        if len(self._location) == len(self._of_location):  # nothing is inlined
            return stack
        frames = self._of_location[stack.items]
        return Ragged(frames.items, frames.bounds[stack.bounds])

    def names(self, by: str) -> tuple[list[str], Array]:
        """Names, and for each frame the place of its own among them."""
        if by == "line":
            lines = self._of_lines(self._profile.lines.line).tolist()
            parts = zip(self._function.tolist(), self._file.tolist(), lines, strict=True)
            names = [self._line_name(*each) for each in parts]
            places = np.arange(len(names))
        else:
            strings = self._function if by == "function" else self._file
            distinct, places = np.unique(strings, return_inverse=True)
            names = list(map(self._text if by == "function" else self._path, distinct.tolist()))

        nameless = np.array([not name for name in names], bool)[places]
        if nameless.any():
            binaries, which = np.unique(self._binary[nameless], return_inverse=True)
            places[nameless] = len(names) + which
            for path in map(self._text, binaries.tolist()):
                names.append(f"[{posixpath.basename(path)}]" if path else UNKNOWN)
        return names, places

    def matching(self, pattern: str) -> Array:
        search = re.compile(pattern).search
        matches: Array = self._where(search, self._function) | self._where(search, self._file)
        matches &= self._has_line
        matches |= self._where(search, self._binary) & (self._binary != 0)
        return matches

    def dropped(self) -> Array | None:
        """The frames that the profile itself asks viewers to cut off, with all that they call."""
        drop, keep = map(_harmless, (self._profile.drop_frames, self._profile.keep_frames))
        if drop is None:
            return None

        def is_dropped(name: str) -> bool:
            found = _UP_TO_ARGUMENTS.match(name.removeprefix("."))
            bare = found[0] if found else name
            return bool(name and drop.fullmatch(bare) and not (keep and keep.fullmatch(bare)))

        return self._where(is_dropped, self._function)

    @cached_property
    def _function(self) -> Array:
        return self._of_lines(self._profile.functions.name[self._profile.lines.function])

    @cached_property
    def _file(self) -> Array:
        return self._of_lines(self._profile.functions.filename[self._profile.lines.function])

    @cached_property
    def _binary(self) -> Array:
        files = np.append(self._profile.mappings.filename, 0)  # NO_MAPPING indexes the last
        return files[self._profile.locations.mapping[self._location]]

    def _of_lines(self, column: Array) -> Array:
        """A column of the lines' table, by frame; 0 for a frame that has no line."""
        values = np.zeros(len(self._location), column.dtype)
        values[self._has_line] = column[self._profile.locations.lines.items]
        return values

    def _where(self, test: Callable[[str], object], strings: Array) -> Array:
        distinct, places = np.unique(strings, return_inverse=True)
        return np.array([bool(test(self._text(row))) for row in distinct.tolist()], bool)[places]

    def _line_name(self, function: int, file: int, line: int) -> str:
        place = f"{self._path(file)}:{line}" if line else self._path(file)
        return " ".join(filter(None, (self._text(function), place)))

    def _text(self, row: int) -> str:
        return self._profile.strings[row].decode()

    def _path(self, row: int) -> str:
        return posixpath.normpath(self._text(row)) if row else ""


@cache
def _harmless(pattern: str) -> re.Pattern[str] | None:
    """A profile's own pattern, unless Python cannot read it or might never finish matching it."""
    if not pattern or _REPEATED_GROUP.search(pattern):
        return None
    try:
        return re.compile(pattern)
    except (re.error, OverflowError, RecursionError):
        return None
