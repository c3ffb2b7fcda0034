"""Setting a connection up. This needs the bucket alone."""

from msgspec import Struct

from cloudprofiler.setup import new_reader, parse_principal, parse_project_id, setup_script
from profiles.errors import UsageError
from storage.archive import Archive
from storage.connections import Connection
from storage.edits import Install
from storage.layout import parse_name


class Setup(Struct, frozen=True, kw_only=True):
    connection: str
    project: str
    account: str
    service_account: str
    script: str


class Validation(Struct, frozen=True, kw_only=True):
    connection: str
    project: str
    service_account: str
    saved: bool  # whether a pending install came into force
    empty: bool  # whether the project lists no profiles


class Summary(Struct, frozen=True, kw_only=True):
    connection: str
    project: str
    account: str
    service_account: str
    validated: bool
    paused: bool

    def stage(self) -> str:
        return "paused" if self.paused else "active" if self.validated else "not validated"


def summary_of(connection: Connection) -> Summary:
    install = connection.shown_install
    return Summary(
        connection=connection.name,
        project=install.project,
        account=install.account,
        service_account=install.reader,
        validated=connection.install is not None,
        paused=connection.paused,
    )


def set_up(
    archive: Archive, name: str, project: str, account: str | None, principal: str | None
) -> Setup:
    """Records a pending install. The one in force, if any, goes on until this one validates."""
    name, project = parse_name(name), parse_project_id(project)
    principal = parse_principal(principal)
    connection = archive.connections.find(name) or Connection(name=name)
    install = connection.pending
    if account is None:
        earlier = install or connection.install
        account = earlier.account if earlier else "default"
    account = parse_name(account, "account")

    if install is None or (install.project, install.account) != (project, account):
        install = Install(project=project, reader=new_reader(project), account=account)
        archive.mark_format()
        archive.connections.append(name, install)
    script = setup_script(
        connection=name,
        account=account,
        project=project,
        reader=install.reader,
        principal=principal,
    )
    return Setup(
        connection=name,
        project=project,
        account=account,
        service_account=install.reader,
        script=script,
    )


def require_syncable(connection: Connection) -> None:
    name = connection.name
    if connection.install is None:
        raise not_validated(name)
    if connection.paused:
        raise paused(name)


def paused(name: str) -> UsageError:
    fix = f"Run `profsync connection resume {name}`."
    return UsageError("connection_paused", f"Connection {name} is paused.", fix)


def not_validated(name: str) -> UsageError:
    return UsageError(
        "not_validated",
        f"Connection {name} has not been validated.",
        f"Run its setup script, then `profsync connection validate {name}`.",
    )
