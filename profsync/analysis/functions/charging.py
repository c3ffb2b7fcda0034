"""Who pays for a sample, and whether it is cost at all. Stacks hold rows of a `FrameTable`."""

from typing import NamedTuple

import numpy as np

from profsync.analysis.functions.origins import Kind
from profsync.analysis.functions.table import Columns
from profsync.analysis.functions.waits import Wait
from profsync.analysis.lists import count, first, last, only, starts_a_run
from profsync.profiles.pprof.ragged import Array, Ragged, look_up

NO_CALLEE = -1

_COLLECTS = np.int8(8)  # a bit above those of any `Kind`


class Charges(NamedTuple):
    """Says, for each stack, which function pays for it."""

    owner: Array  # the number of its innermost own function, or else of its library
    kind: Array  # the owner's
    callee: Array  # what the own function called, or where the stack entered the library
    is_idle: Array  # waiting for work in a wall profile, or missed by the profiler
    is_own: Array  # not by stack, but for each frame of each


def charge(stacks: Ragged, columns: Columns) -> Charges:
    """Charges each stack to its innermost own function, or else its library. None may be empty."""
    kinds = _kinds(stacks, columns)
    place = _charged_place(stacks, kinds)
    row, is_own = stacks.items[place], kinds[place] == Kind.OWN
    is_own_frame = kinds == Kind.OWN
    below = np.where(place > stacks.bounds[:-1], columns.number[stacks.items[place - 1]], NO_CALLEE)
    return Charges(
        owner=np.where(is_own, columns.number[row], columns.library[row]),
        kind=kinds[place],
        callee=np.where(is_own, below, columns.number[row]),
        is_idle=_is_idle(stacks, columns.wait, is_own_frame),
        is_own=is_own_frame,
    )


def own_frames(stacks: Ragged, columns: Columns) -> Ragged:
    """Cuts each stack down to its own functions; or, if it has none, to its library."""
    kept, charged = own_places(stacks, columns)
    numbers = np.where(kept, columns.number[stacks.items], columns.library[stacks.items])
    kept[charged] = True
    return only(stacks.with_items(numbers), kept)


def called_libraries(stacks: Ragged, columns: Columns) -> Ragged:
    """Cuts each stack down to the library that its innermost own function called.

    A dependency goes before a standard library, which often only passes the call on. A stack with
    no own code keeps the library that `charge` gives it.
    """
    kinds = _kinds(stacks, columns)
    places = _charged_place(stacks, kinds)
    if len(stacks):
        inside = np.where(np.arange(len(kinds)) < places.repeat(stacks.lengths), kinds, 0)
        nearest = np.maximum.reduceat(inside, stacks.bounds[:-1])
        called = last(stacks, inside == nearest.repeat(stacks.lengths))
        places = np.where((kinds[places] == Kind.OWN) & (nearest > 0), called, places)
    return Ragged(columns.number[stacks.items[places]], np.arange(len(stacks) + 1))


def own_places(stacks: Ragged, columns: Columns) -> tuple[Array, Array]:
    """Returns whether each frame is own code, and the place of the one that pays for each stack."""
    kinds = _kinds(stacks, columns)
    return kinds == Kind.OWN, _charged_place(stacks, kinds)


def _kinds(stacks: Ragged, columns: Columns) -> Array:
    """Returns each frame's kind. An unsure frame is own code if its stack has no better one."""
    kinds: Array = look_up(columns.kind + _COLLECTS * columns.is_collector, stacks.items)
    collecting = np.empty(0, int)
    if columns.is_collector.any() and len(stacks):
        collecting = np.flatnonzero(np.maximum.reduceat(kinds, stacks.bounds[:-1]) >= _COLLECTS)
        kinds &= _COLLECTS - 1
    if (columns.kind == Kind.UNSURE).any() and (unsure := kinds == Kind.UNSURE).any():
        helps = count(stacks, columns.is_managed[stacks.items] | (kinds == Kind.OWN)) > 0
        kinds[unsure] = np.where(helps.repeat(stacks.lengths)[unsure], 0, Kind.OWN)
    # A collection is the runtime's work, whichever function happened to set it off.
    places = Ragged.from_lengths(kinds, stacks.lengths[collecting]).positions(
        stacks.bounds[collecting]
    )
    kinds[places] *= columns.is_collector[stacks.items[places]]
    return kinds


def _charged_place(stacks: Ragged, kinds: Array) -> Array:
    """Returns the place of each stack's innermost frame of the highest kind.

    In a standard library or a runtime it takes the outermost, which says more than their insides.
    """
    if not len(stacks):
        return np.empty(0, np.int64)
    # A stack has many frames but few runs of one kind, so only the runs are looked at.
    is_start = starts_a_run(kinds)
    is_start[stacks.bounds[:-1]] = True
    starts = np.flatnonzero(is_start)
    runs = Ragged(kinds[starts], starts.searchsorted(stacks.bounds))
    nearest = np.maximum.reduceat(runs.items, runs.bounds[:-1])
    is_nearest = runs.items == nearest.repeat(runs.lengths)
    places: Array = starts[first(runs, is_nearest)]
    if (is_outer := nearest <= Kind.STANDARD).any():
        ends = np.append(starts[1:], len(kinds))
        places[is_outer] = ends[last(runs, is_nearest)[is_outer]] - 1
    return places


def _is_idle(stacks: Ragged, wait_by_row: Array, is_own: Array) -> Array:
    """A thread that waits for work is idle. One that waits in the middle of its work is not."""
    starts, ends = stacks.bounds[:-1], stacks.bounds[1:]
    if not wait_by_row.any():
        return np.zeros(len(stacks), bool)
    waits, own = look_up(wait_by_row, stacks.items), first(stacks, is_own)

    def is_inside_own_code(wait: Wait) -> Array:
        found: Array = first(stacks, waits & wait != 0) < own
        return found

    is_blocked = waits[starts] & Wait.BLOCKED != 0
    # An own function that a thread starts with is its loop, and no request has called it.
    is_a_loop = last(stacks, waits & Wait.THREAD_START == 0) == own
    is_a_loop &= (own < ends - 1) | (waits[starts] & Wait.PARKED != 0)
    idle: Array = (
        (waits[starts] & Wait.UNATTRIBUTED != 0)
        | is_inside_own_code(Wait.FOR_WORK)
        | (is_blocked & ((own == ends) | is_inside_own_code(Wait.EVENT_LOOP)))
        | (is_blocked & is_a_loop & is_inside_own_code(Wait.ON_QUEUE))
    )
    return idle
