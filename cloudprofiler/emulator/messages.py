"""HTTP requests and replies, apart from the sockets that carry them."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from email.message import Message
from typing import NamedTuple

JSON = "application/json; charset=UTF-8"


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: Mapping[str, str]
    headers: Message
    body: bytes

    @property
    def bearer_token(self) -> str:
        scheme, _, token = self.headers.get("Authorization", "").partition(" ")
        return token if scheme.lower() == "bearer" else ""


class Piece(NamedTuple):
    """A run of a reply's body."""

    data: bytes
    is_entry: bool = False
    profile_bytes: int = 0


# Sends whatever has been gathered so far, as a body does before it pauses.
FLUSH = Piece(b"")


@dataclass(frozen=True)
class Reply:
    body: Iterable[Piece]
    status: int = 200
    content_type: str = JSON
    headers: Mapping[str, str] = field(default_factory=dict)


def json_text(document: object) -> str:
    return json.dumps(document, indent=2) + "\n"


def json_reply(document: object) -> Reply:
    return Reply([Piece(json_text(document).encode())])
