"""Ranks the commits between two refs by how much of a regression's growth each explains."""

import math
import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from profsync.blame.dependencies import Bump, bumps
from profsync.blame.edits import Patch
from profsync.blame.entrants import Entrant
from profsync.blame.evidence import NEARBY, Clue, Surroundings, Trace, clues, use_of
from profsync.blame.git import Commit
from profsync.blame.growth import Growth, Path, Regression, Side, Site
from profsync.blame.history import History
from profsync.blame.leads import Leads
from profsync.blame.reach import Reach
from profsync.blame.running import Running
from profsync.blame.syntax import Role, Statement

Confidence = Literal["high", "medium", "low"]

# These are parts of a regression's growth.
_NOTABLE = 0.03  # a site with less is not looked at
_FOLLOWED = 0.15  # the names that a site reads are followed from here on
_LISTED = 0.08  # a commit that explains less is not listed
_FAR_BEHIND = 0.25  # nor is one that explains less than this part of what the first does
_FITS = 0.2  # if no commit explains this much, none is blamed
_LIKELY, _SURE = 0.3, 0.5
_LEAD, _CLEAR_LEAD = 1.2, 1.5  # times what the next commit explains of the same stacks
_EARLIER = 0.65  # what is left to a commit whose new code became costly only with a later one's
_ALL_NEW = 0.93  # of a site's cost
_SHARPNESS = 2  # The odds of a commit go with this power of what it explains.
_GUESS = 0.15  # the least strength of a lead that is listed where no commit fits
_HUNCH = 0.6  # the chance that a doubtful regression is one
_SECOND_REASON = 0.5  # what counts of the weaker of a commit's clues and its lead
_SLIGHT = 0.03  # of the base's total; a smaller regression is not worth a guess
_DWARFED = 0.2  # of the largest regression
_MOST_FILES = 60  # in which leads are looked for
_MOST_GUESSES = 5  # commits of low confidence that are listed
_UNEVEN = 0.7  # see _as_from_above
_FARTHEST = 0.25  # what is left to an edit far above the cost
_MOST_MOVES = 4  # of a definition from file to file, that are followed
_RETAINED = ("inuse_space", "inuse_objects", "space", "objects", "goroutine", "threads")


@dataclass(frozen=True)
class Suspect:
    rank: int
    commit: str
    subject: str
    author: str
    function: str  # to look at; for a constant or a dependency, the one that grew
    file: str
    line: int | None
    confidence: Confidence
    evidence: str
    regression: str  # the function that `diff` or the finding names
    effect: float  # that regression's, as a part of the base's total
    fits: bool = True  # False if no commit fits, so that this is a mere guess


class Ranking(NamedTuple):
    suspects: list[Suspect]
    unexplained: list[Regression]
    nearby: list[Commit]  # that touch the code of those, in ways that do not fit
    is_in_repo: bool  # whether any of the code that grew was found
    is_explained: bool  # whether any regression is; if not, the suspects are only leads


class _Credit(NamedTuple):
    """The best reason to hold a commit responsible for one path's cost."""

    amount: float
    site: Site | None
    reason: Clue | Bump


def rank(history: History, regressions: Sequence[Regression], base: Side, head: Side) -> Ranking:
    certain = [each for each in regressions if each.is_certain]
    inquiry = _Inquiry(history, base, head)
    cases, hunches = inquiry.open(certain, certain), []
    is_in_repo = bool(inquiry.on_stacks)
    if unclear := [each for each in cases if each.needs_leads]:
        inquiry.add_leads(unclear)
    largest = max(cases, key=lambda each: each.growth.regression.effect, default=None)
    if largest and largest.needs_leads and largest.best_share < _SURE:
        hunches = inquiry.open([each for each in regressions if not each.is_certain], certain)

    scale = largest.growth.regression.effect if largest else 0
    found = [each for case in (*cases, *hunches) for each in case.ranked(history, scale)]
    explained = [each for each in cases if each.best_share >= _FITS]
    # Where stacks are cut off, a library's part of an explained regression shows without a caller.
    within = {name for case in explained for name in case.growth.libraries_beneath()}
    others = [each for each in cases if each not in explained]
    return Ranking(
        [replace(each, fits=bool(explained)) for each in _in_order(found)],
        [e.growth.regression for e in others if e.growth.regression.function.name not in within],
        [each for each in history.commits if any(each.hash in case.clues for case in others)],
        is_in_repo,
        bool(explained),
    )


class _Inquiry:
    """Reads the history of more and more files, as the regressions lead to them."""

    def __init__(self, history: History, base: Side, head: Side) -> None:
        self._history, self._base, self._head = history, base, head
        self._reach, self._running = Reach(head.files, history.paths), Running(base, head)
        self._patches: dict[str, Patch] = {}  # by commit
        self._paths: set[str] = set()  # that those cover
        self._functions: set[str] = set()  # on the regressions' stacks
        self.on_stacks: set[str] = set()  # the paths of those

    def open(
        self, regressions: Sequence[Regression], rivals: Sequence[Regression]
    ) -> list["_Case"]:
        """Weighs each commit's clues. A stack belongs to the deepest of the `rivals` on it."""
        base, head, history = self._base, self._head, self._history
        is_retained = bool(head.stacks.metric and head.stacks.metric.type in _RETAINED)
        growths = [Growth(e, [o for o in rivals if o is not e], base, head) for e in regressions]
        cases = [_Case(each, self._reach, self._running, is_retained) for each in growths]
        scopes = (scope for each in growths for scope in each.scopes | each.base_scopes)
        self.on_stacks |= {history.path_of(scope.statements[0].path) for scope in scopes}
        self._functions |= {scope.name for each in growths for scope in each.scopes}
        # The first pass over the history learns the new names, without which no growth is right.
        self._read(self.on_stacks)
        renames = self._renames()
        for case in cases:
            case.measure(renames)
        self._widen(set(self._reach.paths))
        for case in cases:
            for commit, trace in self._traces(case):
                case.weigh(commit, trace)
            case.settle(history)
        return cases

    def add_leads(self, cases: Sequence["_Case"]) -> None:
        self._widen(set(self._reach.nearest(self.on_stacks, _MOST_FILES)))
        for case in cases:
            case.add_leads(self._traces(case))

    def _read(self, paths: set[str]) -> None:
        again = {commit.hash for commit, _ in self._history.changes(paths - self._paths)}
        self._paths |= paths
        if again:
            patches = self._history.patches(self._paths, again)
            self._patches |= {commit.hash: patch for commit, patch in patches}

    def _widen(self, paths: set[str]) -> None:
        """Reads these files, and those from which code that matters was moved."""
        names = self._reach.names | self._functions
        for _ in range(_MOST_MOVES):
            for commit, patch in self._in_order():
                paths |= self._history.former_homes(commit, patch, names, self._paths | paths)
            if paths <= self._paths:
                break
            self._read(paths)

    def _in_order(self) -> list[tuple[Commit, Patch]]:
        return [
            (e, self._patches[e.hash]) for e in self._history.commits if e.hash in self._patches
        ]

    def _renames(self) -> dict[str, str]:
        """Maps each old name and path to the last one."""
        renames: dict[str, str] = {}
        for _, patch in reversed(self._in_order()):
            renames |= {old: renames.get(new, new) for old, new in patch.renames.items()}
        return renames | self._history.moves

    def _traces(self, case: "_Case") -> Iterator[tuple[Commit, Trace]]:
        files, moves = (self._head.files, self._base.files), self._history.moves
        renames, homes = self._renames(), defaultdict(set)
        for name, path in (each for patch in self._patches.values() for each in patch.relocated):
            homes[renames.get(name, name)].add(path)
        for commit, patch in self._in_order():
            if patch.edits or patch.unguarded or patch.reimported:
                yield commit, Trace(patch, *files, case.growth, renames, moves, homes)


def _in_order(found: list[tuple[float, Suspect]]) -> list[Suspect]:
    """Lists each commit once, with its best evidence. Those that answer for most go first."""
    totals: dict[str, float] = defaultdict(float)
    best: dict[str, Suspect] = {}
    for amount, suspect in sorted(found, key=lambda e: (e[1].confidence != "high", -e[0])):
        totals[suspect.commit] += amount
        best.setdefault(suspect.commit, suspect)
    ordered = sorted(best.values(), key=lambda each: -totals[each.commit])
    surplus = [each for each in ordered if each.confidence == "low"][_MOST_GUESSES:]
    listed = (each for each in ordered if each not in surplus)
    return [replace(each, rank=number) for number, each in enumerate(listed, 1)]


class _Case:
    """The evidence on one regression."""

    def __init__(self, growth: Growth, reach: Reach, running: Running, is_retained: bool) -> None:
        self._running = running
        self._credited: dict[str, dict[Path, _Credit]] = defaultdict(dict)  # by commit
        self._shares: dict[str, float] = {}  # of the growth, by commit
        self._leads: dict[str, Clue] = {}  # by commit
        self._has_lead = False  # that is worth a guess
        self.growth, self._reach, self._is_retained = growth, reach, is_retained
        self.clues: dict[str, dict[Site, list[Clue]]] = {}  # by commit, oldest first
        self._surroundings: dict[Site, list[Surroundings]] = {}
        self._entrants: list[Entrant] = []
        self._uses: dict[tuple[str, Entrant | None], Clue] = {}  # by commit
        self._written: set[tuple[Site, Statement]] = set()  # by the commits weighed so far
        self._on_stacks = {scope.name for scope in growth.scopes}

    def measure(self, renames: Mapping[str, str]) -> None:
        growth = self.growth
        growth.measure(renames)
        for site, grown in growth.grown.items():
            if grown >= _NOTABLE * growth.size:
                reach = self._reach if grown >= _FOLLOWED * growth.size else None
                statements = growth.statements[site]
                if not site.callee and not site.is_indirect:
                    # A sample may land just after the call that took the time.
                    called = growth.seen_called(site)
                    statements = statements + [e for scope in called for e in scope.statements]
                self._surroundings[site] = Surroundings.of(
                    site, statements, reach, self._is_retained
                )
        costs: dict[Entrant, float] = defaultdict(float)
        for path, cost in growth.head.items():
            if path.entrant:
                costs[path.entrant] += cost
        self._entrants = [each for each in costs if costs[each] >= _NOTABLE * growth.size]
        for each in self._entrants:
            self._reach.mention(each.spellings)

    def weigh(self, commit: Commit, trace: Trace) -> None:
        for site, candidates in self._surroundings.items():
            newness = self._novelty(site)
            found = [
                self._in_its_history(site, clue)
                for clue in clues(
                    trace, site, candidates, newness, self._reach, self._running, self._on_stacks
                )
            ]
            if found:
                self.clues.setdefault(commit.hash, {})[site] = found
                self._written.update((site, each.at) for each in found if each.is_new_work)
        for entrant in self._entrants:
            if use := use_of(trace, entrant, self._reach):
                self._uses[commit.hash, entrant] = use
                self.clues.setdefault(commit.hash, {})

    def _in_its_history(self, site: Site, clue: Clue) -> Clue:
        """Discounts a new line beside the site, and a rewrite of one that was costly already."""
        if (
            site.statement
            and clue.at.scope is not site.scope
            and clue.is_new_work
            and clue.at.role is not Role.HEADER
        ):
            return clue._replace(strength=0.6 * clue.strength)
        is_unseen = clue.is_data or (clue.is_new_work and not site.callee)
        if is_unseen and (site, clue.at) in self._written:
            return clue._replace(strength=0.75 * clue.strength, is_new_work=False)
        return clue

    def settle(self, history: History) -> None:
        """Works out how much of the growth each commit's clues explain."""
        growth, credits = self.growth, self._credited
        libraries = {each for path, cost in growth.head.items() for each in path.libraries}
        bumped = list(bumps(history, libraries))
        for path, cost in growth.head.items():
            for commit, credit in self._credits(path, cost, bumped):
                if path not in credits[commit] or credit.amount > credits[commit][path].amount:
                    credits[commit][path] = credit
        self._shares = {
            commit: min(sum(each.amount for each in its.values()) / growth.size, 1.2)
            for commit, its in credits.items()
        }

    @property
    def best_share(self) -> float:
        return max(self._shares.values(), default=0)

    @property
    def needs_leads(self) -> bool:
        best = max(self._shares, key=self._shares.__getitem__, default=None)
        is_sure = best and self._confidence(best) == "high"
        return self.growth.regression.effect >= _SLIGHT and not is_sure

    def add_leads(self, traces: Iterable[tuple[Commit, Trace]]) -> None:
        leads = Leads(self.growth, self._running, self._reach)
        found = {commit.hash: lead for commit, trace in traces if (lead := leads.best(trace))}
        self._has_lead = any(each.strength >= _GUESS for each in found.values())
        # What holds for many commits says less about each.
        alike = Counter(each.words for each in found.values())
        for commit, lead in found.items():
            strength = lead.strength / alike[lead.words] ** 0.2
            self._leads[commit] = lead._replace(strength=strength)

    def ranked(self, history: History, largest: float) -> list[tuple[float, Suspect]]:
        """Gives each suspect the part of the base's total that it is expected to answer for."""
        scores, effect = dict(self._shares), self.growth.regression.effect
        for commit, clue in self._leads.items():
            weaker, stronger = sorted((scores.get(commit, 0), clue.strength))
            scores[commit] = stronger + _SECOND_REASON * weaker * max(1 - stronger, 0)
        is_certain = self.growth.regression.is_certain
        best = max(scores.values(), default=0)
        if best < (_FITS if is_certain else _SURE) and not self._has_lead:
            return []
        odds = _FITS**_SHARPNESS + sum(each**_SHARPNESS for each in scores.values())
        ranked = []
        for each in reversed(history.commits):
            if (score := scores.get(each.hash, 0)) < _LISTED:
                continue
            lead = self._leads.get(each.hash)
            if lead and lead.strength > self._shares.get(each.hash, 0):
                suspect = self._suspect(each, None, lead, "low")
            else:
                amounts: dict[tuple[Site | None, Clue | Bump], float] = defaultdict(float)
                for credit in self._credited[each.hash].values():
                    amounts[credit.site, credit.reason] += credit.amount
                site, reason = max(amounts, key=amounts.__getitem__)
                confidence = self._confidence(each.hash) if is_certain else "low"
                # A large regression shifts the cost of other code a little, as by its garbage.
                if confidence == "high" and effect < min(_SLIGHT, _DWARFED * largest):
                    confidence = "medium"
                suspect = self._suspect(each, site, reason, confidence)
            if suspect.confidence != "low" or score >= _FAR_BEHIND * best:
                chance = score**_SHARPNESS / odds * (1 if is_certain else _HUNCH)
                ranked.append((chance * math.sqrt(min(score, 1)) * effect, suspect))
        return ranked

    def _newness(self, site: Site) -> float:
        return min(self.growth.grown.get(site, 0) / (self.growth.costs[site] or 1), 1)

    def _novelty(self, site: Site) -> float:
        """A caller far above may be new to these stacks, and yet have run all along."""
        overall = self.growth.novelty[site] if site.statement else 1
        return min(self._newness(site), 1.2 * overall)

    def _specificity(self, site: Site) -> float:
        """An edit at a caller bears on all beneath it, and fits less if the rest did not grow."""
        if not site.statement and not site.is_indirect:
            return 1  # Without lines, only the whole function's cost is known on other stacks.
        return math.sqrt(min(max(self.growth.novelty[site] / (self._newness(site) or 1), 0.25), 1))

    def _is_new_work(self, site: Site, path: Path) -> float:
        """Returns, from 0 to 1, how sure it is that a new statement does not hand old work on."""
        novelty, beneath = self.growth.novelty, path.sites[: path.sites.index(site)]
        if site.is_indirect and not site.statement and beneath and novelty[beneath[-1]] < _ALL_NEW:
            return 0  # Nothing says that the new statement is the one that makes this call.
        # More calls cannot make old code beneath grow by a larger factor than they did themselves.
        old = filter(self.growth.ran_before, beneath)
        if site.statement and any(novelty[each] > novelty[site] + 0.15 for each in old):
            return 0
        return min(max((self._novelty(site) - 0.6) / 0.3, 0), 1)

    def _hands_on(self, site: Site, path: Path) -> bool:
        beneath = reversed(path.sites[: path.sites.index(site)])
        old = next(filter(self.growth.ran_before, beneath), None)
        return bool(site.statement and old and self.growth.took_over(site.statement, old.scope))

    def _passes(self, path: Path) -> dict[Site, float]:
        """Returns how likely the cause is to lie at each site, by how the code beneath it grew."""
        growth = self.growth
        beneath = path.libraries[-1:] or path.sites[:1]
        factors = [_as_from_above(growth.evenness(each), 1) for each in beneath]
        factors += (_as_from_above(growth.evenness(each.scope), 0.88) for each in path.sites)
        # Beneath a site that hardly ran before, all the code looks new, whoever touched it.
        opened = (
            depth
            for depth, site in enumerate(path.sites)
            if growth.novelty[site] > _ALL_NEW and min(factors[: depth + 1]) > _UNEVEN
        )
        frontier = max(opened, default=-1)
        # A library's calls may well be others after a change of the line that makes them.
        passes, passing = {}, 1.0
        for depth, site in enumerate(path.sites):
            if site in self._surroundings:
                passes[site] = passing * max(0.75 ** max(frontier - depth - 1, 0), 0.5)
                if (growth.evenness(site.scope) or 0) > 0.6:  # It was called more often.
                    passes[site] *= 0.75
            if depth >= frontier:
                passing *= factors[depth + 1] * (factors[0] if depth == 0 else 1)
        if path.libraries and path.sites and path.sites[0] in passes:
            passes[path.sites[0]] *= max(factors[0], 0.7) if path.leaf else 1
        return passes

    def _credits(
        self, path: Path, cost: float, bumped: Sequence[Bump]
    ) -> Iterator[tuple[str, _Credit]]:
        """The farther above the cost an edit lies, the less it explains, unless it adds a call."""
        passes, has_later_work = self._passes(path), False
        for commit, by_site in reversed(self.clues.items()):
            options = []
            for site, passing in passes.items():
                for clue in by_site.get(site, ()):
                    new = self._is_new_work(site, path) if clue.is_new_work else 0
                    fit = max(passing**0.5 if clue.is_data else passing, _FARTHEST)
                    fit *= self._specificity(site) if site is not path.sites[0] else 1
                    if clue.is_new_work and self._hands_on(site, path):
                        new, fit = 0, min(fit, _FARTHEST)
                    amount = self._newness(site) * clue.strength * (new + (1 - new) * fit)
                    options.append((_Credit(cost * amount, site, clue), new * clue.strength > 0.6))
            if use := self._uses.get((commit, path.entrant)):
                options.append((_Credit(cost * use.strength, None, use), True))
            if options:
                best, is_new_work = max(reversed(options), key=lambda each: each[0].amount)
                factor = _EARLIER if has_later_work else 1
                yield commit, best._replace(amount=best.amount * factor)
                has_later_work |= is_new_work
        for bump in bumped:
            if bump.library in path.libraries:
                evenness = self.growth.evenness(bump.library)
                strength = 0.7 if evenness is None else 0.9 - 0.55 * evenness
                caller = path.sites[0] if path.sites else None
                newness = (
                    self._newness(caller)
                    if caller
                    else min(self.growth.size / sum(self.growth.head.values()), 1)
                )
                yield (
                    bump.commit.hash,
                    _Credit(
                        cost * newness * strength * (_EARLIER if has_later_work else 1),
                        caller,
                        bump,
                    ),
                )

    def _confidence(self, commit: str) -> Confidence:
        """Two commits are rivals only as far as they explain the same stacks."""
        own = self._credited[commit]
        amount = sum(each.amount for each in own.values())
        rivals = (
            sum(
                each.amount
                for path, each in theirs.items()
                if path in own and own[path].amount > NEARBY * each.amount
            )
            for other, theirs in self._credited.items()
            if other != commit
        )
        leads = (e.strength * self.growth.size for c, e in self._leads.items() if c != commit)
        rival, share = max((*rivals, *leads), default=0), self._shares[commit]
        if share >= _SURE and self.growth.is_confirmed and amount >= _CLEAR_LEAD * rival:
            return "high"
        return "medium" if share >= _LIKELY and amount >= _LEAD * rival else "low"

    def _suspect(
        self, commit: Commit, site: Site | None, reason: Clue | Bump, confidence: Confidence
    ) -> Suspect:
        regression = self.growth.regression
        grown = self.growth.grown.get(site, 0) if site else self.growth.size
        grew = f"grew by {grown:.{0 if grown >= 0.095 else 1}%} of the total"
        if grown >= 2:
            grew = f"grew by {grown:,.0f} times the total"
        if (
            self._is_retained
            and site
            and self.growth.name_of(site.scope) != regression.function.name
        ):
            grew += f", allocated in `{quotable(regression.function.title)}`"
        if isinstance(reason, Bump):
            function, file, line = regression.function.name, reason.path, reason.line
            moved = " ".join(filter(None, (f"moved `{quotable(reason.library)}`", reason.versions)))
            evidence = (
                f"{moved} in `{quotable(posixpath.basename(file))}`, and the cost inside it {grew}"
            )
        else:
            at = reason.at
            function = self.growth.name_of(at.scope) or at.scope.name or regression.function.name
            file, line = at.path, at.line
            where = _place(site.statement or self.growth.statements[site][0]) if site else ""
            callee = site and reason.subject == site.callee and self.growth.callees.get(site)
            subject = quotable(callee or reason.subject)
            evidence = f"{reason.words.format(at=_place(at), site=where, subject=subject)} {grew}"
        return Suspect(
            0,
            commit.hash,
            commit.subject,
            commit.author,
            function,
            file,
            line,
            confidence,
            evidence,
            regression.function.name,
            regression.effect,
        )


def _as_from_above(evenness: float | None, unknown: float) -> float:
    """Code that grew in only some of its parts was probably not just called more often."""
    return unknown if evenness is None else 0.5 + 0.47 * min(evenness / 0.6, 1)


def quotable(text: str) -> str:
    """Sentences put text from code and profiles in backticks, which it must not end."""
    return text.replace("`", "'")


def _place(statement: Statement) -> str:
    return f"`{quotable(posixpath.basename(statement.path))}:{statement.line}`"
