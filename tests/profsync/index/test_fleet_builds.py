"""The fleet keeps the index current, cheaply and out of a sync's way."""

import itertools
import re

import pytest

from profsync import Archive
from tests.support.memory.fleet import LEASE_SECONDS
from tests.support.memory.store import DENIED
from tests.support.uploads import DAY, HOUR, NOW, upload, uploads


def tasks(memory):
    return [message.task for message in memory.broker.messages]


def unindexed_backlog(memory, count=12):
    shop = memory.connect(uploads(count))
    shop.sync()
    memory.drain()
    for key in memory.objects(f"data/{shop.name}/index/"):
        memory.delete(key)
    memory.broker.flush()
    return shop


def test_it_catches_up_in_slices_with_one_in_flight(memory):
    shop = unindexed_backlog(memory)
    assert shop.status()["unindexed"] == 12
    assert "UNINDEXED" in memory.run("status", COLUMNS="120").out
    memory.store.before("GET .*/profiles/", lambda: memory.let_time_pass(seconds=3))

    memory.broker.send("tick")
    memory.step("tick")
    left = []
    while memory.step("index"):
        memory.broker.send("tick")
        memory.step("tick")
        assert tasks(memory).count("index") <= 1
        left.append(shop.status()["unindexed"])

    assert len(left) > 1
    assert left == sorted(left, reverse=True)
    assert left[-1] == 0


def test_no_slice_works_while_a_fetch_is_out(memory):
    shop = unindexed_backlog(memory)
    shop.project.add(uploads(3, "new"))
    shop.request_sync()
    memory.step("admin.sync")
    memory.step("list")
    assert "fetch" in tasks(memory)

    memory.broker.send("tick")
    memory.step("tick")
    assert memory.step("index")

    assert not memory.objects(f"data/{shop.name}/index/")
    memory.drain()
    assert shop.status()["unindexed"] == 0


def test_a_lost_slice_is_sent_again_and_a_doubled_one_dies_out(memory):
    shop = unindexed_backlog(memory)
    memory.store.before("GET .*/profiles/", lambda: memory.let_time_pass(seconds=6))
    for _ in range(2):
        memory.broker.messages.clear()
        memory.broker.send("tick")
        memory.step("tick")
    (sent,) = (each for each in memory.broker.messages if each.task == "index")
    memory.broker.messages += [sent, sent]

    for _ in range(3):
        memory.step("index")

    assert tasks(memory).count("index") == 1
    memory.drain()
    assert shop.status()["unindexed"] == 0


def test_with_no_worker_on_fetch_the_queue_does_not_grow(memory):
    shops = [memory.connect(uploads(3)) for _ in range(2)]

    def length_after(leases):
        for _ in range(leases):
            memory.let_time_pass(seconds=LEASE_SECONDS + 1)
            memory.broker.send("tick")
            while any(map(memory.step, ("tick", "list", "finish"))):
                pass
        return sorted(tasks(memory))

    at_first = length_after(2)
    assert at_first == ["erase", "erase", "fetch", "fetch", "index", "index"]
    assert length_after(70) == at_first
    memory.run_for(minutes=1)
    assert [(each.status()["profiles"], each.status()["unindexed"]) for each in shops] == [
        (3, 0)
    ] * 2


def test_a_run_that_stored_nothing_costs_the_index_nothing(memory):
    shop = memory.connect(uploads(5))
    memory.run_for(minutes=5)
    memory.store.requests.clear()

    memory.run_for(hours=3, every=600)

    assert shop.latest_run()["number"] > 2
    assert [each for each in memory.store.requests if "/index/" in each and "PUT" in each] == []
    assert not [each for each in memory.store.requests if "/index/manifests/" in each][2:]


def test_an_hour_at_the_end_of_a_day_reads_no_more_than_one_at_its_start(memory, monkeypatch):
    monkeypatch.setattr("profsync.findings.task.update_findings", lambda *_: False)
    shop, midnight = memory.connect(), NOW - NOW % DAY - DAY
    costs = []
    for hour in range(11):
        shop.project.add([upload(f"h{hour}-{n}", start_nanos=midnight + hour * HOUR) for n in "ab"])
        memory.store.requests.clear()
        shop.sync()
        memory.drain()
        costs.append([each for each in memory.store.requests if "/index/" in each])

    assert 0 < max(map(len, costs[-3:])) <= max(map(len, costs[1:4]))
    gets = [each for each in itertools.chain(*costs) if re.match("GET .*/packs/", each)]
    assert len(gets) == len(set(gets)) == 12  # Four were joined in every third hour.

    memory.store.requests.clear()
    assert Archive("never-made").connection(shop.name).top().profiles == 22
    assert len([each for each in memory.store.requests if re.match("GET .*/packs/", each)]) == 2


def test_a_bucket_that_refuses_the_index_stops_no_sync_and_is_not_hammered(memory):
    shop = memory.connect(uploads(5))
    with memory.store.before("PUT .*/index/", DENIED) as refusals:
        assert shop.sync()["state"] == "complete"
        memory.run_for(minutes=20, every=LEASE_SECONDS)

    assert refusals.hits == 2  # the fetch's one attempt, and the builder's
    assert shop.status().items() >= {"state": "ok", "unindexed": 5}.items()


@pytest.mark.slow
def test_real_workers_index_what_they_sync(own_fleet):
    own_fleet.start_worker(concurrency=2)
    shop = own_fleet.connect(uploads(6))
    shop.sync()
    with own_fleet.ticking():
        shop.project.add(uploads(2, "new"))
        assert shop.sync()["stored"] == 2

        shop.reaches("ok", unindexed=0)
    assert "Traceback" not in own_fleet.logs
