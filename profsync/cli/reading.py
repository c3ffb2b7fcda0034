"""`profsync ls` and `profsync status`. Both need the bucket alone."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Option

from profiles.times import SECOND, format_timestamp, now
from profsync.cli.context import archive_at, load_settings
from profsync.cli.options import AnyName, Json, Labels, Since, Targets, Types, Until
from profsync.cli.output import moment, note, plain, print_json, print_table, size

if TYPE_CHECKING:
    from storage.rows import Row
    from sync.status import Status


def ls(
    connection: Annotated[str, Option(metavar="NAME", help="Whose profiles to list.")],
    targets: Targets = None,
    types: Types = None,
    labels: Labels = None,
    since: Since = None,
    until: Until = None,
    as_json: Json = False,
) -> None:
    """List profiles in the archive, oldest first."""
    from profiles.selector import Selector
    from storage.reader import find_profiles

    selector = Selector.parse(targets=targets, types=types, labels=labels, since=since, until=until)
    rows = find_profiles(archive_at(load_settings()), connection, selector)
    if as_json:
        for row in rows:
            print_json(row.as_json())
        return
    header = ("START", "TARGET", "TYPE", "VERSION", "SAMPLES", "SIZE", "KEY")
    if not print_table(header, map(_profile_line, rows)):
        note("No profiles match.")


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


def _profile_line(row: "Row") -> Sequence[object]:
    start = row.start_nanos
    return (
        "-" if start is None else format_timestamp(start - start % SECOND),
        row.target or "-",
        row.type or "-",
        row.labels.get("version", "-"),
        "-" if row.samples is None else row.samples,
        size(row.size),
        row.key if row.status == "stored" else f"{row.status}: {row.id} ({row.reason})",
    )
