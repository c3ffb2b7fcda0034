"""Requests that are made ahead, or shared by threads, answer as the store itself would."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from profsync.bucket.file_cache import FileCache
from profsync.bucket.head_start import HeadStart
from storage import layout
from storage.folder import FolderStore

CATALOG, MANIFESTS = layout.catalog("shop"), layout.manifests("shop")


def test_a_request_made_ahead_answers_once(tmp_path):
    store = FolderStore(tmp_path)
    for key in (f"{CATALOG}old", *(f"{MANIFESTS}2026-0{month}/a" for month in (1, 2, 3))):
        store.put(key, b"old")
    started = HeadStart(store, ["shop"], with_index=True)
    manifests = [each.key for each in started.objects(MANIFESTS)]
    assert [started.get(key) for key in manifests] == [b"old"] * 3
    assert started.keys(CATALOG) == started.keys(CATALOG) == [f"{CATALOG}old"]

    for key in (f"{CATALOG}new", f"{MANIFESTS}2026-04/a", *manifests):
        store.put(key, b"new")

    assert started.keys(CATALOG) == [f"{CATALOG}new", f"{CATALOG}old"]
    assert [started.get(key) for key in started.keys(MANIFESTS)] == [b"new"] * 4


def test_threads_that_ask_for_a_file_together_share_one_download():
    cache, downloads, has_begun, may_end = FileCache(), [], threading.Event(), threading.Event()

    def download(key):
        downloads.append(key)
        has_begun.set()
        may_end.wait()
        return b"data"

    with ThreadPoolExecutor(8) as pool:
        asked = [pool.submit(cache.fetched, "key", download) for _ in range(8)]
        has_begun.wait()
        threading.Timer(0.05, may_end.set).start()

    assert [each.result() for each in asked] == [b"data"] * 8
    assert downloads == ["key"]


def test_a_failed_download_is_not_remembered():
    cache = FileCache()

    def fail(_):
        raise TimeoutError

    with pytest.raises(TimeoutError):
        cache.fetched("key", fail)
    assert cache.fetched("key", lambda _: None) is None
    assert cache.fetched("key", lambda _: b"data") == b"data"
