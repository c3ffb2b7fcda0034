"""`profsync status`, which needs the bucket alone."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from profiles.times import now
from profsync.cli.context import archive_at, load_settings
from profsync.cli.options import AnyName, Json
from profsync.cli.output import moment, note, plain, print_json, print_table

if TYPE_CHECKING:
    from sync.status import Status


def status(name: AnyName = None, as_json: Json = False) -> None:
    """Show how each connection stands."""
    from sync.status import status_of

    settings = load_settings()
    archive = archive_at(settings)
    names = archive.connections.revisions() if name is None else [name]
    statuses = [status_of(archive, each, settings.lease_seconds) for each in names]
    if as_json:
        for each in statuses:
            print_json(each)
    elif statuses:
        print_statuses(statuses)
    else:
        note("There are no connections. Add one: profsync connection setup NAME --project ID")


def print_statuses(statuses: Sequence["Status"]) -> None:
    counts = ("profiles", "deferred", "quarantined", "missing")
    header = ("CONNECTION", "STATE", "LAST SUCCESS", *map(str.upper, counts), "NEXT RUN")
    print_table(
        header,
        (
            (
                each.connection,
                each.state,
                moment(each.last_success),
                *(f"{getattr(each, count):,}" for count in counts),
                "due" if each.next_run and each.next_run <= now() else moment(each.next_run),
            )
            for each in statuses
        ),
    )
    for each in statuses:
        if each.error:
            print(plain(f"{each.connection} [{each.error.code}]: {each.error}"))
