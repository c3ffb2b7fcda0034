"""The one reader of profiles. It needs the bucket alone, and never lists the blobs."""

from collections.abc import Iterator
from datetime import date

from profiles.selector import Selector
from profiles.times import day_of
from storage.archive import Archive
from storage.rows import Row, to_rows


def find_profiles(archive: Archive, connection: str, selector: Selector) -> Iterator[Row]:
    """The current rows that match, oldest first."""
    catalog = archive.catalog(archive.connections.get(connection).name)
    first = date.min if selector.since_nanos is None else day_of(selector.since_nanos)
    last = date.max if selector.until_nanos is None else day_of(selector.until_nanos - 1)
    for day in catalog.days(first, last):
        in_order = day.sort_by([("start_nanos", "ascending"), ("id", "ascending")])
        yield from filter(selector.matches, to_rows(in_order))
