"""Plans a comparison: what each side reads, and what stands against a verdict."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from statistics import fmean

from profsync.analysis.diff import Comparison, Doubt, compare
from profsync.analysis.stacks import Input
from profsync.analysis.view import View
from profsync.messages import Flag, Message
from profsync.query.metrics import require_one_type, with_shared_metric
from profsync.query.plan import Cohort, ReadPlan
from profsync.query.query import DiffSide, Query
from profsync.query.reporter import Reporter, Work
from profsync.query.subject import subject_of
from storage.base import in_the_background

_MOSTLY = 0.5
_TOO_MANY_SHARED = 0.1  # of the smaller side


def diff(
    base: DiffSide,
    head: DiffSide,
    view: View,
    threshold: float,
    reporter: Reporter,
    same_traffic: bool = False,
    is_drawn: bool = False,
    with_warnings: bool = True,
) -> Comparison:
    plans = Query.plans(queries := [*base.queries, *head.queries], view)
    before, after = plans[: len(base.queries)], plans[len(base.queries) :]
    planned = list(zip(queries, plans, strict=True))
    cohorts = [cohort for _, plan in planned for cohort in plan.cohorts]
    require_one_type(cohorts)
    reporter.check(sum(cohort.profiles for cohort in cohorts), Work.READING_THE_INDEX)
    samplings = [each for query, plan in planned for each in query.samplings(plan)]
    view = with_shared_metric(view, cohorts, samplings, reporter)

    sides = _profiles(before, view), _profiles(after, view)
    roles = {"base": before, "head": after}.items()
    warnings = [in_the_background(partial(_warnings, *each)) for each in roles if with_warnings]
    if shared := _shared(before, after):
        reporter.note(f"Profiles that are on both sides, and so hide changes: {shared:,}.")
    sizes = (sum(e.profiles for plan in side for e in plan.cohorts) for side in (before, after))
    overlap = shared > _TOO_MANY_SHARED * min(sizes)
    comparison = compare(
        *sides,
        view,
        threshold,
        (base.name, head.name),
        same_traffic=same_traffic,
        is_wall=any(cohort.type == "wall" for cohort in cohorts),
        doubt=Doubt.SHARED_PROFILES if overlap else None,
        is_drawn=is_drawn,
    )
    for warning in chain.from_iterable(each.result() for each in warnings):
        reporter.note(warning)
    services = [each for each in cohorts if each.target]  # files are in the names of the sides
    return replace(comparison, subject=subject_of(queries, services, view))


def _profiles(plans: Sequence[ReadPlan], view: View) -> Input:
    """Starts on the first plan now, so that the head's files are there when the base has ended."""
    first = plans[0].profiles(view) if plans else ()
    return chain(first, chain.from_iterable(plan.profiles(view) for plan in plans[1:]))


def _shared(base: Sequence[ReadPlan], head: Sequence[ReadPlan]) -> int:
    """A copy counts too. But without a start time, two profiles can be equal by themselves."""
    if _are_apart(*([each for plan in side for each in plan.cohorts] for side in (base, head))):
        return 0
    names = "connection", "id", "sha256", "start_nanos"
    before, after = ([row for plan in side for row in plan.fields(*names)] for side in (base, head))
    ids = {row[:2] for row in before}
    contents = {content for *_, content, start in before if start}
    return sum(row[:2] in ids or row[2] in contents for row in after)


def _are_apart(base: Sequence[Cohort], head: Sequence[Cohort]) -> bool:
    """Whether one side ends before the other begins. A profile's copy has its start time."""
    if not base or not head:
        return True
    if any(each.first_nanos is None for each in (*base, *head)):
        return False
    return any(
        max(each.last_nanos or 0 for each in early) < min(each.first_nanos or 0 for each in late)
        for early, late in ((base, head), (head, base))
    )


def _warnings(role: str, plans: Sequence[ReadPlan]) -> list[str]:
    warnings: list[str] = []
    if len({cohort.target for plan in plans for cohort in plan.cohorts}) > 1:
        said = f"The {role} mixes services, so a change may be one in the mix. Choose one with "
        warnings.append(Message(said, Flag("target"), "."))
    named = [share for plan in plans for share in plan.symbolized()]
    if named and fmean(named) < _MOSTLY:
        warnings.append(f"Most of the {role}'s cost has no function name, which hides changes.")
    return warnings
