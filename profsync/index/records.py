"""What the index says of profiles, apart from their stacks: streams, groups and manifests."""

from collections.abc import Iterable
from datetime import date
from hashlib import blake2b
from typing import Literal, NamedTuple

import deflate
import msgspec
from msgspec import Struct

from profsync.bucket.catalog.files import CatalogDay
from profsync.profiles.rules import Rules

# Raise it when the making of stacks changes. Every row's fingerprint then changes, so the old
# files are never read, and the fleet builds new ones from the blobs.
STACKS_VERSION = 1
# Raise it when the identity of functions, the guess of own code or the form of sums changes. Packs
# go on answering, and the fleet sums them again.
RULES_VERSION = 3


class Stream(NamedTuple):
    """One service's profiles of one type. Each pack and each file of sums holds one stream."""

    project: str
    target: str
    type: str

    @property
    def name(self) -> str:
        """A hash that is safe in a key, whatever the target is called."""
        return blake2b(ascii(tuple(self)).encode(), digest_size=8).hexdigest()


class Header(Struct, frozen=True):
    """What a profile's columns of values mean."""

    sample_types: tuple[tuple[str, str], ...]  # each with its unit
    default_column: int
    column_names: tuple[str, ...]  # as in its catalog row
    sample_labels: tuple[str, ...] = ()  # the keys, whose values only the blob has
    # Whether redacting its packed frames equals redacting its blob. That fails if names decide
    # where stacks are cut, or if the total depends on which samples are equal.
    is_redactable: bool = False


class Group(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Profiles of one day that are summed together."""

    day: date
    inputs: str  # the fingerprint of all the stream's rows of that day
    # Only a `summed` one has values. `unpacked` needs its blobs, and `unreadable` has none.
    state: Literal["summed", "unpacked", "unreadable"]
    labels: dict[str, str]  # that all of them have
    varying: tuple[str, ...] = ()  # the keys of their other labels
    profiles: int
    first_nanos: int
    last_nanos: int
    duration_nanos: int
    header: Header | None = None
    totals: tuple[int, ...] = ()


def inputs_of(groups: Iterable[Group]) -> dict[date, str]:
    return {group.day: group.inputs for group in groups}


def fingerprint_of(parts: Iterable[object]) -> str:
    text = " ".join(map(str, [STACKS_VERSION, RULES_VERSION, *parts]))
    return blake2b(text.encode(), digest_size=8).hexdigest()


def digest(text: str) -> bytes:
    return blake2b(f"{STACKS_VERSION} {text}".encode(), digest_size=8).digest()


class IndexedDay(Struct):
    catalog: str  # the fingerprint of the day's catalog files, and of the redaction rules
    is_closed: bool  # its packs are merged
    packs: int  # of both kinds
    inputs: dict[str, str]  # by the name of each stream that it has
    has_lines: bool = False  # its packs with lines are all there too


class SumsFile(Struct):
    key: str
    groups: list[Group]
    listings: str = ""  # the key of the file with the same profiles' rows
    overview: str | None = None  # its key; empty if it needs none, and None if nobody has looked

    @property
    def keys(self) -> set[str]:
        return {self.key, self.listings, self.overview or self.key}


class Manifest(Struct):
    """Says which state of the catalog a month of the index has caught up with.

    It lets a reader tell from the names of the catalog's files that a day's sums are fresh.
    """

    days: dict[date, IndexedDay] = {}  # whose packs are all there
    streams: dict[str, Stream] = {}
    sums: dict[str, SumsFile] = {}  # by the name of the stream
    files: dict[str, str] = {}  # by key: the version that is known to be whole
    summed_at: str = ""  # the month's fingerprint, once only packs with lines may be lacking

    def fresh_day(self, day: CatalogDay, rules: Rules) -> IndexedDay | None:
        indexed = self.days.get(day.day)
        return indexed if indexed and indexed.catalog == catalog_fingerprint(day, rules) else None

    def encode(self) -> bytes:
        """Encodes in a fixed order, so that two builders that agree write the same file."""
        text = msgspec.json.encode(msgspec.to_builtins(self), order="deterministic")
        return bytes(deflate.gzip_compress(text))

    @classmethod
    def decode(cls, data: bytes) -> "Manifest":
        return msgspec.json.decode(deflate.gzip_decompress(data), type=cls)


class LazyManifest(Struct):
    """A manifest for reads, which mostly want the groups of one stream among hundreds."""

    days: dict[date, IndexedDay] = {}
    streams: dict[str, Stream] = {}
    sums: dict[str, msgspec.Raw] = {}
    files: msgspec.Raw = msgspec.Raw(b"{}")  # A read that sums can answer needs none of them.

    def fresh_day(self, day: CatalogDay, rules: Rules) -> IndexedDay | None:
        return Manifest(self.days).fresh_day(day, rules)

    def sums_of(self, stream: str) -> SumsFile | None:
        try:
            return msgspec.json.decode(self.sums[stream], type=SumsFile)
        except (KeyError, msgspec.DecodeError):  # It has none, or another release wrote them.
            return None

    def keys(self) -> list[str]:
        """Returns the keys of the month's files, in ascending order."""
        try:
            return sorted(msgspec.json.decode(self.files, type=dict[str, msgspec.Raw]))
        except msgspec.DecodeError:  # Another release wrote them.
            return []

    @classmethod
    def decode(cls, data: bytes) -> "LazyManifest":
        return msgspec.json.decode(deflate.gzip_decompress(data), type=cls)


def catalog_fingerprint(day: CatalogDay, rules: Rules) -> str:
    return fingerprint_of([day.fingerprint, *rules.marks()])


def month_of(day: date) -> str:
    return day.isoformat()[:7]
