"""Plans a comparison: what each side reads, and what stands against a verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from statistics import fmean
from typing import NamedTuple

from profsync.analysis.diff import Comparison, Doubt, compare
from profsync.analysis.view import View
from profsync.messages import Flag, Message
from profsync.query.metrics import require_one_type, with_shared_metric
from profsync.query.plan import ReadPlan
from profsync.query.query import DiffSide
from profsync.query.reporter import Reporter, Work
from profsync.query.subject import subject_of
from storage.base import in_parallel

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
) -> Comparison:
    before, after = ([q.plan() for q in side.queries] for side in (base, head))
    planned = list(zip((*base.queries, *head.queries), before + after, strict=True))
    cohorts = [cohort for _, plan in planned for cohort in plan.cohorts]
    require_one_type(cohorts)
    reporter.check(sum(cohort.profiles for cohort in cohorts), Work.READING_THE_INDEX)
    samplings = [each for query, plan in planned for each in query.samplings(plan)]
    view = with_shared_metric(view, cohorts, samplings, reporter)

    listed = list(in_parallel(_listed, (before, after)))
    shared = _shared(*listed)
    if shared:
        reporter.note(f"Profiles that are on both sides, and so hide changes: {shared:,}.")
    for role, plans, profiles in zip(("base", "head"), (before, after), listed, strict=True):
        for warning in _warnings(role, plans, profiles):
            reporter.note(warning)
    overlap = shared > _TOO_MANY_SHARED * min(map(len, listed))
    comparison = compare(
        chain.from_iterable(plan.profiles(view) for plan in before),
        chain.from_iterable(plan.profiles(view) for plan in after),
        view,
        threshold,
        (base.name, head.name),
        same_traffic=same_traffic,
        is_wall=any(cohort.type == "wall" for cohort in cohorts),
        doubt=Doubt.SHARED_PROFILES if overlap else None,
        is_drawn=is_drawn,
    )
    services = [each for each in cohorts if each.target]  # files are in the names of the sides
    return replace(comparison, subject=subject_of([query for query, _ in planned], services, view))


class _Listed(NamedTuple):
    connection: str
    id: str
    sha256: str
    start_nanos: int | None
    symbolized: float | None


def _listed(plans: Sequence[ReadPlan]) -> list[_Listed]:
    return [_Listed(*row) for plan in plans for row in plan.fields(*_Listed._fields)]


def _shared(base: Sequence[_Listed], head: Sequence[_Listed]) -> int:
    """A copy counts too. But without a start time, two profiles can be equal by themselves."""
    ids = {(each.connection, each.id) for each in base}
    contents = {each.sha256 for each in base if each.start_nanos}
    return sum((each.connection, each.id) in ids or each.sha256 in contents for each in head)


def _warnings(role: str, plans: Sequence[ReadPlan], profiles: Sequence[_Listed]) -> Iterator[str]:
    if len({cohort.target for plan in plans for cohort in plan.cohorts}) > 1:
        said = f"The {role} mixes services, so a change may be one in the mix. Choose one with "
        yield Message(said, Flag("target"), ".")
    named = [each.symbolized for each in profiles if each.symbolized is not None]
    if named and fmean(named) < _MOSTLY:
        yield f"Most of the {role}'s cost has no function name, which hides changes."
