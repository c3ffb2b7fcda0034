"""How likely an edit is to be the cause, where no chain of names ties it to the growth.

Data travels further than names can be followed. What is left is the kind of work that grew, and
whether the edit lies in code that runs, or in what such code is set up with.
"""

import re
from collections.abc import Iterator

from profsync.blame.edits import Edit
from profsync.blame.evidence import Clue, Trace
from profsync.blame.growth import Growth, Path
from profsync.blame.reach import Reach, spelling
from profsync.blame.running import Running, sets_up
from profsync.blame.sizes import changes_pattern, takes_room
from profsync.blame.syntax import Role, Statement, is_parsed

_SAME_KIND, _SWITCH, _SETTING, _RUNS, _ELSE = 0.5, 0.4, 0.22, 0.14, 0.06

_MATCHES = re.compile(
    r"(?i)match|^(?:search|exec|test|subn?|replace(?:All)?|split|find(?:all|iter))$"
)
_LABEL = re.compile(r"(?i)^_*(?:version|author|all)_*$")
_APART = "; nothing else ties that to the cost, which"
_MATCHER = re.compile(r"(?i)regexp?\b")
_MEMORY = re.compile(
    r"^runtime\.(?:.*(?:gc|GC|alloc|scan|sweep|mark|[sS]pan|[hH]eap|[oO]bject)|mem|duff)"
    r"|garbage collector|^\(?GC\b|Arrays\.copyOf"
)


class Leads:
    """Judges edits by what one regression's new cost is spent on."""

    def __init__(self, growth: Growth, running: Running, reach: Reach) -> None:
        self._growth, self._running, self._reach = growth, running, reach
        self._matching = growth.part_in(lambda e: self._is_matching(e) and self._is_dearer(e))
        self._memory = growth.part_in(lambda e: _on_memory(e) * self._is_dearer(e))

    def best(self, trace: Trace) -> Clue | None:
        found = (
            clue._replace(strength=clue.strength * factor * trace.focus)
            for edit, at, size in trace.changes
            if at and self._may_matter(at)
            for clues, factor in ((self._switches(edit, at), 1), (self._of(edit, at, trace), size))
            for clue in clues
        )
        return max(found, key=lambda each: each.strength, default=None)

    def _may_matter(self, at: Statement) -> bool:
        is_inert = at.role is Role.IMPORT or any(map(_LABEL.search, at.sets))
        return not is_inert and self._reach.is_deployed(at.path) and self._reach.is_used(at)

    def _of(self, edit: Edit, at: Statement, trace: Trace) -> Iterator[Clue]:
        running = self._running
        is_near = running.has_file(at.path) or not at.is_in_function
        near = 1 if is_near and running.may_have(at) else 0.7
        # A definition that is only added has no effect until something else uses it.
        near *= 0.6 if not edit.before and not at.parent and at.sets else 1
        # A pattern that is matched where it is written would show its cost there.
        is_handed_on = not (at.is_in_function and _matches(at))
        if changes_pattern(edit) and is_handed_on and not all(map(trace.had, _texts(edit))):
            words = "changed a pattern at {at}, and the matching of patterns"
            yield Clue(_SAME_KIND * near * self._matching, at, words)
        if takes_room(edit):
            words = "changed a size or a use of memory at {at}, and cost that may be of memory"
            yield Clue(_SAME_KIND * near * self._memory, at, words)
        if sets_up(at) and is_parsed(at.path) and not running.has(at):
            fit = _SETTING * near * (1 if edit.before else 0.8)
            yield Clue(fit, at, f"changed how the program is set up at {{at}}{_APART}")
        elif running.has(at):
            yield Clue(_RUNS, at, f"changed code that runs at {{at}}{_APART}")
        else:
            yield Clue(_ELSE * near, at, f"changed what may be used at {{at}}{_APART}")

    def _switches(self, edit: Edit, at: Statement) -> Iterator[Clue]:
        """Code that starts or stops running shows that the edit which names it has an effect."""
        for tokens, names, verbs in (
            (edit.gained, self._running.started, ("brought in", "now runs")),
            (edit.lost, self._running.stopped, ("took out", "no longer runs")),
        ):
            for word in (re.split(r'[".:]', each)[-1] for each in tokens):
                if spelling(word) in names and word not in at.scope.key:
                    words = "{} `{{subject}}` at {{at}}, which {}; the cost".format(*verbs)
                    yield Clue(_SWITCH if sets_up(at) else _SETTING, at, words, False, word)

    def _is_dearer(self, path: Path) -> float:
        """Returns how likely it is that each call costs more, and not that there are more."""
        known = (self._growth.evenness(each.scope) for each in path.sites[:2])
        return 1 - 0.7 * next((each for each in known if each is not None), 0)

    def _is_matching(self, path: Path) -> bool:
        """Python's and Node's profiles may count a match as the cost of its caller."""
        if path.leaf:
            return bool(_MATCHER.search(path.leaf))
        statements = self._growth.statements.get(path.sites[0], ()) if path.sites else ()
        return any(map(_matches, statements))


def _on_memory(path: Path) -> float:
    """Go's compiler may write a copy out in place, which then looks like own cost."""
    is_go = any(each.scope.statements[0].path.endswith(".go") for each in path.sites[:1])
    is_own = is_go and path.leaf in ("", "runtime.asyncPreempt")
    return 1 if _MEMORY.search(path.leaf) else 0.6 * is_own


def _matches(statement: Statement) -> bool:
    return any(_MATCHES.search(name) for name, _ in statement.calls)


def _texts(edit: Edit) -> list[str]:
    return [each for each in edit.gained if each.startswith('"')]
