"""`diff`: what really changed between two sides."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from profsync.analysis.view import View
from profsync.errors import TransientError, UsageError
from profsync.messages import for_api
from profsync.options import REQUIRED, option, options_of
from profsync.reads.graphs import Graph, GraphRead
from profsync.reads.read import NOT_FOR_AGENTS, Ask, Json, Listing, Read, fields_of
from profsync.terminal import Exit, note, save

if TYPE_CHECKING:
    from profsync.analysis.diff import Change, Comparison
    from profsync.analysis.tree import Tree
    from profsync.query.query import DiffSide, Query, Subset
    from profsync.reads.places import Places

_FILTER = re.compile(r"[^/]*=|[^/]*\.\.[^/]*$")
_HOW_TO_FILTER = "Write KEY=VALUE (version=1.4, version=@latest) or FROM..TO (14d..7d)"
# Elsewhere these name options, which a page does not have.
_DOUBTS_ON_A_PAGE = {
    "no_yardstick": "Too little to judge: the sides have too few functions in common to tell a "
    "change from traffic. Remove a filter, and check that both have symbols.",
    "shared_profiles": "Cannot judge: the sides share their profiles. Choose others.",
    "unrelated_programs": "Cannot judge: the sides have next to no own code in common, and seem "
    "to be different programs. Group each by own code to see what counts as that.",
}
_SUMMARY_FOR_AGENTS = (
    "passed",
    "judged",
    "base",
    "head",
    "base_profiles",
    "head_profiles",
    "metric",
)


class LocalPath(NamedTuple):
    """A side that is a file or a folder. A plain string is never taken for one."""

    typed: str


# A side is filters and paths, which add up, or else the whole of another query.
Side = Sequence["str | LocalPath | Query"]


def as_typed(parts: Iterable[str | os.PathLike[str]]) -> list[str | LocalPath]:
    """Reads a side that was given on this machine, where whatever exists is a path."""
    side: list[str | LocalPath] = []
    for each in parts:
        if not isinstance(each, str) or os.path.lexists(each):
            side.append(LocalPath(os.fspath(each)))
        elif _FILTER.match(each):
            side.append(each)
        else:
            cause = f"{each!r} is not a filter, a file or a folder."
            raise UsageError("bad_side", cause, f"{_HOW_TO_FILTER}, or check the path.")
    return side


def side_option(help: str, default_for_agents: str) -> Any:
    more = {"sent_as": list[str], "default_for_agents": [default_for_agents]}
    return option(REQUIRED, help, "SIDE", from_terminal=as_typed, **more)


@dataclass(frozen=True, kw_only=True)
class Comparing(Read["Comparison"]):
    """The options and the logic of any read that compares two sides."""

    compares = True

    base: Side = side_option(
        "KEY=VALUE, version=@previous or FROM..TO; on the command line also a path. Repeatable.",
        "version=@previous",
    )
    head: Side = side_option("What to judge, such as version=@latest.", "version=@latest")
    threshold: str | float = option(
        "0.5%", "The least change to report, of the base's total.", "PERCENT", sent_as=str
    )
    same_traffic: bool = option(False, "Each profile holds the same work, as in a benchmark.")
    view: View = options_of(View)

    def run(self, query: "Query") -> "Comparison":
        from profsync.profiles.text import parse_share
        from profsync.query.diffing import diff

        least = parse_share(self.threshold, "threshold")
        sides, reporter = self.sides(query), query.reporter
        return diff(*sides, self.view, least, reporter, self.same_traffic, self.is_drawn)

    @property
    def is_drawn(self) -> bool:
        return False

    def sides(self, query: "Query") -> tuple["DiffSide", "DiffSide"]:
        return _resolved(self.base, "base", query), _resolved(self.head, "head", query)

    def needs_source(self) -> bool:
        sides = self.base, self.head
        return not all(any(isinstance(each, LocalPath) for each in side) for side in sides)


@dataclass(frozen=True, kw_only=True)
class DiffRead(Comparing, Listing["Comparison"]):
    """Compare two versions, time ranges or sets of files, and say what really changed."""

    command = tool = "diff"
    route = "/v1/diff"
    examples = (
        "profsync diff --connection shop --target checkout --type cpu \\",
        "  --base version=@previous --head version=@latest --fail-on-regression",
        "profsync diff --base before/ --head after/ -o diff.html",
    )

    fail_on_regression: bool = option(False, "Exit with 4 if there is one.", only=("cli",))
    summary: bool = option(False, "Only the findings; as JSON, in one row.", only=NOT_FOR_AGENTS)
    format: Literal["text", "markdown"] = option(
        "text", "For a terminal, or for a pull request.", only=("cli",)
    )
    output: Path | None = option(
        None, "Also draw a differential flame graph.", "FILE.html", short="-o", only=("cli",)
    )
    with_tree: bool = option(
        False, "Sends a remote `Archive` the call tree too.", only=("http",), is_listed=False
    )

    @property
    def is_drawn(self) -> bool:
        return bool(self.output) or self.with_tree

    @classmethod
    def row_fields(cls) -> Json:
        from profsync.analysis.diff import Change

        return fields_of(Change) | {"unit": str}

    def rows(self, result: "Comparison", query: "Query") -> Iterable[Json]:
        return [result.summary()] if self.summary else map(result.row, result.changes)

    def beside_rows(self, result: "Comparison") -> Json:
        return _verdict(result)

    def print_text(self, result: "Comparison", query: "Query") -> None:
        from profsync.reads import diff_text

        if self.summary:
            diff_text.print_summary(result, as_markdown=self.format == "markdown")
        elif self.format == "markdown":
            diff_text.print_markdown(result)
        else:
            diff_text.print_text(result)

    def check_output(self) -> None:
        if self.output and self.output.suffix.lower() not in (".html", ".htm"):
            cause = f"-o draws a flame graph, and {self.output} is not an HTML file."
            raise UsageError("bad_output", cause, "Name it .html; to save the report, use >.")

    def finish(self, result: "Comparison", query: "Query", as_json: bool) -> Exit:
        from profsync.analysis.diff.wording import conclusion
        from profsync.analysis.flame import differential_html

        if as_json:
            note(conclusion(result))
        if self.output and result.changes:
            save(self.output, differential_html(result).encode())
        if not result.is_judged:
            return Exit.INCOMPLETE
        return Exit.FOUND if self.fail_on_regression and not result.passed else Exit.DONE

    def result_type(self) -> Any:
        from profsync.analysis.diff import Comparison

        return Comparison

    def can_run_on_server(self, query: "Query") -> bool:
        """Local files are never uploaded, so a comparison with any runs here, on blobs."""
        return all(
            side
            and all(isinstance(p, str) or getattr(p, "source", None) is query.source for p in side)
            for side in (self.base, self.head)
        )

    def to_wire(self, result: "Comparison") -> object:
        from profsync.analysis.tree import Tree, TreeBuilder

        tree = result.tree if self.with_tree else TreeBuilder().build()
        built = Tree(*(getattr(tree, each.name) for each in fields(Tree)))
        return replace(result, tree=built)

    def fetch(self, ask: Ask) -> "Comparison":
        """Leaves the call tree for later. It is the largest part, and only a graph needs it."""
        from profsync.analysis.tree import LazyTree

        if not isinstance(self.threshold, str):  # It is sent as text, which means a percentage.
            return replace(self, threshold=f"{self.threshold * 100:.12g}%").fetch(ask)

        def fetch_tree() -> "Tree":
            again: Comparison = ask(replace(self, with_tree=True))
            if (again.names, again.base, again.head) != (first.names, first.base, first.head):
                cause = "The profiles changed between the comparison and its flame graph."
                raise TransientError("changed_meanwhile", cause, "Run it again.")
            return again.tree

        first: Comparison = ask(self)
        return replace(first, tree=LazyTree(fetch_tree))

    def for_agents(self, query: "Query") -> Json:
        """Compares two versions or time ranges of one `target` and `type`, by a significance test.

        By default, the latest version with the one before. `effect` is the change as a part of the
        base's total, at equal traffic. If `judged` is false, no change listed means nothing.
        A row with `explained_by` only moved with that finding.
        """
        from profsync.reads.diff_text import large_doubts
        from profsync.reads.places import Places

        result, places = self.result(query), None
        explained = [
            each
            for each in result.changes
            if each.explained_by and abs(each.effect or 0) >= result.threshold
        ]
        if changes := result.findings + large_doubts(result) + explained:
            head = _resolved(self.head, "head", query).queries[-1]
            places = Places.of_view(head, self.view, result.metric.type)
        verdict = _verdict(result)
        return {
            "conclusion": verdict["conclusion"],
            **{name: verdict["summary"][name] for name in _SUMMARY_FOR_AGENTS},
            **self.listed("changes", changes, lambda change: _change_for_agents(change, places)),
        }


@dataclass(frozen=True, kw_only=True)
class DiffFlameRead(Comparing, GraphRead["Comparison"]):
    """What the pages draw a differential flame graph from. It may change with any release."""

    route = "/v1/diff/flame"

    @property
    def is_drawn(self) -> bool:
        return True

    def graph(self, query: "Query") -> Graph:
        return drawn(replace(self, view=with_own_code(self.view, query)).run(query))


@dataclass(frozen=True, kw_only=True)
class SideRead(Read[tuple[str, list["Subset"]]]):
    """Tells a remote `Archive` which profiles a side's filters mean, as for `version=@latest`."""

    route = "/v1/side"
    is_listed = False

    side: list[str] | None = option(None, "The filters.")

    def run(self, query: "Query") -> tuple[str, list["Subset"]]:
        from profsync.query.query import Subset

        name, queries = query.diff_side(self.side or ())
        return name, [Subset.of(each) for each in queries if each.source is query.source]

    def result_type(self) -> Any:
        from profsync.query.query import Subset

        return tuple[str, list[Subset]]


def with_own_code(view: View, query: "Query") -> View:
    """Gives a page's view the connection's pattern for own code, which its findings use too."""
    from profsync.query.charts import own_pattern

    return replace(view, own=view.own or own_pattern(query))


def drawn(comparison: "Comparison") -> Graph:
    from profsync.analysis.diff.wording import facts
    from profsync.analysis.flame import differential_drawing

    verdict = _verdict(comparison)
    words = {
        "conclusion": _DOUBTS_ON_A_PAGE.get(comparison.doubt or "", verdict["conclusion"]),
        "facts": list(map(for_api, facts(comparison, str))),
    }
    graph = differential_drawing(comparison).with_fields(**words) if comparison.changes else None
    return Graph(graph, {**verdict, "conclusion": words["conclusion"]})


def _verdict(comparison: "Comparison") -> Json:
    from profsync.analysis.diff.wording import conclusion

    return {"summary": comparison.summary(), "conclusion": for_api(conclusion(comparison))}


def _resolved(side: Side, role: str, query: "Query") -> "DiffSide":
    from profsync.query.local import LocalFiles
    from profsync.query.query import DiffSide, Query, Subset

    match side:
        case [Query() as whole]:
            return DiffSide(role, [whole])
        case [str(text)] if text.startswith("{"):  # A remote `Archive` sends a query like this.
            return DiffSide(role, [Subset.parse(text).instead_of(query)])
    paths = [each.typed for each in side if isinstance(each, LocalPath)]
    filters = [each for each in side if isinstance(each, str)]
    for each in filters:
        if not _FILTER.match(each):
            raise UsageError("bad_side", f"{each!r} is not a filter.", f"{_HOW_TO_FILTER}.")
    if paths or not side:
        query = query.of_files(LocalFiles(map(Path, paths), query.reporter))
    name, queries = query.diff_side(filters)
    return DiffSide(", ".join(filter(None, [*paths, name])) or role, queries)


def _change_for_agents(change: "Change", places: "Places | None") -> Json:
    figures = {
        "effect": change.effect,
        "effect_low": change.effect_low,
        "effect_high": change.effect_high,
        "base_share": change.charged_base_share,
        "head_share": change.charged_head_share,
    }
    return {
        "function": change.function,
        **(places.of(change.function, change.file) if places else {}),
        "verdict": change.verdict,
        **figures,
        "through": change.through,
        "called_by": change.called_by,
        "explained_by": change.explained_by or None,
    }
