"""`hotspots`: the own code that is most worth making faster, for coding agents."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from profsync.analysis.view import View
from profsync.options import options_of
from profsync.profiles.text import amount
from profsync.reads.read import NOTHING_FOR_AGENTS, Json, Listing

if TYPE_CHECKING:
    from profsync.blame.builds import Build
    from profsync.blame.costs import LineStacks
    from profsync.query.query import Query

_MOST_SERVICES = 20
_MOST_LINES = 3
_DEEPEST = 8


@dataclass(frozen=True, kw_only=True)
class HotspotsRead(Listing[list[Json]]):
    """Lists the own functions that cost most in each service's running version."""

    tool = "hotspots"

    view: View = options_of(View, "metric", "own")

    def run(self, query: "Query") -> list[Json]:
        if not any(each.types for each in query.selectors):
            query = query.select(types="cpu")
        rows = [row for build in running_services(query) for row in self._of_service(build)]
        return sorted(rows, key=lambda row: -row.pop("cost"))

    def _of_service(self, build: "Build") -> Iterator[Json]:
        from profsync.analysis.functions import Function
        from profsync.analysis.functions.repo_paths import RepoPaths, recorded_path
        from profsync.analysis.lists import first
        from profsync.reads.top import TopRead

        top = TopRead(view=replace(self.view, by="own")).result(build.queries[0])
        stacks = build.stacks(self.view)
        own = [
            each
            for each in top.costs
            if (each.flat > 0 and not each.function.startswith("(")) or each.file
        ]
        is_own = stacks.flags(Function(each.function, each.file) for each in own)
        paths, items = RepoPaths(stacks.frames), stacks.stacks.items
        innermost = first(stacks.stacks, is_own[items])
        for cost in own[: (self.limit or 10) + 1]:
            is_it = stacks.flags([Function(cost.function, cost.file)])
            charged = stacks.only(
                (first(stacks.stacks, is_it[items]) == innermost)
                & (innermost < stacks.stacks.bounds[1:])
            )
            lines, hottest = _hottest(charged, is_it.tolist(), is_own.tolist())
            frame = stacks.frames[lines[0][0]] if lines else None
            in_repo = frame and paths.of(frame)
            yield {
                "function": cost.function,
                "target": build.target or None,
                "version": build.version,
                "share": cost.flat_share,
                "per_profile": amount(cost.flat_mean, top.metric.unit),
                "file": in_repo or (frame and recorded_path(frame)) or cost.file or None,
                "in_repo": True if in_repo else None,
                "lines": [
                    {"line": stacks.frames[row].line, "share": value / stacks.total}
                    for row, value in lines
                    if stacks.frames[row].line
                ],
                "hottest_stack": hottest,
                "cost": cost.flat_mean,
            }

    @classmethod
    def row_fields(cls) -> Json:
        return {}

    def rows(self, result: list[Json], query: "Query") -> list[Json]:
        return result

    def for_agents(self, query: "Query") -> Json:
        """Answers "what is most worth making faster?": the own code of each running version.

        A `share` is of its service's CPU, or of another `type`, and includes the libraries that the
        function calls. `hottest_stack` runs from the outermost caller to the library call.
        """
        rows = self.result(query)
        return self.listed("hotspots", rows, dict) if rows else NOTHING_FOR_AGENTS


def running_services(query: "Query") -> Iterator["Build"]:
    """Yields the latest version that each service in the selection still runs."""
    from profsync.blame.builds import Build
    from profsync.query.shared_reads import each_service
    from profsync.reads.ls import ServicesRead

    rows: Counter[str] = Counter()
    for each in ServicesRead().result(query):
        rows[each.target] += each.profiles + each.unreadable
    targets = sorted(rows)
    if len(targets) > _MOST_SERVICES:
        query.reporter.note(
            f"Only the first {_MOST_SERVICES} of {len(targets):,} services are read."
        )
    for _, its in each_service(
        query, {target: rows[target] for target in targets[:_MOST_SERVICES]}
    ):
        yield Build.running(its)


def _hottest(
    stacks: "LineStacks", is_it: list[bool], is_own: list[bool]
) -> tuple[list[tuple[int, int]], list[str]]:
    """Returns a function's costliest frames, and its costliest path through own code."""
    frames: Counter[int] = Counter()
    paths: Counter[tuple[str, ...]] = Counter()
    for row, value in stacks.rows():
        depth = next(place for place, frame in enumerate(row) if is_it[frame])
        frames[row[depth]] += value
        shown = [*row[max(depth - 1, 0) : depth], *(each for each in row[depth:] if is_own[each])]
        paths[tuple(stacks.functions[each].name for each in shown[:_DEEPEST])] += value
    return frames.most_common(_MOST_LINES), list(max(paths, key=paths.__getitem__, default=()))[
        ::-1
    ]
