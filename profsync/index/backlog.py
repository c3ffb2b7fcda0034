"""How far the index is behind the catalog, told from the names of files."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date

from profsync.bucket.catalog.files import CatalogDay
from profsync.index.files import Index, IndexFile
from profsync.index.records import Manifest, fingerprint_of, month_of
from profsync.profiles.rules import Rules
from profsync.profiles.times import now


@dataclass(frozen=True)
class Month:
    """One month of the catalog, with the manifests that the index has for it."""

    name: str
    days: list[CatalogDay]
    first_open_day: date  # from here on, more profiles are to be expected
    manifests: list[IndexFile]
    rules: Rules

    @property
    def fingerprint(self) -> str:
        """The fingerprint in the name of this month's manifest, once nothing is left to do."""
        days = (f"{each.fingerprint}={self.is_closed(each)}" for each in self.days)
        return fingerprint_of(["with overviews", *days, *self.rules.marks()])

    @property
    def is_current(self) -> bool:
        """Whether the month has exactly one manifest, and that one is up to date.

        Two manifests mean two builders, and one may have deleted what the other kept.
        """
        return [file.fingerprint for file in self.manifests] == [self.fingerprint]

    def is_closed(self, day: CatalogDay) -> bool:
        return day.day < self.first_open_day

    def unindexed(self, manifest: Manifest) -> int:
        indexed = ((day, manifest.fresh_day(day, self.rules)) for day in self.days)
        return sum(day.most_stored for day, each in indexed if not (each and each.has_lines))


def months_of(days: Iterable[CatalogDay], files: Sequence[IndexFile], rules: Rules) -> list[Month]:
    """Returns the months that have catalog rows or index files, newest first."""
    days = list(days)
    first_open_day = min(now().date(), max((each.day for each in days), default=date.max))
    names = {month_of(each.day) for each in days} | {file.month for file in files if file.month}
    months = {
        name: Month(name, [], first_open_day, [], rules) for name in sorted(names, reverse=True)
    }
    for each in days:
        months[month_of(each.day)].days.append(each)
    for file in files:
        if file.kind == "manifest":
            months[file.month].manifests.append(file)
    return list(months.values())


def unindexed_profiles(index: Index, days: Sequence[CatalogDay], rules: Rules) -> int:
    """Counts the stored profiles of the days that the index has not caught up with."""
    months = months_of(days, index.manifests(), rules) if days else []
    behind = (month for month in months if not month.is_current)
    return sum(month.unindexed(index.read_manifest(month.manifests)) for month in behind)
