"""Puts a report together from the reads that `ls`, `top` and `diff` make."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from profsync.analysis.diff import DEFAULT_THRESHOLD, Verdict
from profsync.analysis.top import Cost
from profsync.analysis.view import View
from profsync.errors import BadDataError, UsageError
from profsync.profiles.selector import Selector
from profsync.query.diffing import diff
from profsync.query.freshness import synced_at
from profsync.query.picks import Picks
from profsync.query.query import DiffSide, Query
from profsync.query.reporter import Item, Reporter, Work
from profsync.query.shared_reads import each_service
from profsync.query.summary import Series
from profsync.query.usage import Usage, usage_by_target
from profsync.reads.findings import findings_of, sized
from profsync.reads.report.overview import overview_of
from profsync.reads.report.page import OwnCode, Report, ServiceReport, Silence, VersionChanges
from profsync.reads.top import TopRead

if TYPE_CHECKING:
    from profsync.findings.reading import Findings

_OWN_FUNCTIONS = 5
# Of each list, the first type that a service has: one for its time, and one for its memory
_TYPES_SHOWN = (("cpu", "wall"), ("heap", "peak_heap", "heap_alloc"))
# A heap or a count of threads grows with an instance's age, so a new version always looks better.
_TYPES_COMPARED = ("cpu", "wall", "heap_alloc", "contention")
_MOSTLY = 0.5
_PICKS = "Code and changes are from the picks of each service and type. The rest is from all."
_NO_INSTANCES = "A leak may go unseen, since the profiles have no instance label."
_ALL_ZERO = (
    "No code is shown for a type whose default column is all zeros. `top --metric` reads another."
)
_NO_OWN_CODE = "Libraries are shown where no own code was found. `--own` says which is yours."


def build_report(query: Query, view: View) -> Report:
    whole = replace(query, picks=Picks())
    with ThreadPoolExecutor(1) as meanwhile:
        stored = meanwhile.submit(findings_of, whole)
        usage = usage_by_target(whole)
    by_target = defaultdict(list)
    for series in whole.summary():
        by_target[series.target].append(series)
    query = replace(query, reporter=_ProgressOnly(query.reporter))
    rows = {name: sum(e.profiles + e.unreadable for e in each) for name, each in by_target.items()}
    services = [
        _service(its, view, by_target[name], usage.get(name, Usage()))
        for name, its in each_service(query, rows)
    ]
    notes = [each.note for each in query.freshness if each.note]
    found = []
    if services and (findings := stored.result()):
        findings.found = found = sized(whole, findings.found)
        services = [_with_findings(each, findings) for each in services]
        notes += findings.notes
    if query.picks and services:
        notes.append(_PICKS)
    overview = None
    if len(services) > 1:
        overview = overview_of(replace(whole, reporter=query.reporter), view, found)
        ranked = [each.target for each in overview.by_service.services]
        services.sort(key=lambda e: ranked.index(e.target) if e.target in ranked else len(ranked))
    return Report(services, synced_at(query.freshness), notes, overview)


def _service(query: Query, view: View, series: Sequence[Series], usage: Usage) -> ServiceReport:
    profiles: Counter[str] = Counter()
    for each in series:
        profiles[each.type] += each.profiles
    starts = [n for each in series for n in (each.first_nanos, each.last_nanos) if n is not None]
    service = ServiceReport(
        target=series[0].target,
        profiles=dict(+profiles),
        first_nanos=min(starts, default=None),
        last_nanos=max(starts, default=None),
        usage=usage,
        gaps=sorted(_silences(series), key=lambda gap: (gap.from_nanos, gap.type)),
        unreadable=sum(each.unreadable for each in series),
    )
    if any(each.symbolized is not None and each.symbolized < _MOSTLY for each in series):
        service.notes.append("In some profiles most of the cost has no function name.")
    if service.profiles.keys() & {"heap", "threads"} and not service.usage.instances:
        service.notes.append(_NO_INSTANCES)
    _add_own_code(service, query, view)
    versions = {each.version for each in series if each.profiles and each.version is not None}
    if len(versions) < 2:
        return replace(service, version=next(iter(versions), None))
    return _with_changes(service, query, view)


def _with_findings(service: ServiceReport, findings: "Findings") -> ServiceReport:
    unjudged = [each for each in findings.unjudged if each.target == service.target]
    return replace(
        service,
        findings=[f for f in findings.found if (f.target, f.state) == (service.target, "open")],
        unjudged=unjudged,
    )


def _add_own_code(service: ServiceReport, query: Query, view: View) -> None:
    firsts = (next((t for t in types if t in service.profiles), None) for types in _TYPES_SHOWN)
    for kind in list(filter(None, firsts)) or list(service.profiles)[:1]:
        with _noting_refusals(service, kind):
            top = TopRead(view=replace(view, by="own")).run(query.where(Selector(types=(kind,))))
            charged = [cost for cost in top.costs if cost.flat]
            if top.profiles and not top.total and _ALL_ZERO not in service.notes:
                service.notes.append(_ALL_ZERO)
            own = [cost for cost in charged if not _is_library(cost)]
            if charged and not own and _NO_OWN_CODE not in service.notes:
                service.notes.append(_NO_OWN_CODE)
            service.own_code.append(OwnCode(kind, top.metric, (own or charged)[:_OWN_FUNCTIONS]))


def _with_changes(service: ServiceReport, query: Query, view: View) -> ServiceReport:
    sides = [query.diff_side([f"version={age}"]) for age in ("@previous", "@latest")]
    for kind in filter(service.profiles.__contains__, _TYPES_COMPARED):
        of_type = Selector(types=(kind,))
        base, head = (DiffSide(name, [q.where(of_type) for q in each]) for name, each in sides)
        with _noting_refusals(service, kind):
            result = diff(base, head, view, DEFAULT_THRESHOLD, query.reporter, with_warnings=False)
            found = result.with_verdict(Verdict.REGRESSION, Verdict.IMPROVEMENT)
            service.changes.append(VersionChanges(kind, result.metric, result.doubt, found))
    previous, latest = (side.name.removeprefix("version=") for side in sides)
    return replace(service, version=latest, previous_version=previous)


def _silences(series: Iterable[Series]) -> Iterator[Silence]:
    for each in series:
        yield from (Silence(each.type, *gap) for gap in each.gaps)
        if each.went_quiet and each.last_nanos is not None:
            yield Silence(each.type, each.last_nanos, None)


def _is_library(cost: Cost) -> bool:
    return cost.function.startswith("(") and not cost.file


@contextmanager
def _noting_refusals(service: ServiceReport, kind: str) -> Iterator[None]:
    """One service's odd profiles must not cost the whole page."""
    try:
        yield
    except (BadDataError, UsageError) as error:
        if isinstance(error, UsageError) and error.code != "mixed_sample_types":
            raise
        if (cause := f"{kind}: {error.cause}") not in service.errors:
            service.errors.append(cause)


class _ProgressOnly(Reporter):
    """The page says by service what the notes of its many reads would say without naming one."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter

    def note(self, text: str) -> None:
        pass

    def track(self, items: Iterable[Item], total: int, doing: Work) -> Iterator[Item]:
        return self._reporter.track(items, total, doing)

    def check(self, profiles: int, doing: Work) -> None:
        self._reporter.check(profiles, doing)
