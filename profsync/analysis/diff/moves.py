"""Finds cost that changed its place and not its size, which is no regression.

A function that is renamed, split off or inlined appears or vanishes, and what it gains or loses is
made up next to it in the call tree. Two functions that both sides have excuse each other only
where Python's garbage collector may have moved between them.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from profsync.analysis.diff.calls import Calls
from profsync.analysis.diff.evidence import Evidence
from profsync.analysis.diff.judgement import Directions, Judgement
from profsync.analysis.lists import numbered
from profsync.analysis.tree import NO_NAME
from profsync.profiles.pprof.ragged import Array

_SLIGHT = 0.1  # a function with less than this part of a change does not explain it

_MOST_COLLECTION = 0.1  # of the total
_AT_ONE_CALL = 0.75  # of a function's change
_HELD_STILL = 0.25  # of a function's cost
_NOISE = 2.5  # standard errors


class Moves(NamedTuple):
    partners: dict[int, list[int]]  # for each function, those that its cost went to or came from
    former_names: dict[int, int]  # of the functions that were renamed and got slower too


def find_moves(calls: Calls, judgement: Judgement, outcome: Directions) -> Moves:
    """Finds the functions that were renamed, split off or inlined."""
    change, flagged = outcome.estimate.change, outcome.direction != 0
    if not flagged.any():
        return Moves({}, {})
    neighbours = _Neighbours(calls)
    moves: dict[int, list[int]] = {}

    def opposites(function: int) -> list[int]:
        """Returns the neighbours that changed the other way, the best match first."""
        found = [
            other
            for other in neighbours.of(function)
            if other not in moves
            and other < len(change)
            and -change[other] / change[function] >= _SLIGHT
        ]
        return sorted(found, key=lambda other: (abs(change[other] + change[function]), other))

    def settle(these: list[int], those: list[int]) -> bool:
        smaller, larger = sorted(abs(change[group].sum()) for group in (these, those))
        if smaller < larger / 2 or judgement.together([np.array(these + those)]).direction[0]:
            return False
        moves.update(dict.fromkeys(these, those) | dict.fromkeys(those, these))
        return True

    largest_first = sorted(np.flatnonzero(flagged).tolist(), key=lambda each: -abs(change[each]))
    for function in largest_first:
        if function not in moves and (others := opposites(function)):
            settle([function], others[:1])
    for function in largest_first:
        if function not in moves and (others := opposites(function)):
            allies = sorted({function, *opposites(others[0])})
            if not settle([function], others):
                settle(allies, others)
    # A new helper of a renamed function is a part of it, unless the whole got slower.
    for helper in largest_first:
        if helper not in moves and calls.is_one_sided[helper]:
            holders = (each for each in moves if each != helper and _holds(calls, each, helper))
            if (holder := next(holders, None)) is not None:
                settle(sorted({helper, *moves[moves[holder][0]]}), moves[holder])
    # Renamed and slower too: the new name stays a regression, but the old one did not improve.
    former_names = {}
    for function in largest_first:
        if function not in moves and change[function] < 0 and calls.is_one_sided[function]:
            heirs = [
                other
                for other in opposites(function)
                if change[other] > -change[function] and other not in former_names
            ]
            if heirs:
                moves[function] = heirs[:1]
                former_names[heirs[0]] = function
    return Moves(moves, former_names)


def _holds(calls: Calls, caller: int, function: int) -> bool:
    """Whether the caller is new or gone too, and nearly all of the function lies beneath it."""
    callers, functions, costs = calls.beneath
    own = abs(costs[functions == function]).sum(axis=1)
    beneath = own[callers[functions == function] == caller].sum()
    return bool(calls.is_one_sided[caller] and beneath >= (1 - _SLIGHT) * own.max())


class _Neighbours:
    """A function that one side lacks hangs from its nearest callers that both sides have."""

    def __init__(self, calls: Calls) -> None:
        tree = calls.own_tree
        callers = np.full(len(tree.name), NO_NAME)
        passing = np.append(False, calls.is_one_sided[tree.name[1:]])
        for level in tree.levels:
            parents = tree.parent[level]
            callers[level] = np.where(passing[parents], callers[parents], tree.name[parents])
        hanging = tree.sampled[passing[tree.sampled] & tree.values.any(axis=1)]
        self._callers: dict[int, set[int]] = defaultdict(set)
        self._hanging_from: dict[int, set[int]] = defaultdict(set)
        pairs = zip(tree.name[hanging].tolist(), callers[hanging].tolist(), strict=True)
        for function, caller in pairs:
            self._callers[function].add(caller)
            self._hanging_from[caller].add(function)

    def of(self, function: int) -> set[int]:
        callers = self._callers[function]
        siblings = (self._hanging_from[caller] for caller in callers)
        return callers.union(self._hanging_from[function], *siblings) - {function, NO_NAME}


def find_python_collections(
    evidence: Evidence, judgement: Judgement, outcome: Directions, moves: Moves
) -> dict[int, list[int]]:
    """Pairs the functions between which Python's garbage collector seems to have moved.

    It has no frame, and runs at whichever allocation passes its threshold. So a change anywhere can
    move it: one call loses a lump of cost and another gains as much, while other calls of the same
    function cost what they did.
    """
    calls, estimate = evidence.calls, outcome.estimate
    change, size = estimate.change, abs(estimate.change)
    is_possible = (size > _NOISE * estimate.error) & (size <= _MOST_COLLECTION)
    is_possible &= np.array([each.file.endswith(".py") for each in evidence.functions[: len(size)]])
    is_possible[list(moves.partners)] = False
    if evidence.metric.unit != "nanoseconds" or not (is_possible & (outcome.direction != 0)).any():
        return {}
    is_possible &= ~calls.is_one_sided[: len(size)]
    elsewhere = {
        function: rest
        for function in np.flatnonzero(is_possible).tolist()
        if (rest := _cost_beside_a_lump(calls, function, judgement.weights)) is not None
    }
    pairs: dict[int, list[int]] = {}
    for one in sorted(elsewhere, key=lambda each: -size[each]):
        for other in sorted(elsewhere, key=lambda each: abs(change[each] + change[one])):
            if (
                outcome.direction[one]
                and pairs.keys().isdisjoint((one, other))
                and 0.5 <= -change[other] / change[one] <= 2
                and max(elsewhere[one], elsewhere[other]) >= _HELD_STILL
                and not judgement.together([np.array([one, other])]).direction[0]
            ):
                pairs |= {one: [other], other: [one]}
    return pairs


def _cost_beside_a_lump(calls: Calls, function: int, weights: Array) -> float | None:
    """If a function's change lies in one call, returns the part of its cost that is in others."""
    rows = np.flatnonzero(calls.owners == function)
    starts, ends = calls.stacks.bounds[rows], calls.stacks.bounds[rows + 1]
    callers = calls.stacks.items[np.minimum(starts + 2, ends - 1)].astype(np.int64)
    places = numbered(callers << 32 | calls.leaves[rows])[1]
    before, after = (np.bincount(places, each) for each in (calls.values[rows] * weights).T)
    parts = (after - before) / (after - before).sum()
    lower = before if before.sum() < after.sum() else after
    is_a_lump = _AT_ONE_CALL <= parts.max() <= 1 / _AT_ONE_CALL and lower.sum() > 0
    return float(1 - lower[parts.argmax()] / lower.sum()) if is_a_lump else None
