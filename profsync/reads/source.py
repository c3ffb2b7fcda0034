"""`source`: a function's code, with the cost of each line."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from profsync.analysis.view import View
from profsync.messages import Flag, Message
from profsync.options import REQUIRED, option, options_of
from profsync.profiles.text import amount, counted, percent, plain
from profsync.reads.blame import git_option
from profsync.reads.read import NOTHING_FOR_AGENTS, Json, Listing, fields_of, note_if_empty
from profsync.terminal import Exit

if TYPE_CHECKING:
    from profsync.blame.source import AnnotatedSource, SourceLine
    from profsync.query.query import Query

_MOST_LINES_FOR_AGENTS = 120


@dataclass(frozen=True, kw_only=True)
class SourceRead(Listing["AnnotatedSource"]):
    """Show a function's code from the checkout, with the cost of each line."""

    command = tool = "source"
    needs_checkout = True
    examples = (
        "profsync source validateCart --connection shop --target checkout --type cpu",
        "profsync source parse_row profiles/ --ref v1.4.0 --working-tree",
    )

    function: str = option(
        REQUIRED,
        "Its name as `top` gives it, a part of that, or `NAME (FILE)`.",
        "FUNCTION",
        is_positional=True,
    )
    git: Path = git_option()
    ref: str | None = option(None, "The profiles' commit, if their version names none.", "REF")
    working_tree: bool = option(
        False, "Carry the costs over to the files as they are now.", default_for_agents=True
    )
    view: View = options_of(View, "metric", "focus", "ignore")
    limit: int | None = None

    def run(self, query: "Query") -> "AnnotatedSource":
        from profsync.blame.builds import Build
        from profsync.blame.git import Repo
        from profsync.blame.places import Files
        from profsync.blame.source import AnnotatedSource, annotate

        repo, note = Repo(self.git), query.reporter.note
        build = Build.built_from(query, repo, self.ref)
        stacks = build.stacks(self.view)
        if not stacks.profiles:
            return AnnotatedSource()
        # Another version's costs would land on the wrong lines of the working tree.
        if build.stated_version and not self.working_tree:
            commit: str | None = build.commit(repo, self.ref, "ref")
        else:
            commit = build.find_commit(repo, self.ref)
        if commit:
            built = Files.at(repo, commit, build.target)
            shown = Files.of_working_tree(repo, build.target) if self.working_tree else built
        else:
            why = (
                f"No tag or commit fits the version {build.stated_version!r}"
                if build.stated_version
                else "The profiles name no version"
            )
            note(
                Message(
                    f"{why}, so the working tree is taken for their code; see ", Flag("ref"), "."
                )
            )
            built = shown = Files.of_working_tree(repo, build.target)
        function, lines = annotate(stacks, self.function, built, shown, note)
        at = commit if shown is built else None
        return AnnotatedSource(
            function.name, stacks.metric, stacks.profiles, at, build.version, lines
        )

    @classmethod
    def row_fields(cls) -> Json:
        from profsync.blame.source import SourceLine

        return fields_of(SourceLine) | {"function": str, "unit": str}

    def rows(self, result: "AnnotatedSource", query: "Query") -> Iterable[Json]:
        about = {"function": result.function, "unit": result.metric and result.metric.unit}
        return (asdict(each) | about for each in result.lines)

    def print_text(self, result: "AnnotatedSource", query: "Query") -> None:
        if not result.metric:
            return
        name, unit = result.metric
        of_version = f" of version {result.version}" if result.version else ""
        each = "" if result.profiles == 1 else " Values are per profile."
        profiles = counted(result.profiles, "profile")
        print(plain(f"{name} of {result.function} in {profiles}{of_version}.{each}"))
        previous = None
        for line in result.lines:
            if not previous or (previous.file, previous.line + 1) != (line.file, line.line):
                where = f"at {result.commit[:7]}" if result.commit else "in the working tree"
                print(f"\n{'FLAT':>8} {'CUM':>8} {'CUM%':>7}  {plain(line.file)} {where}")
            flat, cum = (
                amount(value / result.profiles, unit) if value else "."
                for value in (line.flat, line.cum)
            )
            share = percent(line.cum_share) if line.cum else "."
            text = plain(line.text.expandtabs(4))
            print(f"{flat:>8} {cum:>8} {share:>7} {line.line:>5}  {text}".rstrip())
            previous = line

    def finish(self, result: "AnnotatedSource", query: "Query", as_json: bool) -> Exit:
        return note_if_empty(result.profiles, query)

    def for_agents(self, query: "Query") -> Json:
        """Shows a function's code here with each line's cost, for one `target` and `type`.

        The costs are the running version's, carried over to the working tree's lines.
        """
        if not (result := self.result(query)).metric:
            return NOTHING_FOR_AGENTS

        def row(line: "SourceLine") -> Json:
            shares = {"flat_share": line.flat_share or None, "cum_share": line.cum_share or None}
            elsewhere = line.file if line.file != result.lines[0].file else None
            return {"file": elsewhere, "line": line.line, "text": line.text, **shares}

        kept = sorted(result.lines, key=lambda each: -abs(each.cum))[:_MOST_LINES_FOR_AGENTS]
        is_cut = len(kept) < len(result.lines)
        return {
            "function": result.function,
            "file": result.lines[0].file,
            "metric": result.metric.type,
            "version": result.version,
            "commit": result.commit,
            "profiles": result.profiles,
            "lines": [row(each) for each in result.lines if each in kept],
            "lines_cut": "Some lines without cost are left out." if is_cut else None,
        }
