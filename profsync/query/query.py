"""A selection of profiles, and the ways to get at them. The reads build on it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self, Unpack

from msgspec import DecodeError, Struct, json, structs

from profsync.analysis.recordings import Recording
from profsync.analysis.view import View
from profsync.bucket.rows import Row
from profsync.errors import UsageError
from profsync.messages import Message, OnTerminal
from profsync.profiles import pprof
from profsync.profiles.selector import Selector, SelectorArguments, Texts, literal_glob
from profsync.profiles.text import parse_share
from profsync.query.freshness import Freshness
from profsync.query.local import LocalFiles
from profsync.query.metrics import (
    SAMPLES,
    Sampling,
    has_only_counts,
    require_one_type,
    with_shared_metric,
)
from profsync.query.picks import Picks
from profsync.query.plan import BlobPlan, Cohort, ReadPlan
from profsync.query.reporter import Reporter, Work
from profsync.query.shared_reads import SharedReads
from profsync.query.sides import AGES, Runs, by_age, combined, parse_filter
from profsync.query.source import Source, addends, decode_named, naming, read_ahead
from profsync.query.summary import Series, SummaryColumns, summarize
from profsync.query.versions import Deployment, Version
from storage.base import in_parallel

if TYPE_CHECKING:
    from profsync.query.catalog_rows import CatalogRows
    from profsync.query.index_plan import IndexPlan

_PROFILES_ASKED_FOR_PERIODS = 16

_Globs = tuple[str, ...]


@dataclass(frozen=True)
class Query:
    """Nothing is read until a method needs it."""

    source: Source
    reporter: Reporter
    selectors: tuple[Selector, ...] = ()
    picks: Picks = Picks()  # noqa: RUF009 (it is frozen)
    freshness: tuple[Freshness, ...] = ()  # of each connection that the source reads
    uses_index: bool = True
    repo: str | None = None  # The repo whose scopes the source keeps to.
    shared: SharedReads | None = field(default=None, compare=False)

    @classmethod
    def of_paths(cls, paths: Iterable[str | PathLike[str]], reporter: Reporter) -> Self:
        return cls(LocalFiles(map(Path, paths), reporter), reporter)

    def select(
        self,
        *,
        latest: int | None = None,
        weight: str | float | None = None,
        sample: int | None = None,
        projects: Texts = None,
        no_index: bool = False,
        **selector: Unpack[SelectorArguments],
    ) -> Self:
        """Narrows it by filters as people type them."""
        picks = Picks(
            self.picks.latest if latest is None else latest,
            self.picks.weight if weight is None else parse_share(weight, "weight"),
            self.picks.sample if sample is None else sample,
        )
        narrowed = self.where(Selector.parse(projects=projects, **selector))
        return replace(narrowed, picks=picks, uses_index=self.uses_index and not no_index)

    def rows(self) -> Iterator[Row]:
        """Catalog rows, oldest first, with those of quarantined and missing profiles."""
        if (catalog := self.catalog_rows()) is not None:
            return catalog.rows()
        return iter(self.picks.apply(self.matching())) if self.picks else self.matching()

    def summary(self) -> list[Series]:
        thinned_out = self.picks.weight or self.picks.sample  # which makes gaps of its own
        if catalog := self.catalog_rows():
            from profsync.query.from_listings import summary_columns

            parts = summary_columns(catalog)
        else:
            parts = SummaryColumns.of(self.rows())
        return summarize(parts, find_gaps=not thinned_out)

    def blobs(self) -> Iterator[tuple[Row, bytes]]:
        """Each stored profile's row and pprof file, oldest first."""
        return self._read(self.stored())

    def blob(self, profile_id: str) -> bytes | None:
        catalog = self.catalog_rows()
        rows = catalog.with_id(profile_id) if catalog else self.rows()
        stored = (row for row in rows if row.id == profile_id and row.status == "stored")
        return next(map(self.source.read, stored), None)

    def renewed(self) -> Self:
        """Returns the query under the rules and the retention that are in force by now."""
        catalog = self.catalog_rows()
        return replace(self, source=catalog.gate.renewed(), shared=None) if catalog else self

    def for_one_answer(self) -> Self:
        """Returns a query that lists the archive once, and so is not to be kept."""
        return replace(self, shared=self.shared or SharedReads())

    def plan(self, view: View | None = None) -> ReadPlan:
        """How the stored profiles will be read: from the index as far as it can answer."""
        return self.plans([self], view)[0]

    @staticmethod
    def plans(queries: Sequence["Query"], view: View | None = None) -> list[ReadPlan]:
        """Plans several reads, whose requests for the index go out together."""
        indexed = (in_parallel if len(queries) > 1 else map)(
            partial(Query._index_plan, view=view), queries
        )
        plans: list[ReadPlan] = []
        for query, plan in zip(queries, indexed, strict=True):
            query._note_unreadable(plan.unreadable if plan else 0)
            plans.append(plan or BlobPlan(query.stored(), query.recordings))
        return plans

    def _index_plan(self, view: View | None) -> "IndexPlan | None":
        if not (self.uses_index and (catalog := self.catalog_rows())):
            return None
        from profsync.query.index_plan import IndexPlan

        return IndexPlan.of(catalog, self.reporter, self.recordings, view)

    def samplings(self, plan: ReadPlan) -> list[Sampling]:
        """Of the profiles that hold only counts. Google's agents write none such."""
        if not any(each.columns == (SAMPLES,) for each in plan.cohorts):
            return []
        counts = list(filter(has_only_counts, plan.stored_rows()))
        if isinstance(self.source, LocalFiles):
            return list(map(self.source.sampling_of, counts))
        # A few show whether the periods differ, but not that all can be turned into time.
        some = read_ahead(self.source, Picks(sample=_PROFILES_ASKED_FOR_PERIODS).apply(counts))
        return [Sampling(decode_named(row.id, data).period, None) for row, data in some]

    def diff_side(self, texts: Sequence[str]) -> "DiffSide":
        """Returns the part that `KEY=VALUE` and `FROM..TO` filters name. None is a path.

        Repeats of one key mean "or", and different keys mean "and".
        """
        filters = [parse_filter(text, self._ages_of) for text in texts]
        nothing = replace(self, source=LocalFiles((), self.reporter))
        whole = self
        if len({each.name for each in filters if "=" in each.name}) == 1:
            whole = reduce(Query.where, (each.zones for each in filters if each.zones), whole)
        queries = list(map(whole.where, combined(filters))) or [nothing]
        return DiffSide(", ".join(each.name for each in filters), queries)

    def of_files(self, files: LocalFiles) -> "Query":
        """The same question, put to local files."""
        if isinstance(self.source, LocalFiles):
            return replace(self, source=files)
        # A CI job's files have no target or labels, and a time that is not production's.
        selectors = tuple(Selector(types=each.types) for each in self.selectors)
        return replace(self, source=files, selectors=selectors)

    def where(self, selector: Selector) -> Self:
        return replace(self, selectors=(*self.selectors, selector)).with_ages_resolved()

    def with_ages_resolved(self) -> Self:
        """Puts the versions that they mean in the place of `@latest` and `@previous` in labels."""
        labels = [pair for each in self.selectors for pair in each.labels.items()]
        if not (keys := {key for key, globs in labels if not set(AGES).isdisjoint(globs)}):
            return self

        def changed(change: Callable[[str, _Globs], _Globs | None]) -> tuple[Selector, ...]:
            selectors = []
            for each in self.selectors:
                pairs = ((key, change(key, globs)) for key, globs in each.labels.items())
                kept = {key: globs for key, globs in pairs if globs is not None}
                selectors.append(structs.replace(each, labels=kept))
            return tuple(selectors)

        ageless = changed(lambda _, globs: globs if set(AGES).isdisjoint(globs) else None)
        ages = {key: replace(self, selectors=ageless)._ages_of(key) for key in keys}
        resolved = changed(
            lambda key, globs: tuple(
                literal_glob(ages[key][glob].name) if glob in AGES else glob
                for glob in globs
                if glob not in AGES or glob in ages[key]
            )
        )
        return replace(self, selectors=resolved)

    def _ages_of(self, key: str) -> dict[str, Version]:
        def find() -> dict[str, Version]:
            runs, always = list(self.runs(key)), self._at_any_time()
            is_timeless = always.selectors == self.selectors
            return by_age(key, runs, lambda: runs if is_timeless else always.runs(key))

        catalog = self.catalog_rows()
        asked = "ages", key, repr(self.selectors), self.uses_index
        return catalog.once((catalog.gate, asked), find) if catalog else find()

    def runs(self, key: str, with_unlabelled: bool = False) -> Runs:
        """Returns when each value of the label was in each zone, before any pick."""
        if catalog := replace(self, picks=Picks()).catalog_rows():
            from profsync.query.from_listings import runs

            return runs(catalog, key, with_unlabelled)
        return (
            (row.target, Deployment(zone, row.labels.get(key, ""), start, start))
            for row in self.matching()
            if (key in row.labels or with_unlabelled) and row.status == "stored"
            for zone in ["" if key == "zone" else row.labels.get("zone", "")]
            for start in [row.start_nanos or 0]
        )

    def _at_any_time(self) -> "Query":
        timeless = (
            structs.replace(each, since_nanos=None, until_nanos=None) for each in self.selectors
        )
        return replace(self, selectors=tuple(timeless))

    def catalog_rows(self) -> "CatalogRows | None":
        """Imported late, since local files can do without pyarrow."""
        if isinstance(self.source, LocalFiles):
            return None
        from profsync.bucket.gate import Gate
        from profsync.query.catalog_rows import CatalogRows

        if not isinstance(self.source, Gate):
            return None
        return CatalogRows(self.source, self.selectors, self.picks, self.uses_index, self.shared)

    def matching(self) -> Iterator[Row]:
        for row in self.source.rows(Selector()):
            if all(selector.matches(row) for selector in self.selectors):
                yield row

    def examples(self, label: str) -> Iterator[Row]:
        """Before any pick: at least the first row of each target, status and value of the label."""
        catalog = replace(self, picks=Picks()).catalog_rows()
        return catalog.examples(label) if catalog else self.matching()

    def stored(self) -> list[Row]:
        """Lists the rows whose blobs are about to be read."""
        catalog = self.catalog_rows()
        limits = filter(None, (self.picks.sample, self.picks.latest))
        if catalog and not self.reporter.allows(min([catalog.most_stored, *limits]), Work.READING):
            for count in catalog.running_counts():
                self.reporter.check(count, Work.READING)
        rows = list(self.rows())
        stored = [row for row in rows if row.status == "stored"]
        self._note_unreadable(len(rows) - len(stored))
        return stored

    def _note_unreadable(self, count: int) -> None:
        if count:
            said = f"Left out as quarantined or missing: {count:,}."
            self.reporter.note(Message(said, OnTerminal(" See `ls`.")))

    def _of_one_type(self) -> list[Row]:
        rows = self.stored()
        require_one_type(list(map(Cohort.of, rows)))
        return rows

    def prepared(self, view: View, only_dated: bool = False) -> tuple[ReadPlan, View]:
        """Plans a read of one type of profile, and gives the view the metric that they share."""
        plan = self.plan(view)
        require_one_type(plan.cohorts)
        undated = sum(each.profiles for each in plan.cohorts if each.first_nanos is None)
        if only_dated and undated:
            self.reporter.note(f"Left out for lack of a start time: {undated:,}.")
            plan = plan.dated()
        return plan, with_shared_metric(view, plan.cohorts, self.samplings(plan), self.reporter)

    def profiles_in_any_order(self) -> Iterator[pprof.Profile]:
        if self.picks or not isinstance(self.source, LocalFiles):
            rows = self._of_one_type()
            if rows and not isinstance(self.source, LocalFiles):
                self.reporter.note(f"A merge needs the blobs: reading {len(rows):,}.")
            yield from addends(self._read(rows), lambda row, data: decode_named(row.id, data))
            return
        # Listing them first would decode every file twice.
        types = set()

        def is_selected(profile: pprof.Profile) -> bool:
            metadata = pprof.metadata_of(profile)
            if not all(selector.matches(metadata) for selector in self.selectors):
                return False
            if metadata.type and metadata.type not in types:
                types.add(metadata.type)
                if len(types) > 1:
                    self._of_one_type()  # which refuses, with a count of each
            return True

        yield from addends(self.source.contents(Work.READING), self.source.decode, is_selected)
        self.source.note_passed_over()

    def _read(self, rows: Sequence[Row]) -> Iterator[tuple[Row, bytes]]:
        return self.reporter.track(read_ahead(self.source, rows), len(rows), Work.READING)

    def decode(self, rows: Sequence[Row]) -> Iterator[Recording]:
        # In this thread: several would only take turns at the GIL, and add up their memory.
        for row, data in self._read(rows):
            yield Recording(decode_named(row.id, data), row.labels, row.start_nanos, row.target)

    def recordings(self, rows: Sequence[Row], view: View) -> Iterator[Recording]:
        """Decodes the rows' profiles, and refuses any whose stacks are too large to expand."""
        for row, recording in zip(rows, self.decode(rows), strict=True):
            with naming(row.id):
                pprof.require_expandable(recording.profile)
            if view.metric and isinstance(self.source, LocalFiles):
                yield recording._replace(profile=pprof.with_implied_time(recording.profile))
            else:
                yield recording


class DiffSide(NamedTuple):
    name: str
    queries: Sequence[Query]  # There is one for each time range.


class Subset(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A query without its source, as a remote `Archive` sends it.

    It holds parsed values, so `7d` means the same moment in each request of one read.
    """

    selectors: tuple[Selector, ...] = ()
    picks: Picks = Picks()
    uses_index: bool = True

    def __post_init__(self) -> None:
        times = [time for each in self.selectors for time in (each.since_nanos, each.until_nanos)]
        if not all(0 <= (time or 0) < 2**63 for time in times):
            raise ValueError("A time is out of range")
        if not 0 <= (self.picks.weight or 0) <= 1:
            raise ValueError("The weight is out of range")

    @classmethod
    def of(cls, query: Query) -> Self:
        return cls(query.selectors, query.picks, query.uses_index)

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            return json.decode(text, type=cls)
        except DecodeError as error:
            fix = "Use the release of profsync that the server runs."
            raise UsageError("bad_usage", f"The selection cannot be read: {error}.", fix) from None

    def __str__(self) -> str:
        return json.encode(self).decode()

    def instead_of(self, query: Query) -> Query:
        """Returns this subset of that query's source."""
        return replace(query, **structs.asdict(self)).with_ages_resolved()
