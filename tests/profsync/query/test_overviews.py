"""A month's overview answers as its sums do, and only for whole days."""

import gzip
import json

import msgspec
import pytest

from profsync import Archive
from profsync.findings.task import update_index_and_findings
from profsync.index.files import Index
from profsync.index.records import Manifest
from profsync.profiles.times import format_timestamp
from tests.support.notes import Notes
from tests.support.stacks import profile_of
from tests.support.uploads import DAY, HOUR, NOW, upload

MIDNIGHT = NOW - NOW % DAY
# Five days that lie in one month and are finished, whatever today is
FIRST = next(
    day
    for day in range(MIDNIGHT - 6 * DAY, 0, -DAY)
    if format_timestamp(day)[:7] == format_timestamp(day + 4 * DAY)[:7]
)


def indexed(memory, odd=1):
    def stacks(day, hour):
        return {"main;work;work": 5 + day, f"main;at_{hour};hunter2": 2, f"main;on_{day}": odd}

    uploads = [
        upload(
            f"{day}-{hour}",
            start_nanos=FIRST + day * DAY + hour * HOUR,
            data=profile_of(stacks(day, hour)),
            labels={"zone": zone},
        )
        for day in range(5)
        for hour, zone in ((3, "a"), (15, "b"))
    ]
    shop = memory.connect([*uploads, upload("open", data=profile_of({"main": 1}))], page_size=200)
    shop.sync()
    memory.drain()
    return shop


def days(shop, first=0, **more):
    whole = Archive("never-made", Notes()).connection(shop.name)
    since, until = (format_timestamp(FIRST + each * DAY) for each in (first, 5))
    return whole.select(since=since, until=until, **more)


def files(memory, shop, folder="overviews"):
    return [key for key in memory.objects(f"data/{shop.name}/index/") if f"/{folder}/" in key]


def opened(memory):
    gets = [each for each in memory.store.requests if each.startswith("GET")]
    return {kind for kind in ("overviews", "sums") if any(f"/{kind}/" in each for each in gets)}


def graph(selection):
    return selection.flame(every="1d").html()


@pytest.mark.parametrize(
    ("selector", "read", "source"),
    [
        ({}, lambda each: each.top(), "overviews"),
        ({"first": 2}, lambda each: each.top(), "overviews"),
        ({"first": 2}, lambda each: each.history(every="2d"), "overviews"),
        ({}, graph, "overviews"),
        ({"first": 2}, graph, "sums"),
        ({"labels": "zone=a"}, lambda each: each.top(), "sums"),
        ({}, lambda each: each.history(every="12h"), "sums"),
        ({}, lambda each: each.top(by="own"), "sums"),
    ],
)
def test_each_read_takes_the_smallest_file_that_is_exact(
    memory, monkeypatch, selector, read, source
):
    monkeypatch.setattr("profsync.query.index_plan._MOST_DAYS_OF_AN_EXACT_TREE", 1)
    shop = indexed(memory)
    expected = read(days(shop, no_index=True, **selector))
    memory.store.requests.clear()

    assert read(days(shop, **selector)) == expected
    assert opened(memory) == {source}


@pytest.mark.parametrize("harm", ["deleted", "torn"])
def test_sums_stand_in_for_a_lost_overview_until_it_is_rebuilt(memory, harm):
    shop = indexed(memory)
    expected, (key,) = days(shop).top(), files(memory, shop)
    data = memory.read(key)
    memory.delete(key) if harm == "deleted" else memory.write(key, b"torn")
    memory.store.requests.clear()

    assert days(shop).top() == expected
    assert opened(memory) == {"overviews", "sums"}

    memory.let_time_pass(hours=25)
    memory.run_for(minutes=3)
    assert memory.read(key) == data


def test_values_that_may_cancel_get_no_overview(memory):
    shop = indexed(memory, odd=-1)

    assert files(memory, shop, "sums")
    assert not files(memory, shop)
    assert days(shop).top() == days(shop, no_index=True).top()


def test_an_index_without_overviews_answers_and_gets_them_from_its_sums(memory):
    shop = indexed(memory)
    expected, overviews = days(shop).top(), files(memory, shop)
    for key in files(memory, shop, "manifests"):
        manifest = json.loads(gzip.decompress(memory.read(key)))
        for sums in manifest["sums"].values():
            manifest["files"].pop(sums.pop("overview"), None)
        memory.delete(key)
        month = key.split("/")[-2]
        older = msgspec.convert(manifest, Manifest, str_keys=True)
        Index(memory.bucket, shop.name).write_manifest(month, older, "1" * 16)
    for key in overviews:
        memory.delete(key)
    memory.store.requests.clear()

    assert days(shop).top() == expected
    assert opened(memory) == {"sums"}

    update_index_and_findings(memory.bucket, shop.name)
    assert files(memory, shop) == overviews != []
    assert not [each for each in memory.store.requests if "/profiles/" in each]


@pytest.mark.parametrize("removal", ["redaction", "retention", "purge"])
def test_what_is_removed_leaves_the_overview(memory, removal):
    shop = indexed(memory)
    before = files(memory, shop)
    if removal == "redaction":
        shop.set("--redact", "hunter2")
        memory.client().redact(shop.name)
    elif removal == "retention":
        shop.set("--retention", f"{(NOW - FIRST) // HOUR - 24}h", "--yes")
        memory.tick()
    else:
        memory.client().remove(shop.name, purge=True)

    assert before
    assert not set(before) & set(files(memory, shop))
