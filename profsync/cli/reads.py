"""Makes a command from a read's declaration."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import replace
from importlib import import_module
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from profsync.cli.completion import connection_names, profile_types
from profsync.cli.options import Json
from profsync.errors import UsageError
from profsync.messages import Flag
from profsync.options import REQUIRED, Parameter, build, parameters
from profsync.reads.read import AnyRead, Filters, Listing
from profsync.terminal import print_json

if TYPE_CHECKING:
    from profsync.query.query import Query
    from profsync.query.reporter import Reporter

_CACHE_BYTES = 32 * 2**20
_COMPLETIONS = {"connection": connection_names, "type": profile_types}


def command_of(declared: type[AnyRead]) -> Callable[..., None]:
    def run(filters: Filters, values: dict[str, Any]) -> None:
        read, as_json = build(declared, values).variant(), values.get("as_json", False)
        read, filters = read.with_arguments(filters)
        if finding := getattr(read, "finding", None):
            filters = _with_source_of(finding, filters)
        read.check_output()
        query = open_query(filters, read.needs_source(), rereads=read.rereads)
        result = read.result(query)
        if as_json and isinstance(read, Listing):
            for row in islice(read.rows(result, query), read.row_limit):
                print_json(row)
        else:
            read.print_text(result, query)
        raise typer.Exit(read.finish(result, query, as_json))

    command = with_filters(run, parameters(declared, "cli"), issubclass(declared, Listing))
    command.__doc__ = declared.__doc__
    return command


def with_filters(
    run: Callable[[Filters, dict[str, Any]], None],
    own: Iterable[Parameter] = (),
    json: bool = False,
) -> Callable[..., None]:
    """Gives a command the signature from which Typer takes SOURCE, SELECTOR and its own options."""
    own = list(own)
    # A command's own argument goes before the files.
    arguments = [each for each in own if each.option.is_positional]
    offered = [*arguments, *parameters(Filters, "cli"), *(p for p in own if p not in arguments)]

    def command(**values: Any) -> None:
        for each in offered:
            if each.option.from_terminal and values[each.name] is not None:
                values[each.name] = each.option.from_terminal(values[each.name])
        run(build(Filters, values), values)

    shown = list(map(_for_typer, offered))
    if json:
        shown.append(_keyword("as_json", Json, False))
    command.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in shown}
    command.__doc__ = run.__doc__
    return command


def open_query(
    filters: Filters,
    needs_source: bool = True,
    reporter: "Reporter | None" = None,
    rereads: bool = False,
) -> "Query":
    from profsync.cli.terminal.reporter import TerminalReporter

    connections, repo, files = filters.connection, filters.repo, filters.files
    given = sum((bool(connections), repo is not None, bool(files)))
    if given > 1 or (needs_source and not given):
        raise UsageError(
            "bad_source",
            "More than one source is given." if given else "No source is given.",
            "Give one of --connection NAME, --repo REPO, or local files and folders.",
        )
    reporter = reporter or TerminalReporter()
    if not connections and repo is None:
        from profsync.query.query import Query

        return filters.narrow(Query.of_paths(files or (), reporter))

    from profsync.archive import Archive, prepare_for_one_read
    from profsync.logs import set_up_quiet_logs
    from profsync.memory import reuse_blocks, share_one_heap
    from storage.base import in_the_background

    set_up_quiet_logs()
    share_one_heap()
    reuse_blocks()
    # Libraries load while requests are under way. What fails there fails again in the read.
    in_the_background(lambda: import_module("numpy"))
    archive = Archive(reporter=reporter, cache_bytes=_CACHE_BYTES if rereads else 0)
    is_picked = filters.latest or filters.weight or filters.sample
    prepare_for_one_read(archive, connections or (), not (filters.no_index or is_picked))
    whole = archive.connection(*connections) if connections else archive.repo(str(repo))
    query = filters.narrow(whole.query.for_one_answer())
    if catalog := query.catalog_rows():
        in_the_background(lambda: catalog.days)
    return query


def _with_source_of(finding: str, filters: Filters) -> Filters:
    """A finding's id is enough to find its connection."""
    from profsync import Archive

    if filters.connection or filters.repo or filters.files:
        return filters
    return replace(filters, connection=[Archive().finding(finding).connection])


def _for_typer(parameter: Parameter) -> inspect.Parameter:
    name, annotation, default, option = parameter
    about: dict[str, Any] = {"metavar": option.metavar, "help": option.help}
    if option.is_positional:
        info = Argument(**about)
    else:
        flags = filter(None, (Flag(name).on_terminal, option.short))
        about["hidden"] = not option.is_listed
        info = Option(*flags, min=option.minimum, autocompletion=_COMPLETIONS.get(name), **about)
    default = inspect.Parameter.empty if default is REQUIRED else default
    return _keyword(name, Annotated[annotation, info], default)


def _keyword(name: str, annotation: Any, default: Any) -> inspect.Parameter:
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, default=default, annotation=annotation)
