"""A pack: the stacks of some of one stream's profiles of one day, with each profile's values.

Each profile is in two packs. One has its frames with their lines. The other has them without, which
makes far fewer distinct stacks, and so serves all the reads that need no lines.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import structs

from profsync.index.inputs import Fingerprints, places_of, sum_of
from profsync.index.listings import Listing
from profsync.index.parquet import ColumnFile, encode_columns
from profsync.index.records import Header
from profsync.index.stack_table import (
    KnownFrames,
    StackTable,
    StackTableBuilder,
    can_be_added,
    frames_in,
)
from profsync.profiles.pprof.ragged import Array, Ragged
from profsync.profiles.rules import Rules
from profsync.profiles.symbols import redact_shown_name

_encode_listing = msgspec.json.Encoder(order="deterministic").encode
_NO_ROWS = Ragged(np.zeros(0, np.int32), np.zeros(1, np.int64))
NO_STACKS = StackTable([], _NO_ROWS, Ragged(_NO_ROWS.items, np.zeros(2, np.int64)), [])


class PackedProfile(NamedTuple):
    id: str
    sha256: str
    fingerprint: int  # of its catalog row
    header: Header | None = None  # None if it cannot be packed, and so is left to its blob
    totals: Sequence[int] = ()  # for each column, what shares are of


@dataclass(frozen=True)
class Pack:
    profiles: list[PackedProfile]
    table: StackTable  # with a member for each profile

    @property
    def fingerprints(self) -> Array:
        return np.array([each.fingerprint for each in self.profiles], np.uint64)

    @property
    def fingerprint(self) -> str:
        return sum_of(self.fingerprints)

    def take(self, places: Array) -> "Pack":
        return Pack([self.profiles[place] for place in places.tolist()], self.table.take(places))

    def without_lines(self) -> "Pack":
        frames = [frame[:3] for frame in self.table.frames]
        return Pack(self.profiles, replace(self.table, frames=frames))

    def as_read(self, rows: Fingerprints, rules: Rules) -> Iterator[tuple["Pack", Array]]:
        """Yields the pack, and a redacted copy if some of its profiles have pending rules.

        With each comes, for each profile, the number of the row that it stands for, or -1.
        """
        places = places_of(self.fingerprints, rows.as_read)
        if (places >= 0).any():
            yield self, places
        if not rules:
            return
        can_redact = [bool(each.header and each.header.is_redactable) for each in self.profiles]
        unredacted = places_of(self.fingerprints, rows.as_stored)
        places = np.where((places < 0) & can_redact, unredacted, -1)
        if (places >= 0).any():
            yield self._redacted(rules, rows.as_read[places]), places

    def _redacted(self, rules: Rules, fingerprints: Array) -> "Pack":
        """Frames that have become equal stay apart, until a reader or a builder numbers them."""

        def header_of(header: Header) -> Header:
            keys = tuple(key for key in header.sample_labels if key not in rules.dropped_labels)
            return structs.replace(header, sample_labels=keys)

        profiles = [
            each._replace(fingerprint=fingerprint, header=each.header and header_of(each.header))
            for each, fingerprint in zip(self.profiles, fingerprints.tolist(), strict=True)
        ]
        recorded = ((*map(rules.redact_text, each[:3]), *each[3:]) for each in self.table.frames)
        frames = [(redact_shown_name(rules, *each[:2]), *each[1:]) for each in recorded]
        return Pack(profiles, replace(self.table, frames=frames))

    def encode(self, listings: Sequence[Listing] = ()) -> bytes:
        ids, hashes, _, headers, totals = zip(*self.profiles, strict=True)
        columns = {
            "id": pa.array(ids, pa.string()),
            "sha256": pa.array(hashes, pa.string()),
            "fingerprint": pa.array(self.fingerprints),
            "header": pa.array(map(msgspec.json.encode, headers), pa.string()),
            "totals": pa.array(totals, pa.list_(pa.int64())),
        }
        if listings:
            columns["listing"] = pa.array(map(_encode_listing, listings), pa.string())
        return encode_columns(columns | self.table.columns() | dict(self._sums()))

    def _sums(self) -> Iterator[tuple[str, pa.Array]]:
        """Yields each stack's sum over all profiles, where no values can cancel or overflow."""
        table = self.table
        stacks = table.entries.items.astype(np.intp)
        for column in range(len(table.values)):
            values, sums = table.values[column], np.zeros(len(table.stacks), np.int64)
            if can_be_added(values):
                np.add.at(sums, stacks, values)
                yield f"sums_{column}", pa.array(sums)

    @classmethod
    def decode(cls, data: bytes, known: KnownFrames | None = None) -> "Pack":
        file = ColumnFile(data)
        texts, totals = file.texts("header"), file.lists("totals")
        headers = {text: msgspec.json.decode(text, type=Header | None) for text in set(texts)}
        numbers, bounds = totals.items.tolist(), totals.bounds.tolist()
        fields = zip(
            file.texts("id"),
            file.texts("sha256"),
            file.numbers("fingerprint").tolist(),
            map(headers.__getitem__, texts),
            map(numbers.__getitem__, map(slice, bounds, bounds[1:])),
            strict=True,
        )
        profiles = map(tuple.__new__, repeat(PackedProfile), fields)  # which runs no Python
        return cls(list(profiles), StackTable.read(file, known=known))


def as_one_member(data: bytes, column: int, known: KnownFrames) -> StackTable:
    """Reads one column of values of all a pack's profiles together."""
    file = ColumnFile(data)
    if f"sums_{column}" in file.names:
        values = file.numbers(f"sums_{column}")
        rows = np.arange(len(values), dtype=np.int32)
    else:
        rows, values = (file.lists(name).items for name in ("entries", f"values_{column}"))
    entries = Ragged(rows, np.array([0, len(rows)]))
    return StackTable(frames_in(file, "", known), file.lists("stack"), entries, [values])


def fingerprints_in(data: bytes) -> Array:
    """Reads the fingerprints of a pack's profiles, without decoding its stacks."""
    return ColumnFile(data).numbers("fingerprint")


def listings_in(data: bytes) -> list[Listing]:
    """Reads the listings of a pack's profiles. Release 0.2 wrote none."""
    file = ColumnFile(data)
    texts = file.texts("listing") if "listing" in file.names else []
    return list(map(msgspec.json.Decoder(Listing).decode, texts))


class PackBuilder:
    def __init__(self) -> None:
        self.profiles: list[PackedProfile] = []
        self._table = StackTableBuilder()

    @property
    def is_full(self) -> bool:
        return self._table.is_full

    @property
    def size(self) -> int:
        return self._table.size

    def add(self, pack: Pack) -> None:
        self.profiles += pack.profiles
        self._table.add(pack.table)

    def build(self) -> Pack:
        return Pack(self.profiles, self._table.build())
