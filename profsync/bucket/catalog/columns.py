"""Questions put to many catalog rows at once, with no Python object for each."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import numpy.ma  # Arrow would load it on first use, which can fail if threads do so at once.
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace
from numpy.typing import NDArray

from profsync.bucket.rows import LEAST_TIMESTAMP, RELEASE_WITHOUT_AGES
from profsync.profiles.selector import Selector
from profsync.profiles.times import SECOND

Array = NDArray[Any]  # not from `profiles.pprof`, whose import brings protobuf

AGE_COLUMNS = ("start_nanos", "stamp", "release")
NO_START = np.iinfo(np.int64).max  # sorts last, as a null does


class Coded(NamedTuple):
    """A column with few distinct values."""

    distinct: list[Any]
    places: Array  # of each row's value among them

    @classmethod
    def of(cls, column: pa.Array | pa.ChunkedArray) -> "Coded":
        encoded = whole(column).dictionary_encode(null_encoding="encode")
        return cls(encoded.dictionary.to_pylist(), np.asarray(encoded.indices))

    @classmethod
    def zipped(cls, columns: Sequence["Coded"]) -> "Coded":
        """Joins columns into one whose values are tuples."""
        firsts, places = np.zeros(0, int), np.zeros(len(columns[0].places), np.int64)
        for column in columns:
            if len(column.distinct) > 1 or not len(firsts):
                pairs = places * len(column.distinct) + column.places
                _, firsts, places = np.unique(pairs, return_index=True, return_inverse=True)
        values = ([each.distinct[at] for at in each.places[firsts].tolist()] for each in columns)
        return cls(list(zip(*values, strict=True)), places)

    def rows(self) -> list[Array]:
        """Returns, for each distinct value, the rows that have it."""
        counts = np.bincount(self.places, minlength=len(self.distinct))
        return np.split(self.places.argsort(kind="stable"), counts.cumsum())[:-1]


class Traits(NamedTuple):
    """What a selector looks at."""

    project: str
    target: str
    type: str
    labels: Mapping[str, str]
    start_nanos: int | None = None


def timeless(selector: Selector) -> Selector:
    return replace(selector, since_nanos=None, until_nanos=None)


def columns_for(selectors: Sequence[Selector]) -> list[str]:
    """Returns the names of the columns that `matching` needs."""
    labels = ["labels"] if any(each.labels for each in selectors) else []
    return ["project", "target", "type", "start_nanos", *labels]


def matching(selector: Selector, table: pa.Table) -> Array:
    """Returns which rows match. The selector is asked once for all rows that look alike to it."""
    matches = np.ones(len(table), bool)
    if (lasting := timeless(selector)) != Selector():
        columns = [Coded.of(table[name]) for name in ("project", "target", "type")]
        alike = Coded.zipped([*columns, *(label_values(table, key) for key in selector.labels)])
        verdicts = []
        for project, target, kind, *values in alike.distinct:
            pairs = zip(selector.labels, values, strict=True)
            labels = {key: value for key, value in pairs if value is not None}
            verdicts.append(lasting.matches(Traits(project, target, kind, labels)))
        matches = np.array(verdicts, bool)[alike.places]
    if lasting != selector:
        starts = starts_of(table)
        matches &= starts != NO_START
        if selector.since_nanos is not None:
            matches &= starts >= selector.since_nanos
        if selector.until_nanos is not None:
            matches &= starts < selector.until_nanos
    return matches


def starts_of(table: pa.Table) -> Array:
    return np.asarray(pc.fill_null(table["start_nanos"], NO_START))


def ages_of(table: pa.Table) -> Array:
    """Returns each row's `Row.aged_from`, or NO_START. Undated rows need `AGE_COLUMNS`."""
    if not table["start_nanos"].null_count:
        return starts_of(table)
    starts, stamps = starts_of(table), np.asarray(table["stamp"])
    is_known = np.asarray(pc.not_equal(table["release"], RELEASE_WITHOUT_AGES))
    return np.where((starts == NO_START) & is_known & (stamps >= LEAST_TIMESTAMP), stamps, starts)


def has_mark(table: pa.Table, mark: str) -> Array:
    """Returns, for each row, whether its column `rules` holds the mark."""
    lists = whole(table["rules"])
    owners = np.asarray(pc.list_parent_indices(lists))
    is_it = np.asarray(pc.equal(pc.list_flatten(lists), mark))
    return np.bincount(owners[is_it], minlength=len(table)) > 0


def label_values(table: pa.Table, key: str) -> Coded:
    """Returns each row's value of the label, or None where it has none."""
    labels = whole(table["labels"])
    places = places_of_key(labels, key)
    return Coded.of(labels.items.take(pa.array(places, mask=places < 0)))


def labels_of(table: pa.Table) -> list[dict[str, str]]:
    labels = whole(table["labels"])
    pairs = Coded.zipped([Coded.of(labels.keys), Coded.of(labels.items)])
    entries = list(map(pairs.distinct.__getitem__, pairs.places.tolist()))
    return [dict(entries[start:end]) for start, end in pairwise(labels.offsets.to_pylist())]


def keys_of(column: pa.ChunkedArray) -> Coded:
    """Returns each row's keys, as a tuple in their order."""
    maps = whole(column)
    keys = Coded.of(maps.keys)
    numbers = pa.ListArray.from_arrays(maps.offsets, pa.array(keys.places).cast(pa.string()))
    joined = Coded.of(pc.binary_join(numbers, " "))
    layouts = [tuple(keys.distinct[int(at)] for at in each.split()) for each in joined.distinct]
    return Coded(layouts, joined.places)


def places_of_key(maps: pa.MapArray, key: str) -> Array:
    """Returns, for each row, the place of the key's value in `maps.items`, or -1."""
    keys, bounds = Coded.of(maps.keys), np.asarray(maps.offsets)
    places = np.full(len(maps), -1)
    if key in keys.distinct:
        found = np.flatnonzero(keys.places == keys.distinct.index(key))
        found = found[(found >= bounds[0]) & (found < bounds[-1])]  # `maps` may be a slice
        places[bounds.searchsorted(found, "right") - 1] = found
    return places


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def durations_of(table: pa.Table) -> Array:
    """Returns each row's duration in nanoseconds."""
    nanos: Array = np.asarray(table["duration_seconds"]) * SECOND
    return nanos.round().astype(np.int64)
