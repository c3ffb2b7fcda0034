"""From regressions between two sets of profiles to the commits that most likely caused them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from profsync.analysis.batch import Frame
from profsync.analysis.diff import Comparison, Verdict
from profsync.analysis.functions import Function, Kind, origin_of
from profsync.analysis.view import View
from profsync.blame.builds import Build
from profsync.blame.git import Repo
from profsync.blame.growth import Regression, Side
from profsync.blame.history import History
from profsync.blame.places import Files
from profsync.blame.ranking import Ranking, Suspect, quotable, rank
from profsync.messages import Flag, Message
from profsync.profiles.text import counted

_MOST_REGRESSIONS = 10
_MOST_NAMED = 3
_MOST_DOUBTFUL = 3
_NEAR_ENOUGH = 0.15  # of the largest regression, for a doubtful one to be looked at
_LARGE = 0.1  # of the total: a rise that is worth a word although it may be noise or traffic


@dataclass(frozen=True)
class Blame:
    conclusion: str
    suspects: list[Suspect] = field(default_factory=list)  # the likeliest first
    is_judged: bool = True  # False if the profiles could not tell whether anything regressed
    base_commit: str | None = None
    head_commit: str | None = None


def regressions_in(comparison: Comparison) -> list[Regression]:
    """Lists those that are certain. If there are any, the likeliest of the others follow.

    The function that `diff` is sure of may only pay for another's work, as a collector does.
    """
    certain = comparison.with_verdict(Verdict.REGRESSION)[:_MOST_REGRESSIONS]
    least = max((_NEAR_ENOUGH * (each.effect or 0) for each in certain), default=math.inf)
    doubtful = [
        each
        for each in comparison.with_verdict(Verdict.INCONCLUSIVE)
        if (each.effect or 0) >= least and not each.function.startswith("(")
    ]
    doubtful.sort(key=lambda each: -(each.effect or 0))
    return [
        Regression(
            Function(change.function, change.file),
            change.effect or 0,
            tuple(
                Function(each.function, each.file)
                for each in comparison.changes
                if each.explained_by in (change.function, change.title)
                and not each.function.startswith("(")
                # The runtime works beneath all code, and would bring in every other stack.
                and origin_of(Frame(each.function, each.file)).kind is not Kind.RUNTIME
            ),
            change in certain,
        )
        for change in (*certain, *doubtful[:_MOST_DOUBTFUL])
    ]


def growth_in(comparison: Comparison) -> float | None:
    """Returns the head's total over the base's, at equal traffic and over equal time."""
    judged = [each for each in comparison.changes if each.effect is not None]
    head = sum(each.charged_head_share for each in judged)
    grown = sum((each.effect or 0) + each.charged_base_share for each in judged)
    return grown / head if head > 0 and grown > 0 else None


def without_regression(comparison: Comparison) -> str:
    likely = [
        each
        for each in comparison.with_verdict(Verdict.INCONCLUSIVE)
        if (each.effect_low or 0) > comparison.threshold or (each.effect or 0) > _LARGE
    ]
    likely.sort(key=lambda each: -(each.effect or 0))
    doubts: list[str | Flag] = []
    if likely:
        doubts.append(f" `{quotable(likely[0].title)}` may have grown: more profiles would tell.")
    if not comparison.same_traffic and (traffic := comparison.traffic or 1) > 1 + _LARGE:
        doubts += (
            f" The head is taken to have {traffic:.2f} times the traffic. If both sides did the "
            "same work, give ",
            Flag("same_traffic"),
            ".",
        )
    if not doubts:
        return "Nothing regressed, so no commit is to blame."
    return Message("No regression is certain, so no commit is blamed.", *doubts)


def blame(
    repo: Repo,
    regressions: Sequence[Regression],
    builds: tuple[Build, Build],
    refs: tuple[str | None, str | None],
    view: View,
    growth: float | None,
) -> Blame:
    """`growth` is the head's total over the base's, at equal traffic. None leaves it as it is."""
    base, head = (
        builds[0].commit(repo, refs[0], "base_ref"),
        builds[1].commit(repo, refs[1], "head_ref"),
    )
    history = History(repo, base, head)
    if not history.commits:
        reason = (
            "Both sides were built from one commit"
            if base == head
            else "The head has no commit that the base lacks"
        )
        return Blame(f"{reason}, so none is to blame. {_ELSEWHERE}", [], True, base, head)

    before, after = (each.stacks(view) for each in builds)
    if growth is None:
        growth = after.mean_total / before.mean_total if before.mean_total else 1
    ranking = rank(
        history,
        regressions,
        Side(before, Files.at(repo, base, builds[1].target), 1 / (before.total or 1)),
        Side(after, Files.at(repo, head, builds[1].target), growth / (after.total or 1)),
    )
    return Blame(_conclusion(ranking, len(history.commits)), ranking.suspects, True, base, head)


_NO_COMMIT = "a change of flags, configuration, data, traffic or toolchain"
_ELSEWHERE = f"Look for {_NO_COMMIT}."


def _conclusion(ranking: Ranking, commits: int) -> str:
    among = counted(commits, "commit")
    sentences = []
    if ranking.suspects and ranking.is_explained:
        sure = [each.commit[:7] for each in ranking.suspects if each.confidence == "high"]
        if (first := ranking.suspects[0]).confidence == "high":
            sentences.append(f"Of {among}, the evidence points to {' and '.join(sure)}.")
        else:
            sentences.append(f"Of {among}, {first.commit[:7]} fits best, but not clearly.")
            if sure:
                sentences.append(f"A smaller part of the growth is due to {' and '.join(sure)}.")
            if not ranking.unexplained:
                sentences.append(f"The cause may also be {_NO_COMMIT}.")
    if ranking.unexplained:
        names = ", ".join(
            f"`{quotable(each.function.title)}`" for each in ranking.unexplained[:_MOST_NAMED]
        )
        sentences.append(
            f"No commit fits the growth of {names}."
            if ranking.is_explained
            else f"No commit fits the growth of {names}, among {among}."
        )
        if not ranking.is_in_repo:
            sentences.append("None of the code that grew is in this repo.")
        if ranking.nearby and (ranking.is_explained or not ranking.suspects):
            touched = ", ".join(each.hash[:7] for each in ranking.nearby[-_MOST_NAMED:])
            sentences.append(f"Code near it was changed by {touched}, but not where the cost grew.")
        sentences.append(_ELSEWHERE)
    return " ".join(sentences)
