"""The way in for programs that read an archive.

What only a bucket or a server needs is imported late, as local files can do without.
"""

import difflib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from profsync.arguments import checks_text
from profsync.bucket.file_cache import CACHE_BYTES, FileCache
from profsync.bucket.names import parse_name, parse_repo
from profsync.errors import UsageError
from profsync.query.freshness import Freshness, freshness_of
from profsync.query.reporter import Reporter
from storage.base import PARALLEL_WRITES, in_the_background

if TYPE_CHECKING:
    from profsync.bucket.connections import Connection
    from profsync.bucket.gate import Gate
    from profsync.findings.finding import Finding
    from profsync.remote.http import ServerSession
    from profsync.selection import Selection


@checks_text
class Archive:
    """Reads the bucket, or a server. It needs neither Google nor Redis, nor the right to write.

    >>> cpu = Archive().repo("acme/shop").select(types="cpu", since="7d")
    >>> cpu.top().costs[0].function
    """

    def __init__(
        self,
        url: str | os.PathLike[str] | None = None,
        reporter: Reporter | None = None,
        *,
        cache_bytes: int = CACHE_BYTES,
        server_url: str | None = None,
        token: str | None = None,
    ) -> None:
        """`url` is a `gs://` or `s3://` bucket, or a folder; by default, what the settings say.

        It keeps `cache_bytes` of index files in memory, for the next question.
        `server_url` and `token` stand in for PROFSYNC_SERVER_URL and PROFSYNC_TOKEN.
        """
        from profsync.remote.settings import ServerSettings

        self._reporter = reporter or Reporter()
        self._server: ServerSession | None = None
        if url is not None and (server_url or token):
            cause = "Both a bucket and a server are given."
            raise UsageError("bad_setting", cause, "Give `url`, or `server_url` and `token`.")
        if url is None and (server := ServerSettings.load(server_url, token)):
            from profsync.remote import http

            self._server = http.ServerSession(server, self._reporter)
            return

        from profsync.clients import open_bucket
        from profsync.settings import Settings
        from profsync.settings.envfile import load_env_file
        from profsync.stores import parse_location

        settings = Settings.load() if url is None else Settings(storage=parse_location(str(url)))
        if not isinstance(settings.storage, Path):
            load_env_file()  # which may hold the bucket's credentials
        self._bucket = open_bucket(settings)
        self._bucket.index_cache = FileCache(cache_bytes)

    def connection(self, name: str, *others: str) -> "Selection":
        """Selects all the profiles of a connection, or of several together."""
        names = list(dict.fromkeys(map(parse_name, (name, *others))))
        if self._server:
            return self._served(self._server, names)

        def look_up(name: str) -> tuple["Connection", Freshness]:
            latest = in_the_background(self._bucket.runs(name).latest)
            connection = self._bucket.connections.get(name)
            return connection, freshness_of(self._bucket, connection, latest)

        with ThreadPoolExecutor(PARALLEL_WRITES) as pool:
            found = pool.map(look_up, names)
            # Loading the libraries takes about as long as these requests, so both go on at once.
            from profsync.bucket.gate import Gate, Grant

            import_module("profsync.selection")
            connections, freshness = zip(*found, strict=True)
        return self._all_of(Gate(self._bucket, list(map(Grant, connections))), None, freshness)

    def repo(self, name: str, *, suggest: bool = True) -> "Selection":
        """The profiles within the scopes that are now assigned to a repo, which may be none.

        If none, a note suggests the nearest repo that has some. Pass `suggest=False` when reading
        for somebody who may not learn the names of other repos. A server suggests none.
        """
        if self._server:
            return self._served(self._server, repo=parse_repo(name))

        from profsync.bucket.gate import Gate

        selection = self._all_of(Gate.of_repo(self._bucket, name), parse_repo(name))
        if suggest and not selection.has_telemetry:
            connections, _ = self._bucket.connections.readable()
            repos = {repo for each in connections for repo, _ in each.assignments}
            for nearest in difflib.get_close_matches(name.lower(), repos, n=1):
                self._reporter.note(f"Did you mean {nearest}?")
        return selection

    def finding(self, finding_id: str) -> "Finding":
        """Looks in every connection. `Selection.finding` keeps within one, or within a repo."""
        if self._server:
            return self._served(self._server).finding(finding_id)

        from profsync.findings.reading import find_anywhere

        return find_anywhere(self._bucket, finding_id)

    @staticmethod
    def files(*paths: str | os.PathLike[str], reporter: Reporter | None = None) -> "Selection":
        """Local pprof files, and those in folders at any depth. No archive is needed."""
        from profsync.query.query import Query
        from profsync.selection import Selection

        return Selection(Query.of_paths(paths, reporter or Reporter()))

    def _served(
        self, server: "ServerSession", connections: Sequence[str] = (), repo: str | None = None
    ) -> "Selection":
        from profsync.remote.source import RemoteSource
        from profsync.selection import Selection

        return Selection(RemoteSource(server, self._reporter, connections, repo).query)

    def _all_of(
        self, gate: "Gate", repo: str | None, known: Sequence[Freshness] = ()
    ) -> "Selection":
        from profsync.query.query import Query
        from profsync.selection import Selection

        by_name, connections = {e.connection: e for e in known}, [e.connection for e in gate.grants]
        freshness = tuple(by_name.get(e.name) or freshness_of(self._bucket, e) for e in connections)
        for note in (*gate.notes, *filter(None, (each.note for each in freshness))):
            self._reporter.note(note)
        return Selection(Query(gate, self._reporter, freshness=freshness, repo=repo))


def prepare_for_one_read(archive: Archive, connections: Sequence[str], with_index: bool) -> None:
    """Starts on what a read of these connections asks first. The archive is not to be kept."""
    from profsync.bucket.head_start import HeadStart

    if not archive._server:
        bucket, names = archive._bucket, set(map(parse_name, connections))
        bucket.store = HeadStart(bucket.store, names, with_index)
