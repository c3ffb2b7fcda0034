"""Turns counts that run from the start of a process into what it did between its profiles.

Go's allocation, block and mutex profiles count from the start of the process, unless an agent or
`?seconds=` made them a difference, which then has a duration.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from profsync.analysis.stacks import ViewedBatch
from profsync.profiles.pprof.duplicates import first_copies
from profsync.profiles.pprof.ragged import Array, Ragged

_MOST_PROCESSES = 16  # with the same labels, whose profiles take turns
_LOST = 0.01  # of what a process added: the counts that may fall, by rounding
_IMPLAUSIBLE = 10  # times the usual rate, which a difference between two processes may have


def differences(batches: Sequence[ViewedBatch]) -> ViewedBatch | None:
    """Returns what each process added from one profile to its next, or None if none has two.

    A profile follows another of the same labels if no stack's count fell between them.
    """
    joined = _joined(batches)
    members, bounds = joined.members, joined.entries.bounds
    latest: dict[object, list[tuple[int, Array]]] = defaultdict(list)
    added = []
    dated = [number for number, each in enumerate(members) if each.start_nanos]
    for number in sorted(dated, key=lambda n: (members[n].start_nanos, members[n].total)):
        member, span = members[number], slice(*bounds[number : number + 2])
        counts = np.zeros(len(joined.frames), np.int64)
        np.add.at(counts, joined.entries.items[span], joined.values[span])
        processes = latest[member.target, *sorted(member.labels.items())]
        for place in sorted(range(len(processes)), key=lambda p: -members[processes[p][0]].total):
            before, change = members[processes[place][0]], counts - processes[place][1]
            gap = (member.start_nanos or 0) - (before.start_nanos or 0)
            if gap and -change.clip(max=0).sum() < _LOST * change.sum():
                rows = np.flatnonzero(change > 0)
                total = int(change[rows].sum())
                added.append((member._replace(duration_nanos=gap, total=total), rows, change[rows]))
                del processes[place]
                break
        processes[:] = [*processes[1 - _MOST_PROCESSES :], (number, counts)]
    if not added:
        return None
    rates = np.array([member.total / member.duration_nanos for member, _, _ in added])
    plausible = np.flatnonzero(rates <= _IMPLAUSIBLE * np.median(rates)).tolist()
    kept, stacks, values = zip(*map(added.__getitem__, plausible), strict=True)
    entries = Ragged.from_lengths(np.concatenate(stacks), np.array(list(map(len, stacks))))
    return joined._replace(members=kept, entries=entries, values=np.concatenate(values))


def _joined(batches: Sequence[ViewedBatch]) -> ViewedBatch:
    """Makes one batch, in which equal stacks have one row."""
    frames = Ragged.concatenate([each.frames for each in batches])
    wanted = np.concatenate([each.wanted for each in batches])
    starts = np.cumsum([0, *(len(each.frames) for each in batches[:-1])])
    entries = Ragged.concatenate(
        [
            each.entries.with_items(each.entries.items + start)
            for each, start in zip(batches, starts, strict=True)
        ]
    )
    first = first_copies([frames, wanted.astype(np.int64)])
    rows, places = np.unique(
        np.arange(len(frames)) if first is None else first, return_inverse=True
    )
    return ViewedBatch(
        [member for each in batches for member in each.members],
        frames[rows],
        wanted[rows],
        None,
        entries.with_items(places[entries.items]),
        np.concatenate([each.values for each in batches]),
    )
