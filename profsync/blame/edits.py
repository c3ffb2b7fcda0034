"""What a commit did to the statements of some files, apart from renaming and moving them."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from profsync.blame.syntax import Role, Scope, Source, Statement, guards_of

Tokens = tuple[str, ...]

_ALIKE = 0.5  # of their tokens, for two statements of one function to be versions of one
_MOST_COMPARED = 20_000  # pairs of statements in a function
_DISTINCTIVE = 5  # tokens, for a statement to be known again in another function
MEMO = re.compile(r"(?i)once$|cache|memo(?!ry)|lazy|ifabsent|pool")
EMPTIES = re.compile(r"(?i)clear|invalidate|purge|evict|flush|reset|expire")
# Splitting or joining statements adds and removes these.
_GLUE = frozenset(
    ["=", ":=", "var", "let", "const", "final", "return", "self", "this", ".", "pass"]
)


def pair(
    before: Sequence[Statement], after: Sequence[Statement], renames: Mapping[str, str]
) -> dict[Statement, Statement]:
    """Maps each later statement to its earlier version, if it has one."""
    pairs: dict[Statement, Statement] = {}
    old, new = list(before), list(after)
    variables = {scope: scope.locals for scope in {each.scope for each in (*old, *new)}}

    def home(each: Statement) -> Hashable:
        return tuple(renames.get(name, name) for name in _key(each))

    def definition(each: Statement) -> Hashable:
        """Knows a function or a constant again in another file."""
        names = each.scope.key if each.scope.name else sorted(each.sets)
        return tuple(renames.get(name, name) for name in names) or each

    def exact(each: Statement) -> Tokens:
        return tuple(renames.get(token, token) for token in each.tokens)

    def shape(each: Statement) -> Tokens:
        own = variables[each.scope]
        return tuple("_" if token in own else renames.get(token, token) for token in each.tokens)

    def in_context(each: Statement) -> Hashable:
        return home(each), exact(each), each.parent and exact(each.parent)

    def if_distinctive(key: Callable[[Statement], Tokens]) -> Callable[[Statement], Hashable]:
        return lambda each: key(each) if len(each.tokens) >= _DISTINCTIVE or each.calls else each

    def take(key: Callable[[Statement], Hashable]) -> None:
        waiting = _grouped(reversed(old), key)
        for each in new:
            if same := waiting.get(key(each)):
                pairs[each] = same.pop()
        drop_paired()

    def take_alike(key: Callable[[Statement], Hashable], least: float) -> None:
        earlier = _grouped(old, key)
        for group, statements in _grouped(new, key).items():
            pairs.update(_most_alike(earlier.get(group, []), statements, exact, least))
        drop_paired()

    def drop_paired() -> None:
        taken = set(pairs.values())
        old[:] = [each for each in old if each not in taken]
        new[:] = [each for each in new if each not in pairs]

    take(in_context)
    take(lambda each: (home(each), exact(each)))
    take(lambda each: (home(each), shape(each)))
    take(if_distinctive(exact))
    take_alike(home, _ALIKE)
    take(lambda each: (definition(each), exact(each)))
    take_alike(definition, _ALIKE)
    take(if_distinctive(shape))
    # The rest of a function whose statements went elsewhere has probably gone there too.
    went = {earlier.scope: later.scope for later, earlier in pairs.items()}
    take_alike(lambda each: went.get(each.scope, each.scope), _ALIKE)
    # A loop around the same statements is the same loop, however it is written.
    free = {each for each in (*old, *new) if each.role is Role.LOOP}
    for later, earlier in list(pairs.items()):
        if later.parent and earlier.parent and {later.parent, earlier.parent} <= free:
            pairs[later.parent] = earlier.parent
            free -= {later.parent, earlier.parent}
    return pairs


def _grouped(
    statements: Iterable[Statement], key: Callable[[Statement], Hashable]
) -> dict[Hashable, list[Statement]]:
    groups = defaultdict(list)
    for each in statements:
        groups[key(each)].append(each)
    return groups


def _most_alike(
    before: list[Statement],
    after: list[Statement],
    tokens: Callable[[Statement], Tokens],
    least: float,
) -> dict[Statement, Statement]:
    if not before or len(before) * len(after) > _MOST_COMPARED:
        return {}
    bags = {each: Counter(t for t in tokens(each) if t not in _GLUE) for each in (*before, *after)}
    scored = []
    for new in after:
        for old in before:
            if old.role is not new.role and {old.role, new.role} != {Role.PLAIN, Role.EXIT}:
                continue
            likeness = (
                2 * (bags[old] & bags[new]).total() / (bags[old].total() + bags[new].total() or 1)
            )
            if new.calls and bags[new] <= bags[old]:
                likeness += 0.25  # A call was taken out of what surrounded it.
            if (old.binds | old.sets) & (
                new.binds | new.sets
            ) or old.role is new.role is Role.HEADER:
                likeness += 0.35
            elif not old.is_in_function and old.sets and new.sets:
                continue  # two settings, however alike their values
            if likeness >= least:
                scored.append((likeness, old, new))
    pairs: dict[Statement, Statement] = {}
    taken = set()
    for _, old, new in sorted(scored, key=lambda each: -each[0]):
        if new not in pairs and old not in taken:
            pairs[new] = old
            taken.add(old)
    return pairs


@dataclass(eq=False)
class Edit:
    """One statement that was added, changed or removed."""

    before: Statement | None
    after: Statement | None
    gained: list[str] = field(default_factory=list)  # tokens that its function did not have
    lost: list[str] = field(default_factory=list)
    added_calls: dict[str, bool] = field(default_factory=dict)  # True if only moved into a loop
    is_reordered: bool = False
    is_extra: bool = False  # whether the rest of its function runs as it did

    @property
    def statement(self) -> Statement:
        statement = self.after or self.before
        assert statement
        return statement


class Patch:
    """The chunks that differ between two versions of some files."""

    def __init__(self, files: Iterable[tuple[Source, Source]], moves: Mapping[str, str]) -> None:
        """`moves` has the new path of each file that the commit renamed."""
        self.before: list[Statement] = []
        self.after: list[Statement] = []
        for old, new in files:
            was, now = ({(c.owner, c.text) for c in each.chunks} for each in (old, new))
            for source, others, into in ((old, now, self.before), (new, was, self.after)):
                changed = (c for c in source.chunks if (c.owner, c.text) not in others)
                into.extend(each for chunk in changed for each in chunk.statements)
        stems = ((stem_of(old), stem_of(new)) for old, new in moves.items())
        self.renames = {old: new for old, new in stems if old != new}
        self._local_renames: dict[Scope, dict[str, str]] = defaultdict(dict)
        self.earlier = pair(self.before, self.after, self.renames)
        if self._find_renames():
            self.earlier = pair(self.before, self.after, self.renames)
            self._find_renames()
        self.later = {old: new for new, old in self.earlier.items()}

    def tokens_before(self, old: Statement) -> Tokens:
        """Spells an earlier statement with the names that the commit gave."""
        scopes = reversed([*old.scope.outward()])
        local = {k: v for each in scopes for k, v in self._local_renames.get(each, {}).items()}
        return tuple(local.get(each) or self.renames.get(each, each) for each in old.tokens)

    def key_before(self, old: Statement) -> tuple[str, ...]:
        return old.path, *(self.renames.get(name, name) for name in old.scope.key)

    @cached_property
    def new_functions(self) -> dict[Scope, bool]:
        """Says of each function that the commit made whether older code was moved into it."""
        known = set(map(self.key_before, self.before))
        scopes = {each.scope for each in self.after if each.scope.name and _key(each) not in known}
        return {
            scope: any(
                each in self.earlier and each.role is not Role.HEADER for each in scope.statements
            )
            for scope in scopes
        }

    @cached_property
    def edits(self) -> dict[Statement, Edit]:
        """Maps both versions of each statement that changed to its edit."""
        kept = set(map(_key, self.after))
        changed = [new for new in self.after if not self._is_same(new, kept)]
        same = {self.earlier[new] for new in set(self.after).difference(changed)}
        old_ones = [old for old in self.before if old not in same]
        old_by_key, new_by_key = _grouped(old_ones, self.key_before), _grouped(changed, _key)
        dissolved = [e for e in old_ones if e.scope.name and self.key_before(e) not in kept]
        extracted = [new for new in changed if new.scope in self.new_functions]

        edits: dict[Statement, Edit] = {}
        for key in {*old_by_key, *new_by_key}:
            olds, news = old_by_key.get(key, []), new_by_key.get(key, [])
            # Code that is extracted or inlined is no news in the function that it comes to.
            is_new = bool(news) and news[0].scope in self.new_functions
            sources = old_ones if is_new else [*olds, *dissolved] if key in kept else olds
            heirs = changed if key not in kept else [*news, *extracted]
            for edit in self._edits_of(olds, news, sources, heirs):
                if edit.gained or edit.lost or edit.added_calls or edit.is_reordered:
                    edits.update({each: edit for each in (edit.before, edit.after) if each})
        return edits

    @cached_property
    def unguarded(self) -> dict[Statement, Statement]:
        """Maps each statement to a condition that no longer decides whether it runs."""
        found = {}
        for new, old in self.earlier.items():
            if new.is_in_function and self.key_before(old) == _key(new) and new.loops >= old.loops:
                now = {self.earlier.get(each) for each in guards_of(new)}
                memos = [each for each in old.ancestors() if is_memo(each)]
                now |= {self.earlier.get(each) for each in new.ancestors()}
                for guard in (*guards_of(old), *memos):
                    is_gone = (
                        guard not in self.later and guard in self.edits and self.edits[guard].lost
                    )
                    is_moved = guard in self.later and self.later[guard].scope is new.scope
                    if guard.role is not Role.LOOP and guard not in now and (is_gone or is_moved):
                        found[new] = guard
        return found

    @cached_property
    def relocated(self) -> set[tuple[str, str]]:
        """Lists each definition that went to another file, once with each of the two paths."""
        return {
            (name, each.path)
            for new, old in self.earlier.items()
            if new.path != old.path and new.parent is None
            for name in new.sets
            for each in (old, new)
        }

    @cached_property
    def reimported(self) -> dict[tuple[str, str], Statement]:
        """Maps each file and name that now comes from another module to its import."""
        was = {(e.path, name): module for e in self.before for name, module in e.imports.items()}
        return {
            (each.path, name): each
            for each in self.after
            for name, module in each.imports.items()
            if was.get((each.path, name), module) != module
        }

    def keep_shared(self, other: "Patch") -> None:
        """Drops the edits that a merge's other parent had made already."""

        def outcome(edit: Edit) -> Hashable:
            return _key(edit.statement), edit.statement.tokens, edit.after is None

        shared = set(map(outcome, other.edits.values()))
        freed = {(_key(each), each.tokens) for each in other.unguarded}
        self.unguarded = {s: g for s, g in self.unguarded.items() if (_key(s), s.tokens) in freed}
        self.reimported = {k: v for k, v in self.reimported.items() if k in other.reimported}
        self.edits = {each: edit for each, edit in self.edits.items() if outcome(edit) in shared}

    def _is_same(self, new: Statement, kept: set[tuple[str, ...]]) -> bool:
        old = self.earlier.get(new)
        if not old or self.tokens_before(old) != new.tokens or new.loops > old.loops:
            return False
        if new.is_in_function and not old.is_in_function:
            return False
        was_in = self.key_before(old)
        is_elsewhere = new.is_in_function and was_in != _key(new)
        return not is_elsewhere or new.scope in self.new_functions or was_in not in kept

    def _edits_of(
        self,
        olds: list[Statement],
        news: list[Statement],
        sources: list[Statement],
        heirs: list[Statement],
    ) -> Iterable[Edit]:
        had = Counter(token for old in sources for token in self.tokens_before(old))
        has = Counter(token for new in heirs for token in new.tokens)
        old_names = {
            name
            for old in olds[:1]
            for each in old.scope.statements
            for name in self.tokens_before(each)
        }
        new_names = {
            name for new in news[:1] for each in new.scope.statements for name in each.tokens
        }
        # A variable that only carries a value from one half of a split statement to the other
        fresh = {name for new in news for name in new.binds} - old_names
        stale = {name for old in olds for name in old.binds} - new_names
        gained, lost = (
            Counter(t for new in news for t in new.tokens) - had,
            Counter(t for old in olds for t in self.tokens_before(old)) - has,
        )
        old_calls: dict[str, list[int]] = defaultdict(list)
        for each in sources:
            for name, loops in each.calls:
                old_calls[self.renames.get(name, name)].append(loops)
        new_calls = Counter(name for new in news for name, _ in new.calls)

        has_news = bool(gained.keys() - _GLUE - fresh)
        is_extra = not lost and not any(
            new.role in (Role.BRANCH, Role.HEADER) and new not in self.earlier for new in news
        )

        for new in news:
            old = self.earlier[new] if self.earlier.get(new) in sources else None
            was = Counter(self.tokens_before(old) if old else ())
            now = Counter(new.tokens)
            edit = Edit(old, new, is_extra=is_extra)
            edit.gained = [
                t for t in now - was if t in gained and t not in _GLUE and t not in fresh
            ]
            edit.lost = [t for t in was - now if t in lost and t not in _GLUE and t not in stale]
            edit.is_reordered = (
                was == now and old is not None and self.tokens_before(old) != new.tokens
            )
            own_calls = (
                Counter(self.renames.get(name, name) for name, _ in old.calls) if old else Counter()
            )
            for name, loops in new.calls:
                is_more = sum(each == name for each, _ in new.calls) > own_calls[name]
                # A function that gains no word only calls by another name what it called before.
                if is_more and new_calls[name] > len(old_calls[name]) and has_news:
                    edit.added_calls[name] = False
                elif old_calls[name] and loops > max(old_calls[name]):
                    edit.added_calls[name] = True
            if old and new.loops > old.loops and not edit.gained:
                edit.gained = list(new.tokens)
            yield edit
        for old in olds:
            if self.later.get(old) not in heirs:
                tokens = self.tokens_before(old)
                is_exit = old.role is Role.EXIT and len(tokens) == 1
                yield Edit(
                    old,
                    None,
                    lost=[
                        t
                        for t in tokens
                        if t in lost and (is_exit or t not in _GLUE) and t not in stale
                    ],
                )

    def _find_renames(self) -> bool:
        """A name is renamed if the statement that defines it now has another, and it is gone."""
        found = False
        old_words = {token for each in self.before for token in each.tokens}
        new_words = {token for each in self.after for token in each.tokens}
        for new, old in (*self.earlier.items(), *self._headers()):
            if old.tokens == new.tokens or len(old.tokens) != len(new.tokens):
                continue
            for was, now in zip(old.tokens, new.tokens, strict=True):
                if was == now:
                    continue
                if was in old.binds and now in new.binds:
                    if was not in new.scope.locals:
                        self._local_renames[old.scope][was] = now
                elif (
                    was in old.sets
                    and now in new.sets
                    and was not in new_words
                    and now not in old_words
                ):
                    found |= was not in self.renames
                    self.renames[was] = now
        return found

    def _headers(self) -> Iterable[tuple[Statement, Statement]]:
        """Pairs the definitions that differ in nothing but the name that they define."""

        def unnamed(each: Statement) -> Hashable:
            body = each.scope.statements if each.role is Role.HEADER else [each]
            return each.path, tuple(t for part in body for t in part.tokens if t not in each.sets)

        taken = set(self.earlier.values())
        olds = _grouped((each for each in self.before if each.sets and each not in taken), unnamed)
        for new in self.after:
            if new.sets and new not in self.earlier and (same := olds.get(unnamed(new))):
                yield new, same[0]


def is_memo(statement: Statement) -> bool:
    """Says whether it runs a function only once, as `once.Do` and `computeIfAbsent` do."""
    return statement.role in (Role.PLAIN, Role.EXIT) and any(map(MEMO.search, statement.names))


def _key(statement: Statement) -> tuple[str, ...]:
    return statement.path, *statement.scope.key


@lru_cache(maxsize=1 << 12)
def stem_of(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]
