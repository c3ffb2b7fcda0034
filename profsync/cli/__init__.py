"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import atexit
import gc
import os
import sys
import threading
from contextlib import suppress
from itertools import pairwise

from profsync.arguments import require_unicode
from profsync.cli.commands import build_app
from profsync.cli.completion import prepare_to_complete
from profsync.cli.terminal.streams import StdoutError, guard_streams
from profsync.errors import ProfsyncError, QuotaError, TransientError, UsageError
from profsync.memory import keep_arrow_on_the_heap
from profsync.terminal import Exit, errors_shown, exit_code, print_error, print_failure

atexit.register(gc.freeze)  # or Python takes every library apart before it exits


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads would only spin at start-up
    keep_arrow_on_the_heap()
    gc.set_threshold(100_000)  # importing makes many objects and no garbage
    guard_streams()
    errors_shown.clear()
    as_json = "--json" in sys.argv
    try:
        code = _run_command()
        sys.stdout.flush()
    except StdoutError as error:
        code = _report_lost_output(error.reason)
    except Exception as error:
        if not as_json:
            raise
        code = _report_bug(error)
    if as_json and (failure := _failure(code)):
        print_failure(failure)
    if code == Exit.INTERRUPTED or _has_work_in_flight():
        from profsync.scratch import remove_scratch_folders

        remove_scratch_folders()
        os._exit(code)  # Every step survives a crash, so those that still run are not waited for.
    sys.exit(code)


def _has_work_in_flight() -> bool:
    """A read may leave requests that it made ahead and never needed, and those may be stalled."""
    if threading.active_count() == 1:
        return False
    from storage.base import has_work_in_flight

    return has_work_in_flight()


def _run_command() -> int:
    app = build_app(None if prepare_to_complete() else sys.argv[1:])
    try:
        _require_unicode_words(sys.argv)
        app(prog_name="profsync")
    except ProfsyncError as error:
        print_error(error)
        return exit_code(error)
    except SystemExit as ending:
        # Typer exits while it handles a mistake in the command line, which it has shown.
        if describe := getattr(ending.__context__, "format_message", None):
            errors_shown.append(UsageError("bad_usage", describe(), "See the command's --help."))
        return int(ending.code or 0)
    return Exit.DONE


def _require_unicode_words(words: list[str]) -> None:
    """Refuses bytes that are not UTF-8, but in the name of a file, which may hold any."""
    for number, (before, word) in enumerate(pairwise(words), 1):
        if word == "--":  # what follows may be another program's words
            return
        is_output = before in ("-o", "--output") or word.startswith(("-o", "--output="))
        is_path = any(map(os.path.lexists, (word, word.partition("=")[2])))
        if not (is_output or is_path):
            require_unicode(word, f"Word {number} of the command")


def _report_lost_output(reason: OSError) -> int:
    cause = f"The output cannot be written: {reason.strerror}."
    error = ProfsyncError("output_failed", cause, "Send it to a place that is open and has room.")
    if isinstance(reason, BrokenPipeError):  # as with `| head`, whose user needs no telling
        errors_shown.append(error)
    else:
        print_error(error)
    return Exit.FAILED


def _report_bug(error: Exception) -> int:
    sys.__excepthook__(type(error), error, error.__traceback__)
    with suppress(StdoutError):
        sys.stdout.flush()
    cause = f"profsync hit an unexpected {type(error).__name__}."
    errors_shown.append(ProfsyncError("internal_error", cause, "Report it, with the lines above."))
    return Exit.FAILED


def _failure(code: int) -> ProfsyncError | None:
    """Returns the error behind an exit code. Too little data or a check's verdict is no error."""
    if code == Exit.INTERRUPTED:
        return ProfsyncError("interrupted", "The command was interrupted.", "Run it again.")
    if code != Exit.DONE and errors_shown:
        return max(reversed(errors_shown), key=_gravity)
    if code in (Exit.FAILED, Exit.USAGE):
        return ProfsyncError("failed", "The command failed.", "See what it wrote before this line.")
    return None


def _gravity(error: ProfsyncError) -> tuple[bool, bool]:
    """Ranks errors in the order in which they decide the exit code."""
    return isinstance(error, UsageError), not isinstance(error, QuotaError | TransientError)
