"""What a read declares, and the filters that every read takes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar, get_type_hints

from profsync.options import option
from profsync.terminal import Exit, note

if TYPE_CHECKING:
    from msgspec import Raw

    from profsync.query.query import Query

Result = TypeVar("Result")
Value = TypeVar("Value")
Json = dict[str, Any]
Ask = Callable[["Read[Any]"], Any]

MOST_ROWS = 10_000  # in one answer over HTTP
MOST_ROWS_FOR_AGENTS = 50
NOTHING_FOR_AGENTS = {"profiles": 0, "hint": "No profiles match. `services` lists what there is."}
NOT_FOR_AGENTS = ("cli", "http")
TIME = "a date, an RFC 3339 time, or an age such as 7d"


@dataclass(frozen=True, kw_only=True)
class Filters:
    """Which profiles to read. Repeats of one filter mean "or", and different ones mean "and"."""

    files: list[str] | None = option(
        None, "Local pprof files, or folders.", "FILE", only=("cli",), is_positional=True
    )
    connection: list[str] | None = option(None, "Read this connection; repeatable.", "NAME")
    repo: str | None = option(None, "Read what is assigned to this repo.", "REPO")
    project: list[str] | None = option(None, "Only from this Google Cloud project.", "GLOB")
    target: list[str] | None = option(None, "Only services of this name.", "GLOB")
    type: list[str] | None = option(
        None, "Only cpu, wall, heap, heap_alloc, peak_heap, threads or contention.", "TYPE"
    )
    label: list[str] | None = option(
        None, "Only with this label, such as version=1.4.* or version=@latest.", "KEY=GLOB"
    )
    since: str | None = option(None, f"From {TIME}.", "TIME")
    until: str | None = option(None, "Up to, but not including, this time.", "TIME")
    latest: int | None = option(None, "Only the newest N.", "N")
    weight: str | None = option(None, "Only the heaviest, such as 5%.", "PERCENT")
    sample: int | None = option(None, "Only N, spread over the range.", "N")
    no_index: bool = option(False, "Use no index: slower, with the same answer.")
    subset: str | None = option(
        None, "The parsed filters of a remote `Archive`.", only=("http",), is_listed=False
    )

    def narrow(self, query: "Query") -> "Query":
        from profsync.query.query import Subset

        return (Subset.parse(self.subset).instead_of(query) if self.subset else query).select(
            projects=self.project or None,
            targets=self.target or None,
            types=self.type or None,
            labels=self.label or None,
            since=self.since,
            until=self.until,
            latest=self.latest,
            weight=self.weight,
            sample=self.sample,
            no_index=self.no_index,
        )


@dataclass(frozen=True)
class Page:
    """An answer over HTTP that is a list."""

    rows: "Sequence[Any] | Raw"
    beside: Mapping[str, Any] = field(default_factory=dict)  # Fields that stand beside the rows.
    cursor: str | None = None  # It leads to the rows that follow.
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Fields:
    """An answer over HTTP that is one object."""

    fields: Mapping[str, Any]


@dataclass(frozen=True)
class File:
    data: bytes
    name: str


@dataclass(frozen=True)
class Answer(Generic[Value]):
    """What a read gave, and how far it can be relied on."""

    value: Value
    notes: list[str]
    synced_at: datetime | None


class Server(ABC):
    """A source of profiles that runs reads itself."""

    @abstractmethod
    def run(self, read: "Read[Any]", query: "Query") -> Any: ...


@dataclass(frozen=True, kw_only=True)
class Read(ABC, Generic[Result]):
    """A question about profiles. Its fields are its options, and its docstring is its help."""

    command: ClassVar[str | None] = None
    examples: ClassVar[Sequence[str]] = ()  # They end the command's `--help`.
    route: ClassVar[str | None] = None
    is_listed: ClassVar[bool] = True  # Whether OpenAPI shows the route.
    tool: ClassVar[str | None] = None  # Its name in MCP. `for_agents` describes it.
    needs_checkout: ClassVar[bool] = False  # It reads git, and so is no tool of the server.
    takes_command: ClassVar[bool] = False  # The words after `--` go to its option `word`.
    compares: ClassVar[bool] = False  # It holds two sides in memory, which has a lower limit.
    rereads: ClassVar[bool] = False  # It asks several questions, so a command keeps index files.
    # The server may repeat an answer until an edit or a sync, unless it rests on more than those.
    is_cacheable: ClassVar[bool] = True

    @abstractmethod
    def run(self, query: "Query") -> Result:
        """Computes the result in this process."""

    def variant(self) -> "Read[Any]":
        """Returns the read that these options ask for, as `top --history` asks for a history."""
        return self

    def result(self, query: "Query") -> Result:
        """Computes the result wherever the profiles are: here, or on a server."""
        if isinstance(server := query.source, Server) and self.can_run_on_server(query):
            return self.fetch(lambda read: server.run(read, query))
        return self.run(query)

    # The command

    def with_arguments(self, filters: Filters) -> tuple["Read[Any]", Filters]:
        """Sorts out which of the command's arguments are its own, and which are files."""
        return self, filters

    def needs_source(self) -> bool:
        return True

    def check_output(self) -> None:
        """Refuses a bad `--output`, before anything is read."""

    def print_text(self, result: Result, query: "Query") -> None:
        """Prints the result for a person."""

    def finish(self, result: Result, query: "Query", as_json: bool) -> Exit:
        """Writes the command's files and last notes, and returns its exit code."""
        return Exit.DONE

    # The route

    def answer(self, query: "Query") -> Page | Fields | File:
        raise NotImplementedError

    # The call from a remote `Archive`

    def result_type(self) -> Any:
        """Returns the type into which `to_wire`'s value is decoded."""
        raise NotImplementedError

    def can_run_on_server(self, query: "Query") -> bool:
        return self.route is not None

    def to_wire(self, result: Result) -> object:
        return result

    def fetch(self, ask: Ask) -> Result:
        """Gets the result from a server. A read with a large part may ask for that part later."""
        result: Result = ask(self)
        return result

    # The MCP tool

    def for_agents(self, query: "Query") -> Json:
        """Returns the few fields that an agent needs. Its docstring is what the agent is told."""
        raise NotImplementedError


AnyRead = Read[Any]


def limit_option(help: str = "At most this many rows.", **more: Any) -> Any:
    return option(None, help, "N", **{"minimum": 1, "default_for_agents": 10, "short": "-n"} | more)


@dataclass(frozen=True, kw_only=True)
class Listing(Read[Result]):
    """A read whose result has rows: the lines of `--json`, and the `rows` of its route."""

    limit: int | None = limit_option(only=("http", "mcp"))
    cursor: str | None = option(
        None, "As `next` gives it.", only=("http",), pattern=r"^[0-9]{1,19}(\.[0-9]{1,19})?$"
    )

    @classmethod
    @abstractmethod
    def row_fields(cls) -> Mapping[str, Any]:
        """Returns the type of each field of a row. A name that ends in `?` may be absent."""

    @abstractmethod
    def rows(self, result: Result, query: "Query") -> Iterable[Json]: ...

    @property
    def row_limit(self) -> int | None:
        """The rows to give, of those that `rows` returns."""
        return self.limit

    def beside_rows(self, result: Result) -> Json:
        return {}

    def answer(self, query: "Query") -> Page:
        """A `limit` means the top of a ranking. Only the server's own limit leads to a `next`."""
        result = self.run(query)
        rows, beside = list(self.rows(result, query)), self.beside_rows(result)
        first = int((self.cursor or "0").partition(".")[0])
        end = first + (self.row_limit or MOST_ROWS)
        if end >= len(rows):
            return Page(rows[first:], beside)
        more = f"{len(rows) - end:,} more rows follow these."
        return Page(rows[first:end], beside, None if self.row_limit else str(end), [more])

    def listed(self, name: str, items: Sequence[Value], row: Callable[[Value], object]) -> Json:
        """Makes a list for an agent. A list that is cut says so beside it."""
        limit = self.limit or MOST_ROWS_FOR_AGENTS
        fields: Json = {name: list(map(row, items[:limit]))}
        if len(items) > limit:
            advice = "Raise `limit`, or narrow" if limit < MOST_ROWS_FOR_AGENTS else "Narrow"
            fields[f"{name}_cut"] = f"The first {limit} of {len(items):,}. {advice} the question."
        return fields


def fields_of(record: type, *without: str) -> Json:
    """Returns the types of a dataclass's or a struct's fields, for `row_fields`."""
    hints = get_type_hints(record)
    return {name: kind for name, kind in hints.items() if name not in without and name[0] != "_"}


def note_if_empty(found: object, query: "Query") -> Exit:
    """Says that nothing matches. A repo with no scope has been told why already."""
    if not found and query.source.has_telemetry:
        note("No profiles match.")
    return Exit.DONE
