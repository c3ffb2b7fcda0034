"""What a read asks the bucket before any profile: its reach, the last syncs, and the catalog.

One after the other these requests take as long as most reads, so they overlap wherever that
cannot change an answer.
"""

from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from cachetools import TTLCache

from profsync.bucket.bucket import Bucket
from profsync.bucket.gate import Gate, Grant
from profsync.bucket.reach import gate_within
from profsync.bucket.tokens import Token
from profsync.errors import UsageError
from profsync.query.freshness import Freshness, freshness_of
from profsync.query.picks import Picks
from profsync.query.shared_reads import SharedReads
from profsync.reads.read import Filters
from storage.base import in_parallel, in_the_background

if TYPE_CHECKING:
    from profsync.query.catalog_rows import CatalogRows

Found = TypeVar("Found")

_FEW_CONNECTIONS = 4  # Among more, one has too often changed for a guess to pay.

_gates: TTLCache[Hashable, Gate] = TTLCache(64, ttl=600)  # by who asked, and for what


class Look(NamedTuple):
    gate: Gate
    freshness: tuple[Freshness, ...]
    state: Hashable  # changes with any edit or profile of the connections; None if not asked for
    shared: SharedReads

    @classmethod
    def of(cls, bucket: Bucket, token: Token, filters: Filters, with_state: bool) -> "Look":
        """Opens the gate anew. Meanwhile it looks through the last one, which is mostly equal."""
        asker = bucket, token.id, tuple(filters.connection or ()), filters.repo
        with ThreadPoolExecutor(1) as meanwhile:
            last = _gates.pop(asker, None)
            ahead = last and meanwhile.submit(cls._through, last, with_state)
            gate = gate_within(bucket, token, filters.connection or (), filters.repo)
        if len(gate.grants) <= _FEW_CONNECTIONS:
            _gates[asker] = gate
        if last and ahead and last.grants == gate.grants:
            return ahead.result()._replace(gate=gate)
        return cls._through(gate, with_state)

    @classmethod
    def _through(cls, gate: Gate, with_state: bool) -> "Look":
        shared = SharedReads()
        with ThreadPoolExecutor(1) as meanwhile:
            state = meanwhile.submit(_state_of, _rows_of(gate, shared)) if with_state else None
            return cls(gate, _freshness(gate), state and state.result(), shared)

    def compute(self, work: Callable[[SharedReads], Found], forget: Callable[[], None]) -> Found:
        """Works while the catalog is listed a second time, and again if that shows other files.

        `forget` drops what the first try has kept.
        """
        if self.state is None or len(self.gate.grants) > _FEW_CONNECTIONS:
            return work(self.shared)
        is_confirmed = in_the_background(_rows_of(self.gate, self.shared).trust_first_listings())
        stands = False
        try:
            found = work(self.shared)
            if stands := is_confirmed.result():
                return found
        except UsageError:
            if is_confirmed.result():
                raise
        finally:
            if not stands:
                forget()
        return work(SharedReads())


def _rows_of(gate: Gate, shared: SharedReads) -> "CatalogRows":
    from profsync.query.catalog_rows import CatalogRows  # The server's main process does without.

    return CatalogRows(gate, (), Picks(), shared=shared)


def _state_of(rows: "CatalogRows") -> Hashable:
    from profsync.query.manifests import list_ahead

    def of_one(grant: Grant) -> Hashable:
        name, files = grant.connection.name, rows.first_listing(grant)
        return name, grant.connection.revision, repr(grant.connection.options), hash(tuple(files))

    if len(rows.gate.grants) <= _FEW_CONNECTIONS:
        list_ahead(rows)
    return tuple(in_parallel(of_one, rows.gate.grants))


def _freshness(gate: Gate) -> tuple[Freshness, ...]:
    """A connection that is still being set up does not make the others' data look unsynced."""
    connections = [grant.connection for grant in gate.grants]
    connections = [each for each in connections if each.install] or connections
    return tuple(in_parallel(lambda each: freshness_of(gate.bucket, each), connections))
