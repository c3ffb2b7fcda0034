"""Where in the code a regression's cost grew: at which statement, and in which call of it."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from profsync.analysis.batch import Frame
from profsync.analysis.functions import Function, Kind, origin_of
from profsync.analysis.lists import first
from profsync.blame.costs import LineStacks, name_of
from profsync.blame.edits import pair
from profsync.blame.entrants import Entrant, Entrants
from profsync.blame.places import Files, Place
from profsync.blame.syntax import Scope, Statement

Costs = dict[Statement | Scope, float]
Part = TypeVar("Part")

_TRACE = 0.002  # a frame with less than this part of a regression's cost is not looked up


@dataclass(frozen=True)
class Regression:
    """A function whose cost grew, by the word of `diff` or of a finding."""

    function: Function
    effect: float  # as a part of the base's total
    followers: tuple[Function, ...] = ()  # that grew with it
    is_certain: bool = True  # If not, it may only help to explain one that is.


class Side(NamedTuple):
    stacks: LineStacks
    files: Files
    scale: float  # turns its values into parts of the base's total, at equal traffic


class Site(NamedTuple):
    scope: Scope
    statement: Statement | None  # None if the profiles have no lines
    callee: str  # empty for the statement's own work, and for calls that it does not spell out
    is_indirect: bool = False  # whether it is such a call, of code in the repo


class Path(NamedTuple):
    """What some stacks have in common."""

    sites: tuple[Site, ...]  # the innermost first
    libraries: tuple[str, ...]  # the dependencies that the innermost site calls into
    leaf: str  # empty if it is the innermost site's own function
    entrant: Entrant | None = None


class Growth:
    """One regression's stacks on both sides, in terms of the head's code."""

    def __init__(
        self, regression: Regression, others: Sequence[Regression], base: Side, head: Side
    ) -> None:
        self.regression = regression
        self.statements: dict[Site, list[Statement]] = {}  # that a site may be
        self.callees: dict[Site, str] = {}  # as the profiles name them, without Go's import path
        self._base, self._head = base, head
        self._head_stacks = _stacks_of(regression, others, head.stacks)
        self._base_stacks = _stacks_of(regression, others, base.stacks)
        self._is_new = not len(self._base_stacks.values)
        if self._is_new:  # Its code may have lain in its callers, or under another name.
            self._base_stacks = base.stacks.through(base.stacks.flags(self._callers()))
        self._head_places = _places(self._head_stacks, head.files)
        self._base_places = _places(self._base_stacks, base.files)
        # The same functions on all their stacks show which of their statements ran before.
        named = {self._head_stacks.functions[row] for row in self._head_places}
        self._wider = [_places_of(named, side) for side in (base, head)]
        self.scopes = {place.scope for place in self._head_places.values()}
        self._base_places |= self._wider[0]
        self.base_scopes = {place.scope for place in self._base_places.values()}

    def measure(self, renames: Mapping[str, str]) -> None:
        """`renames` has the head's name for each file and definition that was renamed."""
        old, new = (
            [each for scope in sorted(scopes, key=_position) for each in scope.statements]
            for scopes in (self.base_scopes, self.scopes)
        )
        self.earlier = pair(old, new, renames)
        self.head = self._paths(self._head_stacks, self._head_places, self._head.scale, {})
        rehomed = self._rehomed(renames)
        base = self._paths(self._base_stacks, rehomed, self._base.scale, renames)
        if self._is_new:
            flags = self._head_stacks.flags([self.regression.function])
            # A closure is only one statement of its function, whose other cost has not moved there.
            own = {
                place.statements[0]
                if name_of(self._head_stacks.frames[row]).is_closure
                else place.scope
                for row, place in self._head_places.items()
                if flags[row]
            }
            base = {
                path: cost
                for path, cost in base.items()
                if any(each.scope in own or each.statement in own for each in path.sites)
            }
        self._sides = base, self.head
        self.costs = _by_site(self.head)
        net = sum(self.head.values()) - sum(base.values())
        self.size = max(net, self.regression.effect / 2, 1e-9)
        # Where code was rearranged, much of what `diff` takes for growth may have only moved.
        self.is_confirmed = net > self.regression.effect / 2
        self.grown = self._grown(_by_site(base))
        self._overall = _overall(rehomed, self._base), _overall(self._wider[1], self._head)
        self.novelty = self._novelties(*self._overall)
        self._grain = max(map(_grain_of, (self._base, self._head)))
        self._evenness: dict[Hashable, float | None] = {}
        self._taken_over: dict[tuple[Statement, Scope], bool] = {}

    def _novelties(self, before: Costs, now: Costs) -> dict[Site, float]:
        """Returns the part of each site's cost that is new, on all stacks and not just these.

        A new wrapper passes old cost on, so no site is newer than the old function around it grew.
        """
        totals = [side.stacks.total * side.scale for side in (self._base, self._head)]
        novelties: dict[Site, float] = {}
        for path in sorted(self.head, key=self.head.__getitem__, reverse=True):
            around = totals[1] - totals[0]
            for site in reversed(path.sites):
                if before.get(site.scope, 0) > 0.1 * now.get(site.scope, 0):
                    around = now.get(site.scope, 0) - before[site.scope]
                if cost := now.get(site.statement or site.scope, 0):
                    grown = cost - before.get(site.statement or site.scope, 0)
                    novelties.setdefault(site, max(min(grown, max(around, self.size)), 0) / cost)
        return defaultdict(float, novelties)

    def evenness(self, of: Scope | Site | str) -> float | None:
        """Returns how far a function, call or library grew alike in all its parts, from 0 to 1.

        That is what more calls look like. It is None where the profiles cannot tell.
        """
        if of not in self._evenness:
            sides: list[dict[Hashable, float]] = [defaultdict(float), defaultdict(float)]
            for parts, paths in zip(sides, self._sides, strict=True):
                for path, cost in paths.items():
                    if of in path.libraries or path.sites[:1] == (of,):
                        parts[path.leaf] += cost
                    elif site := next((each for each in path.sites if each.scope is of), None):
                        parts[site] += cost
            found = _evenness(sides[0], sides[1], self._grain)
            if found is None and isinstance(of, Scope):  # Its other statements lie on other stacks.
                before, now = ({e: side.get(e, 0) for e in of.statements} for side in self._overall)
                found = _evenness(before, now, self._grain)
            self._evenness[of] = found
        return self._evenness[of]

    def part_in(self, weight: Callable[[Path], float]) -> float:
        """Returns the part of the growth, from 0 to 1, that is left if each path is weighted."""
        before, now = (sum(c * weight(path) for path, c in e.items()) for e in self._sides)
        return min(max((now - before) / self.size, 0), 1)

    def libraries_beneath(self) -> set[str]:
        """Names the libraries that take much of the cost, as `diff` does, such as `(regexp)`."""
        stacks = self._head_stacks
        rows = np.flatnonzero(stacks.by_frame()[1] > 0.2 * stacks.values.sum()).tolist()
        origins = (origin_of(stacks.frames[row]) for row in rows)
        return {f"({each.library})" for each in origins if Kind.RUNTIME < each.kind < Kind.UNSURE}

    def ran_before(self, site: Site) -> bool:
        return self._overall[0].get(site.statement or site.scope, 0) > 2 * self._grain

    def took_over(self, statement: Statement, callee: Scope) -> bool:
        """Says whether it makes calls that others made before, as a new wrapper or overload does.

        A call that is really new makes its callee grow by what it costs.
        """
        if (statement, callee) not in self._taken_over:
            stacks, places = self._head.stacks, self._wider[1].items()
            calling, called = np.zeros((2, len(stacks.frames)), bool)
            calling[[row for row, at in places if at.statements == [statement]]] = True
            called[[row for row, at in places if at.scope is callee]] = True
            cost = stacks.through(calling).through(called).values.sum() * self._head.scale
            before, now = (each.get(callee, 0) for each in self._overall)
            self._taken_over[statement, callee] = now - before < cost / 2 and cost > now / 2
        return self._taken_over[statement, callee]

    def seen_called(self, site: Site) -> set[Scope]:
        """Lists the functions that a statement was seen to call without naming them."""
        return {
            inner.scope
            for path in self.head
            for inner, outer in pairwise(path.sites)
            if outer.is_indirect and outer.statement and outer.statement is site.statement
        }

    def name_of(self, scope: Scope) -> str | None:
        """Returns a function's name in the profiles, if it is on the stacks."""
        frames = self._head_stacks.frames
        rows = [row for row, place in self._head_places.items() if place.scope is scope]
        rows = [row for row in rows if not name_of(frames[row]).is_closure]
        return min((self._head_stacks.functions[row].name for row in rows), key=len, default=None)

    def _callers(self) -> set[Function]:
        """Finds the nearest caller on each of the head's stacks that the base has too."""
        stacks, known, callers = self._head_stacks, set(self._base.stacks.functions), set()
        is_it = stacks.flags([self.regression.function])
        for row, _ in stacks.rows():
            start = next((place for place, frame in enumerate(row) if is_it[frame]), len(row))
            above = (stacks.functions[frame] for frame in row[start:])
            callers.add(next((each for each in above if each in known), self.regression.function))
        return callers

    def _rehomed(self, renames: Mapping[str, str]) -> dict[int, Place]:
        """Moves the base's places to where their code lies at the head."""
        later = {old: new for new, old in self.earlier.items()}
        by_key: dict[tuple[str, ...], Scope] = {
            (each.statements[0].path, *each.key): each for each in self.scopes if each.name
        }
        homes: dict[Scope, Scope] = {}
        for scope in self.base_scopes:
            key = tuple(renames.get(each, each) for each in (scope.statements[0].path, *scope.key))
            heirs = Counter(later[each].scope for each in scope.statements if each in later)
            homes[scope] = by_key.get(key) or next(iter(heirs.most_common(1)), (scope,))[0]
        places = {}
        for row, (scope, statements, is_exact) in self._base_places.items():
            moved = [later.get(each, each) for each in statements]
            has_heir = is_exact and statements[0] in later
            places[row] = Place(moved[0].scope if has_heir else homes[scope], moved, is_exact)
        return places

    def _paths(
        self, stacks: LineStacks, places: dict[int, Place], scale: float, renames: Mapping[str, str]
    ) -> dict[Path, float]:
        known: dict[tuple[int, int, bool], Site] = {}
        is_head = places is self._head_places
        entrants = self._entrants(renames) if is_head else None
        libraries = list(map(_library_of, stacks.frames))
        paths: dict[Path, float] = defaultdict(float)
        for row, value in stacks.rows():
            sites: list[Site] = []
            called = []
            for depth, frame in enumerate(row):
                if place := places.get(frame):
                    is_again = bool(sites) and sites[-1].scope is place.scope
                    key = frame, row[depth - 1] if depth else -1, bool(sites) and not is_again
                    if key not in known:
                        callee = (
                            _called_as(stacks.frames[key[1]], places.get(key[1])) if depth else ""
                        )
                        known[key] = self._site(place, renames.get(callee, callee), key[2], is_head)
                        if depth:
                            name = stacks.functions[key[1]].name
                            self.callees.setdefault(
                                known[key],
                                name.rpartition("/")[2] if name.endswith(callee) else callee,
                            )
                    # Without lines, a closure's site says all that there is about its function.
                    if not is_again or known[key].statement or known[key].callee:
                        sites.append(known[key])
                elif not sites and libraries[frame]:
                    called.append(libraries[frame])
            leaf = stacks.functions[row[0]].name if row[0] not in places else ""
            if sites and not leaf and sites[0].statement:
                called = self._native_libraries(sites[0].statement)
            entrant = entrants.of(row) if entrants else None
            path = Path(tuple(dict.fromkeys(sites)), tuple(dict.fromkeys(called)), leaf, entrant)
            paths[path] += value * scale
        return paths

    def _entrants(self, renames: Mapping[str, str]) -> Entrants:
        base, stacks = self._base, self._head_stacks
        before, now = base.stacks.by_function, self._head.stacks.by_function
        renamed = set(renames.values())
        new = {
            row
            for row in np.unique(stacks.stacks.items).tolist()
            if before.get(function := stacks.functions[row], 0) * base.scale
            < 0.05 * now[function] * self._head.scale
            and name_of(stacks.frames[row]).name not in renamed
        }
        owners = {name_of(each).owner for each in base.stacks.frames}
        owners |= {each.owner for each in self.base_scopes}
        rows = np.unique(self._base_stacks.stacks.items).tolist()
        methods = {name_of(base.stacks.frames[row]).name for row in rows}
        return Entrants(stacks.frames, self._head_places, new, owners | renamed, methods)

    def _native_libraries(self, statement: Statement) -> list[str]:
        """Python's profiles have no frame for compiled code, which then looks like own cost."""
        if not statement.path.endswith(".py") or statement.path not in self._head.files.paths:
            return []
        imports = self._head.files.source(statement.path).imports
        modules = (imports.get(name, "").partition(".")[0] for name in sorted(statement.names))
        return list(filter(None, modules))

    def _site(self, place: Place, callee: str, is_in_repo: bool, is_head: bool) -> Site:
        calling = [
            each for each in place.statements if any(callee == name for name, _ in each.calls)
        ]
        site = Site(
            place.scope,
            place.statements[0] if place.is_exact else None,
            callee if calling else "",
            is_in_repo and not calling,
        )
        if is_head:
            self.statements.setdefault(site, calling or place.statements)
        return site

    def _grown(self, before: Mapping[Site, float]) -> dict[Site, float]:
        """Takes what a site gained, less what its neighbours lost to it.

        Cost moves between statements when one is split, between the calls of a statement when one
        replaces another, and from statements that are gone to those that are new.
        """
        changes = {s: self.costs.get(s, 0) - before.get(s, 0) for s in {*self.costs, *before}}
        had_cost = {site.statement for site in before}
        lasting = had_cost & {site.statement for site in self.costs}
        # The likeliest moves come first, and what one has used up is not there for the next.
        for group in (
            lambda site: (site.scope, site.callee, site.is_indirect),
            lambda site: site.statement or site,
            lambda site: (site.scope, site.callee),
            lambda site: site if site.statement in lasting else site.scope,
        ):
            sums: dict[tuple[Hashable, bool], float] = defaultdict(float)
            for site, change in changes.items():
                sums[group(site), change > 0] += abs(change)
            for site, change in changes.items():
                if change:
                    alike, opposite = (sums[group(site), e] for e in (change > 0, change < 0))
                    changes[site] *= max(1 - opposite / alike, 0)
        return {site: min(change, self.size) for site, change in changes.items() if change > 0}


def _stacks_of(
    regression: Regression, others: Sequence[Regression], stacks: LineStacks
) -> LineStacks:
    """Keeps the stacks through the function, but for those of a deeper regression."""
    name, items = regression.function.name, stacks.stacks.items
    if name.startswith("(") and not stacks.flags([regression.function]).any():  # a library
        origins = list(map(origin_of, stacks.frames))
        is_it = np.array([f"({each.library})" == name for each in origins], bool)
        is_own_code = np.array([each.kind is Kind.OWN for each in origins], bool)
        return stacks.only(
            first(stacks.stacks, is_it[items]) < first(stacks.stacks, is_own_code[items])
        )
    own = stacks.flags([regression.function, *regression.followers])
    theirs = stacks.flags(each.function for each in others) & ~own
    return stacks.only(first(stacks.stacks, own[items]) < first(stacks.stacks, theirs[items]))


def _places(stacks: LineStacks, files: Files) -> dict[int, Place]:
    costs = stacks.by_frame()[1]
    rows = np.flatnonzero(costs > _TRACE * stacks.values.sum()).tolist()
    files.prepare([stacks.frames[row] for row in rows])
    return {row: place for row in rows if (place := files.place_of(stacks.frames[row]))}


def _places_of(functions: set[Function], side: Side) -> dict[int, Place]:
    rows = np.flatnonzero(side.stacks.flags(functions)).tolist()
    side.files.prepare([side.stacks.frames[row] for row in rows])
    return {row: place for row in rows if (place := side.files.place_of(side.stacks.frames[row]))}


def _overall(places: Mapping[int, Place], side: Side) -> Costs:
    """Returns the cost of each statement and of each function."""
    costs: Costs = {}
    for keys in (
        {row: place.scope for row, place in places.items()},
        {row: place.statements[0] for row, place in places.items() if place.is_exact},
    ):
        numbers: dict[Statement | Scope, int] = {}
        groups = np.zeros(len(side.stacks.frames), np.int64)
        for row, key in keys.items():
            groups[row] = numbers.setdefault(key, len(numbers) + 1)
        sums = side.stacks.by_group(groups, len(numbers) + 1)[1]
        costs |= {key: float(sums[number]) * side.scale for key, number in numbers.items()}
    return costs


def _called_as(frame: Frame, place: Place | None) -> str:
    """Python's profiles do not say whose `__init__` it is, but the source does."""
    name = name_of(frame)
    return name._replace(owner=name.owner or (place.scope.owner if place else "")).called_as


def _library_of(frame: Frame) -> str:
    """Any code outside the repo may be a dependency, even if its name looks like own code."""
    origin = origin_of(frame)
    return origin.library if origin.kind >= Kind.DEPENDENCY else ""


def _position(scope: Scope) -> tuple[str, int]:
    return scope.statements[0].path, scope.statements[0].line


def _by_site(paths: Mapping[Path, float]) -> dict[Site, float]:
    costs: dict[Site, float] = defaultdict(float)
    for path, cost in paths.items():
        for site in path.sites:
            costs[site] += cost
    return dict(costs)


def _grain_of(side: Side) -> float:
    """Returns the cost of one sample."""
    values = side.stacks.values
    return float(values[values > 0].min(initial=side.stacks.total // 500)) * side.scale


def _evenness(base: Mapping[Part, float], head: Mapping[Part, float], grain: float) -> float | None:
    """Compares how the parts grew, but for the one that gained most, with how the whole did."""
    before, after = sum(base.values()), sum(head.values())
    if not before or after < 1.15 * before:
        return None
    most = max(head, key=lambda part: head[part] - base.get(part, 0))
    others = {part: cost for part, cost in base.items() if part != most and cost > 0}
    rest, factor = sum(others.values()), after / before
    if rest < 2 * grain or rest * (factor - 1) < 2 * math.sqrt(grain * rest * (1 + factor)):
        return None

    def growth(now: Callable[[Part], float]) -> float:
        return sum(c * math.log((now(part) + grain) / (c + grain)) for part, c in others.items())

    seen = growth(lambda part: head.get(part, 0)) / growth(lambda part: base[part] * factor)
    return min(max(seen, 0), 1)
