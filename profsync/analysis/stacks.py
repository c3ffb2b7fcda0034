"""Turns batches into stacks of numbered names, which is all that the analyses look at."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import NamedTuple

import numpy as np

from profsync.analysis.batch import Batch, Frame, Member, SummedBatch
from profsync.analysis.functions import Function
from profsync.analysis.functions.charging import (
    NO_CALLEE,
    Charges,
    called_libraries,
    charge,
    own_frames,
)
from profsync.analysis.functions.origins import Kind
from profsync.analysis.functions.table import Columns, FrameTable
from profsync.analysis.lists import count, narrowed, only
from profsync.analysis.recordings import Recording, batch_of, label_of
from profsync.analysis.view import View
from profsync.errors import UsageError
from profsync.messages import Flag, Message
from profsync.profiles.pprof import ValueType
from profsync.profiles.pprof.arithmetic import column_totals, require_int64
from profsync.profiles.pprof.ragged import Array, Ragged, highest, look_up, rows_in_use

Input = Iterable[Batch | Recording]
InputWithSums = Iterable[Batch | Recording | SummedBatch]

NO_GROUP = -1  # the group of a profile whose samples have several values for the label

_WALL_METRICS = ("wall", "wall-time", "time")


class FunctionSums(NamedTuple):
    """Flat and cumulative costs that are already added up. A name may have several rows."""

    names: Array
    flat: Array
    cum: Array
    total: int  # These are as in `Stacks`.
    profiles: int
    groups: Mapping[int, int] = {}
    duration_nanos: int = 0
    group_durations: Mapping[int, int] = {}


class ViewedSums(NamedTuple):
    """The index's daily sums, with their frames replaced by the numbers of names."""

    members: Sequence[Member]
    entries: Ragged  # for each member, rows of `names`
    names: Array
    flat: Array  # one for each item of `entries`
    cum: Array

    def summed(self, members: Array | None = None) -> FunctionSums:
        """Adds up all members, or those with the given numbers."""
        numbers = range(len(self.members)) if members is None else members.tolist()
        flat, cum = np.zeros((2, len(self.names)), np.int64)
        for number in numbers:
            span = slice(*self.entries.bounds[number : number + 2])
            rows = self.entries.items[span].astype(np.intp)
            np.add.at(flat, rows, self.flat[span])
            np.add.at(cum, rows, self.cum[span])
        used = np.flatnonzero(flat | cum)
        return FunctionSums(
            self.names[used],
            flat[used],
            cum[used],
            sum(self.members[number].total for number in numbers),
            sum(self.members[number].profiles for number in numbers),
            duration_nanos=sum(self.members[number].duration_nanos for number in numbers),
        )


class Stacks(NamedTuple):
    """The stacks of some profiles, each with its summed value."""

    frames: Ragged  # numbers of names, leaf first; no row is empty
    values: Array
    total: int  # of the whole profiles, before any filter, with negative values counted as positive
    profiles: int = 1
    groups: Mapping[int, int] = {}  # by label or target: how many of the profiles each name has
    duration_nanos: int = 0  # of all the profiles together
    group_durations: Mapping[int, int] = {}


class ViewedBatch(NamedTuple):
    """A batch after a view's filters, with its frames replaced by the numbers of names."""

    members: Sequence[Member]
    frames: Ragged  # numbers of names, for each stack that is in use and has a frame left
    wanted: Array  # for each of those: whether --focus and --ignore let it pass
    charges: Charges | None  # for each of those, if the reader was asked for them
    entries: Ragged  # for each member, rows of `frames`
    values: Array
    groups: Array | None = None  # by label or target: for each member, the number of its name

    def sums(self, members: Array | None = None) -> Array:
        """Returns each stack's sum over all members, or over those with the given numbers."""
        rows, values = self.entries, self.entries.with_items(self.values)
        if members is not None and len(members) < len(self.members):
            is_a_run = len(members) and (np.diff(members) == 1).all()
            chosen = slice(members[0], members[-1] + 1) if is_a_run else members
            rows, values = rows[chosen], values[chosen]
        sums = np.zeros(len(self.frames), np.int64)
        for block, part in rows.blocks():
            np.add.at(sums, part.items.astype(np.intp), values[block].items)
        return sums

    def summed(self, members: Array | None = None) -> Stacks:
        """Adds up the wanted stacks of all members, or of those with the given numbers."""
        return self.summed_apart([members])[0]

    def summed_apart(self, parts: Sequence[Array | None]) -> list[Stacks]:
        """Does so for several sets of members. All get the same `frames`, so a value may be 0."""
        sums = np.array([self.sums(members) for members in parts])
        frames, kept = self.frames, np.flatnonzero(self.wanted & sums.any(axis=0))
        if len(kept) < len(frames):
            frames, sums = frames[kept], sums[:, kept]
        return [self._stacks(frames, *each) for each in zip(sums, parts, strict=True)]

    def _stacks(self, frames: Ragged, values: Array, members: Array | None) -> Stacks:
        chosen, groups = self.members, self.groups
        if members is not None and len(members) < len(chosen):
            groups = None if groups is None else groups[members]
            chosen = [chosen[number] for number in members.tolist()]
        sizes: Counter[int] = Counter()
        durations: Counter[int] = Counter()
        if groups is not None:
            for group, member in zip(groups.tolist(), chosen, strict=True):
                sizes[group] += member.profiles
                durations[group] += member.duration_nanos
        return Stacks(
            frames,
            values,
            sum(member.total for member in chosen),
            sum(member.profiles for member in chosen),
            sizes,
            sum(member.duration_nanos for member in chosen),
            durations,
        )


class StackReader:
    """Reads one metric of many batches. A name has the same number in all of them.

    The numbers depend on the order of reading, and `ranks` does not.
    """

    def __init__(
        self,
        view: View,
        with_charges: bool = False,
        is_wall: bool = False,
        with_versions: bool = False,
        keeps_frames: bool = False,
    ) -> None:
        """Idle stacks are recognized if the metric is wall time, or if `is_wall` is set.

        With `with_versions`, a library's `Function` has its version in the place of a file.
        With `keeps_frames`, stacks hold rows of `frames`, and only `named` gives names and charges.
        """
        self.metric: ValueType | None = None  # known once a batch has been read
        self._view = view
        self._with_charges = with_charges
        self._keeps_frames = keeps_frames
        with_origins = with_charges or view.by in ("own", "library")
        self._table = FrameTable(view, with_origins, with_versions)
        self._table.is_wall = is_wall
        self._grand_total = 0

    @property
    def functions(self) -> list[Function]:
        return self._table.functions()

    @property
    def paths(self) -> dict[int, str]:
        """The path in its repo of each own function that has one, by the function's number."""
        return self._table.paths()

    @property
    def names(self) -> list[str]:
        """The names to display. Where two functions have one name, each has its file added."""
        return self._table.names()

    @property
    def frames(self) -> list[Frame]:
        """The distinct frames that have been read."""
        return self._table.frames()

    @property
    def numbers(self) -> Array:
        """The number of the name of each of `frames`."""
        return self._table.columns.number

    @property
    def libraries(self) -> Array:
        """For each name, the number of its library's. Own code and libraries have their own."""
        columns, libraries = self._table.columns, np.arange(len(self.functions))
        libraries[columns.number] = columns.library
        return libraries

    def numbers_of(self, frames: Iterable[Frame]) -> Array:
        """Returns, for each frame, the number of the name that the view groups it under."""
        rows = self._table.rows_of(frames)
        numbers: Array = self._table.columns.number[rows]
        return numbers

    def ranks(self) -> Array:
        """Returns, for each number, its function's place in alphabetical order."""
        functions = self.functions
        return np.argsort(np.array(sorted(range(len(functions)), key=functions.__getitem__), int))

    def read(self, source: Batch | Recording) -> ViewedBatch:
        batch = batch_of(source, self._view) if isinstance(source, Recording) else source
        entries, values = batch.entries, batch.values
        is_positive = values.min(initial=1) > 0
        if is_positive and highest(values) * len(values) < 2**63:
            total = int(values.sum())
        else:
            (total,) = column_totals(abs(values).view(np.uint64)[:, None])
        self._check_metric_and_total(batch.metric, total)
        if not (is_positive or values.all()):
            entries, values = only(entries, values != 0), values[values != 0]
            batch = batch._replace(is_trimmed=False)
        used = _in_use(entries, len(batch.stacks), batch)
        stacks, wanted, rows = self._filtered(batch, used)

        groups = None
        if key := self._view.label:
            frames, charges = self._label_values(batch, used, key), None
            if batch.sample_labels is None:  # a stack for each member, which holds its label
                passing = np.zeros(len(batch.stacks), bool)
                passing[used] = wanted
                return self._by_member(batch, frames, entries, values, passing)
            groups = self._groups(batch.members, frames, key)
        else:
            if not (has_frames := stacks.lengths > 0).all():
                used, wanted = used[has_frames], wanted[has_frames]
                stacks = stacks[np.flatnonzero(has_frames)]
            if self._keeps_frames:
                frames, charges = stacks.with_items(look_up(narrowed(rows), stacks.items)), None
            else:
                columns = Columns(*(each[rows] for each in self._table.columns))
                frames, charges = self._named(stacks, columns)

        if len(used) < len(batch.stacks):
            places = np.full(len(batch.stacks), -1, np.int32)
            places[used] = np.arange(len(used))
            entries = entries.with_items(places[entries.items])
            if not (is_left := entries.items >= 0).all():
                entries, values = only(entries, is_left), values[is_left]
        return ViewedBatch(batch.members, frames, wanted, charges, entries, values, groups)

    def named(self, stacks: Ragged) -> tuple[Ragged, Charges | None]:
        """Names and charges stacks that were read with `keeps_frames`. A label's have names."""
        if self._view.label:
            return stacks, None
        columns = self._table.columns
        return self._named(stacks, columns._replace(number=narrowed(columns.number)))

    def own_functions(self, stacks: Ragged, charges: Charges, known: Set[int]) -> Set[int]:
        """Returns the further own functions that `named` has met on these stacks."""
        columns = self._table.columns
        is_open = (columns.kind >= Kind.UNSURE) & ~np.isin(columns.number, list(known))
        if not is_open.any():
            return set()
        rows = stacks.items.compress(look_up(is_open, stacks.items) & charges.is_own)
        return set(columns.number[rows_in_use(rows, len(is_open))].tolist())

    def read_any(self, source: Batch | Recording | SummedBatch) -> ViewedBatch | ViewedSums:
        if not isinstance(source, SummedBatch):
            return self.read(source)
        if source.tree is None:  # else the caller reads the tree too, which counts the total
            self._check_metric_and_total(
                source.metric, sum(member.total for member in source.members)
            )
        in_use = rows_in_use(source.entries.items, len(source.frames))
        rows = self._table.rows_of(map(source.frames.__getitem__, in_use.tolist()))
        # Each frame has two names side by side: its function's and its library's.
        names, columns = np.zeros((len(source.frames), 2), np.int32), self._table.columns
        names[in_use] = np.column_stack([columns.number[rows], columns.library[rows]])
        entries, flat, cum = source.entries, source.flat, source.cum
        if source.library is None:
            return ViewedSums(source.members, entries, names[:, 0], flat, cum)
        entries = Ragged((2 * entries.items[:, None] + [0, 1]).ravel(), 2 * entries.bounds)
        flat, cum = (np.column_stack([each, source.library]).ravel() for each in (flat, cum))
        return ViewedSums(source.members, entries, names.ravel(), flat, cum)

    def _check_metric_and_total(self, metric: ValueType, total: int) -> None:
        if self.metric not in (None, metric):
            raise UsageError(
                "mixed_sample_types",
                f"Some of the profiles measure {'/'.join(self.metric or ())}, "
                f"and others {'/'.join(metric)}.",
                Message(
                    "Narrow the selection with ",
                    Flag("type"),
                    " or ",
                    Flag("target"),
                    ", or name a shared ",
                    Flag("metric"),
                    ".",
                ),
            )
        self.metric = metric
        self._table.is_wall |= metric.type in _WALL_METRICS
        # No sum of the values can pass this one, so none of them needs a check of its own.
        self._grand_total = require_int64(self._grand_total + total, "The sum of the profiles")

    def _filtered(self, batch: Batch, used: Array) -> tuple[Ragged, Array, Array]:
        """Returns the used stacks without hidden frames, and which of them pass the filters.

        With them comes the row in the table of each of the batch's frames.
        """
        view, table = self._view, self._table
        stacks = batch.stacks if len(used) == len(batch.stacks) else batch.stacks[used]
        in_use = _in_use(stacks, len(batch.frames), batch)
        rows = np.zeros(len(batch.frames) if len(in_use) else 0, np.int32)
        rows[in_use] = table.rows_of(map(batch.frames.__getitem__, in_use.tolist()))
        wanted = np.ones(len(stacks), bool)
        if view.focus:
            wanted &= count(stacks, look_up(table.columns.focused[rows], stacks.items)) > 0
        if view.ignore:
            wanted &= count(stacks, look_up(table.columns.ignored[rows], stacks.items)) == 0
        if view.hide:
            stacks = only(stacks, look_up(~table.columns.hidden[rows], stacks.items))
        return stacks, wanted, rows

    def _named(self, stacks: Ragged, columns: Columns) -> tuple[Ragged, Charges | None]:
        charges = charge(stacks, columns) if self._with_charges else None
        if self._view.by == "own":
            return own_frames(stacks, columns), charges
        if self._view.by == "library":
            called = called_libraries(stacks, columns)
            nothing = np.full(len(called), NO_CALLEE)
            return called, charges and charges._replace(owner=called.items, callee=nothing)
        return stacks.with_items(look_up(columns.number, stacks.items)), charges

    def _label_values(self, batch: Batch, used: Array, key: str) -> Ragged:
        if batch.sample_labels is None:
            texts = [label_of(member, key) for member in batch.members]
            return Ragged(self._table.numbers_of(texts), np.arange(len(texts) + 1))
        rows = batch.sample_labels.of_stacks[used]
        return rows.with_items(self._table.numbers_of(batch.sample_labels.texts)[rows.items])

    def _groups(self, members: Sequence[Member], of_samples: Ragged, key: str) -> Array:
        """Returns each member's group: its own label, or else the one that all samples share."""
        values = np.unique(of_samples.items)
        shared = values[0] if len(values) == 1 else NO_GROUP
        own = [member.label(key) for member in members]
        return np.array(
            [shared if each is None else self._table.numbers_of([each])[0] for each in own]
        )

    def _by_member(
        self, batch: Batch, labels: Ragged, entries: Ragged, values: Array, passing: Array
    ) -> ViewedBatch:
        """Gives each member two stacks of just its label: what passes the filters, and the rest."""
        members = np.arange(len(labels))
        rows = 2 * members.repeat(entries.lengths) + passing[entries.items]
        wanted = np.tile([False, True], len(members))
        frames = labels[members.repeat(2)]
        return ViewedBatch(
            batch.members, frames, wanted, None, entries.with_items(rows), values, labels.items
        )


def _in_use(references: Ragged, rows: int, batch: Batch) -> Array:
    return np.arange(rows) if batch.is_trimmed else rows_in_use(references.items, rows)
