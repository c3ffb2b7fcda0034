"""An answer from the index equals the one from the blobs, whatever has happened to either."""

import itertools
from contextlib import suppress
from dataclasses import replace
from functools import partial

import pytest

from profsync.bucket.file_cache import FileCache
from tests.support.indexed import Indexed
from tests.support.random_reads import SECRET, plain_profiles, random_profile, random_uploads


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_any_selection_pick_filter_and_scope(memory, seed):
    indexed = Indexed(memory, seed)
    indexed.add_repo("one")
    indexed.add_repo("two")
    indexed.build()

    indexed.assert_whole()
    assert indexed.files("/sums/")
    assert indexed.assert_exact(30) > 15


@pytest.mark.slow
def test_with_values_that_can_be_added_up_early_and_one_cache_for_all_readers(memory, monkeypatch):
    cache = FileCache()
    monkeypatch.setattr("profsync.archive.FileCache", lambda _: cache)
    monkeypatch.setattr("profsync.query.from_whole_days._DAYS_WORTH_THEIR_SUMS", 1)
    with plain_profiles():
        indexed = Indexed(memory, seed=3)
    indexed.add_repo("one")
    indexed.build()

    assert indexed.files("/overviews/")
    assert indexed.assert_exact(25) > 12
    indexed.shop.set("--redact", SECRET)
    assert indexed.assert_exact(10) > 4


@pytest.fixture
def indexed(memory):
    indexed = Indexed(memory, seed=7, profiles=40, days=3)
    indexed.add_repo("one")
    return indexed


def _late_arrival(indexed):
    indexed.shop.project.add(random_uploads(indexed.chance, 6, indexed.days, "late"))
    indexed.shop.sync()


def _resync(indexed):
    project = indexed.shop.project
    changed = [
        replace(u, data=random_profile(indexed.chance, u.type)) for u in project.uploads[::7]
    ]
    project.remove(each.id for each in changed)
    project.add(changed)
    indexed.memory.run("resync", indexed.name)


def _repair(indexed):
    blobs = list(indexed.shop.blobs())
    indexed.memory.delete(blobs[0])
    indexed.memory.write(min(indexed.memory.objects(f"data/{indexed.name}/catalog/")), b"torn")
    indexed.memory.run("verify", indexed.name, "--repair", expect=None)


def _redaction(indexed):
    indexed.shop.set("--redact", SECRET)
    indexed.memory.run("redact", indexed.name)


def _retention(indexed):
    indexed.shop.set("--retention", "30h", "--yes")
    indexed.memory.tick()


@pytest.mark.slow
@pytest.mark.parametrize("event", [_late_arrival, _resync, _repair, _redaction, _retention])
def test_after_a_change_to_the_archive_and_again_once_the_index_has_caught_up(indexed, event):
    with indexed.untouched():
        event(indexed)
    indexed.assert_exact()

    indexed.memory.run_for(minutes=3)
    indexed.assert_whole()
    indexed.assert_exact()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["/packs/", "/sums/", "/listings/", "/manifests/"])
@pytest.mark.parametrize("harm", ["deleted", "flipped"])
def test_a_damaged_or_deleted_file_changes_no_answer_and_is_rebuilt(indexed, kind, harm):
    memory, before = indexed.memory, indexed.files()
    for key in indexed.files(kind)[::2]:
        data = bytearray(memory.read(key))
        data[len(data) // 2] ^= 1
        memory.delete(key) if harm == "deleted" else memory.write(key, data)
    indexed.assert_exact(4)

    memory.let_time_pass(hours=25)
    memory.tick()

    indexed.assert_whole()
    assert set(indexed.files("/packs/")) >= {key for key in before if "/packs/" in key}


class _Killed(BaseException):
    pass


@pytest.mark.slow
def test_a_builder_killed_at_any_write(memory):
    indexed = Indexed(memory, seed=1, profiles=8, days=2)
    with indexed.untouched():
        _late_arrival(indexed)
        _resync(indexed)
    stale = dict(memory.store.held)

    for writes in itertools.count():
        memory.store.held = dict(stale)
        with memory.store.before("PUT|DELETE", _Killed(), after=writes) as trap, suppress(_Killed):
            indexed.build()
        if not trap.hits:
            break
        indexed.assert_exact(writes % 2)
        indexed.build()
        indexed.assert_whole()
    assert writes > 10


@pytest.mark.slow
def test_a_second_builder_at_any_moment_of_the_first(memory):
    indexed = Indexed(memory, seed=2, profiles=8, days=2)
    with indexed.untouched():
        _late_arrival(indexed)
    stale = dict(memory.store.held)

    for requests in itertools.count(step=3):
        memory.store.held = dict(stale)
        rebuild = partial(indexed.build, rebuild=requests % 2 == 1)
        with memory.store.before(".", rebuild, after=requests, times=1) as trap:
            indexed.build()
        if not trap.hits:
            break
        indexed.assert_exact(requests % 2)
        indexed.build()
        indexed.assert_whole()
    assert requests > 30
