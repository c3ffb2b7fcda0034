"""When a statement runs, in a form that inverting, merging and nesting its guards leave alike."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from profsync.blame.syntax import Role, Statement, guards_of

Spell = Callable[[Statement], Sequence[str]]

JOINS = {"and": True, "&&": True, "or": False, "||": False}  # whether all terms have to hold
NULLS, ZEROS = frozenset(["None", "null", "nil", "undefined"]), frozenset(["0", "isEmpty"])
_NOTHING = NULLS | ZEROS
_FILLER = frozenset(["if", "elif", "else", "len", "length", "size", ".", "self", "this"])
_EQUALS, _DIFFERS = frozenset(["==", "===", "is"]), frozenset(["!=", "!=="])
_ORDER = frozenset(["<", ">", "<=", ">="])
# The words that `conditions_of` accounts for
TEST_WORDS = frozenset(
    [*JOINS, *_NOTHING, *_FILLER, *_EQUALS, *_DIFFERS, *_ORDER, "not", "!", "1", "-", "continue"]
)


Term = tuple[Hashable, bool]  # with whether it has to be true


class _Test(NamedTuple):
    terms: frozenset[Term]
    needs_all: bool

    def negated(self) -> "_Test":
        return _Test(frozenset((term, not sign) for term, sign in self.terms), not self.needs_all)

    def parts(self) -> Iterator[Term]:
        """Yields what has to hold, each part by itself."""
        if self.needs_all or len(self.terms) < 2:
            yield from self.terms
        else:
            yield self.terms, True


def conditions_of(statement: Statement, spell: Spell) -> set[Term]:
    """Returns what has to hold for a statement to run. With more of it, it runs less often."""
    around = dict(_branches(statement, spell))
    found = {part for test in around.values() for part in test.parts()}
    exiting = set(guards_of(statement)).difference(around)
    for each in statement.scope.statements if exiting else ():
        if (
            each.role is Role.EXIT
            and each is not statement
            and not exiting.isdisjoint(each.ancestors())
        ):
            tests = [test for branch, test in _branches(each, spell) if branch not in around]
            if len(tests) == 1:
                found.update(tests[0].negated().parts())
            elif tests:
                terms = frozenset(part for test in tests for part in test.parts())
                found.update(_Test(terms, True).negated().parts())
    return found


def _branches(statement: Statement, spell: Spell) -> Iterator[tuple[Statement, _Test]]:
    inner = statement
    for each in statement.ancestors():
        if each.role is Role.BRANCH and (words := [e for e in spell(each) if e != "else"]):
            test = _test_of(words)
            yield each, test.negated() if inner.is_otherwise else test
        inner = each


def _test_of(words: Sequence[str]) -> _Test:
    joins = [JOINS[each] for each in words if each in JOINS]
    if len(set(joins)) > 1:  # Tokens do not show where brackets end, so it equals only itself.
        return _Test(frozenset([(tuple(words), True)]), True)
    terms = (list(term) for is_join, term in groupby(words, JOINS.__contains__) if not is_join)
    return _Test(frozenset(map(_term_of, terms)), all(joins))


def _term_of(words: list[str]) -> Term:
    """Makes `len(x) == 0`, `x is None` and `not x` one term, and `a >= b` that of `not a < b`."""
    sign = sum(each in ("not", "!") or each in _DIFFERS for each in words) % 2 == 0
    words = [each for each in words if each not in ("not", "!") and each not in _FILLER]
    place = next((n for n, e in enumerate(words) if e in _ORDER | _EQUALS | _DIFFERS), None)
    if place is None:
        return tuple(e for e in words if e != "isEmpty"), sign != ("isEmpty" in words)
    left, relation, right = tuple(words[:place]), words[place], tuple(words[place + 1 :])
    if relation not in _ORDER:
        sides = [each for each in (left, right) if not _NOTHING.issuperset(each)]
        return (sides[0], not sign) if len(sides) == 1 else (frozenset(sides), sign)
    if relation in (">", "<="):
        left, right = right, left
    sign ^= relation in ("<=", ">=")
    if left == ("0",):
        return right, sign
    if right == ("1",):
        return left, not sign
    return (left, right), sign
