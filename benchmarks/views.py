"""The views that people open, beside release 0.2; and how they and the index bear size."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial

from benchmarks.long_ranges import BUCKET_DELAY, SOURCE, build, days_in_a_folder, in_cpu, upload
from benchmarks.many_rows import fill_rows
from benchmarks.measure import Bench, Ratio, Row, Usage, Word, require, seconds, size
from benchmarks.release_0_2 import OldRelease
from benchmarks.rig import CONNECTION, Rig, s3_server
from benchmarks.service_year import END_NANOS, STREAM, THIN_CPU
from benchmarks.serving import Server
from cloudprofiler.emulator.sts import PRINCIPAL
from profsync.bucket.bucket import Bucket
from profsync.bucket.writer import ProfileWriter
from profsync.connections.setup import set_up
from profsync.connections.tokens import create_token
from profsync.index.files import Index
from profsync.profiles.metadata import Metadata
from profsync.profiles.times import DAY, format_timestamp
from profsync.server.limits import Limits
from storage.folder import FolderStore
from tests.support.server import Http
from tests.support.stacks import profile_of

_WEEK, _MONTH, _YEAR = 7, 30, 365
_IN_THREE_ZONES = 3 * 1_440  # profiles a day
# What a service's page asks, with a year's and a month's step where it names one
_PAGE = {
    **dict.fromkeys(("services", "labels", "versions", "weights", "flame"), ()),
    "timeline": ("3d", "6h"),
}
_SERVICES, _DAYS_OF_SERVICES, _PROFILES_A_DAY = 10, 10, 48
_ROWS_A_DAY, _DAYS_OF_ROWS = 5_760, 87


def beside_0_2(bench: Bench) -> Iterator[Row]:
    """Both read the same rows and blobs on one store, each through its own index."""
    folder, old = days_in_a_folder(bench, _MONTH + 1), OldRelease(bench.new_folder())
    old_folder = old.copy_of(folder, bench.new_folder() / "old")
    yield _size(Bucket(FolderStore(folder)))
    with s3_server(bench) as s3, ExitStack() as rigs:
        ours, theirs = (rigs.enter_context(Rig(bench, s3, [], BUCKET_DELAY)) for _ in range(2))
        upload(folder, ours)
        upload(old_folder, theirs)

        def in_0_2(*words: Word) -> Usage:
            return old.python("-m", "profsync", *words, environment=theirs.environment)

        # Only the last day has blobs. A week's time is seven times that day's, less the start.
        by_line = ("top", "--by", "line", *SOURCE)
        day, start, *mine = bench.paired(
            partial(in_0_2, *by_line, *_range(1, ending=0)),
            partial(in_0_2, *by_line, *_range(1, ending=0), "--latest", 1),
            partial(ours.command, *by_line, *_range(_WEEK), prints=".go:"),
            partial(
                ours.command, "calls", "runtime.mallocgc", *SOURCE, *_range(_WEEK), prints="LINE"
            ),
        )
        week = [
            Usage(*(fixed + _WEEK * (both - fixed) for both, fixed in zip(*pair, strict=True)))
            for pair in zip(day, start, strict=True)
        ]
        for name, usages in zip(("top --by line", "calls"), mine, strict=True):
            yield _faster(f"`{name}` over a week, beside 0.2's `--by line`", usages, week, 30)

        base, head = ("..".join(_range(_WEEK, DAY // 2 + n * DAY)[1::2]) for n in (_WEEK, 0))
        diff = ("diff", *SOURCE, "--base", base, "--head", head, "-o", "diff.html")
        report = ("report", *SOURCE, *_range(_MONTH))
        for work, words in (("`diff` of two weeks, drawn", diff), ("A month's `report`", report)):
            sides = bench.paired(partial(ours.command, *words), partial(in_0_2, *words))
            yield _faster(f"{work}, beside 0.2", sides[0], sides[1], 3)


def a_year_in_three_zones(bench: Bench) -> Iterator[Row]:
    folder = days_in_a_folder(bench, _YEAR, _IN_THREE_ZONES, THIN_CPU)
    with s3_server(bench) as s3, Rig(bench, s3, [], BUCKET_DELAY) as rig:
        upload(folder, rig)
        token = create_token(rig.archive, None, "default", False, "1d", None).token
        endings = iter(range(DAY // 2, DAY, 10**9))  # No question is asked twice.
        with Server(bench, rig) as server, server.peak_memory(largest=True) as peak:
            http = Http(server.url, token)

            def ask(route: str, days: int, step: str | None) -> float:
                _, since, _, until = _range(days, next(endings))
                asked = {"target": "shop", "type": "cpu", "since": since, "until": until}
                began = time.perf_counter()
                http.ok("GET", f"/v1/{route}", params=asked | {"every": step})
                return time.perf_counter() - began

            for route, steps in _PAGE.items():
                spans = zip((_YEAR, _MONTH), steps or (None, None), strict=True)
                year, month = bench.paired(*(partial(ask, route, *each) for each in spans))
                ratio, work = Ratio.of(year, month), f"`/v1/{route}` of a year, beside a month"
                is_met = ratio.median <= 2
                yield Row(work, seconds(year), seconds(month), str(ratio), "at most 2", is_met)
        yield Row("Its largest process", size(peak[0]), "", "", "under 500 MB", peak[0] < 500e6)


def many_services(bench: Bench) -> Iterator[Row]:
    """In this process and on a folder, with profiles so small that they hide no other cost."""
    few = bench.scaled(_SERVICES)
    archives = [_with_services(bench, count) for count in (10 * few, few)]

    def index(archive: Bucket) -> float:
        files = Index(archive, CONNECTION)
        files.delete(files.files())
        began = time.process_time()
        build(archive)
        return time.process_time() - began

    index(archives[1])  # which pays for the imports
    large, small = bench.paired(*(partial(index, each) for each in archives))
    ratio, work = Ratio.of(large, small), f"CPU to index {10 * few} services, beside {few}"
    yield Row(work, seconds(large), seconds(small), str(ratio), "at most 12", ratio.median <= 12)


def past_a_limit(bench: Bench) -> Iterator[Row]:
    per_day = max(bench.scaled(_ROWS_A_DAY), Limits.indexed_profiles // _DAYS_OF_ROWS + 1)
    with s3_server(bench) as s3, Rig(bench, s3, [], BUCKET_DELAY) as rig:
        fill_rows(rig, per_day, _DAYS_OF_ROWS)
        token = create_token(rig.archive, None, "default", False, "1d", None).token
        with Server(bench, rig) as server:
            http = Http(server.url, token)
            http.ok("GET", "/v1/profiles?latest=1")  # which waits for a read process to start

            def refused(path: str) -> float:
                began = time.perf_counter()
                require("too_much_work" in http.get(path).text, f"{path} was not refused.")
                return time.perf_counter() - began

            for path in ("/v1/pprof", "/v1/top?focus=main", "/v1/top?no_index=true"):
                with server.peak_memory(largest=True) as peak:
                    (times,) = bench.paired(partial(refused, path))
                work = f"Refusing `{path}` at {per_day * _DAYS_OF_ROWS:,} profiles"
                ours, is_met = (
                    f"{seconds(times)}, {size(peak[0])}",
                    max(times) < 1 and peak[0] < 3e8,
                )
                yield Row(work, ours, "", "", "1 s and 300 MB", is_met)


def _range(days: int, ending: int = DAY // 2) -> tuple[str, ...]:
    """Both ends cut through a day, as those of `--since 30d` do."""
    since, until = (format_timestamp(END_NANOS - ending - n * DAY) for n in (days, 0))
    return "--since", since, "--until", until


def _faster(work: str, ours: Sequence[Usage], base: Sequence[Usage], least: int) -> Row:
    times = [[each.seconds for each in side] for side in (ours, base)]
    ratio = Ratio.of(times[1], times[0])
    result, target = f"{ratio} as fast; {in_cpu(base, ours)}", f"at least {least}"
    return Row(work, seconds(times[0]), seconds(times[1]), result, target, ratio.median >= least)


def _size(archive: Bucket) -> Row:
    blobs = sum(sum(day["size"].to_pylist()) for day in archive.catalog(CONNECTION).days())
    ours = sum(file.size for file in Index(archive, CONNECTION).files())
    share, work = ours / blobs, "The index of a month, beside its blobs"
    return Row(work, size(ours), size(blobs), f"{share:.1%}", "at most 6%", share <= 0.06)


def _with_services(bench: Bench, services: int) -> Bucket:
    archive = Bucket(FolderStore(bench.new_folder()))
    set_up(archive, CONNECTION, STREAM.project, None, PRINCIPAL, "shell")
    data = profile_of({"main.main;main.work": 1})
    with ProfileWriter(archive, archive.connections.get(CONNECTION), "bench") as writer:
        for number in range(services * _DAYS_OF_SERVICES * _PROFILES_A_DAY):
            name = f"projects/{STREAM.project}/profiles/{number}"
            start = END_NANOS - (1 + number // services) * (DAY // _PROFILES_A_DAY)
            stream = STREAM._replace(target=f"service-{number % services}")
            writer.store(name, Metadata(**stream._asdict(), name=name, start_nanos=start), data, 1)
    archive.catalog(CONNECTION).compact()
    return archive
