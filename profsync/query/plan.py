"""What an analysis is about to read: known before any stack is, and then the reading itself."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol

from profsync.analysis.batch import Batch, SummedBatch
from profsync.analysis.recordings import Recording
from profsync.analysis.view import View
from profsync.bucket.rows import Row
from profsync.query.picks import Picks

ReadBlobs = Callable[[Sequence[Row], View], Iterator[Recording]]


class Cohort(NamedTuple):
    """Stored profiles that are alike in all that decides whether, and how, they add up."""

    connection: str
    project: str
    target: str
    type: str
    columns: tuple[str, ...]
    profiles: int
    first_nanos: int | None  # None if they have no start time
    last_nanos: int | None
    file: str = ""  # of a local profile

    @classmethod
    def of(cls, row: Row) -> "Cohort":
        texts = row.connection, row.project, row.target, row.type
        file = "" if row.connection else row.id
        return cls(*texts, tuple(row.totals), 1, row.start_nanos, row.start_nanos, file)


class Summing(Enum):
    """Which sums of many profiles an analysis can use in place of the profiles."""

    NONE = auto()
    DEPLOYMENTS = auto()  # like FUNCTIONS, but no sum mixes versions or zones
    FUNCTIONS = auto()
    FUNCTIONS_AND_TREE = auto()


class ReadPlan(Protocol):
    @property
    def cohorts(self) -> Sequence[Cohort]:
        """The selected profiles, in groups of alike ones, oldest first."""

    def dated(self) -> "ReadPlan":
        """Returns the plan without the profiles that have no start time."""

    def stored_rows(self) -> Iterator[Row]:
        """Yields each stored profile's row. For a long range, `fields` is much quicker."""

    def sample(self, count: int) -> list[Row]:
        """Returns at most `count` rows, spread over the range."""

    def fields(self, *names: str) -> Iterator[tuple[Any, ...]]:
        """Yields the named fields of each stored profile's row."""

    def symbolized(self) -> list[float]:
        """Returns each profile's share of cost that has a function's name, where it is known."""

    def profiles(self, view: View) -> Iterator[Batch | Recording]:
        """Reads the profiles, in any order, and keeps each one's values apart."""

    def stacks(self, view: View) -> Iterator[Batch | Recording]:
        """Reads every stack, and may give many profiles as one member."""

    def batches(
        self, view: View, sums: Summing, step_nanos: int | None = None
    ) -> Iterator[Batch | Recording | SummedBatch]:
        """Reads the profiles, or sums of them. No sum reaches across a multiple of the step."""


@dataclass(frozen=True)
class BlobPlan:
    """Reads every blob."""

    rows: Sequence[Row]
    read_blobs: ReadBlobs

    @property
    def cohorts(self) -> list[Cohort]:
        return list(map(Cohort.of, self.rows))

    def dated(self) -> "BlobPlan":
        return replace(self, rows=[row for row in self.rows if row.start_nanos is not None])

    def stored_rows(self) -> Iterator[Row]:
        return iter(self.rows)

    def sample(self, count: int) -> list[Row]:
        return Picks(sample=count).apply(self.rows)

    def fields(self, *names: str) -> Iterator[tuple[Any, ...]]:
        return (tuple(getattr(row, name) for name in names) for row in self.rows)

    def symbolized(self) -> list[float]:
        return [row.symbolized for row in self.rows if row.symbolized is not None]

    def profiles(self, view: View) -> Iterator[Recording]:
        return self.read_blobs(self.rows, view)

    def stacks(self, view: View) -> Iterator[Recording]:
        return self.profiles(view)

    def batches(
        self, view: View, sums: Summing, step_nanos: int | None = None
    ) -> Iterator[Recording]:
        return self.profiles(view)
