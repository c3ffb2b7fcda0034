"""`profsync ls`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Option

from profiles.times import SECOND, format_timestamp
from profsync.cli.context import archive_at, load_settings
from profsync.cli.options import Json, Labels, Since, Targets, Types, Until
from profsync.cli.output import note, print_json, print_table, size

if TYPE_CHECKING:
    from storage.rows import Row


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
    from storage.reader import Reader

    selector = Selector.parse(targets=targets, types=types, labels=labels, since=since, until=until)
    rows = Reader.of_connection(archive_at(load_settings()), connection).rows(selector)
    if as_json:
        for row in rows:
            print_json(row.as_json())
        return
    header = ("START", "TARGET", "TYPE", "VERSION", "SAMPLES", "SIZE", "KEY")
    if not print_table(header, map(_profile_line, rows)):
        note("No profiles match.")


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
