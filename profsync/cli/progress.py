"""A progress bar for each connection that is syncing."""

from collections.abc import Sequence

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from profsync.control import Control, Ticket
from storage.requests import Result
from storage.runs import Run


def follow_with_progress(
    control: Control, tickets: Sequence[Ticket], visible: bool
) -> list[Result]:
    progress = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=30),
        TextColumn("{task.fields[counts]}"),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        disable=not visible,
    )
    bars = {t.connection: progress.add_task(t.connection, total=None, counts="") for t in tickets}

    def show(connection: str, listed: int, stored: int, done: int, total: int | None) -> None:
        counts = f"{listed:,} listed, {stored:,} stored"
        progress.update(bars[connection], completed=done, total=total, counts=counts)

    def show_run(run: Run) -> None:
        # Google gives no total. Until the last page, the previous walk's length is the best guess.
        walk = run.walk
        pages = walk.pages if walk.done else max(run.pages_per_walk, walk.pages + 1)
        show(run.connection, walk.listed, run.stored, walk.pages - len(run.pending), pages)

    results = []
    with progress:
        for result in control.follow(tickets, show_run):
            if result.state == "complete":
                show(result.connection, result.listed, result.stored, 1, 1)
            results.append(result)
    return sorted(results, key=lambda result: result.connection)
