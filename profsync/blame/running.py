"""Which of the repo's code the profiles show running, and which may have run before they began."""

import re
from functools import cached_property

from profsync.blame.costs import name_of
from profsync.blame.edits import stem_of
from profsync.blame.growth import Side
from profsync.blame.reach import spelling
from profsync.blame.syntax import Role, Statement

_SEEN = 0.004  # of the total: code that costs this much would have shown on the other side too
# The usual names of functions that set things up
_SETS_UP = re.compile(
    r"(?i)_*(?:init|new|constructor|main|start|setup|default|conf|create|make|build|load|register"
    r"|with|use|enable|set|add|bind|compile|extend|install)|.*(?:config|options?|settings)$"
)


class Running:
    def __init__(self, base: Side, head: Side) -> None:
        self._base, self._head = base, head
        frames = *base.stacks.frames, *head.stacks.frames
        self._functions = {(stem_of(each.file), name_of(each).name) for each in frames}
        self._stems = {stem for stem, _ in self._functions}

    def has_file(self, path: str) -> bool:
        return stem_of(path) in self._stems

    def has(self, statement: Statement) -> bool:
        """Says whether its function is on any stack."""
        name, stems = statement.scope.name, (stem_of(statement.path), "")
        return bool(name) and any((each, name) in self._functions for each in stems)

    def may_have(self, statement: Statement) -> bool:
        return self.has(statement) or sets_up(statement)

    @cached_property
    def started(self) -> set[str]:
        """Spells the names of the old code that runs only at the head."""
        return _only_in(self._head, self._base)

    @cached_property
    def stopped(self) -> set[str]:
        """Spells the names of the code that is still there, and ran only at the base."""
        return _only_in(self._base, self._head)


def sets_up(statement: Statement) -> bool:
    """Says whether it looks like a setting, a default or start-up code, which no profile shows."""
    name, owner = statement.scope.name, statement.scope.owner
    is_default = statement.role is Role.HEADER and "=" in statement.tokens
    return name in ("", owner) or is_default or bool(_SETS_UP.match(name))


def _only_in(side: Side, other: Side) -> set[str]:
    """Lists the functions, classes and files that both sides have, and only one runs."""

    def names(of: Side, row: int) -> set[str]:
        frame = of.stacks.frames[row]
        return set(map(spelling, (stem_of(frame.file), *name_of(frame)[:2])))

    theirs = {name for row in range(len(other.stacks.frames)) for name in names(other, row)}
    stacks, found = side.stacks, set()
    for row, frame in enumerate(stacks.frames):
        is_seen = stacks.by_function[stacks.functions[row]] >= _SEEN * stacks.total
        if is_seen and (own := names(side, row) - theirs) and (path := side.files.path_of(frame)):
            word = name_of(frame).name.encode(errors="replace")
            found |= own if path in other.files.paths and word in other.files.read(path) else set()
    return found - {""}
