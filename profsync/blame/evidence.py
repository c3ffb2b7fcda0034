"""How well each edit of a commit explains the growth at a site, and how to say so."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from profsync.blame.conditions import JOINS
from profsync.blame.edits import EMPTIES, MEMO, Edit, Patch, is_memo, pair
from profsync.blame.entrants import Entrant, names_used
from profsync.blame.growth import Growth, Site
from profsync.blame.places import Files
from profsync.blame.reach import (
    CHECK,
    Reach,
    Reached,
    Reading,
    inputs_of,
    may_set,
    stores_of,
    users_of,
)
from profsync.blame.rewording import Rewordings
from profsync.blame.running import Running
from profsync.blame.sizes import edited_keys, is_new_value, is_pattern, size_of
from profsync.blame.syntax import (
    Role,
    Scope,
    Source,
    Statement,
    guards_of,
    is_check,
    is_parsed,
    only_fails,
)

# An edit that fits no better than this merely lies in a function that grew.
NEARBY = 0.15

_DEPENDS = "at {at}, on which {site} depends; that"
_FOCUSED = 6  # edits; a commit with more is likelier to touch some name by chance
_MOSTLY_NEW = 0.85  # of a site's cost
_REWORDED = 0.25  # the size of an edit that seems to say the same in other words
_READ_THERE = 0.7  # the least weight of a name that the site reads itself
_IDLE = 0.6  # what is left to an edit in a function that was not seen to run


class Clue(NamedTuple):
    strength: float  # from 0 to 1
    at: Statement  # of the head: the one to look at
    words: str  # what the commit did, with {at} and {site} for places, before "grew by"
    is_new_work: bool = False  # whether the commit wrote the code that is on the stacks
    subject: str = ""  # a name from the code, for {subject}
    is_data: bool = False  # whether it changes what the code beneath is given, not how often


class Trace:
    """A commit's edits, each carried forward to the head's statement that it lives on in."""

    def __init__(
        self,
        patch: Patch,
        head: Files,
        base: Files,
        growth: Growth,
        renames: Mapping[str, str],
        moves: Mapping[str, str],
        homes: Mapping[str, Collection[str]],
    ) -> None:
        """`homes` has all the files of each definition that went from one to another."""
        self._patch, self._renames, self._homes = patch, renames, homes
        self.ran_before = growth.ran_before
        self._base, self._old_paths = base, {new: old for old, new in moves.items()}
        self.edits: dict[Statement, Edit] = {}
        self.removed: list[tuple[Edit, list[Scope]]] = []
        self.unguarded: dict[Statement, Statement] = {}
        self.origins: dict[Edit, Statement] = {}  # the base's version of an edited statement

        self.reworded: dict[Statement, Edit] = {}

        edits, rewordings = dict.fromkeys(patch.edits.values()), Rewordings(patch)
        self.focus = max(min(_FOCUSED / (len(edits) or 1), 1) ** 0.15, 0.6)
        scopes = dict.fromkeys(
            each.scope for each in (*(e.after for e in edits), *patch.unguarded) if each
        )
        after = [each for scope in scopes for each in scope.statements]
        at_head = dict.fromkeys(each for scope in scopes for each in self._versions(scope, head))
        # What is new to a grown function may have been moved there since.
        arrivals = (
            each
            for scope in growth.scopes - at_head.keys()
            for each in scope.statements
            if each not in growth.earlier or growth.earlier[each].scope.name != scope.name
        )
        now = [*(each for scope in at_head for each in scope.statements), *arrivals]
        heirs = {old: new for new, old in pair(after, now, renames).items()} if after else {}
        at_base = dict.fromkeys(each for scope in scopes for each in self._versions(scope, base))
        origins = pair(
            [each for scope in at_base for each in scope.statements], list(heirs.values()), renames
        )

        for edit in edits:
            if edit.after and (heir := heirs.get(edit.after)):
                if rewordings.holds(edit):
                    self.reworded[heir] = edit
                elif self._lasts(edit, heir, origins.get(heir)):
                    self.edits[heir] = edit
                    if heir in origins:
                        self.origins[edit] = origins[heir]
        for edit in (each for each in edits if not each.after and each.lost):
            if self._is_gone(edit.statement, head) and not rewordings.holds(edit):
                self.removed.append((edit, self._versions(edit.statement.scope, head)))
        for statement, guard in patch.unguarded.items():
            heir = heirs.get(statement)
            if (
                heir
                and self._spelled(guard) not in map(self._spelled, guards_of(heir))
                and self._is_in(guard, base)
                and (guard.role is not Role.BRANCH or not rewordings.keeps_conditions(statement))
            ):
                self.unguarded[heir] = guard
        self.reimported = {
            (path, name): next(each for each in source.mentioning(module) if name in each.imports)
            for (path, name), statement in patch.reimported.items()
            if path in head.paths
            and (source := head.source(path)).imports.get(name)
            == (module := statement.imports[name])
        }

    @cached_property
    def changes(self) -> list[tuple[Edit, Statement | None, float]]:
        """Lists each edit with its place at the head, if it has one, and its size."""
        return [
            *((edit, heir, self.size_of(edit, heir)) for heir, edit in self.edits.items()),
            *((edit, heir, _REWORDED) for heir, edit in self.reworded.items() if edit.before),
            *((e, scopes[0].statements[0] if scopes else None, 1) for e, scopes in self.removed),
        ]

    def named(self, name: str) -> str:
        """Returns the name that a definition has at the head."""
        return self._renames.get(name, name)

    def extracted(self, name: str) -> bool:
        """Says whether the commit made a function of that name out of older code."""
        return any(
            is_moved and self.named(scope.name) == name
            for scope, is_moved in self._patch.new_functions.items()
        )

    def had(self, token: str) -> bool:
        """Says whether the code that the commit changed held the token already."""
        return any(token in each.tokens for each in self._patch.before)

    def size_of(self, edit: Edit, heir: Statement) -> float:
        keys = edited_keys(edit)
        return size_of(edit, heir, self.origins.get(edit), keys | set(map(self.named, keys)))

    def _versions(self, scope: Scope, files: Files) -> list[Scope]:
        """Finds the same function, or top-level statement, at the head or the base."""
        root = scope.statements[0]
        path = root.path if root.path in files.paths else self._old_paths.get(root.path, "")
        found = self._versions_in(scope, files.source(path)) if path in files.paths else []
        for name in () if found else root.sets:
            for home in self._homes.get(self._renames.get(name, name), ()):
                found += self._versions_in(scope, files.source(home)) if home in files.paths else []
        return found

    def _versions_in(self, scope: Scope, source: Source) -> list[Scope]:
        if scope.name:
            name = self._renames.get(scope.name, scope.name)
            names = {name, scope.name, *(old for old, new in self._renames.items() if new == name)}
            found = [each for one in names for each in source.functions(one)]
            return [each for each in found if each.owner == scope.owner] or found
        defined = {name for each in scope.statements[:2] for name in each.sets}
        names = {self._renames.get(each, each) for each in defined} | defined
        if names:
            setting = (
                each for name in names for each in source.mentioning(name) if name in each.sets
            )
            return list(dict.fromkeys(each.scope for each in setting if not each.scope.name))
        words = sorted(scope.statements[0].names, key=len)[-1:]
        return list(
            dict.fromkeys(
                each.scope
                for word in words
                for each in source.mentioning(word)
                if not each.scope.name
            )
        )

    def _spelled(self, statement: Statement) -> tuple[str, ...]:
        variables = statement.scope.locals
        return tuple(
            "_" if each in variables else self._renames.get(each, each) for each in statement.tokens
        )

    def _lasts(self, edit: Edit, heir: Statement, origin: Statement | None) -> bool:
        """An edit that was undone, or that undid another, cannot be a cause."""

        def is_as(other: Statement | None) -> bool:
            if not other or other.loops != heir.loops or other.scope.name != heir.scope.name:
                return False
            return other.tokens == heir.tokens or (
                self._spelled(other) == self._spelled(heir)
                and not heir.scope.locals.intersection(edit.gained)
            )

        return not is_as(origin) and not is_as(edit.before)

    def _is_in(self, statement: Statement, files: Files) -> bool:
        others = (
            each for scope in self._versions(statement.scope, files) for each in scope.statements
        )
        return self._spelled(statement) in map(self._spelled, others)

    def _is_gone(self, statement: Statement, head: Files) -> bool:
        return self._is_in(statement, self._base) and not self._is_in(statement, head)


class Surroundings(NamedTuple):
    """What bears on one statement of the head."""

    statement: Statement
    guards: list[Statement]
    inputs: list[Statement]
    users: list[Statement]  # only for memory that stays in use
    stores: list[Statement]  # that keep its result, so that it need not run again
    reached: Reached  # from all the statements that its site may be
    is_retained: bool

    @classmethod
    def of(
        cls, site: Site, statements: Sequence[Statement], reach: Reach | None, is_retained: bool
    ) -> list["Surroundings"]:
        reached = Reached({}, {}, set(), {})
        if reach:
            weights = {each: _weight_of(each, site, len(statements)) for each in statements}
            reached = reach.of(weights, is_retained, site.callee)
        return [
            cls(
                each,
                guards_of(each),
                inputs_of(each),
                users_of(each) if is_retained else [],
                stores_of(each),
                reached,
                is_retained,
            )
            for each in statements
        ]


def _weight_of(statement: Statement, site: Site, among: int) -> float:
    """Without lines, the cost may lie on another statement, and hardly on a check."""
    if site.statement or site.callee:
        return 1
    is_rare = any(map(only_fails, (statement, *statement.ancestors())))
    return 0.8 * max(min(_FOCUSED / among, 1) ** 0.15, 0.7) * (CHECK if is_rare else 1)


def clues(
    trace: Trace,
    site: Site,
    candidates: Sequence[Surroundings],
    newness: float,
    reach: Reach,
    running: Running,
    on_stacks: set[str],
) -> Iterator[Clue]:
    """`newness` is the part of the site's cost that is growth."""
    for around in candidates:
        yield from _at_the_site(trace, site, around.statement, newness, on_stacks)
        yield from _on_its_cache(trace, around)
        yield from _reimports(trace, site, around.statement, on_stacks)
    inside = [(each, clue) for each in candidates for clue in _in_its_function(trace, each)]
    # An edit that bears on all the statements fits wherever the cost lies.
    counts = Counter((clue.words, clue.subject or clue.at) for _, clue in inside)
    for around, clue in inside:
        covered = min(counts[clue.words, clue.subject or clue.at] / len(candidates), 1) ** 0.3
        weight = max(_weight_of(around.statement, site, len(candidates)), covered)
        yield clue._replace(strength=weight * clue.strength)
    for around in candidates[:1]:
        yield from _emptying(trace, around.reached)
        for clue in _elsewhere(trace, site, around, reach, running, on_stacks):
            is_of_cache = MEMO.search(clue.subject) and not clue.is_new_work
            yield clue._replace(is_data=True) if is_of_cache else clue


def use_of(trace: Trace, entrant: Entrant, reach: Reach) -> Clue | None:
    for heir, edit in trace.edits.items():
        for name in names_used(edit, heir, entrant):
            if not entrant.path or reach.may_mean(heir.path, name, entrant.path):
                words = "brought in `{subject}` at {at}, whose cost"
                return Clue(0.85 if entrant.path else 0.7, heir, words, True, name)
    return None


def _at_the_site(
    trace: Trace, site: Site, statement: Statement, newness: float, on_stacks: set[str]
) -> Iterator[Clue]:
    edit = trace.edits.get(statement)
    if statement in trace.reworded and (site.statement or site.callee):
        # Other words for the same may yet cost more, and then a part of the cost is new.
        # They cannot be why a function has begun to run.
        fit = 0.5 * newness**4 if trace.ran_before(site._replace(statement=None)) else 0
        yield Clue(max(NEARBY, fit), statement, "reworded the line at {at}, which")
    if not edit or statement.role is Role.HEADER:
        return
    added = {trace.named(name): is_moved for name, is_moved in edit.added_calls.items()}
    sure = 1 if site.statement or site.callee else _chance_of(statement, bool(added), site)
    if not site.is_indirect and newness > _MOSTLY_NEW:  # More calls seldom do that to a function.
        sure = max(sure, 0.6)
    if site.callee in added and not edit.lost and (edit.before or edit.is_extra):
        newness = 1  # The call replaced nothing, whatever else its statement costs.
    strength = sure * (0.6 + 0.4 * newness)
    hands_on = site.is_indirect or site.callee in on_stacks
    # A new statement with old cost has mostly taken the place of another.
    if not edit.before and newness < (_MOSTLY_NEW if hands_on else 0.6):
        strength *= 0.7
    in_loop = " in the loop" if statement.loops else ""
    if site.callee in added:
        if added[site.callee]:
            yield Clue(
                1,
                statement,
                "moved the call to `{subject}` into the loop at {at}, which",
                True,
                site.callee,
            )
        elif trace.extracted(site.callee):
            yield Clue(
                0.3,
                statement,
                "moved code into `{subject}`, called at {at}, which",
                False,
                site.callee,
            )
        else:
            yield Clue(
                strength,
                statement,
                f"added the call to `{{subject}}`{in_loop} at {{at}}, which",
                True,
                site.callee,
            )
    elif memo := next((each for each in edit.lost if each[0] != '"' and MEMO.search(each)), ""):
        yield Clue(0.85, statement, "took `{subject}` out of the line at {at}, which", False, memo)
    elif site.callee or (
        site.is_indirect
        and statement.calls
        and edit.before
        and not (added and newness > _MOSTLY_NEW)
    ):
        # An argument that is added mostly hands something on. One that is replaced is other data.
        is_replaced = edit.before and edit.before.arguments == statement.arguments
        size = max(trace.size_of(edit, statement), 0.9 if is_replaced else 0)
        call = "call to `{subject}`" if site.callee else "call"
        words = f"changed the {call} at {{at}}, which"
        fit = 0.8 if site.callee and site.callee not in on_stacks else 0.6
        yield Clue(fit * size * sure, statement, words, False, site.callee, is_data=True)
    elif added and (edit.before or not site.is_indirect) and not all(map(trace.extracted, added)):
        callee = next(iter(added))
        yield Clue(
            0.95 * strength,
            statement,
            f"added the call to `{{subject}}`{in_loop} at {{at}}, which",
            # Without lines, a call in the place of another may cost what that did.
            bool(site.statement) or not edit.lost,
            callee,
        )
    elif not edit.before:
        what = "loop" if statement.role is Role.LOOP else "line"
        yield Clue(0.95 * strength, statement, f"added the {what} at {{at}}, which", True)
    else:
        yield Clue(
            0.8 * sure * trace.size_of(edit, statement),
            statement,
            "changed the line at {at}, which",
        )


def _chance_of(statement: Statement, adds_call: bool, site: Site) -> float:
    """Without lines, the cost may lie on any statement, and likelier on one that does much."""
    if statement.loops or statement.role is Role.LOOP:
        return 0.85
    if site.is_indirect:
        return 0.7 if adds_call else 0.4
    if not statement.calls:
        return 0.4 if statement.role is Role.BRANCH or is_pattern(statement) else 0.3
    working = sum(bool(each.calls) for each in statement.scope.statements)
    return max(0.85 if adds_call else 0.7 if is_pattern(statement) else 0.4, working**-0.5)


def _on_its_cache(trace: Trace, around: Surroundings) -> Iterator[Clue]:
    """Code behind a cache runs more often if less is stored, under another key, or dropped."""
    for store in around.stores:
        deciding = [each for each in guards_of(store) if each.role is Role.BRANCH]
        keys = [each for each in around.inputs if each.binds & store.names]
        for each in (store, *deciding, *keys):
            edit = trace.edits.get(each)
            # A new condition counts, unless the store came with it.
            is_narrowed = each in deciding and store not in trace.edits
            if edit and (edit.before or is_narrowed) and each not in around.guards:
                words = "changed how `{subject}` is filled at {at}, behind which {site}"
                # The least change makes another key.
                size = trace.size_of(edit, each) if each in deciding else 1
                yield Clue(0.85 * size, each, words, False, min(store.sets), is_data=True)


def _emptying(trace: Trace, reached: Reached) -> Iterator[Clue]:
    caches = reached.caches
    for each, edit in trace.edits.items() if caches else ():
        for call in filter(EMPTIES.search, edit.added_calls):
            if cache := next(filter(None, map(caches.get, (call, *sorted(each.sets)))), None):
                words = "added a call that empties `{subject}` at {at}, behind which {site}"
                yield Clue(0.85 * cache.weight, each, words, False, cache.name, is_data=True)


def _in_its_function(trace: Trace, around: Surroundings) -> Iterator[Clue]:
    statement = around.statement
    if guard := trace.unguarded.get(statement):
        what = "the condition `{subject}`" if guard.role is Role.BRANCH else "`{subject}`"
        fit = NEARBY if only_fails(guard) else 0.85
        yield Clue(fit, statement, f"took away {what} before {{at}}, which", False, _quoted(guard))
    for each in filter(trace.reworded.__contains__, around.guards):
        # With `if kept` for `if kept is not None`, a cache misses whatever is empty.
        fit = 0.5 if around.stores else NEARBY
        yield Clue(fit, each, "reworded the condition at {at}, after which {site}")
    for each, edit in trace.edits.items():
        if each.scope is not statement.scope:
            continue
        size = trace.size_of(edit, each)
        if each.role is Role.HEADER:
            if edit.before and edit.lost:
                is_undecorated = "@" in edit.lost
                what = (
                    "removed a decorator of"
                    if is_undecorated
                    else "changed the decorators or defaults of"
                )
                yield Clue(
                    0.85 if is_undecorated else 0.65 * size,
                    each,
                    f"{what} `{{subject}}` at {{at}}, where {{site}}",
                    False,
                    each.scope.name,
                )
        elif each in around.guards and each.role is Role.LOOP:
            if edit.before:
                yield Clue(0.75 * size, each, "changed the loop at {at}, in which {site}")
            else:
                yield Clue(0.85, each, "added the loop at {at}, in which {site}", True)
        elif each in around.guards and edit.before:
            fit = _fit_of_condition(edit, each, statement, size)
            fit *= CHECK if is_check(each, statement) else 1
            yield Clue(fit, each, "changed the condition at {at}, after which {site}")
        elif each in around.users and (edit.added_calls or not edit.before):
            keeps = 0.85 if each.sets and not each.binds else 0.5
            yield Clue(
                keeps,
                each,
                "added the line at {at}, which takes what is allocated at {site}; that",
                True,
            )
        elif each in around.inputs:
            name = min(each.binds | each.sets)
            yield Clue(
                0.55 * size * _part_read(edit, trace, around) if edit.before else 0.45,
                each,
                f"changed `{{subject}}` {_DEPENDS}",
                False,
                name,
                is_data=True,
            )
        if edit.before or each.role is not Role.HEADER:
            yield Clue(NEARBY, each, "changed the function at {at}, in which {site}")
    read = {name for each in (statement, *around.guards, *around.inputs) for name in each.names}
    for edit, scopes in trace.removed:
        if statement.scope in scopes:
            old = edit.statement
            bears = read & (old.binds | old.sets) or (
                old.role is Role.EXIT and old.loops and statement.loops
            )
            # A cache that is no longer filled, or something that is no longer closed
            stores = old.sets & {
                name for each in around.guards + around.inputs for name in each.names
            }
            releases = around.users and old.calls and old.names & statement.binds
            # What it did may have spared later calls their work.
            fit = 0.3 if old.sets or (old.calls and not old.binds) else NEARBY
            yield Clue(
                0.8 if stores or releases else 0.65 if bears else fit,
                statement,
                "removed `{subject}` near {at}, which",
                False,
                _quoted(old),
            )


def _reimports(
    trace: Trace, site: Site, statement: Statement, on_stacks: set[str]
) -> Iterator[Clue]:
    for name in statement.names if not site.is_indirect else ():
        if at := trace.reimported.get((statement.path, name)):
            # Code that only moves to another module of the repo is imported anew as well.
            strength = 0.25 if site.callee in on_stacks else 0.75
            yield Clue(strength, at, f"changed the import of `{{subject}}` {_DEPENDS}", False, name)


def _elsewhere(
    trace: Trace,
    site: Site,
    around: Surroundings,
    reach: Reach,
    running: Running,
    on_stacks: set[str],
) -> Iterator[Clue]:
    statement, readings = around.statement, around.reached.names
    for edit, heir, size in trace.changes:
        each, at = edit.statement, heir or statement
        if (at.scope is statement.scope and at is not statement) or each.role is Role.IMPORT:
            continue
        known = at if edit.after else each
        size *= 1.2 if is_new_value(edit) else trace.focus
        # A function that is on no stack seldom sets anything, but it may well empty a store.
        live = 1 if around.is_retained or running.may_have(known) or is_memo(known) else _IDLE
        fed = around.reached.feeders.get(at) if edit.after else None
        if fed and (edit.lost or at.role is not Role.HEADER):
            strength = fed.weight * size * live * (0.7 if edit.before else 0.35)
            strength *= _part_read(edit, trace, around)
            yield Clue(
                strength, at, f"changed `{{subject}}`{_values(edit)} {_DEPENDS}", False, fed.name
            )
        # A literal's key gives a value to a field, and not to a type or a function of its name.
        keys = set(map(trace.named, edited_keys(edit))) & around.reached.members
        for name in (known.sets | keys) - {known.scope.name}:
            reading = readings.get(name) if is_parsed(each.path) else around.reached.key(name)
            is_member = name in around.reached.members
            if (
                reading
                and may_set(known, name, is_member)
                and reach.is_connected(reading, each.path)
            ):
                # A call on it, such as `put`, says less than a new value does.
                is_call = name in known.sets and is_parsed(each.path) and _is_bare_call(known)
                fit = 0.5 if is_call and edit.after else 0.7
                fit = 0.4 if not edit.before or known.role is Role.CLASS else fit
                if not edit.after and not around.is_retained and not MEMO.search(name):
                    fit = 0.5
                strength = reading.weight * size * live * fit
                if not edit.after:
                    yield Clue(
                        strength,
                        at,
                        "removed `{subject}` near {at}, on which {site} depends; that",
                        False,
                        _quoted(each),
                    )
                else:
                    yield Clue(
                        strength,
                        at,
                        f"changed `{{subject}}`{_values(edit)} {_DEPENDS}",
                        False,
                        name,
                    )
        reading = readings.get(known.scope.name)
        if not reading or not reach.is_connected(reading, each.path):
            continue
        if (
            each.role is Role.HEADER
            and "@" in edit.gained
            and edit.before
            and reading.weight >= _READ_THERE
            and not site.callee
        ):
            yield Clue(
                0.9,
                at,
                "added a decorator to `{subject}` at {at}, whose call at {site}",
                True,
                reading.name,
            )
        elif reading.name not in on_stacks and (edit.before or each.role is not Role.HEADER):
            yield Clue(
                (0.5 if _is_own_cost(site, reading) else 0.4) * reading.weight * size,
                at,
                f"changed `{{subject}}` {_DEPENDS}",
                False,
                reading.name,
            )


def _part_read(edit: Edit, trace: Trace, around: Surroundings) -> float:
    """Of a literal with several fields, the code may read only others than were edited."""
    keys, read = set(map(trace.named, edited_keys(edit))), around.reached.names.keys()
    return 0.5 if keys and not keys & read and edit.statement.keys.keys() & read else 1


def _is_bare_call(statement: Statement) -> bool:
    return bool(statement.calls and statement.scope.name) and not any(
        each.endswith("=") for each in statement.tokens
    )


def _is_own_cost(site: Site, reading: Reading) -> bool:
    """A profiler may count a short or inlined function as the statement that calls it."""
    return not site.callee and not site.is_indirect and reading.weight >= _READ_THERE


def _fit_of_condition(edit: Edit, guard: Statement, statement: Statement, size: float) -> float:
    """A condition that only gained a term lets the statement run more often, or else less."""
    if edit.is_reordered and JOINS.keys() & guard.tokens:
        return NEARBY
    gained = {JOINS[each] for each in edit.gained if each in JOINS}
    if edit.lost or len(gained) != 1:
        return 0.7 * size
    (needs_all,) = gained
    return 0.85 if (guard in statement.ancestors()) != needs_all else 0


def _values(edit: Edit) -> str:
    is_plain = (
        len(edit.lost) == len(edit.gained) == 1
        and (edit.lost[0] + edit.gained[0]).replace(".", "").isalnum()
    )
    return f" from {edit.lost[0]} to {edit.gained[0]}" if is_plain else ""


def _quoted(statement: Statement) -> str:
    return statement.text if len(statement.text) <= 60 else f"{statement.text[:57]}..."
