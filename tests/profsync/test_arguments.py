"""A wrong argument to the Python API works, or raises an error that says what is wrong."""

import inspect
import os
import shutil
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import product

import pytest

from profsync import Archive, Client, ProfsyncError
from profsync.connections.configure import Changes
from tests.support.samples import OWN_CORPUS
from tests.support.uploads import uploads

METHODS = [name for name, _ in inspect.getmembers(Client, inspect.isfunction) if name[0] != "_"]
SELECTOR = ["targets", "types", "labels", "since", "until"]
KEYWORDS = {"selector": [*SELECTOR, "target"], "changes": [*Changes.__annotations__, "target"]}
WRONG = [-1.5, b"bytes", [7], {7: 7}, object()]


@pytest.mark.parametrize("name", METHODS)
def test_each_method_is_documented_and_explains_a_wrong_argument(memory, name):
    shop = memory.connect()
    method = getattr(memory.client(), name)
    parameters = inspect.signature(method).parameters.values()
    required = {
        each.name: shop.name
        for each in parameters
        if each.default is each.empty and each.kind is each.POSITIONAL_OR_KEYWORD
    }
    assert method.__doc__

    for each in parameters:
        for keyword in KEYWORDS.get(each.name, [each.name]):
            for value in WRONG:
                with suppress(ProfsyncError):
                    if each.kind is each.VAR_POSITIONAL:
                        method(*required.values(), value)
                    else:
                        method(**required | {keyword: value})


def test_what_a_python_programmer_would_try_works(memory, tmp_path):
    name, client = memory.connect(uploads(2)).name, memory.client()

    details = client.configure(name, interval=3600, retention=timedelta(days=90)).details

    assert (details.interval_seconds, details.retention_seconds) == (3600, 90 * 86_400)
    assert not client.validate(name, wait=5).saved
    queued = client.resync(name, targets={"api"}, since=datetime(2020, 1, 1, tzinfo=UTC))
    assert client.wait(client.poll(name, queued))[0].stored == 2
    assert Client(tmp_path).connection(name).validated


def test_a_wrong_type_is_named_and_changes_nothing(memory):
    name, client = memory.connect().name, memory.client()
    request = client.sync(name).request
    before = memory.objects("connections/")

    for call, said in [
        (lambda: client.wait(name, request), "requests should be an instance of Result, not this"),
        (lambda: client.remove(name, purge="no"), "purge should be a valid boolean"),
        (lambda: client.setup("new", "a-project", format="tf"), "'shell' or 'terraform'"),
        (lambda: client.add_scope(name, "api", target="api"), "no argument target, only targets"),
        (lambda: client.configure(name, interval=True), "True is not a duration"),
        (lambda: client.configure(name, select_all="no"), "select_all"),
    ]:
        with pytest.raises(ProfsyncError, match=said):
            call()

    assert memory.objects("connections/") == before


@pytest.mark.parametrize(
    "empty",
    [{"targets": []}, {"types": ()}, {"targets": set()}, {"labels": []}, {"labels": {"a": []}}],
    ids=str,
)
def test_an_empty_list_never_means_everything(memory, empty):
    shop, client = memory.connect(uploads(2, labels={"a": "b"})), memory.client()
    shop.sync()

    for everything in (Archive().connection(shop.name), Archive.files(OWN_CORPUS)):
        assert list(everything.select(**empty).rows()) == []
        assert everything.select(**empty).merge() is None
    assert Archive().connection(shop.name).select(**empty).top().profiles == 0
    assert client.wait(client.resync(shop.name, **empty))[0].stored == 0
    with pytest.raises(ProfsyncError, match="is empty"):
        client.add_scope(shop.name, "none", **empty)
    with pytest.raises(ProfsyncError, match="is empty"):
        client.configure(shop.name, **empty)


HALF = "a\ud800"
NOT_UNICODE = [HALF, [HALF], {HALF: "a"}, {"a": [HALF]}]


@pytest.mark.parametrize("name", METHODS)
def test_text_that_is_not_unicode_is_refused_in_any_argument(memory, name):
    shop = memory.connect()
    method, before = getattr(memory.client(), name), memory.objects()
    parameters = inspect.signature(method).parameters.values()
    required = {
        each.name: shop.name
        for each in parameters
        if each.default is each.empty and each.kind is each.POSITIONAL_OR_KEYWORD
    }

    for each in (each for each in parameters if "PathLike" not in str(each.annotation)):
        for keyword, value in product(KEYWORDS.get(each.name, [each.name]), NOT_UNICODE):
            call = partial(method, **required | {keyword: value})
            if each.kind is each.VAR_POSITIONAL:
                call = partial(method, *required.values(), value)
            with pytest.raises(ProfsyncError, match="not valid Unicode"):
                call()
    assert memory.objects() == before


@pytest.mark.parametrize(
    "read",
    [
        lambda archive: archive.repo(HALF),
        lambda archive: archive.finding(HALF),
        lambda archive: archive.files(OWN_CORPUS).select(labels={"version": HALF}),
        lambda archive: archive.files(OWN_CORPUS).top(own=HALF),
        lambda archive: archive.files(OWN_CORPUS).calls(HALF),
    ],
)
def test_reads_refuse_text_that_is_not_unicode(tmp_path, read):
    with pytest.raises(ProfsyncError, match="not valid Unicode"):
        read(Archive(tmp_path))


def test_a_command_refuses_bytes_that_are_not_utf8_but_in_a_path(memory, tmp_path):
    shop, byte = memory.connect(), os.fsdecode(b"\xff")
    for words in (("connection", "set", shop.name, f"--own={byte}"), ("top", ".", "--focus", byte)):
        assert memory.run(*words, "--json", expect=2).err.startswith("error [bad_text]")

    folder = tmp_path / f"caf{byte}"
    folder.mkdir()
    shutil.copy(OWN_CORPUS / "gen-go-heap-inuse.pb.gz", folder / f"{byte}.pb.gz")
    (folder / f"{byte}.txt").write_text("notes")
    done = memory.run("import", shop.name, folder, "--target=api", "--json").json
    assert (done["imported"], len(done["passed_over"])) == (1, 1)
    memory.run("merge", folder, "-o", tmp_path / f"{byte}.pb.gz")
    memory.run("flame", tmp_path / f"{byte}.pb.gz", "-o", page := tmp_path / "flame.html")
    assert r"\udcff.pb.gz" in page.read_text()
