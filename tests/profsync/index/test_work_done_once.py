"""What building the index reads: each blob at most once, and the catalog not once a service."""

import pytest

from profsync import Archive
from tests.support.indexed import Indexed
from tests.support.random_reads import SECRET
from tests.support.stacks import profile_of
from tests.support.uploads import DAY, NOW, upload

MIDNIGHT = NOW - NOW % DAY


def services(count, days=3):
    return [
        upload(
            f"s{service}-{day}-{number}",
            target=f"service-{service}",
            start_nanos=MIDNIGHT - day * DAY + number,
            data=profile_of({f"main;{SECRET}": 1 + number}),
        )
        for service in range(count)
        for day in range(1, days + 1)
        for number in range(3)
    ]


def downloads(memory, kind):
    return [each for each in memory.store.requests if each.startswith("GET") and kind in each]


def test_a_backfill_reads_no_blob_back(memory):
    shop = memory.connect(services(2), page_size=100)

    shop.sync()
    memory.drain()

    assert shop.status()["unindexed"] == 0
    assert Archive("never-made").connection(shop.name).top(by="line").profiles == 18
    assert downloads(memory, "/profiles/") == []


def test_more_services_do_not_mean_more_reading_of_the_catalog(memory):
    counts = []
    for count in (1, 4):
        shop = memory.connect(services(count), page_size=100)
        shop.sync()
        memory.drain()
        memory.store.requests.clear()
        memory.run("index", shop.name, "--rebuild")
        counts.append(len(downloads(memory, "/catalog/")))

    assert counts[0] == counts[1] > 0


@pytest.mark.parametrize("edit", [("set", "--redact", SECRET), ("remove", "--purge", "--yes")])
def test_a_fetch_takes_back_the_packs_that_an_edit_has_overtaken(memory, edit):
    shop = memory.connect(services(1), page_size=100)

    def forbid():
        memory.run("connection", edit[0], shop.name, *edit[1:])

    shop.request_sync()
    memory.step("admin.sync")
    memory.step("list")
    with memory.store.before("PUT .*/lines/", forbid, times=1) as trap:
        memory.step("fetch")

    assert trap.hits
    assert not memory.objects(f"data/{shop.name}/index/")


def test_packs_without_lines_answer_and_are_summed_before_any_blob_is_read(memory):
    """Release 0.2 left the index like this, with sums and manifests that no longer count."""
    indexed = Indexed(memory, seed=4, profiles=20, days=3)
    for key in set(indexed.files()) - set(packs := indexed.files("/packs/")):
        memory.delete(key)
    cpu = Archive("never-made").connection(indexed.name).select(types="cpu")
    memory.store.requests.clear()
    assert cpu.top().profiles
    assert downloads(memory, "/profiles/") == []

    indexed.build()

    order = [each for each in memory.store.requests if "/profiles/" in each or "/sums/" in each]
    assert order[0].startswith("PUT")
    assert indexed.files("/packs/") == packs
    indexed.assert_whole()
    indexed.assert_exact()


def test_a_second_read_downloads_no_pack_again_and_still_applies_a_new_rule(memory):
    shop = memory.connect(services(1), page_size=100)
    shop.sync()
    memory.drain()
    archive = Archive("never-made")

    def names():
        picked = archive.connection(shop.name).select(latest=100)
        return {cost.function for cost in picked.top(focus="main").costs}

    assert SECRET in names()
    shop.set("--redact", SECRET)
    memory.store.requests.clear()

    assert len(found := names()) == 2
    assert SECRET not in found
    assert downloads(memory, "/packs/") == []
