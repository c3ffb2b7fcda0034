"""Arguments that several commands share."""

from typing import Annotated

from typer import Argument, Option

from profsync.cli.completion import connection_names, profile_types

Name = Annotated[
    str,
    Argument(
        metavar="NAME", help="The connection.", show_default=False, autocompletion=connection_names
    ),
]
AnyName = Annotated[
    str | None,
    Argument(
        metavar="[NAME]",
        help="One connection; by default, all of them.",
        autocompletion=connection_names,
    ),
]
Json = Annotated[bool, Option("--json", help="Write one JSON object a line.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask before deleting profiles.")]
NoWait = Annotated[bool, Option("--no-wait", help="Queue the request and return.")]

Targets = Annotated[
    list[str] | None, Option("--target", metavar="GLOB", help="Only services of this name.")
]
Types = Annotated[
    list[str] | None,
    Option(
        "--type",
        metavar="TYPE",
        help="Only cpu, wall, heap, heap_alloc, peak_heap, threads or contention.",
        autocompletion=profile_types,
    ),
]
Labels = Annotated[
    list[str] | None, Option("--label", metavar="KEY=GLOB", help="Only with this label.")
]
Since = Annotated[
    str | None,
    Option("--since", metavar="TIME", help="From a date, an RFC 3339 time, or an age such as 7d."),
]
Until = Annotated[
    str | None, Option("--until", metavar="TIME", help="Up to, but not including, this time.")
]
