"""Compares two sides: reads them, judges them, and gives each function its verdict and its row."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from profsync.analysis.diff.calls import Calls
from profsync.analysis.diff.causes import Cause, find_causes
from profsync.analysis.diff.changes import Caveat, Change, Comparison, SideSummary
from profsync.analysis.diff.estimates import Side
from profsync.analysis.diff.evidence import Evidence, gather
from profsync.analysis.diff.judgement import (
    DEFAULT_THRESHOLD,
    Criteria,
    Doubt,
    Verdict,
    judge,
)
from profsync.analysis.diff.moves import find_moves, find_python_collections
from profsync.analysis.diff.subtrees import Subtrees
from profsync.analysis.stacks import Input
from profsync.analysis.tree import LazyTree, Tree
from profsync.analysis.view import View
from profsync.profiles.pprof.ragged import Array
from profsync.profiles.times import SECOND

_CARRIES = 1 / 3  # of a change, for a callee to be named with it
_EXPLAINS = 1 / 2  # of a callee's change
_NOTICEABLE = 1 / 8  # of a callee's cost
_ONLY_LINES = 0.9  # of all regressions
_VERDICTS_IN_ORDER = list(Verdict)


def compare(
    base: Input,
    head: Input,
    view: View,
    threshold: float = DEFAULT_THRESHOLD,
    side_names: tuple[str, str] = ("base", "head"),
    *,
    same_traffic: bool = False,
    leniently: bool = False,
    is_wall: bool = False,
    doubt: Doubt | None = None,
    is_drawn: bool = False,
) -> Comparison:
    """`doubt` is what the caller already knows to stand against a verdict.

    If it `is_drawn`, its call tree is built while the sides are judged.
    """
    rules = Criteria(threshold, same_traffic)
    with ThreadPoolExecutor(1) as meanwhile:
        building: list[Future[Tree]] = []

        def on_calls(calls: Calls) -> None:
            if is_drawn:
                building.append(meanwhile.submit(calls.tree))

        evidence = gather(base, head, view, rules, is_wall, on_calls)
        tree = building[0].result if building else evidence.calls.tree
        return _judged(evidence, view, rules, side_names, LazyTree(tree), leniently, doubt)


def _judged(
    evidence: Evidence,
    view: View,
    rules: Criteria,
    side_names: tuple[str, str],
    tree: LazyTree,
    leniently: bool,
    doubt: Doubt | None,
) -> Comparison:
    threshold, same_traffic = rules.threshold, rules.same_traffic
    rules = rules._replace(from_start=Caveat.FROM_START in evidence.caveats)
    sides = evidence.base, evidence.head
    judgement = doubt or judge(*sides, rules, evidence.witnesses)
    # Lines and label values come and go within one program.
    names_code = view.by != "line" and not view.label
    is_open = not isinstance(judgement, Doubt) or judgement is Doubt.NO_YARDSTICK
    if is_open and names_code and not evidence.calls.are_of_one_program():
        judgement = Doubt.UNRELATED_PROGRAMS

    blank = Comparison(
        evidence.metric,
        _summary(side_names[0], evidence.base),
        _summary(side_names[1], evidence.head),
        threshold,
        traffic=None,
        changes=[],
        tree=tree,
        names=evidence.names,
        functions=evidence.functions,
        same_traffic=same_traffic,
        has_own_code=bool(evidence.calls.is_own.any()),
        caveats=tuple(evidence.caveats),
    )
    if isinstance(judgement, Doubt):
        return replace(blank, changes=_changes(evidence, None), doubt=judgement)
    judgement = judgement.lenient() if leniently else judgement
    subtrees = Subtrees(evidence, judgement, same_traffic).corrected()
    rulings = _Rulings(evidence, subtrees)
    return replace(
        blank,
        traffic=subtrees.judgement.traffic,
        changes=_changes(evidence, rulings),
        is_traffic_trusted=judgement.is_traffic_trusted,
        caveats=(*blank.caveats, *rulings.caveats),
    )


def _summary(name: str, side: Side) -> SideSummary:
    seconds = None
    if side.durations is not None and len(side):
        seconds = float(side.durations.mean()) / SECOND
    return SideSummary(name, len(side), side.instance_count, side.mean_total, seconds)


def _changes(evidence: Evidence, rulings: "_Rulings | None") -> list[Change]:
    calls = evidence.calls
    own, charged = (calls.by_function(each) for each in (calls.leaves, calls.owners))
    is_listed = np.count_nonzero(own | charged, axis=1) > 0
    for cause in rulings.causes if rulings else ():
        # A finding's row shows all that its effect counts.
        charged[cause.function] = calls.values[cause.stacks].sum(axis=0)
        is_listed[cause.function] = True
    listed = np.flatnonzero(is_listed)
    figures = (_figures(evidence, sums[listed]) for sums in (own, charged))
    changes = []
    for number, own_figures, charged_figures in zip(listed.tolist(), *figures, strict=True):
        name, file = evidence.functions[number]
        ruling = rulings.of(number) if rulings else _Ruling()
        fields: list[Any] = [*own_figures, *ruling.interval, ruling.moved_with, file]
        fields += [*charged_figures, ruling.through, ruling.explained_by, ruling.called_by]
        changes.append(Change(name, ruling.verdict, *fields))
    return sorted(changes, key=_rank)


def _figures(evidence: Evidence, sums: Array) -> list[list[Any]]:
    """Returns the shares and then the costs, each with its change, as `Change` has them."""
    sides = evidence.base, evidence.head
    costs = sums / [max(len(side), 1) for side in sides]
    shares = costs / [side.mean_total or 1 for side in sides]
    return list(np.hstack([shares, np.diff(shares), costs, np.diff(costs)]).tolist())


def _rank(change: Change) -> tuple[int, float, float, str, str]:
    size = change.charged_share_change if change.effect is None else change.effect
    place = _VERDICTS_IN_ORDER.index(change.verdict)
    return place, -abs(size), -abs(change.share_change), change.function, change.file


class _Ruling(NamedTuple):
    verdict: Verdict = Verdict.INCONCLUSIVE
    interval: tuple[float | None, float | None, float | None] = (None, None, None)
    moved_with: tuple[str, ...] = ()
    through: str | None = None
    explained_by: str | None = None
    called_by: str | None = None


class _Rulings:
    """Gives each function its verdict, its interval, and what it has to do with others."""

    def __init__(self, evidence: Evidence, subtrees: Subtrees) -> None:
        judgement, outcome = subtrees.judgement, subtrees.outcome
        self._evidence, self._subtrees, self._judgement = evidence, subtrees, judgement
        calls, standard = evidence.calls, judgement.standard
        self._weights = judgement.weights
        estimate = outcome.estimate

        # Past the judged columns lie the functions that are charged next to nothing, or nothing.
        rest = (calls.by_function(calls.owners) * self._weights)[len(estimate.base) :]
        effects = np.append(estimate.change, rest[:, 1] - rest[:, 0])
        margins = np.append(estimate.margin(standard.chance), abs(rest).max(axis=1))
        self._intervals = _intervals(effects, margins)
        self._own_change = self._change_of(calls.by_function(calls.leaves))
        self._is_steady = self._steady(standard.rules_out_a_change(estimate), outcome.direction)

        moves = find_moves(calls, judgement, outcome)
        collections = find_python_collections(evidence, judgement, outcome, moves)
        self.caveats = [Caveat.PYTHON_COLLECTOR] if collections else []
        self._moves = moves.partners | collections
        self.causes = find_causes(evidence, subtrees, moves._replace(partners=self._moves))
        self._findings = {cause.function: self._finding(cause) for cause in self.causes}
        if self._may_be_pythons_collector():
            self.caveats.append(Caveat.PYTHON_LINES)
        self._explained = self._explanations(self.causes, outcome.direction != 0)

    def of(self, function: int) -> _Ruling:
        if function in self._findings:
            return self._findings[function]
        interval, names = self._intervals[function], self._evidence.names
        if function in self._moves:
            return _Ruling(Verdict.MOVED, interval, tuple(names[n] for n in self._moves[function]))
        if function in self._explained:
            finding = self._evidence.functions[self._explained[function]]
            return _Ruling(Verdict.INCONCLUSIVE, interval, explained_by=finding.name)
        is_steady = self._is_steady[function]
        return _Ruling(Verdict.UNCHANGED if is_steady else Verdict.INCONCLUSIVE, interval)

    def _may_be_pythons_collector(self) -> bool:
        """Whether several old functions grew in their own lines, and no collector is in sight."""
        evidence, calls = self._evidence, self._evidence.calls
        risen = [each.stacks for each in self.causes if each.direction > 0]
        if not risen or evidence.metric.unit != "nanoseconds" or evidence.base.runtime is not None:
            return False
        rows = np.logical_or.reduce(risen) & (calls.leaves == calls.owners) & ~calls.has_one_sided
        change = self._change_of(calls.by_function(calls.owners[rows], calls.values[rows]))
        grown = np.flatnonzero(change >= self._judgement.standard.threshold).tolist()
        is_most = change.sum() > sum(map(self._subtrees.change, risen)) * _ONLY_LINES
        return is_most and sum(evidence.functions[n].file.endswith(".py") for n in grown) > 1

    def _steady(self, is_bounded: Array, direction: Array) -> Array:
        """Flags the unchanged functions. One with no column is as steady as those that pay."""
        calls, judged = self._evidence.calls, len(is_bounded)
        rows = ~np.isin(calls.owners, np.flatnonzero(is_bounded & (direction == 0)))
        unsure = self._change_of(calls.by_function(calls.leaves[rows], calls.values[rows]))
        least = max(self._judgement.standard.threshold, 1e-12)
        return np.append(is_bounded, abs(unsure[judged:]) <= least)

    def _finding(self, cause: Cause) -> _Ruling:
        calls, standard = self._evidence.calls, self._judgement.standard
        owners = np.unique(calls.owners[cause.stacks])
        is_whole = np.array_equal(np.isin(calls.owners, owners), cause.stacks)
        if is_whole and owners.max() < len(self._evidence.base.mean):  # so all profiles count
            estimate = self._judgement.together([owners]).estimate
        else:
            estimate = self._subtrees.test(cause.stacks[np.newaxis], standard).estimate
        effect = np.array([self._subtrees.change(cause.stacks)])
        (interval,) = _intervals(effect, estimate.margin(standard.chance))
        by_callee = cause.direction * self._change_of(calls.callees(cause.function, cause.stacks))
        callee = int(by_callee.argmax())
        carries = callee != cause.function and by_callee[callee] >= _CARRIES * abs(interval[0])
        return _Ruling(
            Verdict.REGRESSION if cause.direction > 0 else Verdict.IMPROVEMENT,
            interval,
            through=self._evidence.functions[callee].name if carries else None,
            called_by=None if cause.caller is None else self._evidence.functions[cause.caller].name,
        )

    def _explanations(self, causes: list[Cause], is_flagged: Array) -> dict[int, int]:
        """Maps each function whose change comes from a finding to that finding's function."""
        calls = self._evidence.calls
        explained: dict[int, int] = {}
        for cause in causes:
            members = [*cause.members, *cause.followers]
            rows = cause.stacks | np.isin(calls.owners, cause.followers)
            costs = calls.by_function(calls.leaves[rows], calls.values[rows])
            within = cause.direction * self._change_of(costs)
            # A callee that cost as much as ever beneath it has nothing to explain.
            grew_with_it = within > abs(costs[:, 0] * self._weights[0]) * _NOTICEABLE
            is_explained = grew_with_it & (within > _EXPLAINS * abs(self._own_change))
            is_explained[np.flatnonzero(is_flagged)] = False
            is_explained[[each for each in members if is_flagged[each]]] = True
            explained |= dict.fromkeys(np.flatnonzero(is_explained).tolist(), cause.function)
        return explained

    def _change_of(self, sums: Array) -> Array:
        change: Array = sums[:, 1] * self._weights[1] - sums[:, 0] * self._weights[0]
        return change


def _intervals(effects: Array, margins: Array) -> list[tuple[float, float, float]]:
    columns = (effects, effects - margins, effects + margins)
    return list(zip(*(column.tolist() for column in columns), strict=True))
