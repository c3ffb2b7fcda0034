"""Connections. Each is the fold of its edits, so edits made at the same time both apply."""

import re
import secrets
from collections.abc import Iterable
from datetime import datetime
from typing import cast

from msgspec import UNSET, Struct, UnsetType, field

from profiles.errors import UsageError
from profiles.times import now
from storage import layout
from storage.blobs import BlobStore
from storage.records import read_record, write_record

DEFAULT_DAILY_REQUESTS = 10_000

_EDIT_KEY = re.compile(rf"{layout.CONNECTIONS}([a-z0-9_-]+)/(\d+)-[0-9a-f]+\.json")


# An edit that is only half understood could be a rule about what must not be kept, so an
# unknown kind or field stops the connection instead of being passed over.
class _Edit(Struct, kw_only=True, tag_field="edit", forbid_unknown_fields=True):
    at: datetime = field(default_factory=now)


class Install(_Edit, tag="install"):
    project: str
    reader: str  # the service account's address
    account: str


class Validated(_Edit, tag="validated"):
    reader: str


class Set(_Edit, tag="set"):
    interval_seconds: float | UnsetType | None = UNSET
    daily_requests: int | UnsetType = UNSET


class Pause(_Edit, tag="pause"):
    pass


class Resume(_Edit, tag="resume"):
    pass


Edit = Install | Validated | Set | Pause | Resume


class Connection(Struct, kw_only=True):
    name: str
    revision: int = 0  # how many edits it has had
    install: Install | None = None  # the one in force
    pending: Install | None = None  # set up, but not yet validated
    paused: bool = False
    interval_seconds: float | None = None  # None is `auto`
    daily_requests: int = DEFAULT_DAILY_REQUESTS

    @property
    def shown_install(self) -> Install:
        install = self.install or self.pending
        assert install, "`find` returns no connection without one"
        return install

    def apply(self, edit: Edit) -> None:
        self.revision += 1
        match edit:
            case Install():
                self.pending = edit
            case Validated() if self.pending and self.pending.reader == edit.reader:
                self.install, self.pending = self.pending, None
            case Set():
                if edit.interval_seconds is not UNSET:
                    self.interval_seconds = edit.interval_seconds
                if edit.daily_requests is not UNSET:
                    self.daily_requests = edit.daily_requests
            case Pause() | Resume():
                self.paused = isinstance(edit, Pause)


class Connections:
    def __init__(self, store: BlobStore) -> None:
        self._store = store
        self._edits: dict[str, Edit] = {}  # written once, so never stale

    def revisions(self) -> dict[str, int]:
        """Every connection's revision, by name, for the price of one listing."""
        revisions: dict[str, int] = {}
        for edit in self._edit_keys(layout.CONNECTIONS):
            revisions[edit[1]] = revisions.get(edit[1], 0) + 1
        return dict(sorted(revisions.items()))

    def find(self, name: str) -> Connection | None:
        connection = Connection(name=layout.parse_name(name))
        for edit in self._edit_keys(layout.edits(connection.name)):
            connection.apply(self._read(edit[0]))
        return connection if connection.install or connection.pending else None

    def get(self, name: str) -> Connection:
        if connection := self.find(name):
            return connection
        name = layout.parse_name(name)
        raise UsageError(
            "no_such_connection",
            f"There is no connection {name!r} in this archive.",
            "See `profsync connection list`, check PROFSYNC_STORAGE_URL, or create it with "
            f"`profsync connection setup {name} --project ID`.",
        )

    def append(self, name: str, edit: Edit) -> Connection:
        folder = layout.edits(layout.parse_name(name))
        sequence = 1 + max((int(edit[2]) for edit in self._edit_keys(folder)), default=0)
        write_record(self._store, f"{folder}{sequence:08}-{secrets.token_hex(6)}.json", edit)
        return self.get(name)

    def _edit_keys(self, folder: str) -> Iterable[re.Match[str]]:
        return filter(None, map(_EDIT_KEY.fullmatch, self._store.keys(folder)))

    def _read(self, key: str) -> Edit:
        if key not in self._edits:
            self._edits[key] = read_record(self._store, key, cast(type[Edit], Edit))
        return self._edits[key]
