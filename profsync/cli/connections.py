"""`profsync connection`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from profiles.errors import UsageError
from profiles.times import parse_duration
from profsync.cli.context import archive_at, control_of, load_settings
from profsync.cli.options import Json, Name
from profsync.cli.output import note, print_json, print_table

if TYPE_CHECKING:
    from storage.edits import Edit

app = Typer(help="Connect Google Cloud projects.", no_args_is_help=True)


@app.command()
def setup(
    name: Name,
    project: Annotated[str, Option(metavar="ID", help="The Google Cloud project's id.")],
    account: Annotated[
        str | None,
        Option(metavar="NAME", help="The tenant it belongs to; at first, `default`."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Print the Cloud Shell script that lets the fleet read a project."""
    from sync.installs import set_up

    settings = load_settings()
    made = set_up(archive_at(settings), name, project, account, settings.principal)
    if as_json:
        print_json(made)
        return
    print(made.script, end="")
    note(
        "Have the project's admin run this script, then run: "
        f"profsync connection validate {made.connection} --wait 10m"
    )


@app.command()
def validate(
    name: Name,
    wait: Annotated[
        str, Option(metavar="DURATION", help="Keep trying this long: new grants take minutes.")
    ] = "0s",
    as_json: Json = False,
) -> None:
    """Read once as the connection's reader, and save it if that works."""
    wait_seconds = parse_duration(wait)
    with control_of(load_settings()) as control:
        checked = control.validate(name, wait_seconds)
    if as_json:
        print_json(checked)
        return
    saved = " It is saved." if checked.saved else ""
    print(f"Connection {checked.connection} can read project {checked.project}.{saved}")
    if checked.empty:
        note("The project has no profiles yet. They will be saved once its agents upload some.")


@app.command("set")
def set_(
    name: Name,
    interval: Annotated[
        str | None, Option(metavar="auto|DURATION", help="The time between scheduled runs.")
    ] = None,
    daily_requests: Annotated[
        int | None, Option(metavar="N", min=1, max=10**9, help="The day's list requests.")
    ] = None,
) -> None:
    """Change how often a connection syncs, or its budget."""
    from msgspec import UNSET

    from storage.edits import Set
    from sync.schedule import parse_interval

    if interval is None and daily_requests is None:
        raise UsageError(
            "nothing_to_set", "Nothing to set.", "Give --interval or --daily-requests."
        )
    seconds = UNSET if interval is None else parse_interval(interval)
    _edit(name, Set(interval_seconds=seconds, daily_requests=daily_requests or UNSET), "changed")


@app.command()
def pause(name: Name) -> None:
    """Stop syncing a connection. Google still forgets its profiles after 30 days."""
    from storage.edits import Pause

    _edit(name, Pause(), "paused")


@app.command()
def resume(name: Name) -> None:
    """Sync a paused connection again, or end its wait for quota."""
    from storage.edits import Resume

    _edit(name, Resume(), "resumed")


@app.command("list")
def list_(as_json: Json = False) -> None:
    """List the connections."""
    from sync.installs import summary_of

    connections = archive_at(load_settings()).connections
    summaries = [summary_of(connections.get(name)) for name in connections.revisions()]
    if as_json:
        for summary in summaries:
            print_json(summary)
        return
    rows = (
        (each.connection, each.project, each.account, each.stage(), each.service_account)
        for each in summaries
    )
    if not print_table(("CONNECTION", "PROJECT", "ACCOUNT", "STAGE", "READER"), rows):
        note("There are no connections. Add one: profsync connection setup NAME --project ID")


def _edit(name: str, edit: "Edit", done: str) -> None:
    connections = archive_at(load_settings()).connections
    connection = connections.append(connections.get(name).name, edit)
    print(f"Connection {connection.name} is {done}.")
