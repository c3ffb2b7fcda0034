"""`blame`: the commits that most likely caused a regression or a leak."""

import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from profsync.analysis.view import View
from profsync.errors import UsageError
from profsync.messages import Flag, Message, for_api
from profsync.options import option, options_of
from profsync.profiles.text import code_span, markdown_table, plain
from profsync.reads.diff import DiffRead, LocalPath, Side, as_typed
from profsync.reads.read import Filters, Json, Listing, fields_of
from profsync.terminal import Exit, note

if TYPE_CHECKING:
    from profsync.blame.blaming import Blame
    from profsync.blame.builds import Build
    from profsync.blame.git import Repo
    from profsync.blame.ranking import Suspect
    from profsync.findings.finding import Finding
    from profsync.query.query import Query

_SHOWN = 5


def git_option() -> Any:
    return option(Path(), "The checkout; by default, the one you are in.", "DIR", only=("cli",))


def _side_option(help: str) -> Any:
    return option(None, help, "SIDE", from_terminal=as_typed, sent_as=list[str] | None)


@dataclass(frozen=True, kw_only=True)
class BlameRead(Listing["Blame"]):
    """Name the commits that most likely caused a finding, or the regressions between two sides."""

    command = tool = "blame"
    needs_checkout = True
    examples = (
        "profsync blame 3f9a1c2b7d40 --connection shop",
        "profsync blame --connection shop --target checkout --type cpu \\",
        "  --base version=@previous --head version=@latest",
        "profsync blame --base old/ --head new/ --base-ref v1.4.0 --head-ref HEAD",
    )

    finding: str | None = option(
        None, "Its id, as `findings` lists it.", "FINDING", is_positional=True
    )
    base: Side | None = _side_option("As for `diff`; by default, version=@previous.")
    head: Side | None = _side_option("As for `diff`; by default, version=@latest.")
    git: Path = git_option()
    base_ref: str | None = option(None, "The base's commit, if its version names none.", "REF")
    head_ref: str | None = option(None, "The same for the head.", "REF")
    threshold: str | float = option(
        "0.5%", "The least regression to blame, of the base's total.", "PERCENT", sent_as=str
    )
    same_traffic: bool = option(False, "Each profile holds the same work, as in a benchmark.")
    view: View = options_of(View, "metric", "focus", "ignore", "own")
    format: Literal["text", "markdown"] = option(
        "text", "For a terminal, or for an issue.", only=("cli",)
    )

    def with_arguments(self, filters: Filters) -> tuple["BlameRead", Filters]:
        if self.finding and os.path.lexists(self.finding):
            return replace(self, finding=None), replace(
                filters, files=[self.finding, *(filters.files or ())]
            )
        return self, filters

    def needs_source(self) -> bool:
        sides = self.base or (), self.head or ()
        return not all(any(isinstance(each, LocalPath) for each in side) for side in sides)

    def run(self, query: "Query") -> "Blame":
        from profsync.blame.git import Repo
        from profsync.reads.findings import FindingRead

        if self.finding and (self.base or self.head):
            fix = Message("Give a finding, or ", Flag("base"), " and ", Flag("head"), ".")
            raise UsageError("bad_usage", "A finding has sides of its own.", fix)
        repo = Repo(self.git)
        for ref in filter(None, (self.base_ref, self.head_ref)):
            repo.commit_of(ref)
        if self.finding:
            return self._of_finding(FindingRead(id=self.finding).run(query), query, repo)
        return self._of_sides(query, repo)

    def _of_sides(self, query: "Query", repo: "Repo") -> "Blame":
        from profsync.analysis.diff.wording import conclusion
        from profsync.blame.blaming import (
            Blame,
            blame,
            growth_in,
            regressions_in,
            without_regression,
        )
        from profsync.blame.builds import Build
        from profsync.blame.places import own_pattern

        view = replace(self.view, own=self.view.own or own_pattern(repo, self.head_ref or "HEAD"))
        diff = DiffRead(
            base=self.base or ["version=@previous"],
            head=self.head or ["version=@latest"],
            threshold=self.threshold,
            same_traffic=self.same_traffic,
            view=view,
        )
        comparison = diff.result(query)
        if not comparison.traffic:
            return Blame(conclusion(comparison), is_judged=False)
        if not (regressions := regressions_in(comparison)):
            return Blame(without_regression(comparison))
        base, head = (Build.of(side.queries) for side in diff.sides(query))
        for role, build in (("base", base), ("head", head)):
            if build.others > 0:
                query.reporter.note(f"The {role} has several versions; taking {build.version}.")
        growth = growth_in(comparison)
        view = replace(view, metric=comparison.metric.type)
        return blame(repo, regressions, (base, head), (self.base_ref, self.head_ref), view, growth)

    def _of_finding(self, finding: "Finding", query: "Query", repo: "Repo") -> "Blame":
        from profsync.analysis.functions import Function
        from profsync.blame.blaming import blame, growth_in
        from profsync.blame.growth import Regression

        builds = _builds_of(finding, query)
        view = replace(self.view, own=self.view.own or finding.own)
        regression = Regression(
            Function(finding.function, finding.file),
            finding.effect,
            tuple(map(Function, (*finding.related, *finding.grows_with))),
        )
        growth = None
        if finding.kind != "leak":
            comparison = DiffRead(
                base=builds[0].queries[:1], head=builds[1].queries[:1], view=view
            ).result(query)
            growth = growth_in(comparison) or 1 + finding.effect
        return blame(repo, [regression], builds, (self.base_ref, self.head_ref), view, growth)

    @classmethod
    def row_fields(cls) -> Json:
        from profsync.blame.ranking import Suspect

        return fields_of(Suspect)

    def rows(self, result: "Blame", query: "Query") -> Iterable[Json]:
        return map(asdict, result.suspects)

    def print_text(self, result: "Blame", query: "Query") -> None:
        (_print_markdown if self.format == "markdown" else print_blame)(result)

    def finish(self, result: "Blame", query: "Query", as_json: bool) -> Exit:
        if as_json:
            note(result.conclusion)
        return Exit.DONE if result.is_judged else Exit.INCOMPLETE

    def for_agents(self, query: "Query") -> Json:
        """Names the commits in this checkout that most likely caused a regression or a leak.

        Give a `finding`'s id, or else one `target` and `type`: by default, the latest version is
        compared with the one before. Only `high` confidence is an answer; the rest are leads.
        """
        result = self.result(query)
        about = {"conclusion": for_api(result.conclusion), "judged": result.is_judged}
        return about | self.listed("commits", result.suspects, asdict)


def _builds_of(finding: "Finding", query: "Query") -> "tuple[Build, Build]":
    """A leak's own two sides are of one version, so it is compared with the version before."""
    from profsync.blame.builds import Build
    from profsync.profiles.selector import Selector, literal_glob

    service = replace(query, selectors=()).select(
        projects=literal_glob(finding.project) if finding.project else None,
        targets=literal_glob(finding.target),
        types=finding.type,
    )

    def within(span: tuple[int, int], version: str | None) -> "Query":
        labels: dict[str, tuple[str, ...]] = (
            {"version": (literal_glob(version),)} if version else {}
        )
        return service.where(Selector(labels=labels, since_nanos=span[0], until_nanos=span[1] + 1))

    if finding.kind != "leak" or not finding.version:
        base = within(finding.base_span, finding.base_version)
        span, version = finding.head_span, finding.head_version
        if finding.eased_version and finding.kind == "regression":  # A partial fix is no cause.
            span = finding.since_nanos, span[1]
            version = finding.worsened_version or finding.version
        return Build.of([base]), Build.of([within(span, version)])
    head = within((0, finding.span[1]), finding.version)
    starts = [row.start_nanos or 0 for row in head.select(sample=100).rows()]
    previous = literal_glob(finding.base_version) if finding.base_version else "@previous"
    earlier = within((0, min(starts, default=0)), None).diff_side([f"version={previous}"])
    return Build.of(earlier.queries), Build.of([head])


def _place(suspect: "Suspect") -> str:
    return f"{suspect.file}:{suspect.line}" if suspect.line else suspect.file


def print_blame(result: "Blame") -> None:
    print(plain(result.conclusion))
    if result.suspects and not result.suspects[0].fits:
        print("\nIf a commit is the cause all the same, these are the best guesses.")
    for each in result.suspects[:_SHOWN]:
        print(f"\n{each.rank}. {each.commit[:7]}  {plain(each.subject)}  ({plain(each.author)})")
        print(plain(f"   {each.confidence.capitalize()} confidence: it {each.evidence}."))
        print(plain(f"   Look at {_place(each)}, for {each.function}."))


def _print_markdown(result: "Blame") -> None:
    """All text from commits and profiles is in code spans. A bare hash becomes a link."""
    print(_with_spans(result.conclusion))
    # Naming a commit in an issue links the two, which a weak lead does not deserve.
    listed = [e for e in result.suspects if e.fits and (e.rank == 1 or e.confidence != "low")]
    rows = [
        (
            str(each.rank),
            each.commit,
            code_span(each.subject),
            each.confidence,
            code_span(_place(each)),
            _with_spans(each.evidence),
        )
        for each in listed[:_SHOWN]
    ]
    if rows:
        print(
            f"\n{markdown_table(('#', 'Commit', 'Subject', 'Confidence', 'Look at', 'It'), rows)}"
        )


def _with_spans(sentence: str) -> str:
    """The sentences quote such text in backticks, and it holds none itself."""
    return "".join(
        code_span(part) if number % 2 else part for number, part in enumerate(sentence.split("`"))
    )
