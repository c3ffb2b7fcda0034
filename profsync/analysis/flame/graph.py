"""Gathers what a flame graph shows, of one selection or of a comparison."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from typing import Any

from profsync.analysis.batch import SummedBatch
from profsync.analysis.diff import Change, Comparison
from profsync.analysis.diff.wording import conclusion, facts, link_of
from profsync.analysis.flame.drawing import Drawing
from profsync.analysis.flame.growth import CostByPeriod
from profsync.analysis.flame.page import render
from profsync.analysis.functions import Function
from profsync.analysis.history import History, Timeline
from profsync.analysis.stacks import InputWithSums, StackReader, ViewedBatch
from profsync.analysis.top import Top
from profsync.analysis.tree import TreeBuilder
from profsync.analysis.view import Caption, View
from storage.base import made_ahead

_FUNCTIONS_IN_THE_HISTORY = 8


@dataclass(frozen=True)
class Flame:
    title: str
    top: Top
    history: History
    _stacks: TreeBuilder = field(repr=False)
    _names: Mapping[Function, str] = field(repr=False)  # in the order of their numbers
    _subject: Caption = field(repr=False)
    _growth: CostByPeriod | None = field(repr=False, compare=False)

    def html(self) -> str:
        return render(self.as_json())

    def as_json(self) -> dict[str, Any]:
        """Returns the data that the viewer draws."""
        return self.drawing().whole()

    def drawing(self) -> Drawing:
        functions, names = list(self._names), list(self._names.values())
        numbers = {function: number for number, function in enumerate(functions)}
        costs = [(numbers[Function(cost.function, cost.file)], cost) for cost in self.top.costs]
        tree = self._stacks.build()
        return Drawing.of(self._subject, self.top.metric, tree, names, functions).with_fields(
            profiles=self.top.profiles,
            total=self.top.total,
            history=self._growth.as_json(self.top.metric) if self._growth else None,
            groups=[[n, cost.group_profiles] for n, cost in costs if cost.group_profiles],
            table=[[n, cost.flat, cost.cum] for n, cost in costs],
        )

    def number_of(self, name: str, file: str = "") -> int | None:
        """Returns the number by which `as_json` refers to a function, if the graph has it."""
        found = (n for n, f in enumerate(self._names) if f.name == name and file in ("", f.file))
        return next(found, None)

    def folded(self) -> Iterator[str]:
        """Yields a line for each stack: its frames from the root, and its sum."""
        names = list(map(_folded_name, self._names.values()))
        frames, values = self._stacks.distinct_stacks()
        stacks = (frames.items[start:end][::-1].tolist() for start, end in pairwise(frames.bounds))
        for stack, (value,) in sorted(zip(stacks, values.tolist(), strict=True)):
            yield f"{';'.join(names[frame] for frame in stack)} {value}\n"


def flame(batches: InputWithSums, view: View, step_nanos: int, subject: Caption) -> Flame:
    reader, builder = StackReader(view), TreeBuilder()
    timeline = Timeline(step_nanos)

    def tallied() -> Iterator[ViewedBatch]:
        for batch in batches:
            timeline.add(viewed := reader.read_any(batch))
            if isinstance(viewed, ViewedBatch):
                yield viewed
            elif isinstance(batch, SummedBatch) and batch.tree:
                yield reader.read(batch.tree)

    for viewed in made_ahead(tallied()):
        builder.add(viewed.summed())
    history = timeline.history(reader, _FUNCTIONS_IN_THE_HISTORY)
    ranks = reader.ranks()
    builder.renumber(ranks)
    in_order = ranks.argsort().tolist()
    functions, names = reader.functions, reader.names
    shown = {functions[number]: names[number] for number in in_order}
    top = timeline.overall().top(reader)
    growth = CostByPeriod.of(timeline.tallies(), step_nanos, functions, ranks)
    return Flame(subject.title, top, history, builder, shown, subject, growth)


def _folded_name(name: str) -> str:
    """Escapes what would split a stack, or would steer a terminal."""
    if not name.isprintable():
        name = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name)
    return name.replace(";", "\\x3b")


def differential_html(comparison: Comparison) -> str:
    return render(differential_drawing(comparison).whole())


def differential_drawing(comparison: Comparison) -> Drawing:
    base, head, functions = comparison.base, comparison.head, comparison.functions
    numbers = {function: number for number, function in enumerate(functions)}
    # A change names other functions without files. Where names clash, it means the finding.
    findings = [Function(each.function, each.file) for each in comparison.findings]
    by_name = {each.name: numbers[each] for each in (*functions, *reversed(findings))}

    def row(change: Change) -> dict[str, object]:
        effect = [change.effect, change.effect_low, change.effect_high]
        costs = [change.charged_base_cost, change.charged_head_cost]
        return {
            "name": numbers[Function(change.function, change.file)],
            "verdict": change.verdict,
            "shares": [change.charged_base_share, change.charged_head_share],
            "costs": costs,
            "effect": None if change.effect is None else effect,
            "is_charged": bool(change.effect) or any(costs),
            "link": link_of(change, str),
            "through": by_name[change.through] if change.through else None,
            "cause": by_name[change.explained_by] if change.explained_by else None,
        }

    title = ": ".join(filter(None, (comparison.subject.title, f"{base.name} → {head.name}")))
    subject = comparison.subject._replace(title=title)
    tree, names = comparison.tree, comparison.names
    return Drawing.of(subject, comparison.metric, tree, names, functions).with_fields(
        base=asdict(base),
        head=asdict(head),
        traffic=comparison.traffic,
        threshold=comparison.threshold,
        conclusion=conclusion(comparison),
        facts=list(facts(comparison, str)),
        changes=list(map(row, comparison.changes)),
    )
