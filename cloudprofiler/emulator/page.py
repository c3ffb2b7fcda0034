"""A page of the listing, and its JSON as Google writes it."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec

from cloudprofiler.emulator.masks import Mask
from cloudprofiler.emulator.messages import Piece
from cloudprofiler.emulator.page_tokens import PageToken
from cloudprofiler.emulator.upload import SECOND, Upload


@dataclass(frozen=True)
class Page:
    project: str
    nameless: bool
    uploads: Sequence[Upload]
    next_token: PageToken
    """Where the page ends. It is sent unless the page is the last."""
    is_last: bool
    skipped: int = 0


def write_page(page: Page, mask: Mask, pretty: bool) -> Iterator[Piece]:
    """Yields the JSON an entry at a time, so that only one profile's bytes are ever held."""
    newline, indent, colon = (b"\n", b"  ", b": ") if pretty else (b"", b"", b":")
    field_line = newline + indent
    entry_line = field_line + indent
    separator = b""

    yield Piece(b"{")
    entry_mask = mask.within("profiles")
    if page.uploads and entry_mask is not None:
        yield Piece(field_line + b'"profiles"' + colon + b"[")
        for upload in page.uploads:
            text, profile_bytes = _write_entry(page, upload, entry_mask)
            if pretty:
                text = msgspec.json.format(text).replace(newline, entry_line)
            yield Piece(separator + entry_line + text, True, profile_bytes)
            separator = b","
        yield Piece(field_line + b"]")

    token = "" if page.is_last else str(page.next_token)
    for name, value in (("nextPageToken", token), ("skippedProfiles", page.skipped)):
        if value and mask.keeps(name):
            member = msgspec.json.encode(name) + colon + msgspec.json.encode(value)
            yield Piece(separator + field_line + member)
            separator = b","
    yield Piece((newline if separator else b"") + b"}" + newline)


def _write_entry(page: Page, upload: Upload, mask: Mask) -> tuple[bytes, int]:
    """Returns the entry's JSON, and how many bytes of profile it holds."""
    name = upload.name
    if name is None and not page.nameless:
        name = f"projects/{page.project}/profiles/{upload.id}"
    deployment: dict[str, object] = {
        "projectId": page.project,
        "target": upload.target,
        "labels": dict(upload.deployment_labels),
    }
    sends_bytes = mask.keeps("profileBytes") and "profileBytes" not in upload.overrides
    data = upload.read() if sends_bytes else b""
    # In the order of the proto's field numbers: the labels and the start time follow the bytes.
    entry = _without_defaults(
        {
            "name": name,
            "profileType": upload.type,
            "deployment": _without_defaults(deployment),
            "duration": upload.duration_nanos and write_duration(upload.duration_nanos),
            "profileBytes": data,
            "labels": dict(upload.labels),
            "startTime": write_timestamp(upload.start_nanos),
        }
    )
    if upload.overrides:
        merged = {**entry, **upload.overrides}
        entry = {key: value for key, value in merged.items() if value is not None}
    return msgspec.json.encode(mask.apply(entry)), len(data)


def _without_defaults(message: dict[str, object]) -> dict[str, object]:
    return {name: value for name, value in message.items() if value}


def write_timestamp(nanos: int) -> str:
    seconds, fraction = divmod(nanos, SECOND)
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(seconds))}{_decimals(fraction)}Z"


def write_duration(nanos: int) -> str:
    seconds, fraction = divmod(abs(nanos), SECOND)
    return f"{'-' if nanos < 0 else ''}{seconds}{_decimals(fraction)}s"


def _decimals(nanos: int) -> str:
    """Protobuf's JSON uses 0, 3, 6 or 9 digits: the fewest that lose nothing."""
    if not nanos:
        return ""
    return f".{nanos:09d}".removesuffix("000").removesuffix("000")
