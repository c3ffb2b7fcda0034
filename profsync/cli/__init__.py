"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import os
import sys

import typer

from profiles.errors import ProfsyncError
from profsync.cli import (
    configure,
    connections,
    demo,
    diff,
    emulator,
    files,
    probe,
    reading,
    saving,
    scopes,
    status,
    syncing,
    top,
    upkeep,
)
from profsync.cli.output import Exit, exit_code, print_error

app = typer.Typer(
    help="Saves Google Cloud Profiler profiles to a bucket that you own. Try: profsync demo",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # they would print local variables, tokens among them
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(demo.demo)
app.command()(syncing.sync)
app.command()(syncing.resync)
app.command()(status.status)
app.command()(status.runs)
app.command()(upkeep.verify)
app.command()(upkeep.redact)
app.command()(reading.ls)
app.command()(top.top)
app.command()(saving.flame)
app.command()(diff.diff)
app.command()(saving.merge)
app.command()(saving.export)
app.command()(files.normalize)
app.command()(emulator.emulator)
connections.app.command("set")(configure.set_)
connections.app.command()(probe.probe)
app.add_typer(connections.app, name="connection")
app.add_typer(scopes.scope_app, name="scope")
app.add_typer(scopes.repo_app, name="repo")


def main() -> None:
    try:
        app(prog_name="profsync")
    except ProfsyncError as error:
        print_error(error)
        sys.exit(exit_code(error))
    except SystemExit as ending:
        if ending.code == Exit.INTERRUPTED:
            # Every step survives a crash, so there is no need to wait for the embedded worker.
            sys.stdout.flush()
            os._exit(Exit.INTERRUPTED)
        raise
