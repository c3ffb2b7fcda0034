"""Tells an edit that says the same in other words from one that changes what the code does."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cache

from profsync.blame.conditions import NULLS, TEST_WORDS, ZEROS, Term, conditions_of
from profsync.blame.edits import Edit, Patch
from profsync.blame.syntax import Role, Scope, Statement, guards_of, words

_DECLARES = words("""def func function => -> return static private public protected final const
    var let int long boolean bool string String self this . = :=""")
_LOOP_WORDS = words("for in of range enumerate len length size _ < ++ += 0 1")
# The words of each set may stand for one another.
_IDIOMS = (
    frozenset(["!", "Boolean", "bool"]),
    frozenset(["||", "??"]),
    frozenset(["++", "+=", "+", "1"]),
    frozenset(["--", "-=", "-", "1"]),
    frozenset(["[", "]", "list"]),
    frozenset(["[", "]", ".", "environ", "get", "getenv"]),
    frozenset(["[", "]", "+=", "append"]),
)
_FORMATS = frozenset(["%", "+", "format", "${"])
_COPIES = re.compile(r"=\s*\[|\[[^]]*:")  # a new list, or a slice
_PLACEHOLDER = re.compile(r'^"|%[sdrv]|\{\w*\}')


class Rewordings:
    """Judges the edits of one commit."""

    def __init__(self, patch: Patch) -> None:
        self._patch = patch
        self._old_words = {token for each in patch.before for token in patch.tokens_before(each)}
        self._made: dict[str, set[str]] = defaultdict(set)  # the words of each new definition
        for each in patch.after:
            if not each.is_in_function or each.scope in patch.new_functions:
                names = [each.scope.name] if each.scope.name else each.sets
                for name in set(names) - self._old_words:
                    self._made[name] |= set(each.tokens) - each.scope.locals - _DECLARES - {name}
        self._folded = {  # the new definitions that stand for a part of an old statement
            new: [e for e in names if self._made[e] <= set(patch.tokens_before(old))]
            for new, old in patch.earlier.items()
            if (names := new.names & self._made.keys()) and self._are_in_order(old, new)
        }
        self._has_same_flow = cache(self._compare_flow)

    def keeps_conditions(self, new: Statement) -> bool:
        """Says whether all that had to hold for a statement to run still has to."""
        old = self._patch.earlier[new]
        before, now = self._conditions(old, new)
        had, has = ({word for each in guards_of(e) for word in each.tokens} for e in (old, new))
        return before <= now and not _tests_another_lack(has - had, had - has)

    def holds(self, edit: Edit) -> bool:
        statement = edit.statement
        if any(edit.added_calls.values()) or statement.role is Role.IMPORT:
            return False
        if edit.is_reordered:
            return not statement.calls and not statement.is_in_function and "*" in statement.tokens
        gained, lost = self._unfolded(edit)
        changed = gained | lost
        if statement.role in (Role.BRANCH, Role.LOOP) or statement.tokens == ("continue",):
            allowed = _LOOP_WORDS if statement.role is Role.LOOP else TEST_WORDS
            is_alike = changed <= allowed and not _tests_another_lack(gained, lost)
            return is_alike and self._has_same_flow(self._scope_after(statement))
        if not edit.before and (self._is_alias(statement) or self._is_extracted(statement)):
            return True
        old, new = edit.before, edit.after
        if old and new and old.arguments == new.arguments and not (gained and lost):
            # An argument that gets its keyword, or loses it, is the same argument.
            changed -= old.keys.keys() ^ new.keys.keys()
        if not changed:
            return not edit.added_calls.keys() - self._made.keys()
        is_idiom = gained and lost and any(changed <= each for each in _IDIOMS)
        return bool(is_idiom) or _is_same_text(edit, changed)

    def _are_in_order(self, old: Statement, new: Statement) -> bool:
        """Says whether the new constants stand where their values stood, and are not swapped."""
        named = (self._made.get(each, ()) for each in new.tokens)
        values = iter(self._patch.tokens_before(old))
        return all(min(words) in values for words in named if len(words) == 1)

    def _unfolded(self, edit: Edit) -> tuple[set[str], set[str]]:
        """Puts back in its place what the commit moved into a new constant or function."""
        gained, lost = set(edit.gained), set(edit.lost)
        for name in self._folded.get(edit.statement, ()):
            gained.discard(name)
            lost -= self._made[name]
        return gained, lost

    def _is_alias(self, new: Statement) -> bool:
        """Says whether it only gives a new variable's name to something that was at hand."""
        header = self._patch.earlier.get(new.scope.statements[0])
        if not header or not new.binds or new.calls or new.role is not Role.PLAIN:
            return False
        if _COPIES.search(new.text):
            return False
        in_loops = {
            name for e in header.scope.statements if e.role is Role.LOOP for name in e.binds
        }
        others = set(new.tokens) - new.scope.locals - _DECLARES - {"[", "]"}
        is_fresh = new.binds.isdisjoint(header.scope.locals - in_loops)
        return is_fresh and others <= new.names & self._old_words

    def _is_extracted(self, new: Statement) -> bool:
        return not new.is_in_function and any(map(new.sets.intersection, self._folded.values()))

    def _scope_after(self, statement: Statement) -> Scope:
        heir = self._patch.later.get(statement.scope.statements[0])
        return heir.scope if heir else statement.scope

    def _compare_flow(self, scope: Scope) -> bool:
        """Says whether each old statement of a function runs just when it did."""
        earlier = self._patch.earlier
        kept = [
            (earlier[each], each)
            for each in scope.statements
            if each in earlier
            and each.role in (Role.PLAIN, Role.EXIT)
            and each.tokens != ("continue",)
        ]
        conditions = (self._conditions(old, new) for old, new in kept)
        return (
            bool(kept)
            and all(old.loops == new.loops for old, new in kept)
            and all(before == now for before, now in conditions)
        )

    def _conditions(self, old: Statement, new: Statement) -> tuple[set[Term], set[Term]]:
        def spell(each: Statement) -> list[str]:
            values = (self._made.get(token, ()) for token in each.tokens)
            return [min(v) if len(v) == 1 else t for t, v in zip(each.tokens, values, strict=True)]

        return conditions_of(old, self._patch.tokens_before), conditions_of(new, spell)


def _is_same_text(edit: Edit, changed: Collection[str]) -> bool:
    """Knows a text that is put together in another way, as an f-string for `%`."""

    def letters(tokens: Iterable[str]) -> str:
        return "".join(_PLACEHOLDER.sub("", each) for each in tokens if each.startswith('"'))

    signs = {each for each in changed if not each.startswith('"')}
    if not (edit.before and edit.after and 0 < len(signs) < len(changed) and signs <= _FORMATS):
        return False
    return letters(edit.before.tokens) == letters(edit.after.tokens)


def _tests_another_lack(gained: set[str], lost: set[str]) -> bool:
    """Says whether a test for null has become one for zero or for emptiness, or the reverse."""
    return bool((gained & NULLS and lost & ZEROS) or (gained & ZEROS and lost & NULLS))
