"""What a command needs before it starts: settings, logs, and the archive or the fleet."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from profsync.cli.output import note

if TYPE_CHECKING:
    from profsync.control import Control
    from storage.archive import Archive
    from worker.settings import Settings


def load_settings() -> "Settings":
    from worker.settings import Settings

    return Settings.load()


def archive_at(settings: "Settings") -> "Archive":
    from worker.clients import open_archive
    from worker.logs import set_up_quiet_logs

    set_up_quiet_logs()
    return open_archive(settings)


def control_of(settings: "Settings") -> AbstractContextManager["Control"]:
    from profsync.control import open_control
    from worker.logs import set_up_quiet_logs

    set_up_quiet_logs()
    return open_control(settings, note)
