"""Selecting and picking on columns gives the rows that doing so one by one would."""

import math
import random
import subprocess
import sys
from collections import Counter

import pytest
from msgspec import structs

from profsync import Archive
from profsync.bucket.file_cache import FileCache
from profsync.bucket.gate import Gate
from profsync.bucket.rows import Row
from profsync.profiles.selector import Selector
from profsync.query.picks import weight_of
from tests.support.random_reads import random_picks, random_selector
from tests.support.uploads import DAY, HOUR, NOW

_TOTALS = (
    {"samples/count": 9, "cpu/nanoseconds": 3},
    {"cpu/nanoseconds": -7, "samples/count": 1},
    {"cpu/nanoseconds": None},
    {"other/count": 5},
    {},
)


def random_row(chance, shop, number):
    labels = {"zone": chance.choice("ab"), "version": chance.choice("12"), "instance": "i-1"}
    return Row(
        connection=shop.name,
        project=chance.choice([shop.project.id] * 9 + ["an-earlier-project"]),
        id=f"projects/p/profiles/{chance.getrandbits(32):x}",
        name="",
        status=chance.choice(["stored"] * 8 + ["missing", "quarantined"]),
        target=chance.choice(["api", "web"]),
        type=chance.choice(["cpu", "cpu", "heap"]),
        labels={key: value for key, value in labels.items() if chance.random() < 0.8},
        start_nanos=NOW - HOUR * chance.randint(1, 96) if number % 25 else None,
        duration_seconds=10,
        size=number,
        totals=chance.choice(_TOTALS),
        run="",
        release="",
        stamp=0,
    )


def picked(rows, latest=None, weight=None, sample=None):
    rows = [row for row in rows if row.status == "stored"][-(latest or 10**9) :]
    if weight:
        kept = []
        for kind, count in Counter(row.type for row in rows).items():
            of_kind = sorted((row for row in rows if row.type == kind), key=weight_of)
            kept += of_kind[-math.ceil(round(count * 0.3, 6)) :]
        rows = [row for row in rows if row in kept]
    if sample and sample < len(rows):
        rows = [rows[int((run + 0.5) * (len(rows) / sample))] for run in range(sample)]
    return rows


@pytest.fixture
def shops(memory):
    chance, client, shops = random.Random(1), memory.client(), [memory.connect() for _ in "ab"]
    for shop in shops:
        rows = [random_row(chance, shop, number) for number in range(150)]
        memory.bucket.catalog(shop.name).add(rows[:100])
        memory.bucket.catalog(shop.name).compact()
        memory.bucket.catalog(shop.name).add(rows[100:])
        client.add_scope(shop.name, "one", labels="zone=a")
        client.add_scope(shop.name, "two", targets="web", since="2d")
        client.assign("repo", shop.name, "one")
        client.assign("repo", shop.name, "two")
    client.configure(shops[1].name, retention="3d", confirm=True)
    return shops


@pytest.mark.slow
def test_any_selector_and_pick(memory, shops):
    chance, archive = random.Random(2), Archive("never-made")
    sources = [
        (archive.connection(shops[1].name), Gate.of_connection(memory.bucket, shops[1].name)),
        (archive.repo("repo"), Gate.of_repo(memory.bucket, "repo")),
    ]
    for _ in range(40):
        (selection, gate), selector = chance.choice(sources), random_selector(chance, 4)
        picks = random_picks(chance) | random_picks(chance) | random_picks(chance)
        expected = list(gate.rows(Selector.parse(**selector)))

        found = list(selection.select(**selector, **picks).rows())

        assert found == (picked(expected, **picks) if picks else expected), (selector, picks)


def test_the_latest_profile_is_found_in_the_latest_day_alone(memory, shops):
    memory.bucket.catalog(shops[0].name).compact()
    selection = Archive("never-made").connection(shops[0].name).select(latest=1)
    memory.store.requests.clear()

    list(selection.rows())

    assert len({each for each in memory.store.requests if each.startswith("GET")}) == 1


def test_a_pick_stands_when_a_sync_adds_rows_while_it_is_read(memory, shops, monkeypatch):
    monkeypatch.setattr(FileCache, "get", lambda *_: None)  # as in a read that outgrows its cache
    catalog = memory.bucket.catalog(shops[0].name)
    catalog.compact()
    selection = Archive("never-made").connection(shops[0].name).select(latest=1)
    (latest,) = selection.rows()

    def sync():
        midnight = latest.start_nanos - latest.start_nanos % DAY
        catalog.add([structs.replace(latest, id="projects/p/profiles/late", start_nanos=midnight)])
        catalog.compact()

    with memory.store.before("GET .*/catalog/", sync, after=1, times=1) as trap:
        assert list(selection.rows()) == [latest]
    assert trap.hits


def test_numpy_s_masked_arrays_are_loaded_before_any_thread_reads_a_day():
    program = "import numpy, profsync.query.catalog_rows; assert 'ma' in vars(numpy)"

    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
