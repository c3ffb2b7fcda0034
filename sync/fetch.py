"""The fetch step: requests one page with its bytes, and stores what the run wants from it."""

from collections import Counter
from functools import cached_property

import structlog

from cloudprofiler.entries import Entry
from cloudprofiler.errors import GoogleUnavailableError, InvalidArgumentError
from profiles.errors import BadDataError, ProfsyncError, QuotaError, TransientError
from profiles.ids import listing_id, listing_id_of, profile_id
from storage.known import KnownIds, KnownRow
from storage.problems import Problem
from storage.runs import Page, Run
from storage.writer import ProfileWriter
from sync.advance import interruption
from sync.budget import Budget
from sync.fleet import Fleet
from sync.pages import Report, claim, count_start, post_report, read_report
from sync.retry import ask_google
from sync.wanted import is_resynced, is_settled

_MAX_STARTS = 4

_log = structlog.get_logger()


def fetch_page(fleet: Fleet, name: str, run_id: str, page: Page) -> None:
    with (
        structlog.contextvars.bound_contextvars(connection=name, page=page.number),
        claim(fleet, page) as ours,
    ):
        if not ours or read_report(fleet, page):
            return
        connection = fleet.archive.connections.get(name)
        run = fleet.archive.runs(name).latest()
        if run and run.id == run_id and run.is_open and not interruption(connection, run):
            if count_start(fleet, page) > _MAX_STARTS:
                report = Report(unfetched=page.wanted, error=_kills_workers(page))
            else:
                report = _Fetch(fleet, run, page, Budget(fleet.board, connection, run)).work()
            post_report(fleet, page, report)
    fleet.send.list(name)


class _Fetch:
    def __init__(self, fleet: Fleet, run: Run, page: Page, budget: Budget) -> None:
        self._fleet = fleet
        self._run = run
        self._page = page
        self._budget = budget
        self._report = Report()
        self._wanted = {wanted.listing_id: wanted for wanted in page.wanted}
        self._unseen = set(self._wanted)
        self._rows: dict[str, KnownRow] = {}
        self._taken: Counter[str] = Counter()  # copies, by id
        self._writer = ProfileWriter(fleet.archive, run.connection, run.id)

    @cached_property
    def _known(self) -> KnownIds:
        return self._fleet.known_ids(self._run.connection)

    def work(self) -> Report:
        report = self._report
        try:
            self._store_page()
        except Exception as error:
            if isinstance(error, QuotaError):
                self._budget.share_refusal(error)
            elif isinstance(error, TransientError):
                report.retry_after = error.retry_after
            elif not isinstance(error, ProfsyncError):
                _log.exception("fetch failed")
            report.error = Problem.of(error)

        statuses = Counter(row.status for row in self._writer.cataloged)
        report.stored, report.quarantined = statuses["stored"], statuses["quarantined"]
        report.empty = statuses["missing"]
        report.requests = self._budget.charged
        uncataloged = self._taken.keys() - {row.id for row in self._writer.cataloged}
        unfetched = self._unseen | set(map(listing_id_of, uncataloged))
        report.unfetched = [wanted for each, wanted in self._wanted.items() if each in unfetched]
        _log.info(
            "page fetched",
            run=self._run.number,
            stored=report.stored,
            quarantined=report.quarantined,
            unfetched=len(report.unfetched),
            code=report.error and report.error.code,
        )
        return report

    def _store_page(self) -> None:
        for each, rows in self._known.rows(self._page.wanted).items():
            self._rows.update((row.id, row) for row in rows)
            # A neighbouring page, or a fetch that died, may have taken it by now.
            if any(row.id == each and row.run == self._run.id for row in rows):
                self._unseen.discard(each)
        with self._writer:
            try:
                if self._unseen:
                    ask_google(self._read_page, self._page.failures)
            except InvalidArgumentError:
                if not self._page.token:
                    raise
                self._report.token_refused = "without_mask" if self._works_masked() else "dead"

    def _read_page(self) -> None:
        """One attempt. What earlier ones stored is passed over."""
        run = self._run
        sightings: Counter[str] = Counter()  # by listing id
        copies: Counter[str] = Counter()  # by id
        with self._fleet.profiler.page(
            run.project,
            run.reader,
            self._page.token,
            masked=False,
            before_request=self._budget.charge,
        ) as page:
            try:
                for entry in page:
                    each = listing_id(entry.metadata)
                    self._consider(entry, each, copies)
                    sightings[each] += 1
                    if each in self._wanted and sightings[each] >= self._wanted[each].copies:
                        self._unseen.discard(each)
                    if not self._unseen:
                        return
            finally:
                self._report.bytes_downloaded += page.bytes_read
            if page.skipped:
                raise GoogleUnavailableError(
                    "profiles_skipped", f"Google skipped {page.skipped} of a page's profiles."
                )

    def _consider(self, entry: Entry, each: str, copies: Counter[str]) -> None:
        metadata = entry.metadata
        is_wanted = each in self._wanted
        if not is_wanted and metadata.name and self._known.mentions(each, metadata.start_nanos):
            return  # before decoding: most of a page may be of this kind
        try:
            data, unreadable = entry.data(), None
        except BadDataError as error:
            data, unreadable = b"", error
        whole_id = profile_id(metadata, data)
        copies[whole_id] = 1 if metadata.name else copies[whole_id] + 1
        count, row = copies[whole_id], self._rows.get(whole_id)

        if is_wanted:
            replace = is_resynced(metadata, self._run)
            needed = (
                not row or row.copies < count or not is_settled(row, self._run, replace=replace)
            )
        else:  # it may have shifted onto this page since the walk went by
            needed = bool(data) and not self._known.mentions(whole_id, metadata.start_nanos)
        if not needed or self._taken[whole_id] >= count:
            return
        self._taken[whole_id] = count

        if unreadable:
            self._writer.refuse(whole_id, metadata, unreadable, count)
        elif data:
            self._writer.store(whole_id, metadata, data, count)
        elif not (row and row.status == "stored"):
            self._writer.note_empty(whole_id, metadata, 1 + (row.empty_runs if row else 0), count)

    def _works_masked(self) -> bool:
        """Tells a token that is dead from one that is good only with the mask it came with."""
        run = self._run
        if not run.walk.masked:
            return False
        try:
            with self._fleet.profiler.page(
                run.project,
                run.reader,
                self._page.token,
                masked=True,
                before_request=self._budget.charge,
            ):
                return True
        except InvalidArgumentError:
            return False


def _kills_workers(page: Page) -> Problem:
    return Problem(
        "bad_data",
        "page_kills_workers",
        f"{_MAX_STARTS} workers died while they fetched page {page.number}.",
        "Look for out-of-memory kills, and give the workers more memory.",
    )
