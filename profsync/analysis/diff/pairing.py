"""Finds which function of the base is which of the head, where names and stacks do not say so.

Identity looks at one frame at a time. With both sides at hand more can be seen: a file got another
path, a function another signature, closures other numbers, or stacks another limit of depth.
"""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from profsync.analysis.diff.calls import Calls
from profsync.analysis.functions import Function, closure_family
from profsync.analysis.lists import count, first, numbered, only
from profsync.profiles.pprof.ragged import Array, look_up
from profsync.profiles.symbols import without_arguments
from storage.base import in_the_background

_MOST_NAMESAKES = 30
_MOST_CLOSURES = 300
_RENUMBERED = 0.9  # what a likeness counts for, if it takes two closures of different numbers
_LEAST_LIKENESS = 0.1

_SHALLOWEST_LIMIT = 16  # frames
_CUT_MARK = re.compile(r"(?i)\W*(?:truncated|\d+ frames? omitted)")
_DEEPER = 1.2  # times as deep, for two limits to differ by more than inlining makes them
_NOTABLE = 0.0025  # of a side's cost

Costs = dict[str, float]  # by callee


def pair_functions(calls: Calls, functions: list[Function]) -> Array:
    """Returns, for each function, the number that it is to have in the base's stacks.

    A closure that is gone, and whose name another one took, is appended to `functions`.
    """
    meanwhile = in_the_background(partial(_sides_of_functions, calls, len(functions)))
    closures, is_on_side = _renumbered_closures(calls, functions), meanwhile.result()
    numbers = np.arange(len(functions))
    for old, new in _namesakes(functions, is_on_side):
        numbers[old] = new
    for family, pairs in closures:
        for old in family:
            if old in pairs:
                numbers[old] = pairs[old]
            elif old in pairs.values() and is_on_side[old, 0]:
                numbers[old] = len(functions)
                functions.append(functions[old]._replace(name=f"{functions[old].name} (removed)"))
    return np.append(numbers, np.arange(len(numbers), len(functions)))


def _sides_of_functions(calls: Calls, functions: int) -> Array:
    """Flags, for each function, the sides that have it."""
    sides = (calls.values != 0) @ [1, 2]  # a bit for each
    is_seen = np.zeros((4, functions), bool)
    for rows, block in calls.stacks.blocks():
        is_seen.ravel()[(sides[rows] * functions).repeat(block.lengths) + block.items] = True
    flags: Array = (is_seen[1:3] | is_seen[3]).T
    return flags


def _namesakes(functions: Sequence[Function], is_on_side: Array) -> Iterator[tuple[int, int]]:
    """Pairs functions that one side has each, and that differ only in their file or arguments."""
    namesakes: dict[str, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for number in np.flatnonzero(is_on_side.sum(axis=1) == 1).tolist():
        name = without_arguments(functions[number].name)
        namesakes[name][int(is_on_side[number, 1])].append(number)
    pairs = {
        (old, new): (functions[old].file, functions[new].file)
        for before, after in namesakes.values()
        if len(before) * len(after) <= _MOST_NAMESAKES**2
        for old, new in product(before, after)
    }
    # A file is the same if it has the same name, or several of the same functions.
    company = Counter(pairs.values())
    likeness = {
        pair: (posixpath.basename(files[0]) == posixpath.basename(files[1])) + company[files] - 1
        for pair, files in pairs.items()
    }
    taken = set[int]()
    for pair in sorted(pairs, key=lambda p: (-likeness[p], functions[p[0]], functions[p[1]])):
        if likeness[pair] and taken.isdisjoint(pair):
            taken.update(pair)
            yield pair


def _renumbered_closures(
    calls: Calls, functions: Sequence[Function]
) -> list[tuple[list[int], dict[int, int]]]:
    """Returns each family whose numbers shifted, with the head's closure for each of the base's."""
    family_of = [closure_family(each.name) for each in functions]
    families = defaultdict(list)
    for number in sorted(np.flatnonzero(calls.is_own).tolist(), key=functions.__getitem__):
        if family_of[number] != functions[number].name:
            families[family_of[number]].append(number)
    wanted = [each for each in families.values() if 1 < len(each) <= _MOST_CLOSURES]
    if not wanted:
        return []
    sides = _costs_by_callee(calls, np.concatenate(wanted), family_of)
    found = ((family, _best_pairs(family, *sides)) for family in wanted)
    return [(family, pairs) for family, pairs in found if pairs]


def _costs_by_callee(
    calls: Calls, closures: Array, family_of: Sequence[str]
) -> list[dict[int, Costs]]:
    """A closure is known by what it calls. The head is scaled to the base's traffic."""
    stacks, width = calls.stacks, len(family_of)
    places = np.flatnonzero(look_up(np.isin(np.arange(width), closures), stacks.items))
    rows = np.arange(len(stacks)).repeat(np.diff(places.searchsorted(stacks.bounds)))
    depths = places - stacks.bounds[rows]
    frames = np.flatnonzero(depths)
    places, rows, depths = places[frames], rows[frames], depths[frames]
    callees = stacks.items.take(places - (depths > 1))
    keys, of_call = numbered(stacks.items.take(places) * np.int64(width) + callees)

    charged = abs(calls.by_function(calls.owners)).astype(float)
    shared = charged[charged.all(axis=1)] if charged.all(axis=1).any() else np.ones((1, 2))
    largest = shared[np.argsort(-shared.min(axis=1), kind="stable")[:_MOST_NAMESAKES]]
    sides: list[dict[int, Costs]] = [defaultdict(lambda: defaultdict(float)) for _ in range(2)]
    for side, scale in enumerate((1, np.median(largest[:, 0] / largest[:, 1]))):
        costs = np.bincount(of_call, abs(calls.values[:, side]).take(rows), len(keys)) * scale
        for key, cost in zip(keys[costs > 0].tolist(), costs[costs > 0].tolist(), strict=True):
            sides[side][key // width][family_of[key % width]] += cost
    return sides


def _best_pairs(
    family: list[int], base: dict[int, Costs], head: dict[int, Costs]
) -> dict[int, int]:
    """Pairs the most alike first. Returns nothing unless that fits better than the numbers do.

    So closures that only got slower keep their numbers: no other pairing has more cost in common.
    """
    common, likeness = {}, {}
    for old, new in product(filter(base.get, family), filter(head.get, family)):
        before, after = base[old], head[new]
        shared = sum(min(cost, after.get(callee, 0)) for callee, cost in before.items())
        common[old, new] = shared * (1 if old == new else _RENUMBERED)
        likeness[old, new] = common[old, new] / max(sum(before.values()), sum(after.values()))
    pairs: dict[int, int] = {}
    for old, new in sorted(likeness, key=lambda pair: -likeness[pair]):
        if likeness[old, new] >= _LEAST_LIKENESS and old not in pairs and new not in pairs.values():
            pairs[old] = new
    as_numbered = sum(common.get((each, each), 0) for each in family)
    is_shifted = any(old != new for old, new in pairs.items())
    return pairs if is_shifted and sum(map(common.__getitem__, pairs.items())) > as_numbered else {}


class CutStacks(NamedTuple):
    """The cost that has no own code on the side whose stacks are cut shorter."""

    library: int  # which is to pay for all of it, on both sides
    stacks: Array  # flags
    libraries: Array  # that the shorter stacks are charged to
    calls: Array  # the own functions that the longer ones are charged to, each with its callee


def find_cut_stacks(calls: Calls, functions: Sequence[Function]) -> CutStacks | None:
    """A profiler that keeps only the innermost frames can cut off all own code of a stack.

    Such a stack starts at a library's function that the other side has beneath own code.
    """
    stacks, is_owned = calls.stacks, calls.is_own[calls.owners]
    is_cut = ~is_owned & (stacks.lengths > _SHALLOWEST_LIMIT)
    shares = abs(calls.values) / abs(calls.values).sum(axis=0).clip(min=1)
    if shares[is_cut].sum(axis=0).max() < _NOTABLE:
        return None
    is_mark = np.array([bool(_CUT_MARK.match(each.name)) for each in functions])
    roots = stacks.items[stacks.bounds[1:] - 1 - is_mark[stacks.items[stacks.bounds[1:] - 1]]]
    is_root = np.isin(np.arange(len(functions)), roots[is_cut])
    # Few stacks of own code pass through such a root, and only those are looked at closely.
    is_found = look_up(is_root, stacks.items)
    is_found[stacks.bounds[1:] - 1] = False
    rows = np.flatnonzero(is_owned & (count(stacks, is_found) > 0))
    some = stacks[rows]
    is_owner = some.items == calls.owners[rows].repeat(some.lengths)
    owners = first(some, is_owner & (some.positions() > 0))
    is_inside = np.arange(len(some.items)) < owners.repeat(some.lengths)
    inside = only(some, is_inside & (some.positions() > 0))
    is_cut &= np.isin(roots, inside.items) & ~calls.is_own[roots]
    whole = rows[count(inside, np.isin(inside.items, roots[is_cut])) > 0]

    cut_shares, whole_shares = shares[is_cut].sum(axis=0), shares[whole].sum(axis=0)
    long, short = cut_shares.argsort(kind="stable").tolist()
    depths = [stacks.lengths[each != 0].max(initial=0) for each in calls.values.T]
    limits_differ = (
        cut_shares[short] > 2 * cut_shares[long] or depths[long] > _DEEPER * depths[short]
    )
    shifted = min(cut_shares[short] - cut_shares[long], whole_shares[long] - whole_shares[short])
    if not limits_differ or shifted < _NOTABLE:
        return None

    libraries, width = np.unique(calls.owners[is_cut]), np.int64(len(calls.is_own))
    by_library = np.bincount(calls.owners[is_cut], shares[is_cut, short])
    called = calls.called()
    keys = np.where(called >= 0, calls.owners * width + called, -1)
    moving = np.unique(keys[whole])
    flags = np.isin(keys, moving) | np.isin(calls.owners, libraries)
    return CutStacks(
        int(by_library.argmax()), flags, libraries, np.column_stack(divmod(moving, width))
    )
