"""Gathers what a flame graph shows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from itertools import pairwise

from analysis.diff import Comparison
from analysis.flame.page import render
from analysis.history import History, Timeline
from analysis.stacks import Recording, StackReader
from analysis.top import Tally, Top
from analysis.tree import TreeBuilder
from analysis.view import View

_LINES_IN_THE_PLOT = 8


@dataclass(frozen=True)
class Flame:
    title: str
    top: Top
    history: History
    _stacks: TreeBuilder = field(repr=False)
    _names: Sequence[str] = field(repr=False)

    def html(self) -> str:
        periods = self.history.periods
        details = {
            "profiles": self.top.profiles,
            "total": self.top.total,
            "history": {
                "step": self.history.step_nanos / 1e6,
                "starts": [period.start_nanos / 1e6 for period in periods],
                "lines": [
                    {"name": costs[0].function, "values": [cost.flat_mean for cost in costs]}
                    for costs in zip(*(period.costs for period in periods), strict=True)
                ],
            },
            "table": [[cost.function, cost.flat, cost.cum] for cost in self.top.costs],
        }
        return render(self.title, self.top.metric, self._stacks.build(), self._names, details)

    def folded(self) -> Iterator[str]:
        """A line for each stack: its frames from the root, and its sum."""
        names = list(map(_folded_name, self._names))
        frames, values = self._stacks.distinct_stacks()
        for (start, end), (value,) in zip(pairwise(frames.bounds), values.tolist(), strict=True):
            stack = reversed(frames.items[start:end].tolist())
            yield f"{';'.join(names[frame] for frame in stack)} {value}\n"


def flame(recordings: Iterable[Recording], view: View, step_nanos: int, title: str) -> Flame:
    reader, builder = StackReader(view), TreeBuilder()
    tally, timeline = Tally(), Timeline(step_nanos)
    for recording in recordings:
        stacks = reader.read(recording)
        builder.add(stacks)
        tally.add(stacks)
        timeline.add(recording.start_nanos, stacks)
    history = timeline.history(reader, _LINES_IN_THE_PLOT)
    return Flame(title, tally.top(reader), history, builder, reader.names)


def differential_html(comparison: Comparison) -> str:
    base, head = comparison.base, comparison.head
    details = {
        "base": asdict(base),
        "head": asdict(head),
        "traffic": comparison.traffic,
        "changes": [asdict(change) for change in comparison.changes],
    }
    title = f"{base.name} → {head.name}"
    return render(title, comparison.metric, comparison.tree, comparison.names, details)


def _folded_name(name: str) -> str:
    """It must not split a stack, nor steer or reorder the text of a terminal."""
    if not name.isprintable():
        name = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name)
    return name.replace(";", "\\x3b")
