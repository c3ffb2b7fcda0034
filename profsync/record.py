"""Profiles a Python program for `profsync gate`, since Python itself writes no pprof files.

    python -m profsync.record [--memory] SCRIPT | -m MODULE [ARGUMENT...]

It samples the main thread's CPU time. With --memory it records what is still allocated at the end
instead, which slows the program too much for both to be done in one run.
"""

import gc
import gzip
import os
import runpy
import signal
import sys
import threading
import time
import tracemalloc
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from pathlib import Path
from types import CodeType, FrameType

Stack = tuple[tuple[str, str, int], ...]  # of names, files and lines, leaf first

_PERIOD = 0.001  # in seconds; many kernels round it up
_DEEPEST = 64
_COLLECTOR: Stack = (("(garbage collector)", "", 0),)


def sample_cpu(work: Callable[[], object]) -> Counter[Stack]:
    """Returns the nanoseconds spent in each stack. The garbage collector has one of its own."""
    costs: Counter[Stack] = Counter()
    last, thread = time.thread_time_ns(), threading.get_ident()
    collects_since = 0

    def on_collection(phase: str, _: object) -> None:
        nonlocal last, collects_since
        if threading.get_ident() != thread:
            return
        if phase == "start":
            collects_since = time.thread_time_ns()
        elif collects_since:
            spent = time.thread_time_ns() - collects_since
            costs[_COLLECTOR] += spent
            last, collects_since = last + spent, 0

    def on_tick(_: int, frame: FrameType | None) -> None:
        nonlocal last
        if collects_since:
            return
        # A tick can interrupt this function itself, and move `last` past the time that it read.
        spent, stack = max(time.thread_time_ns() - last, 0), []
        while frame:
            stack.append((frame.f_code.co_name, frame.f_code.co_filename, frame.f_lineno or 0))
            frame = frame.f_back
        costs[tuple(stack)] += spent
        last = time.thread_time_ns()

    gc.callbacks.append(on_collection)
    signal.signal(signal.SIGPROF, on_tick)
    signal.setitimer(signal.ITIMER_PROF, _PERIOD, _PERIOD)
    try:
        work()
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        gc.callbacks.remove(on_collection)
    return costs


def trace_memory(work: Callable[[], object]) -> Counter[Stack]:
    """Returns the bytes that each stack allocated, of those in use at the end."""
    tracemalloc.start(_DEEPEST)
    kept = work()  # The program's globals stay alive until the snapshot.
    gc.collect()
    snapshot = tracemalloc.take_snapshot()
    tracemalloc.stop()
    del kept
    costs: Counter[Stack] = Counter()
    for each in snapshot.statistics("traceback"):
        frames = ((frame.filename, frame.lineno) for frame in reversed(each.traceback))
        stack = tuple((_names_in(file).get(line, "<module>"), file, line) for file, line in frames)
        costs[stack] += each.size
    return costs


@cache
def _names_in(file: str) -> dict[int, str]:
    """Maps lines to their functions, which tracemalloc does not record."""

    def walk(code: CodeType) -> Iterator[tuple[int, str]]:
        yield from ((line, code.co_name) for *_, line in code.co_lines() if line)
        for inner in code.co_consts:
            if isinstance(inner, CodeType):
                yield from walk(inner)

    try:
        return dict(walk(compile(Path(file).read_bytes(), file, "exec")))
    except (OSError, SyntaxError):
        return {}


def as_pprof(costs: Mapping[Stack, int], metric: str, unit: str) -> bytes:
    # Imported late, so that the program is measured without these libraries.
    from profsync.profiles.pprof.schema import messages

    strings = {"": 0}
    frames: dict[tuple[str, str, int], int] = {}

    def text(value: str) -> int:
        return strings.setdefault(value, len(strings))

    samples = [
        messages()["Samples"](
            location_id=[frames.setdefault(each, len(frames) + 1) for each in stack], value=[cost]
        ).SerializeToString()
        for stack, cost in costs.items()
        if stack
    ]
    tables = messages()["Tables"](
        function=[
            {"id": n, "name": text(name), "filename": text(file)}
            for (name, file, _), n in frames.items()
        ],
        location=[
            {"id": n, "line": [{"function_id": n, "line": line}]}
            for (*_, line), n in frames.items()
        ],
    )
    kind = {"type": text(metric), "unit": text(unit)}
    rest = messages()["Rest"](
        sample_type=[kind],
        sample=samples,
        time_nanos=time.time_ns(),
        string_table=[each.encode(errors="replace") for each in strings],
    )
    return gzip.compress(tables.SerializeToString() + rest.SerializeToString())


def main(arguments: list[str]) -> None:
    of_memory = arguments[:1] == ["--memory"]
    is_module = arguments[of_memory:][:1] == ["-m"]
    sys.argv = arguments[of_memory + is_module :]
    if not sys.argv or not (is_module or Path(sys.argv[0]).is_file()):
        sys.exit(__doc__)
    folder = Path(os.environ.get("PROFSYNC_OUT", ".")).absolute()

    def work() -> object:
        try:
            if is_module:
                return runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
            script = Path(sys.argv[0]).absolute()
            sys.path.insert(0, str(script.parent))
            return runpy.run_path(str(script), run_name="__main__")
        except SystemExit as ending:
            if ending.code:
                raise
            return ending  # whose traceback holds the globals

    costs: Counter[Stack] = Counter()
    for stack, cost in (trace_memory if of_memory else sample_cpu)(work).items():
        costs[tuple(each for each in stack if each[1] not in (__file__, "<frozen runpy>"))] += cost
    metric, unit = ("inuse_space", "bytes") if of_memory else ("cpu", "nanoseconds")
    (folder / f"{metric}-{os.getpid()}.pb.gz").write_bytes(as_pprof(costs, metric, unit))


if __name__ == "__main__":
    main(sys.argv[1:])
