"""Turns profiles into stacks of numbered names, which is all that the analyses look at."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from analysis.frames import Frames
from analysis.view import View
from profiles.errors import UsageError
from profiles.pprof import Profile, ValueType
from profiles.pprof.arithmetic import column_totals, require_int64
from profiles.pprof.ragged import Array, Ragged, running_total

NO_LABEL = "(none)"


class Recording(NamedTuple):
    """A profile, with what the catalog says of it."""

    profile: Profile
    labels: Mapping[str, str]
    start_nanos: int | None


class Stacks(NamedTuple):
    frames: Ragged  # numbers of names, leaf first; no row is empty
    values: Array
    total: int  # of the whole profile, before any filter, with negative values counted as positive


class StackReader:
    """Reads one metric of many profiles. A name has the same number in all of them."""

    def __init__(self, view: View) -> None:
        self.metric: ValueType | None = None  # known once a profile has been read
        self._view = view
        self._numbers: dict[str, int] = {}
        self._grand_total = 0

    @property
    def names(self) -> list[str]:
        return list(self._numbers)

    def read(self, recording: Recording) -> Stacks:
        profile = recording.profile
        values = profile.samples.values[:, self._column(profile)]
        (total,) = column_totals(abs(values).view(np.uint64)[:, np.newaxis])
        # No sum of these values can pass this one, so none of them needs a check of its own.
        self._grand_total = require_int64(self._grand_total + total, "The sum of the profiles")

        frames = Frames(profile)
        stacks, wanted = self._filter(frames)
        if key := self._view.label:
            stacks = self._label_values(recording, key)
        else:
            names, places = frames.names(self._view.by)
            stacks = stacks.with_items(self._number(names)[places][stacks.items])
        kept = np.flatnonzero(wanted & (values != 0) & (stacks.lengths > 0))
        if len(kept) == len(values):
            return Stacks(stacks, values, total)
        return Stacks(stacks[kept], values[kept], total)

    def _column(self, profile: Profile) -> int:
        columns, asked = profile.sample_types, self._view.metric
        column = profile.default_column
        if asked is not None:
            spellings = [(each.type, "/".join(each)) for each in columns]
            fits = [place for place, names in enumerate(spellings) if asked.lower() in names]
            if not fits:
                raise UsageError(
                    "no_such_metric",
                    f"A profile has no metric {asked!r}.",
                    f"Give --metric one of: {', '.join(each.type for each in columns)}.",
                )
            column = fits[0]
        if self.metric not in (None, columns[column]):
            raise UsageError(
                "mixed_sample_types",
                f"Some of the profiles measure {'/'.join(self.metric or ())}, "
                f"and others {'/'.join(columns[column])}.",
                "Narrow the selection with --type or --target, or name a shared --metric.",
            )
        self.metric = columns[column]
        return column

    def _filter(self, frames: Frames) -> tuple[Ragged, Array]:
        """The stacks with what is left of their frames, and which of them are wanted."""
        view, stacks = self._view, frames.stacks()
        if (dropped := frames.dropped()) is not None:
            stacks = _cut_at(stacks, dropped[stacks.items])
        wanted = np.ones(len(stacks), bool)
        if view.focus:
            wanted &= _count(stacks, frames.matching(view.focus)[stacks.items]) > 0
        if view.ignore:
            wanted &= _count(stacks, frames.matching(view.ignore)[stacks.items]) == 0
        if view.hide:
            stacks = _only(stacks, ~frames.matching(view.hide)[stacks.items])
        return stacks, wanted

    def _label_values(self, recording: Recording, key: str) -> Ragged:
        """Each sample's values for the key, in place of its frames; or else the profile's own."""
        profile = recording.profile
        labels, strings = profile.labels, profile.strings
        key_bytes = key.encode(errors="backslashreplace")
        has_key = np.array([strings[row] == key_bytes for row in labels.key.tolist()], bool)
        numbers = np.zeros(len(has_key), np.int32)
        columns = (column[has_key].tolist() for column in (labels.text, labels.number, labels.unit))
        numbers[has_key] = self._number(
            strings[text].decode() if text else f"{number} {strings[unit].decode()}".rstrip()
            for text, number, unit in zip(*columns, strict=True)
        )
        own = _only(profile.samples.labels, has_key[profile.samples.labels.items])
        fallback = self._number([recording.labels.get(key, NO_LABEL)])
        items = np.insert(numbers[own.items], own.bounds[:-1][own.lengths == 0], fallback)
        return Ragged.from_lengths(items, own.lengths.clip(min=1))

    def _number(self, names: Iterable[str]) -> Array:
        numbers = self._numbers
        return np.array([numbers.setdefault(name, len(numbers)) for name in names], np.int32)


def _count(lists: Ragged, flags: Array) -> Array:
    return np.diff(running_total(flags)[lists.bounds])


def _only(lists: Ragged, flags: Array) -> Ragged:
    return Ragged(lists.items[flags], running_total(flags)[lists.bounds])


def _cut_at(stacks: Ragged, dropped: Array) -> Ragged:
    """Cuts each stack at its outermost dropped frame, other than those that it starts with."""

    def any_from_root(flags: Array) -> Array:
        totals = running_total(flags)
        found: Array = totals[stacks.bounds[1:]].repeat(stacks.lengths) > totals[:-1]
        return found

    return _only(stacks, ~any_from_root(dropped & any_from_root(~dropped)))
