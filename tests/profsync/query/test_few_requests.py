"""What a read can do without, and that it answers the same when a shortcut fails."""

import gc
import weakref
from unittest import mock

import pytest

from profsync import Archive
from profsync.analysis.view import View
from profsync.index.inputs import streams_of
from profsync.index.packs import Pack
from profsync.index.records import LazyManifest
from profsync.profiles.times import format_timestamp
from profsync.reads.top import TopRead
from tests.support.notes import Notes
from tests.support.stacks import profile_of
from tests.support.uploads import DAY, HOUR, NOW, upload

MIDNIGHT = NOW - NOW % DAY
STACKS = {"main;work": 5, "main;idle;hunter2": 2}


def indexed(memory, stacks_by_hour=(STACKS, STACKS, STACKS)):
    """Three finished days, and the newest one."""
    uploads = [
        upload(f"{day}-{hour}", start_nanos=MIDNIGHT - day * DAY + hour * HOUR, data=profile_of(e))
        for day in range(1, 5)
        for hour, e in enumerate(stacks_by_hour)
    ]
    shop = memory.connect(uploads, page_size=200)
    shop.sync()
    memory.drain()
    return shop


def finished_days(shop, **more):
    whole = Archive("never-made", Notes()).connection(shop.name)
    return whole.select(until=format_timestamp(MIDNIGHT - DAY), **more)


def requests(memory, verb, folder):
    return [e for e in memory.store.requests if e.startswith(verb) and f"/{folder}/" in e]


READS = {
    "focus": lambda selection: selection.top(focus="work"),
    "lines": lambda selection: selection.top(by="line"),
    "calls": lambda selection: selection.calls("main"),
    "flame": lambda selection: selection.flame(every="1d").html(),
    "hours": lambda selection: selection.flame(every="2h").html(),
}


@pytest.mark.parametrize("read", READS.values(), ids=list(READS))
def test_whole_days_need_no_catalog_file_and_no_listing_of_packs(memory, read):
    shop = indexed(memory)
    expected = read(finished_days(shop, no_index=True))
    memory.store.requests.clear()

    assert read(finished_days(shop)) == expected

    assert requests(memory, "GET", "catalog") == requests(memory, "GET", "profiles") == []
    assert requests(memory, "LIST", "packs") == requests(memory, "LIST", "lines") == []
    assert len(requests(memory, "LIST", "catalog")) == 2


@pytest.mark.parametrize("read", READS.values(), ids=list(READS))
def test_values_that_cancel_within_a_day_give_the_same_answer(memory, read):
    shop = indexed(memory, [STACKS, {"main;gone": 7}, {"main;gone": -7, "main;work": -1}])

    assert read(finished_days(shop)) == read(finished_days(shop, no_index=True))


def test_a_comparison_of_whole_days_needs_no_catalog_file(memory):
    shop = indexed(memory, [STACKS, {"main;work": 9}, {"main;idle": 1}])
    middle = format_timestamp(MIDNIGHT - 3 * DAY)
    sides = {"base": f"..{middle}", "head": f"{middle}.."}
    expected = finished_days(shop, no_index=True).diff(**sides)
    memory.store.requests.clear()

    found = finished_days(shop).diff(**sides)

    assert (found.summary(), found.changes) == (expected.summary(), expected.changes)
    assert (found.base.profiles, found.head.profiles) == (3, 6)
    assert requests(memory, "GET", "catalog") == requests(memory, "GET", "profiles") == []


@pytest.mark.parametrize("gone", [(), ("overviews", "sums"), ("packs",)])
def test_a_graph_of_many_days_takes_its_history_from_sums_while_both_are_there(
    memory, monkeypatch, gone
):
    monkeypatch.setattr("profsync.query.from_whole_days._DAYS_WORTH_THEIR_SUMS", 2)
    shop = indexed(memory, [STACKS, {"main;work;main": 3}, {"main;unused": 0}])
    expected = finished_days(shop, no_index=True).flame(every="1d").html()
    for folder in gone:
        keys = [each for each in memory.objects(f"data/{shop.name}/") if f"/{folder}/" in each]
        for key in sorted(keys)[:1]:
            memory.delete(key)
    memory.store.requests.clear()

    assert finished_days(shop).flame(every="1d").html() == expected

    assert requests(memory, "GET", "overviews") + requests(memory, "GET", "sums")


def test_the_last_day_of_ranges_is_added_up_once_for_the_same_rows_and_rules(memory):
    shop = indexed(memory, [STACKS, {"main;work": 9}, {"main;late": 1}])
    whole = Archive("never-made", Notes()).connection(shop.name)

    def costs(days, hours):
        since, until = MIDNIGHT - days * DAY, MIDNIGHT - DAY + hours * HOUR
        selection = whole.select(since=format_timestamp(since), until=format_timestamp(until))
        with mock.patch.object(Pack, "decode", side_effect=Pack.decode) as decode:
            found = selection.top()
        assert found == selection.select(no_index=True).top()
        return decode.call_count

    assert [costs(days=2, hours=2), costs(days=3, hours=2), costs(days=3, hours=1)] == [1, 0, 1]
    shop.set("--redact", "hunter2")
    assert costs(days=1, hours=2) == 1


def test_a_day_in_several_packs_counts_once(memory, monkeypatch):
    monkeypatch.setattr("profsync.index.stack_table._MOST_ENTRIES", 2)
    shop = indexed(memory)
    memory.run("index", shop.name, "--rebuild")
    expected = finished_days(shop, no_index=True).history("1d", focus="work")
    memory.store.requests.clear()

    assert finished_days(shop).history("1d", focus="work") == expected

    assert len(requests(memory, "GET", "packs")) == 6
    assert requests(memory, "GET", "catalog") == []


@pytest.mark.parametrize("folders", [["packs"], ["packs", "lines"]])
def test_a_pack_that_the_manifest_names_may_be_gone(memory, folders):
    shop = indexed(memory)
    expected = finished_days(shop).top(focus="work")
    for folder in folders:
        memory.delete(min(e for e in memory.objects(f"data/{shop.name}/") if f"/{folder}/" in e))
    memory.store.requests.clear()

    assert finished_days(shop).top(focus="work") == expected

    assert len(requests(memory, "GET", "profiles")) == (3 if "lines" in folders else 0)


def test_whole_days_follow_a_new_rule_before_the_index_does(memory):
    shop = indexed(memory)
    selection = finished_days(shop)
    assert "hunter2" in selection.flame(every="1d").html()

    shop.set("--redact", "hunter2")

    assert "hunter2" not in selection.flame(every="1d").html()


def test_a_part_of_an_open_day_takes_only_its_own_packs(memory):
    shop = memory.connect([])
    for run in range(5):
        start = MIDNIGHT - DAY + run * HOUR
        shop.project.add(
            upload(f"{run}-{n}", start_nanos=start + n, data=profile_of({f"run{run}": 1}))
            for n in range(3)
        )
        shop.sync()
        memory.drain()
    memory.store.requests.clear()

    top = Archive("never-made").connection(shop.name).select(latest=4).top()

    assert [(each.function, each.flat) for each in top.costs] == [("run4", 3), ("run3", 1)]
    assert len(requests(memory, "GET", "packs")) == 2
    assert requests(memory, "GET", "profiles") == []


def test_an_answer_does_not_hold_the_rows_of_the_large_days_that_it_has_read(memory, monkeypatch):
    monkeypatch.setattr("profsync.index.stack_table._MOST_ENTRIES", 1)
    uploads = [
        upload(
            f"{day}-{hour}",
            start_nanos=MIDNIGHT - day * DAY + hour * HOUR,
            data=profile_of(STACKS),
            deployment_labels={"zone": "ab"[hour % 2]},
        )
        for day in range(1, 5)
        for hour in range(4)
    ]
    shop = memory.connect(uploads)
    shop.sync()
    memory.drain()
    memory.run("index", shop.name, "--rebuild")
    tables = []

    def watched(rows):
        tables.append(weakref.ref(rows))
        return streams_of(rows)

    monkeypatch.setattr("profsync.query.from_packs.streams_of", watched)
    query = finished_days(shop, labels="zone=a").query.for_one_answer()
    memory.store.requests.clear()

    assert TopRead(view=View(focus="work")).result(query).profiles == 6

    gc.collect()
    assert len(requests(memory, "GET", "packs")) == 6
    assert tables
    assert [each for each in tables if each() is not None] == []


def test_the_names_of_a_months_files_are_decoded_only_for_packs_and_once_an_answer(memory):
    shop = indexed(memory)
    query = finished_days(shop, since=format_timestamp(MIDNIGHT - 2 * DAY)).query.for_one_answer()
    real = LazyManifest.keys

    with mock.patch.object(LazyManifest, "keys", autospec=True, side_effect=real) as keys:
        TopRead().result(query)
        assert keys.call_count == 0
        for by in ("file", "line"):
            TopRead(view=View(by=by)).result(query)
        assert keys.call_count == 1
