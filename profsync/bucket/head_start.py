"""Makes a command's first requests while its libraries still load."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from functools import partial
from itertools import islice
from posixpath import dirname
from typing import Any

from profsync.stores import WrappedStore
from storage import layout
from storage.base import BlobStore, Stored, in_the_background

_MOST_CONNECTIONS = 4
_LATEST_MONTHS = 2  # which hold most ranges that people ask about


class HeadStart(WrappedStore):
    """A store for one read. A request that was made ahead answers the first one that repeats it."""

    def __init__(self, store: BlobStore, connections: Iterable[str], with_index: bool) -> None:
        super().__init__(store, self._answer)
        self._ahead: dict[tuple[object, ...], deque[Future[Any]]] = defaultdict(deque)
        for name in islice(connections, _MOST_CONNECTIONS):
            # A read lists the catalog twice, one after the other, to see that it is stable.
            first = self._list(layout.catalog(name))
            self._list(layout.catalog(name), after=first)
            if with_index:
                self._list(layout.manifests(name), then=self._get_manifests)

    def _list(
        self,
        folder: str,
        after: Future[list[Stored]] | None = None,
        then: Callable[[list[Stored]], None] = lambda _: None,
    ) -> Future[list[Stored]]:
        def work() -> list[Stored]:
            if after:
                after.result()
            then(listed := self._store.objects(folder))
            return listed

        self._ahead["objects", folder, None, ""].append(listing := in_the_background(work))
        return listing

    def _get_manifests(self, listed: list[Stored]) -> None:
        oldest_first = sorted(listed, key=lambda each: each.modified)
        newest = {dirname(each.key): each.key for each in oldest_first}
        for key in sorted(newest.values())[-_LATEST_MONTHS:]:
            self._ahead["get", key].append(in_the_background(partial(self._store.get, key)))

    def _answer(self, method: Callable[..., Any], *arguments: Any) -> Any:
        try:
            ahead = self._ahead.get((method.__name__, *arguments), deque()).popleft()
        except IndexError:
            return method(*arguments)
        return ahead.result()
