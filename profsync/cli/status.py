"""`profsync status` and `profsync runs`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Option

from profiles.times import now
from profsync.cli.connections import NO_CONNECTIONS
from profsync.cli.context import open_client
from profsync.cli.options import AnyName, Json, Name
from profsync.cli.output import moment, note, plain, print_json, print_records, print_table, size

if TYPE_CHECKING:
    from sync.history import RunSummary
    from sync.status import Status


def status(name: AnyName = None, as_json: Json = False) -> None:
    """Show how each connection stands."""
    client = open_client()
    statuses = client.statuses() if name is None else [client.status(name)]
    if as_json:
        for each in statuses:
            print_json(each)
    elif statuses:
        print_statuses(statuses)
    else:
        note(NO_CONNECTIONS)


def runs(
    name: Name,
    cancel: Annotated[bool, Option("--cancel", help="End the run that is open.")] = False,
    latest: Annotated[int, Option(metavar="N", min=1, max=500, help="How many to show.")] = 20,
    as_json: Json = False,
) -> None:
    """Show a connection's runs, newest first, or cancel one."""
    client = open_client()
    shown = list(filter(None, [client.cancel(name)])) if cancel else client.runs(name, limit=latest)
    counts = ("LISTED", "STORED", "MISSING", "REQUESTS", "DOWNLOADED")
    header = ("RUN", "STARTED", "BY", "STATE", *counts, "ERROR")
    if_none = "No run is open." if cancel else "There have been no runs."
    print_records(shown, as_json, header, _run_line, if_none)


def _run_line(run: "RunSummary") -> Sequence[object]:
    counts = (f"{count:,}" for count in (run.listed, run.stored, run.missing, run.requests))
    error = run.error.code if run.error else "-"
    started = moment(run.started_at)
    return (run.run, started, run.trigger, run.state, *counts, size(run.bytes_downloaded), error)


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
