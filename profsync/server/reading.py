"""One read for one token. This is the side that runs in a read process."""

import gc
import pickle
import traceback
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from enum import Enum, auto
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from cachetools import TTLCache

from profsync.analysis.view import Detail
from profsync.bucket.bucket import Bucket
from profsync.bucket.file_cache import FileCache
from profsync.bucket.tokens import Token
from profsync.clients import open_bucket
from profsync.errors import ProfsyncError, UsageError
from profsync.logs import set_up_quiet_logs
from profsync.memory import give_memory_back, reuse_blocks, share_one_heap
from profsync.messages import for_api
from profsync.options import build
from profsync.query.freshness import synced_at
from profsync.query.query import Query
from profsync.query.reporter import CollectingReporter, Item, Work
from profsync.query.shared_reads import SharedReads
from profsync.reads.graphs import Graph, GraphRead
from profsync.reads.read import Answer, AnyRead, Fields, Filters, Json, Page
from profsync.reads.wire import encode
from profsync.server.limits import Limits
from profsync.server.looking import Look
from profsync.settings import Settings

NARROW_IT = "Narrow it with `target` or `since`, or take a `sample`."

_INDEX_CACHE_BYTES, _CATALOG_CACHE_BYTES = 36 * 2**20, 16 * 2**20
_LOADED_AHEAD = (
    "profsync.analysis.flame",
    "profsync.findings.reading",
    "profsync.query.index_plan",
    "profsync.reads.report.building",
)

# The last answers serve a reload, or a second person who asks the same. All that their key misses
# is the clock, since an age such as `since=30d` moves on, so they are kept only for seconds.
_ANSWER_BYTES = 8 * 2**20
_answers: TTLCache[Hashable, bytes] = TTLCache(_ANSWER_BYTES, ttl=30, getsizeof=len)
# The last graph is kept likewise, with its notes, so that a zoom need not add up the profiles anew.
_MOST_NODES_KEPT = 5_000_000  # which take about 50 MB
_graphs: TTLCache[Hashable, tuple[Graph, list[str]]] = TTLCache(1, ttl=30)


class Form(Enum):
    """Who the answer is for."""

    ROUTE = auto()
    REMOTE_ARCHIVE = auto()
    AGENT = auto()
    NOTHING = auto()  # The filters are checked, and nothing is read.


class Asked(NamedTuple):
    read: type[AnyRead]
    values: Json  # of its options and of the filters
    form: Form = Form.ROUTE


def read(settings: Settings, limits: Limits, token: Token, asked: Asked) -> Answer[Any]:
    try:
        filters, request = build(Filters, asked.values), build(asked.read, asked.values).variant()
        look = Look.of(_bucket(settings), token, filters, with_state=request.is_cacheable)
        gate, freshness, state, _ = look
        seen = None if state is None else (token.kind, token.account, token.repo, state)

        def work(shared: SharedReads) -> tuple[object, list[str]]:
            reporter = _LimitingReporter(limits, request.compares)
            repo = filters.repo or token.repo
            query = Query(gate, reporter, freshness=freshness, repo=repo, shared=shared)
            query = filters.narrow(query)
            if seen and isinstance(request, GraphRead) and asked.form is Form.ROUTE:
                return _draw(request, query, reporter.notes, (seen, repr(filters)))
            return _run(request, query, asked.form), reporter.notes

        key = seen and (seen, repr(asked))
        _graphs.expire()
        if key and (kept := _answers.get(key)):
            value, own_notes = pickle.loads(kept)
        else:
            value, own_notes = look.compute(work, forget=_graphs.clear)
            if key and len(data := pickle.dumps((value, own_notes))) <= _ANSWER_BYTES:
                _answers[key] = data
            give_memory_back()
    except ProfsyncError:
        raise
    except Exception:  # Its traceback would not survive the way back.
        raise RuntimeError(traceback.format_exc()) from None
    notes = (*gate.notes, *filter(None, (each.note for each in freshness)), *own_notes)
    return Answer(value, list(map(for_api, notes)), synced_at(freshness))


def get_ready(settings: Settings) -> None:
    """Loads the libraries and opens the bucket, so that no caller waits for either."""
    for module in _LOADED_AHEAD:
        import_module(module)
    _bucket(settings)
    _graphs.expire()
    gc.freeze()  # The collection after each read then passes over the libraries.


def _draw(
    request: GraphRead[Any], query: Query, notes: list[str], selected: Hashable
) -> tuple[Fields, list[str]]:
    """Answers from the last graph if only the detail differs. Returns its notes too."""
    key = selected, repr(replace(request, detail=Detail()))
    if kept := _graphs.get(key):
        graph, notes = kept
    else:
        _graphs.clear()  # first, so that two are never in memory
        graph = request.graph(query)
        if graph.drawing and len(graph.drawing.tree.parent) <= _MOST_NODES_KEPT:
            _graphs[key] = graph, notes
    return graph.seen(request.detail), notes


def _run(request: AnyRead, query: Query, form: Form) -> object:
    if form is Form.REMOTE_ARCHIVE:
        return Fields({"result": encode(request.to_wire(request.run(query)))})
    if form is Form.AGENT:
        return request.for_agents(query)
    answer = request.answer(query) if form is Form.ROUTE else None
    if isinstance(answer, Page):  # As JSON, rows are far quicker to keep and to send on.
        return replace(answer, rows=encode(answer.rows))
    return answer


@cache
def _bucket(settings: Settings) -> Bucket:
    set_up_quiet_logs()
    share_one_heap()
    reuse_blocks()
    bucket = open_bucket(settings)
    bucket.index_cache = FileCache(_INDEX_CACHE_BYTES)
    bucket.catalog_cache = FileCache(_CATALOG_CACHE_BYTES)
    gc.set_threshold(100_000)  # A read makes many objects, and a collection follows it.
    return bucket


class _LimitingReporter(CollectingReporter):
    """A long step says how much it will read before it starts, so the refusal is quick."""

    def __init__(self, limits: Limits, compares: bool) -> None:
        super().__init__()
        self._limits, self._compares = limits, compares
        self._compared = 0

    def track(self, items: Iterable[Item], total: int, doing: Work) -> Iterator[Item]:
        if self._compares and doing is Work.READING_THE_INDEX:
            total = self._compared = self._compared + total
        self.check(total, doing)
        return iter(items)

    def check(self, profiles: int, doing: Work) -> None:
        if doing is not Work.READING_THE_INDEX:
            _require_at_most(self._limits.blobs, profiles, "or more from their blobs")
        elif self._compares:
            _require_at_most(self._limits.compared_profiles, profiles, "or more to compare")
        else:
            _require_at_most(self._limits.indexed_profiles, profiles, "or more one by one")


def _require_at_most(most: int, profiles: int, how: str) -> None:
    if profiles > most:
        cause = f"This takes {profiles:,} profiles {how}, and one request may take {most:,}."
        raise UsageError("too_much_work", cause, NARROW_IT)
