"""`profsync sync` and `profsync resync`."""

import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import typer

from profiles.errors import ProfsyncError, UsageError
from profsync.cli.context import control_of, load_settings
from profsync.cli.options import AnyName, Json, Labels, Name, NoWait, Since, Targets, Types, Until
from profsync.cli.output import (
    Exit,
    counted,
    exit_code,
    moment,
    note,
    plain,
    print_error,
    print_json,
    size,
)

if TYPE_CHECKING:
    from storage.archive import Archive
    from storage.requests import Result

_WORST_FIRST = (Exit.USAGE, Exit.FAILED, Exit.INCOMPLETE, Exit.DONE)


def sync(name: AnyName = None, no_wait: NoWait = False, as_json: Json = False) -> None:
    """Save the profiles that the archive does not have yet."""
    _request(name, None, no_wait, as_json)


def resync(
    name: Name,
    targets: Targets = None,
    types: Types = None,
    labels: Labels = None,
    since: Since = None,
    until: Until = None,
    no_wait: NoWait = False,
    as_json: Json = False,
) -> None:
    """Fetch stored profiles again and replace them. Deletes nothing."""
    from profiles.selector import Selector

    selection: dict[str, Any] = {
        "targets": targets,
        "types": types,
        "labels": labels,
        "since": since,
        "until": until,
    }
    Selector.parse(**selection)  # so that a slip is reported before anything is queued
    _request(name, selection, no_wait, as_json)


def describe(result: "Result") -> str:
    if result.run is None:
        return f"{result.connection}: {result.state} (request {result.request})."
    shortfalls = {
        "quarantined": result.quarantined,
        "deferred": result.deferred,
        "missing": result.missing,
        "skipped by Google": result.skipped,
    }
    counts = [f"{result.listed:,} listed", f"{result.stored:,} stored"]
    counts += [f"{count:,} {what}" for what, count in shortfalls.items() if count]
    until = f" until {moment(result.resume_at)}" if result.resume_at else ""
    cost = f"{counted(result.requests, 'request')}, {size(result.bytes_downloaded)}"
    return f"{result.connection}: {result.state}{until}. {', '.join(counts)} ({cost})."


def _request(
    name: str | None, resync: Mapping[str, Any] | None, no_wait: bool, as_json: bool
) -> None:
    from profsync.cli.progress import follow_with_progress
    from profsync.control import Ticket

    settings = load_settings()
    if no_wait and not settings.broker_url:
        note("With no PROFSYNC_BROKER_URL there is no worker to leave it to, so it runs here.")
        no_wait = False
    with control_of(settings) as control:
        if name is None:
            names, codes = _syncable(control.archive)
        else:
            names, codes = [control.archive.connections.get(name).name], []
        tickets = [Ticket(each, resync) for each in names]
        results = list(map(control.request, tickets))
        if not no_wait:
            results = follow_with_progress(control, tickets, visible=sys.stderr.isatty())

    for result in results:
        if as_json:
            print_json(result)
        elif result.state != "failed" or result.listed:
            print(plain(describe(result)), flush=True)
        if result.error:
            print_error(result.error.as_error(), result.connection)
    raise typer.Exit(_worst([*codes, *map(_exit_code, results)]))


def _syncable(archive: "Archive") -> tuple[list[str], list[Exit]]:
    """The connections to sync, and an exit code for each one that is damaged."""
    from sync.installs import require_syncable

    if not (everyone := archive.connections.revisions()):
        raise UsageError(
            "no_connections",
            "This archive has no connections.",
            "Check PROFSYNC_STORAGE_URL, or run `profsync connection setup NAME --project ID`.",
        )
    names, codes = [], []
    for name in everyone:
        try:
            require_syncable(archive.connections.get(name))
            names.append(name)
        except UsageError as error:
            note(f"Skipped: {error}")
        except ProfsyncError as error:
            print_error(error, name)
            codes.append(Exit.FAILED)
    return names, codes


def _exit_code(result: "Result") -> Exit:
    if result.error is None:
        return Exit.DONE
    return exit_code(result.error.as_error()) if result.state == "failed" else Exit.INCOMPLETE


def _worst(codes: Sequence[Exit]) -> Exit:
    return min(codes, key=_WORST_FIRST.index, default=Exit.DONE)
