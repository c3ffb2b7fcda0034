"""What people wait for, beside release 0.2: graphs, a crowded server, a command's start."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import count, product
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from benchmarks.long_ranges import BUCKET_DELAY, SOURCE, days_in_a_folder, upload
from benchmarks.measure import PROFSYNC, Bench, Ratio, Row, Usage, Word, require, run, seconds, size
from benchmarks.release_0_2 import OldRelease
from benchmarks.rig import CORES, Rig, s3_server
from benchmarks.service_year import ZONES
from benchmarks.serving import Server, noon_to_noon
from profsync.connections.tokens import create_token
from profsync.profiles.times import DAY, SECOND
from tests.support.samples import OWN_CORPUS
from tests.support.server import Http

_WEEK, _MONTH = 7, 30
_MOST_ON_THE_WIRE = 300_000
_READERS, _READS_EACH = 50, 3
_MOST_BYTES = 10**9
_SERVICE = {"target": "shop", "type": "cpu"}


class Release(NamedTuple):
    """One of the two, with its own index of the same profiles."""

    environment: dict[str, str]
    token: str
    operators_token: str


class Answer(NamedTuple):
    seconds: float
    cpu_seconds: float
    sent_bytes: int
    flame: dict[str, Any]


def beside_0_2(bench: Bench) -> Iterator[Row]:
    with both_releases(bench) as releases:
        yield from graphs(bench, releases)
        yield from many_readers(bench, releases)
        yield from starts(bench, releases)


@contextmanager
def both_releases(bench: Bench) -> Iterator[list[Release]]:
    """Yields this one and 0.2, each with a month of one service on the same store."""
    folder, old = days_in_a_folder(bench, _MONTH + 1), OldRelease(bench.new_folder())
    old_folder = old.copy_of(folder, bench.new_folder() / "old")
    with s3_server(bench) as s3, ExitStack() as rigs:
        releases = []
        for archive, environment in ((folder, {}), (old_folder, old.environment)):
            upload(archive, rig := rigs.enter_context(Rig(bench, s3, [], BUCKET_DELAY)))
            token, operators = (
                create_token(rig.archive, None, account, not account, "1d").token
                for account in ("default", None)
            )
            releases.append(Release(rig.environment | environment, token, operators))
        yield releases


def graphs(bench: Bench, releases: Sequence[Release]) -> Iterator[Row]:
    endings = count(DAY // 2, SECOND)  # No question is asked twice.

    def range_of(length: int) -> dict[str, str]:
        return noon_to_noon(length, next(endings))

    def two_weeks() -> dict[str, str]:
        ending = next(endings)
        base, head = (
            "{since}..{until}".format(**noon_to_noon(_WEEK, ending + n * DAY)) for n in (_WEEK, 0)
        )
        return {"base": base, "head": head}

    questions = {
        "A week's flame graph": ("/v1/flame", partial(range_of, _WEEK), 4),
        "A month's flame graph": ("/v1/flame", partial(range_of, _MONTH), 4),
        "The graph of two weeks' `diff`": ("/v1/diff/flame", two_weeks, 3),
    }
    with ExitStack() as running:
        servers = [running.enter_context(Server(bench, each.environment)) for each in releases]
        zooms: list[Answer] = []

        def get(side: int, route: str, asked: dict[str, Any]) -> Answer:
            server, http = servers[side], Http(servers[side].url, releases[side].token)
            began, cpu_before = time.perf_counter(), server.cpu_seconds()
            response = http.get(route, params=_SERVICE | asked)
            took, cpu = time.perf_counter() - began, server.cpu_seconds() - cpu_before
            require(response.ok and response.json()["flame"], response.text[:500])
            return Answer(took, cpu, response.raw.tell(), response.json()["flame"])

        def draw(side: int, route: str, question: Any) -> Answer:
            first = get(side, route, asked := question())
            if side == 0 and "id_steps" in first.flame:
                detail = {"known": first.flame["contents"], "zoom": _a_tenth(first.flame)}
                zooms.append(get(side, route, asked | detail))
            return first

        for side in range(2):  # which pays for the imports
            get(side, "/v1/flame", range_of(1))
        for work, (route, question, least) in questions.items():
            zooms.clear()
            ours, theirs = bench.paired(*(partial(draw, side, route, question) for side in (0, 1)))
            yield _faster(f"{work}, through the server", ours, theirs, least)
            sent, base = (max(each.sent_bytes for each in side) for side in (ours, theirs))
            is_met = sent <= _MOST_ON_THE_WIRE
            yield Row("On the wire", size(sent), size(base), "", "at most 300 kB", is_met)
            took, sent = seconds(e.seconds for e in zooms), max(e.sent_bytes for e in zooms)
            yield Row("Then a zoom to a tenth of it", f"{took}, {size(sent)}")


def _a_tenth(flame: dict[str, Any]) -> int:
    """Returns the id of the node whose width is nearest to a tenth of the graph's."""
    totals, ids = np.abs(flame["own"]).sum(axis=0), np.cumsum(flame["id_steps"])
    for node in range(len(totals) - 1, 0, -1):
        totals[flame["parent"][node]] += totals[node]
    return int(ids[abs(totals[: len(ids)] - totals[0] / 10).argmin()])


def many_readers(bench: Bench, releases: Sequence[Release]) -> Iterator[Row]:
    """Four in five are of one account. All ask for `top` over days of a month, no two alike."""
    filters = [{}, {"label": f"zone={ZONES[0]}"}, {"cum": "true"}, {"history": "7d"}]
    questions = list(product(range(_MONTH, 0, -1), (DAY // 2, DAY // 3), filters))

    def crowd(release: Release) -> tuple[Usage, int]:
        with Server(bench, release.environment) as server:

            def reader(number: int) -> int:
                """Returns how often it was turned away as busy, and so asked again."""
                token = release.operators_token if number % 5 == 4 else release.token
                ask, refusals = partial(Http(server.url, token).get, "/v1/top", timeout=600), 0
                for length, ending, more in questions[number::_READERS][:_READS_EACH]:
                    while not (answer := ask(params=noon_to_noon(length, ending) | more)).ok:
                        require(answer.json()["code"] == "server_busy", answer.text)
                        refusals += 1
                return refusals

            with server.peak_memory() as peak, ThreadPoolExecutor(_READERS) as pool:
                began, cpu_before = time.monotonic(), server.cpu_seconds()
                refusals = sum(pool.map(reader, range(_READERS)))
                took, cpu = time.monotonic() - began, server.cpu_seconds() - cpu_before
        answers = _READERS * _READS_EACH
        return Usage(took / answers, cpu / answers, peak[0] / 1e6), refusals

    sides = bench.paired(*(partial(crowd, each) for each in releases))
    ours, theirs = ([usage for usage, _ in side] for side in sides)
    rates = (f"{1 / median(each.seconds for each in side):.3g} a second" for side in (ours, theirs))
    row = _faster(f"The answers to {_READERS} readers at once", ours, theirs, 5)
    yield row._replace(**dict(zip(("ours", "peer"), rates, strict=True)))
    refusals = (str(sum(count for _, count in side)) for side in sides)
    yield Row("Requests that were turned away as busy", *refusals)
    peaks = [max(each.megabytes for each in side) * 1e6 for side in (ours, theirs)]
    work = "The memory of all the server's processes meanwhile"
    yield Row(work, *map(size, peaks), "", "under 1 GB", peaks[0] < _MOST_BYTES)


def starts(bench: Bench, releases: Sequence[Release]) -> Iterator[Row]:
    commands: dict[str, tuple[Word, ...]] = {
        "`connection list`": ("connection", "list"),
        "`top` of one file": ("top", OWN_CORPUS / "gen-go-cpu-labels.pb.gz"),
        "`top` of the archive's newest profile": ("top", *SOURCE, "--latest", 1),
    }
    for work, words in commands.items():
        command = partial(run, PROFSYNC, *words, cores=CORES)
        sides = (partial(command, environment=each.environment) for each in releases)
        ours, theirs = bench.paired(*sides, times=3)
        yield _faster(work, ours, theirs, 1.6)


def _faster(
    work: str, ours: Sequence[Answer | Usage], base: Sequence[Answer | Usage], least: float
) -> Row:
    times = [[each.seconds for each in side] for side in (base, ours)]
    ratio = Ratio.of(*times)
    in_cpu = Ratio.of(*([each.cpu_seconds for each in side] for side in (base, ours))).median
    result = f"{ratio} as fast; {in_cpu:.3g}\N{MULTIPLICATION SIGN} in CPU time"
    is_met = ratio.median >= least
    return Row(work, seconds(times[1]), seconds(times[0]), result, f"at least {least}", is_met)
