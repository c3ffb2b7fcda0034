"""What is forbidden is unreadable from the edit on, and the fleet or a command erases it."""

import gzip
import io
import shutil
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest

from cloudprofiler.emulator import refusals
from profsync import Archive
from profsync.bucket.upkeep import read_upkeep
from profsync.coordination.changes import read_token
from profsync.errors import ProfsyncError
from tests.support import reference
from tests.support.findings import found, regressed
from tests.support.leaks import RULES, leaks, sensitive
from tests.support.memory.store import DENIED
from tests.support.samples import EDGE
from tests.support.uploads import DAY, HOUR, upload, uploads


def names(shop):
    return sorted(row["id"].rpartition("/")[2] for row in shop.rows())


def backlog(shop):
    status = shop.status()
    return status["profiles"], status["to_erase"], status["to_rewrite"]


def mentions(site, shop, word):
    """The keys of the connection's objects that hold the word."""

    def text(key):
        data = site.read(key)
        if key.endswith(".parquet"):
            return str(pq.read_table(io.BytesIO(data)).to_pylist()).encode()
        return gzip.decompress(data) if key.endswith(".json.gz") else reference.inflate(data)

    return [key for key in site.objects(f"data/{shop.name}/") if word.encode() in text(key)]


def two_services(memory, count=2):
    served = [*uploads(2, "a", every=DAY), *uploads(count, "b", every=DAY, target="billing")]
    shop = memory.connect(served)
    shop.sync()
    memory.run_for(minutes=1)
    shop.set("--target", "api")
    return shop


@pytest.fixture
def tiny_slices(monkeypatch):
    """Each slice does one batch, and each batch one or two profiles."""
    monkeypatch.setattr("profsync.maintenance.upkeep._SLICE_SECONDS", -1)
    monkeypatch.setattr("profsync.maintenance.listing.KEYS_IN_A_PART", 2)
    monkeypatch.setattr("profsync.maintenance.sweep._ERASED_AT_ONCE", 1)
    monkeypatch.setattr("profsync.maintenance.sweep._REWRITTEN_AT_ONCE", 1)
    monkeypatch.setattr("profsync.maintenance.erasure._OBJECTS_IN_A_BATCH", 2)


@pytest.mark.parametrize("longer", ["90d", "off"])
def test_what_a_retention_hid_stays_gone_unless_google_still_lists_it(memory, longer):
    ages = {"new": HOUR, "listed": 5 * DAY, "forgotten": 6 * DAY}
    shop = memory.connect([upload(id, age=age) for id, age in ages.items()])
    shop.sync()
    shop.project.remove(["forgotten"])

    shop.set("--retention", "2d", "--yes")
    shop.set("--retention", longer)

    assert (names(shop), len(shop.blobs()), backlog(shop)) == (["new"], 3, (1, 2, 0))
    shop.sync()
    memory.run("verify", shop.name, "--repair")
    memory.run_for(days=2, every=6 * 3_600)
    assert (names(shop), len(shop.blobs()), backlog(shop)) == (["listed", "new"], 2, (2, 0, 0))


def test_a_profile_that_was_saved_again_outlives_a_lost_catalog(memory):
    shop = two_services(memory)
    memory.client().prune(shop.name, confirm=True)
    shop.set("--select-all")
    shop.sync()
    shop.project.remove(each.id for each in shop.project.uploads)
    for key in memory.objects(f"data/{shop.name}/catalog/"):
        memory.delete(key)

    memory.run("verify", shop.name, "--repair")

    assert names(shop) == ["a0000", "a0001", "b0000", "b0001"]


def test_a_prune_is_in_no_read_before_anything_is_deleted(memory):
    shop = two_services(memory)
    cpu = Archive("never-made").connection(shop.name).select(types="cpu")
    whole, before = cpu.top().total, shop.blobs()

    memory.client().prune(shop.name, confirm=True, wait=False)
    shop.set("--select-all")

    assert (shop.blobs(), backlog(shop)) == (before, (2, 2, 0))
    assert (names(shop), cpu.top().total) == (["a0000", "a0001"], whole // 2)
    assert "billing" not in memory.run("ls", "--connection", shop.name, "--summary").out
    assert "TO ERASE" in memory.run("status", COLUMNS="140").out


def test_the_index_answers_again_for_a_service_that_is_selected_again(memory):
    shop = two_services(memory)
    memory.client().prune(shop.name, confirm=True)
    shop.set("--select-all")
    shop.sync()
    memory.run_for(minutes=1)
    memory.store.requests.clear()

    memory.run("top", "--connection", shop.name, "--type", "cpu", "--target", "billing")

    asked = " ".join(memory.store.requests)
    assert ("/sums/" in asked, "/profiles/" in asked) == (True, False)


@pytest.mark.parametrize("how", ["prune", "retention"])
def test_a_finding_goes_with_the_edit(memory, how):
    shop = regressed(memory, days_ago=3)
    assert found(shop)

    if how == "prune":
        shop.set("--target", "another")
        memory.client().prune(shop.name, confirm=True, wait=False)
    else:
        shop.set("--retention", "1d", "--yes")
        shop.set("--retention", "off")

    assert (found(shop, "--all"), bool(mentions(memory, shop, "matchRules"))) == ([], True)


def test_a_pruned_blob_that_cannot_be_deleted_stays_out_of_reads(memory):
    shop = two_services(memory)
    memory.store.before(r"DELETE .*/b0000\.pb\.gz", DENIED)
    with pytest.raises(ProfsyncError, match="b0000"):
        memory.client().prune(shop.name, confirm=True)

    memory.run("verify", shop.name, "--repair")
    memory.run_for(hours=3, every=3_600)

    assert (names(shop), backlog(shop)) == (["a0000", "a0001"], (2, 1, 0))
    assert shop.status()["error"]["code"] == "prune_failed"


def test_a_redaction_that_takes_the_label_of_a_prune_brings_nothing_back(memory):
    shop = memory.connect([upload(env, labels={"env": env}) for env in ("prod", "dev")])
    shop.sync()
    shop.set("--label", "env=prod")
    memory.store.before(r"DELETE .*/dev\.pb\.gz", DENIED)
    memory.run("connection", "prune", shop.name, "--yes", expect=1)

    shop.set("--drop-label", "env")
    memory.run("redact", shop.name, expect=None)
    memory.run("verify", shop.name, "--repair")

    assert names(shop) == ["prod"]


def test_a_prune_takes_the_name_of_the_service_out_of_the_data(memory):
    shop = memory.connect([*uploads(2, "a"), *uploads(2, "b", target="billing")])
    shop.sync()
    memory.run("resync", shop.name, "--target", "billing", "--target", "api")
    shop.set("--target", "biling")
    shop.sync()
    shop.set("--target", "api")
    memory.run_for(minutes=1)
    assert len([key for key in mentions(memory, shop, "billing") if "/runs/" in key]) == 3

    memory.run("connection", "prune", shop.name, "--yes")

    assert mentions(memory, shop, "billing") == []
    assert len(memory.run("runs", shop.name, "--json").lines) >= 3


def test_a_run_inherits_no_name_that_the_sweep_just_before_it_removed(memory):
    shop = two_services(memory)
    memory.client().prune(shop.name, confirm=True, wait=False)
    shop.request_sync()

    memory.step("admin.sync")
    with shop.project.faults.add(refusals.PERMISSION_DENIED):  # so it keeps what it inherits
        memory.step("list")  # It has read the last run's record by the time that it sweeps.

    assert len(memory.run("runs", shop.name, "--json").lines) == 2
    assert mentions(memory, shop, "billing") == []


@pytest.mark.parametrize("target", ["api", "biling"])
def test_a_run_inherits_no_pruned_name_that_a_sweep_has_yet_to_remove(memory, monkeypatch, target):
    monkeypatch.setattr("profsync.maintenance.sweep.forget_pruned_services", lambda *_: False)
    shop = two_services(memory)
    shop.set("--target", target)
    if target == "biling":
        shop.sync()  # Its record suggests billing.
    memory.client().prune(shop.name, confirm=True)
    before = mentions(memory, shop, "billing")
    shop.request_sync()

    with shop.project.faults.add(refusals.PERMISSION_DENIED):  # so it keeps what it inherits
        memory.drain()

    assert memory.run("runs", shop.name, "--json").lines[0]["state"] == "failed"
    assert before
    assert mentions(memory, shop, "billing") == before


def test_a_pruned_name_that_an_open_run_writes_back_goes_soon_after(memory):
    shop = memory.connect([*uploads(2, "a"), *uploads(2, "b", target="billing")])
    shop.request_sync()
    memory.step("admin.sync")
    memory.step("list")
    (record,) = mentions(memory, shop, "billing")
    as_its_worker_has_it = memory.read(record)
    shop.set("--target", "api")
    memory.client().prune(shop.name, confirm=True)
    memory.let_time_pass(days=2)  # By now, sweeps would be a day apart.
    memory.write(record, as_its_worker_has_it)
    memory.context.task("erase", shop.name).queue()
    while memory.step("erase"):
        pass
    assert mentions(memory, shop, "billing") == []

    memory.write(record, as_its_worker_has_it)
    memory.run_for(minutes=30)

    assert mentions(memory, shop, "billing") == []


def test_a_prune_counts_and_deletes_what_a_killed_sync_left_unnamed(memory):
    torn = upload("torn", target="billing", data=b"billing")
    shop = memory.connect([upload("a"), torn, *uploads(2, "b", target="billing")])
    shop.request_sync()
    memory.store.before("PUT .*/catalog/", KeyboardInterrupt(), times=1)
    with pytest.raises(KeyboardInterrupt):
        memory.drain()
    memory.write(max(shop.blobs()), b"billing")
    shop.set("--target", "api")

    asked = memory.run("connection", "prune", shop.name, expect=2).err
    done = memory.run("connection", "prune", shop.name, "--yes", "--json").json

    assert "2 unreadable objects" in asked
    assert (done["profiles"], done["unnamed"], mentions(memory, shop, "billing")) == (1, 2, [])
    assert names(shop) == ["a"]


def test_a_prune_beside_a_sync_costs_a_kept_service_no_quarantined_bytes(memory):
    shop = memory.connect([upload("a"), upload("torn", data=b"<html>")])
    shop.set("--target", "api")

    def prune():
        assert memory.client().prune(shop.name, confirm=True).unnamed == 1

    with memory.store.before("PUT .*/catalog/", prune, times=1) as trap:
        assert shop.sync()["state"] == "complete"

    (torn,) = (row for row in shop.rows() if row["status"] == "quarantined")
    assert (trap.hits, memory.read(torn["key"])) == (1, b"<html>")


@pytest.mark.parametrize("command", ["purge", "prune"])
def test_with_no_fleet_an_import_leaves_nothing_behind_a_deletion(memory, command):
    shop = memory.connect()
    memory.environment["PROFSYNC_BROKER_URL"] = ""
    shutil.copy(EDGE / "gzip-two-members.pprof", memory.folder / "cpu.pprof")

    def delete():
        if command == "purge":
            memory.client().remove(shop.name, purge=True)
        else:
            memory.client().configure(shop.name, targets="api")
            memory.client().prune(shop.name, confirm=True)

    with memory.store.before("PUT .*/projects/", delete, times=1) as trap:
        memory.run("import", shop.name, "cpu.pprof", "--target=billing", "--type=cpu", expect=None)

    assert (trap.hits, shop.blobs(), mentions(memory, shop, "billing")) == (1, {}, [])
    assert command == "prune" or memory.objects(f"data/{shop.name}/") == {}


def test_a_repair_finishes_a_purge(memory):
    shop = memory.connect(uploads(2))
    shop.sync()
    memory.client().remove(shop.name, purge=True, wait=False)
    assert backlog(shop) == (0, 2, 0)

    memory.run("verify", shop.name, "--repair")

    assert (memory.objects(f"data/{shop.name}/"), backlog(shop)) == ({}, (0, 0, 0))


@pytest.mark.parametrize("work", ["prune", "purge", "redact"])
def test_the_fleet_finishes_it_in_slices_and_status_counts_down(memory, tiny_slices, work):
    served = [sensitive(f"p{n}", target="billing", age=n * DAY + HOUR) for n in range(4)]
    shop, client, left = memory.connect(served), memory.client(), []
    shop.sync()
    memory.run_for(minutes=1)
    if work == "redact":
        shop.set(*RULES)
        client.redact(shop.name, wait=False)
        assert shop.status()["rewriting"]
    elif work == "prune":
        shop.set("--target", "api")
        client.prune(shop.name, confirm=True, wait=False)
    else:
        client.remove(shop.name, purge=True, wait=False)

    while memory.step("erase"):
        left.append(sum(backlog(shop)[1:]))

    assert {3, 2, 1} <= set(left)
    assert (left[-1], shop.status()["rewriting"], leaks(shop)) == (0, False, set())
    assert work != "purge" or memory.objects(f"data/{shop.name}/") == {}


def test_the_fleet_writes_in_only_the_rules_that_it_was_asked_for(memory):
    shop = memory.connect([sensitive("a")])
    shop.sync()
    shop.set("--drop-label", "tenant")
    memory.client().redact(shop.name, wait=False)
    shop.set("--redact", ".+")

    memory.run_for(days=1, every=6 * 3_600)

    assert (leaks(shop), backlog(shop)) == ({b"runtime", b"s3cr3t"}, (1, 0, 1))


def test_a_connection_of_many_parts_is_mended_like_a_small_one(memory, tiny_slices):
    shop = memory.connect(uploads(7))
    memory.run_for(days=2, every=12 * 3_600)
    _, cut, _, _, gone, _, _ = sorted(shop.blobs())
    memory.write(cut, b"\x1f\x8b")
    memory.delete(gone)
    report = memory.run("verify", shop.name, "--json", expect=4).json
    assert (report["checked"], [each["key"] for each in report["findings"]]) == (7, [cut, gone])

    memory.run_for(hours=26, every=3_600)

    shop.assert_archived()


def with_a_sweep_halfway(memory):
    """Returns a connection whose daily sweep has compared its first blobs, and then stopped."""
    shop = memory.connect(uploads(7))
    memory.run_for(days=3, every=12 * 3_600)
    memory.let_time_pass(hours=25)
    memory.context.task("erase", shop.name).queue()
    memory.step("erase")
    assert read_upkeep(memory.store, shop.name).cursor.after
    memory.let_time_pass(hours=25)
    return shop


def test_a_sweep_that_was_interrupted_for_a_day_begins_again(memory, tiny_slices):
    shop = with_a_sweep_halfway(memory)
    memory.write(min(shop.blobs()), b"\x1f\x8b")

    memory.run_for(hours=2, every=600)

    shop.assert_archived()


def test_the_index_hears_of_a_sweep_though_the_next_begins_at_once(memory, tiny_slices):
    shop = with_a_sweep_halfway(memory)
    memory.delete(max(shop.blobs()))
    before = read_token(memory.broker, shop.name, 0)

    while memory.step("erase"):
        pass

    assert shop.status()["missing"] == 1
    assert read_token(memory.broker, shop.name, 0) != before


def test_a_retention_that_ended_before_the_upgrade_forbids_nothing(memory_0_2):
    def held():
        return memory_0_2.objects("data/regrown/projects/")

    before = held()
    for project in memory_0_2.google.projects.values():
        project.remove(each.id for each in project.uploads)

    memory_0_2.run_for(days=2, every=86_400)
    memory_0_2.run("connection", "set", "regrown", "--retention", "off")
    memory_0_2.run("verify", "regrown", "--repair")
    memory_0_2.run_for(minutes=5)

    rows = memory_0_2.run("ls", "--connection", "regrown", "--json").lines
    assert (len(rows), held()) == (3, before)


def test_the_name_of_a_service_that_was_pruned_before_the_upgrade_goes_too(memory_0_2):
    pruned = SimpleNamespace(name="pruned")
    assert mentions(memory_0_2, pruned, "billing")

    memory_0_2.run("connection", "pause", "shop")  # to save time
    memory_0_2.tick()

    assert mentions(memory_0_2, pruned, "billing") == []
